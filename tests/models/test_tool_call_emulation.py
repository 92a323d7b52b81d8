import json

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
)

from scholiast.models.messages import Message, ModelError, Notice, TextDelta, ToolCall

READ_FILE_ACTION = '{"action": "read_file", "arguments": {"path": "a"}}'
TOOLS_UNSUPPORTED_ERROR = FakeError(400, "library/gemma:2b does not support tools")


@pytest.fixture
def model(connect):
    return connect(tool_calls="schema")


def test_tool_calls_are_emulated_once_the_server_rejects_tools(server, connect):
    server.queue_responses(TOOLS_UNSUPPORTED_ERROR, READ_FILE_ACTION, '{"action": "answer", "text": "Done"}')
    model = connect()
    events = collect_events(model, tools=[READ_FILE_TOOL])
    message = events[-1].message
    assert isinstance(events[0], Notice)
    assert join_deltas(events) == message.text == ""
    assert [(call.name, call.arguments) for call in message.calls] == [("read_file", '{"path": "a"}')]

    assert (
        get_reply(
            model, HELLO_MESSAGE, message, *make_tool_results(message, "Alpha"), tools=[READ_FILE_TOOL]
        ).message.text
        == "Done"
    )
    body = server.requests[2]
    system, _, action, result = body["messages"]
    assert "tools" not in body
    assert len(body["response_format"]["json_schema"]["schema"]["anyOf"]) == 2
    assert "read_file(path): Read a file." in system["content"]
    assert action["content"] == READ_FILE_ACTION
    assert result["role"] == "user"
    assert "Alpha" in result["content"]


def test_the_native_setting_disables_emulation(server, connect):
    server.queue_responses(TOOLS_UNSUPPORTED_ERROR)
    with pytest.raises(ModelError, match="cannot call tools"):
        get_reply(connect(tool_calls="native"), tools=[READ_FILE_TOOL])


def test_an_answer_streams_when_chunks_split_its_escapes(server, model):
    text = 'Say "é"\n\\ 🙂 now'
    action_json = json.dumps({"action": "answer", "text": text})
    server.queue_responses(
        RawResponse([*(make_chunk(content=character) for character in action_json), make_chunk("stop")])
    )
    events = collect_events(model, tools=[READ_FILE_TOOL])
    assert events[:-1] == [TextDelta(character) for character in text]
    assert events[-1].message.text == text


def test_a_truncated_answer_keeps_its_text_and_a_truncated_action_is_malformed(server, model):
    server.queue_responses(
        FakeReply('{"action": "answer", "text": "Once up', finish="length"),
        FakeReply(READ_FILE_ACTION[:-4], finish="length"),
    )
    assert get_reply(model, tools=[READ_FILE_TOOL]).message.text == "Once up"
    with pytest.raises(ValueError):
        json.loads(get_reply(model, tools=[READ_FILE_TOOL]).message.calls[0].arguments)


def test_a_server_that_ignores_the_schema_still_answers(server, model):
    server.queue_responses("Just words", f"```json\n{READ_FILE_ACTION}\n```")
    assert join_deltas(collect_events(model, tools=[READ_FILE_TOOL])) == "Just words"
    assert get_reply(model, tools=[READ_FILE_TOOL]).message.calls[0].name == "read_file"


def test_a_request_with_no_tools_gets_no_schema_and_no_tool_roles(server, model):
    server.queue_responses("A summary")
    message = Message("assistant", calls=(ToolCall("1", "read_file", "{}"), ToolCall("2", "read_file", "{")))
    assert get_reply(model, HELLO_MESSAGE, message, *make_tool_results(message)).message.text == "A summary"
    assert [message["role"] for message in server.requests[0]["messages"][1:]] == ["user", "assistant"] * 2 + ["user"]
    assert "response_format" not in server.requests[0]
