import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_model_server import FakeError, FakeModelServer, FakeReply, FakeToolCall, RawResponse
from support.model_requests import (
    HELLO_MESSAGE,
    PATH_SCHEMA,
    READ_FILE_TOOL,
    collect_events,
    get_reply,
    join_deltas,
    make_chunk,
    make_tool_results,
    round_trip_message,
)

from scholiast.models.messages import ContextOverflowError, Message, ReasoningDelta, ToolCall, Usage

ARGUMENTS_A = '{"path": "a"}'
ARGUMENTS_B = '{"path": "b"}'


def make_fragment(arguments, name=None, **fields):
    return make_chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param(
            [
                make_fragment(ARGUMENTS_A, "f", id="1"),
                make_fragment(ARGUMENTS_B[:4], "f", id="2"),
                make_fragment(ARGUMENTS_B[4:]),
            ],
            id="no index",
        ),
        pytest.param(
            [make_fragment(ARGUMENTS_A, "f", id="1", index=0), make_fragment(ARGUMENTS_B, "f", id="2", index=0)],
            id="all index zero",
        ),
        pytest.param(
            [make_fragment(ARGUMENTS_A, "f", id="1"), make_fragment("", "f", id="1"), make_fragment(ARGUMENTS_B)],
            id="repeated id",
        ),
        pytest.param([make_fragment(ARGUMENTS_A, "f", id=""), make_fragment(ARGUMENTS_B, "f", id="")], id="empty id"),
        pytest.param(
            [make_fragment({"path": "a"}, "f", index=0), make_fragment({"path": "b"}, "f", index=1)], id="objects"
        ),
        pytest.param(
            [
                make_fragment("", "f", index=0),
                make_fragment("", "f", index=1),
                make_fragment(ARGUMENTS_B, index=1),
                make_fragment(ARGUMENTS_A, index=0),
            ],
            id="interleaved",
        ),
        pytest.param(
            [
                make_fragment(part, "f", id=str(index), index=index)
                for index, text in enumerate([ARGUMENTS_A, ARGUMENTS_B])
                for part in (text[:3], text[3:], "")
            ],
            id="name in every fragment",
        ),
    ],
)
def test_parallel_tool_calls_are_separated(server, connect, fragments):
    server.queue_responses(RawResponse([*fragments, make_chunk("stop")]))
    assert [(call.name, call.arguments) for call in get_reply(connect()).message.calls] == [
        ("f", ARGUMENTS_A),
        ("f", ARGUMENTS_B),
    ]


@pytest.mark.parametrize(("finish", "arguments"), [(None, "{}"), ("length", "")])
def test_missing_arguments_become_an_empty_object_unless_the_reply_was_truncated(server, connect, finish, arguments):
    server.queue_responses(FakeReply(calls=[FakeToolCall("skills_list", "")], finish=finish))
    assert get_reply(connect()).message.calls[0].arguments == arguments


def test_a_server_may_ignore_streaming_and_give_no_usage(server, connect):
    message = {"content": "Plain", "tool_calls": [{"function": {"name": "f", "arguments": ARGUMENTS_A}}] * 2}
    server.queue_responses(RawResponse([json.dumps({"choices": [{"message": message}]})], "application/json"))
    events = collect_events(connect())
    assert join_deltas(events) == "Plain"
    assert len(events[-1].message.calls) == 2
    assert events[-1].usage.input_tokens > 0
    assert events[-1].usage.output_tokens > 0


def test_an_unknown_signature_is_sent_back_with_its_call(server, connect):
    signature = {"extra_content": {"google": {"thought_signature": "abc"}}}
    server.queue_responses(FakeReply(calls=[FakeToolCall("f"), FakeToolCall("g", extra=signature)]), "ok")
    message = round_trip_message(get_reply(connect()).message)
    get_reply(connect(), HELLO_MESSAGE, message, *make_tool_results(message))
    first, second = server.requests[1]["messages"][2]["tool_calls"]
    assert "extra_content" not in first
    assert second["extra_content"] == signature["extra_content"]


def test_reasoning_is_not_sent_to_another_compatible_server(server, connect):
    server.queue_responses(FakeReply("Yes", reasoning="Private."))
    with FakeModelServer() as other:
        other.queue_responses("ok")
        get_reply(connect(base_url=other.url), HELLO_MESSAGE, get_reply(connect()).message, HELLO_MESSAGE)
    assert other.requests[0]["messages"][2] == {"role": "assistant", "content": "Yes"}


def test_openrouter_reasoning_details_are_sent_back_as_whole_blocks(server, connect):
    block = {"type": "reasoning.text", "index": 0}
    encrypted_block = {"type": "reasoning.encrypted", "data": "x", "index": 0}
    chunks = [make_chunk(reasoning=text, reasoning_details=[{**block, "text": text}]) for text in ("Let me ", "see.")]
    server.queue_responses(
        RawResponse([*chunks, make_chunk("stop", reasoning_details=[{**block, "signature": "s"}, encrypted_block])]),
        "ok",
    )
    model = connect("openrouter:a/b")
    events = collect_events(model)
    assert join_deltas(events, ReasoningDelta) == "Let me see."
    get_reply(model, HELLO_MESSAGE, round_trip_message(events[-1].message), HELLO_MESSAGE)
    details = server.requests[1]["messages"][2]["reasoning_details"]
    assert details == [{**block, "text": "Let me see.", "signature": "s"}, encrypted_block]


@pytest.mark.parametrize("chunk_size", [1, 3, 100])
@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("\n<think>a < b</think>\n\nYes", "a < b", "Yes"),
        ("<think>never ends</", "never ends</", ""),
        ("Use <think> tags", "", "Use <think> tags"),
        ("<th", "", "<th"),
    ],
)
def test_only_a_leading_think_block_is_reasoning(server, connect, chunk_size, content, reasoning, text):
    chunks = [make_chunk(content=content[start : start + chunk_size]) for start in range(0, len(content), chunk_size)]
    server.queue_responses(RawResponse([*chunks, make_chunk("stop")]))
    events = collect_events(connect())
    assert (join_deltas(events, ReasoningDelta), join_deltas(events), events[-1].message.text) == (
        reasoning,
        text,
        text,
    )


@pytest.mark.parametrize(("name", "marker_count"), [("openrouter:anthropic/claude", 2), ("openrouter:openai/gpt", 0)])
def test_only_openrouters_anthropic_models_get_cache_markers(server, connect, name, marker_count):
    server.queue_responses("ok")
    get_reply(connect(name), HELLO_MESSAGE, Message("assistant", "Hi"), HELLO_MESSAGE)
    assert json.dumps(server.requests[0]).count("cache_control") == marker_count


def test_adjacent_user_messages_are_merged_and_a_lone_surrogate_is_replaced(server, connect):
    server.queue_responses("ok")
    get_reply(connect(), HELLO_MESSAGE, Message("user", "caf\udce9"))
    assert server.requests[0]["messages"][1:] == [{"role": "user", "content": "Hello\n\ncaf?"}]


def test_fields_that_a_server_rejects_are_replaced_from_then_on(server, connect):
    server.queue_responses(
        FakeError(422, "Extra inputs are not permitted: stream_options"),
        FakeError(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        FakeError(400, "This response_format type is unavailable now"),
    )
    server.default = "{}"
    model = connect()
    for _ in range(2):
        get_reply(model, schema=PATH_SCHEMA, max_output_tokens=9)
    body = server.requests[-1]
    assert len(server.requests) == 5
    assert "stream_options" not in body
    assert body["max_completion_tokens"] == 9
    assert body["response_format"] == {"type": "json_object"}
    assert '"path"' in body["messages"][0]["content"]


def test_a_llama_cpp_overflow_inside_the_stream_is_recognized(server, connect):
    server.queue_responses(
        RawResponse([{"error": {"code": 400, "message": "no", "type": "exceed_context_size_error", "n_ctx": 512}}])
    )
    with pytest.raises(ContextOverflowError) as error_info:
        get_reply(connect())
    assert error_info.value.context_tokens == 512


def test_usage_has_cached_tokens_hidden_reasoning_and_the_providers_cost(server, connect):
    usage = {"prompt_tokens": 90, "completion_tokens": 4, "total_tokens": 100, "cost": 0.25}
    usage["prompt_tokens_details"] = {"cached_tokens": 80}
    server.default = RawResponse(
        [": keep-alive\n\n", make_chunk("stop", content="ok"), {"choices": [], "usage": usage}]
    )
    assert get_reply(connect(), tools=[READ_FILE_TOOL]).usage == Usage(90, 10, 80, 0.25)
    assert get_reply(connect(input_price=1e6, output_price=0)).usage.cost == 90


@pytest.mark.slow
def test_a_call_to_a_local_server_imports_no_large_package_and_uses_no_proxy(server, monkeypatch):
    server.queue_responses("ok")
    program = f"""
import ssl, sys
from scholiast.models.messages import *
from scholiast.models.providers import ModelSettings, open_model
ssl.SSLContext.__new__ = None
model = open_model(ModelSettings("compatible:tiny", "{server.url}"))
list(model.stream(Request("", [Message("user", "Hello")])))
model.context_tokens
model.compute_cost(Usage(1, 1))
assert not sys.modules.keys() & {{"pydantic", "numpy", "openai", "genai_prices"}}
"""
    with FakeModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        subprocess.run([sys.executable, "-c", program], check=True)
    assert len(server.requests) == 1


def test_concurrent_requests_rejected_for_the_same_field_are_all_resent(server, connect):
    barrier = threading.Barrier(2, timeout=60)
    model = connect()
    rejection = FakeError(422, "Extra inputs are not permitted: stream_options")

    def respond_simultaneously(body):
        barrier.wait()
        return rejection if "stream_options" in body else "ok"

    server.default = respond_simultaneously
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: get_reply(model).message.text, range(2))) == ["ok", "ok"]


def test_deepseek_gets_a_reasoning_field_even_on_another_models_call(server, connect):
    server.queue_responses(FakeReply("Yes", reasoning="Mine."), "ok")
    other_model_message = Message("assistant", calls=(ToolCall("1", "read_file", ARGUMENTS_A),))
    model = connect("deepseek:any")
    get_reply(
        model,
        HELLO_MESSAGE,
        get_reply(model).message,
        HELLO_MESSAGE,
        other_model_message,
        *make_tool_results(other_model_message),
        tools=[READ_FILE_TOOL],
    )
    sent = [message for message in server.requests[1]["messages"] if message["role"] == "assistant"]
    assert [message["reasoning_content"] for message in sent] == ["Mine.", ""]
