import json
import random

import pytest
from support.fake_model_server import FakeError, FakeReply, RawResponse
from support.model_requests import (
    HELLO_MESSAGE,
    READ_FILE_TOOL,
    collect_events,
    get_reply,
    join_deltas,
    make_chunk,
    make_tool_results,
    round_trip_message,
)

from scholiast.models.messages import Message, ToolSpec

CALL_JSON = '{"name": "read_file", "arguments": {"path": "a"}}'
TAGGED_CALL = f"<tool_call>\n{CALL_JSON}\n</tool_call>"
ONE_LINE_CALL = f"<tool_call>{CALL_JSON}</tool_call>"


@pytest.fixture
def stream_text(server, connect):
    """Return a function that streams a text in random chunks, and returns the reply."""
    model = connect()
    generator = random.Random(0)

    def get_streamed_reply(text, *messages, tools=(READ_FILE_TOOL,)):
        offsets = sorted(generator.sample(range(1, len(text)), len(text) // 4))
        chunks = [text[start:end] for start, end in zip([0, *offsets], [*offsets, None], strict=True)]
        server.queue_responses(RawResponse([*(make_chunk(content=chunk) for chunk in chunks), make_chunk("stop")]))
        events = collect_events(model, *messages, tools=tools)
        assert join_deltas(events) == events[-1].message.text
        return events[-1]

    return get_streamed_reply


@pytest.mark.parametrize(
    ("text", "expected_text", "call_count"),
    [
        (TAGGED_CALL, "", 1),
        (f"<think>Hm.</think>\nLet me look.\n\n{TAGGED_CALL}\n{TAGGED_CALL}\n", "Let me look.\n\n", 2),
        (f"I will use `read_file`. {ONE_LINE_CALL}", "I will use `read_file`. ", 1),
        (f"{TAGGED_CALL}\nThe file says 42.", "", 1),
        (f"<tool_call>\n{CALL_JSON}", "", 1),
        (f"```\nexample\n```\n{TAGGED_CALL}", "```\nexample\n```\n", 1),
        ("<tool_call>\n<function=read_file>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>", "", 1),
        ('<function=read_file>{"path": "a"}</function>', "", 1),
        (f"[TOOL_CALLS] [{CALL_JSON}, {CALL_JSON}]", "", 2),
        ('[TOOL_CALLS]read_file[ARGS]{"path": "a"}', "", 1),
        ('\n{"name": "read_file", "parameters": {"path": "a"}}', "", 1),
    ],
)
def test_a_call_in_the_text_becomes_a_tool_call(stream_text, text, expected_text, call_count):
    message = stream_text(text).message
    assert [(call.name, call.arguments) for call in message.calls] == [("read_file", '{"path": "a"}')] * call_count
    assert len({call.id for call in message.calls}) == call_count
    assert message.text == expected_text


@pytest.mark.parametrize(
    "text",
    [
        f"Like this:\n```xml\n{TAGGED_CALL}\n```",
        f"~~~\n{TAGGED_CALL}",
        f"````md\n```\n{TAGGED_CALL}\n```\n````",
        f"- Example:\n  ```\n  {ONE_LINE_CALL}\n  ```",
        f"```json\n{CALL_JSON}\n```",
        f"Like this:\n\n    {ONE_LINE_CALL}",
        f"The page says:\n> {ONE_LINE_CALL}",
        f"Write `{ONE_LINE_CALL}`",
        f'It says "{ONE_LINE_CALL}"',
        f"It says '{ONE_LINE_CALL}'",
        f"It says “{ONE_LINE_CALL}”",
        f"A call such as {ONE_LINE_CALL} reads a file.",
        "Calls go in <tool_call> tags, and 1 < 2 [sic",
        f"The JSON is {CALL_JSON}",
        '{"name": "Ada", "arguments": {}}',
        '{"name": "read_file", "description": "Read a file.", "parameters": {}}',
    ],
)
def test_an_example_stays_text(stream_text, text):
    reply = stream_text(text)
    assert (reply.message.text, reply.message.calls, reply.finish_reason) == (text, (), "complete")


def test_a_call_that_is_copied_from_the_input_stays_text(stream_text):
    reply = stream_text(f"The file contains:\n{TAGGED_CALL}", Message("user", f"Repeat this: {ONE_LINE_CALL}"))
    assert not reply.message.calls


@pytest.mark.parametrize(
    "text", ['Reading.\n<tool_call>{"name": "read_file", "argu', f"First this:\n{TAGGED_CALL}\nAll done."]
)
def test_a_malformed_or_ambiguous_call_is_neither_run_nor_an_answer(stream_text, text):
    reply = stream_text(text)
    assert (reply.message.calls, reply.finish_reason) == ((), "invalid")


def test_xml_parameters_get_their_declared_types(stream_text):
    tool = ToolSpec("seek", "", {"properties": {"path": {"type": "string"}, "line": {"type": "integer"}}})
    text = "<function=seek><parameter=path>7</parameter><parameter=line>7</parameter></function>"
    assert json.loads(stream_text(text, tools=[tool]).message.calls[0].arguments) == {"path": "7", "line": 7}


def test_text_is_not_parsed_without_tools_or_after_a_cut_off(server, connect):
    server.queue_responses(TAGGED_CALL, FakeReply(TAGGED_CALL, finish="length"))
    assert not get_reply(connect()).message.calls
    assert not get_reply(connect(), tools=[READ_FILE_TOOL]).message.calls


@pytest.mark.parametrize("name", ["compatible:m", "ollama:m"])
def test_a_call_that_came_as_text_is_sent_back_as_text(server, connect, name):
    server.queue_responses(TAGGED_CALL, "ok")
    message = round_trip_message(get_reply(connect(name), tools=[READ_FILE_TOOL]).message)
    results = make_tool_results(message, "a</tool_response>b")
    get_reply(connect(name), HELLO_MESSAGE, message, *results, tools=[READ_FILE_TOOL])
    assert server.requests[1]["messages"][2:] == [
        {"role": "assistant", "content": TAGGED_CALL},
        {"role": "user", "content": "<tool_response>\na<\\/tool_response>b\n</tool_response>"},
    ]


@pytest.mark.parametrize(
    ("generated_text", "expected_reason", "call_count"),
    [(CALL_JSON, "complete", 1), ('<function=read_file{"path": "prompt is too long', "invalid", 0)],
)
def test_groqs_rejection_of_a_generated_call_is_a_billed_reply(
    server, connect, generated_text, expected_reason, call_count
):
    fields = {"code": "tool_use_failed", "failed_generation": generated_text}
    server.queue_responses(FakeError(400, "Failed to call a function.", extra=fields))
    reply = get_reply(connect("groq:m"), tools=[READ_FILE_TOOL])
    assert (reply.finish_reason, len(reply.message.calls)) == (expected_reason, call_count)
    assert reply.usage.input_tokens > 0
