import json

import pytest
from support.fake_model_server import FakeError, FakeReply, FakeToolCall, RawResponse
from support.model_requests import (
    HELLO_MESSAGE,
    PATH_SCHEMA,
    READ_FILE_TOOL,
    collect_events,
    get_reply,
    join_deltas,
    make_tool_results,
    round_trip_message,
)

from scholiast.models.messages import (
    ContextOverflowError,
    ImagePart,
    Message,
    ModelError,
    Notice,
    ReasoningDelta,
    ToolCall,
)

READ_CALL = FakeToolCall("read_file", {"path": "a"}, "x")


def describe_model(server, trained_tokens, **fields):
    model_info = {"general.architecture": "qwen3", "qwen3.context_length": trained_tokens}
    server.metadata["/api/show"] |= {"model_info": model_info, **fields}


def test_text_thinking_and_calls_stream_and_are_sent_back(server, connect):
    server.queue_responses(FakeReply("Good\u2028day", [READ_CALL], "Look it up.", prompt_tokens=12), "ok")
    model = connect("ollama:qwen3")
    events = collect_events(model, tools=[READ_FILE_TOOL])
    message = round_trip_message(events[-1].message)
    assert join_deltas(events) == message.text == "Good\u2028day"
    assert join_deltas(events, ReasoningDelta) == "Look it up."
    assert message.calls == (ToolCall("x", "read_file", '{"path": "a"}'),)
    assert (events[-1].usage.input_tokens, events[-1].usage.cost) == (12, 0)

    get_reply(model, HELLO_MESSAGE, message, *make_tool_results(message), tools=[READ_FILE_TOOL])
    assistant_message, tool_message = server.requests[1]["messages"][2:]
    assert assistant_message["thinking"] == "Look it up."
    assert assistant_message["tool_calls"][0]["function"] == {"name": "read_file", "arguments": {"path": "a"}}
    assert tool_message == {"role": "tool", "content": "done", "tool_call_id": "x", "tool_name": "read_file"}


@pytest.mark.parametrize(
    ("name", "trained_tokens", "parameters", "configured_tokens", "expected_tokens"),
    [
        ("ollama:m", 8192, "", None, 8192),
        ("ollama:m", 262_144, "", None, 32_768),
        ("ollama:m", 262_144, "temperature 0.6\nnum_ctx      65536", None, 65_536),
        ("ollama:m", 262_144, "num_ctx 65536", 100_000, 100_000),
        ("ollama:m", 8192, "", 100_000, 8192),
        ("ollama:m-cloud", 262_144, "", None, 262_144),
    ],
)
def test_the_window_is_set_and_truncation_is_refused(
    server, connect, name, trained_tokens, parameters, configured_tokens, expected_tokens
):
    describe_model(server, trained_tokens, parameters=parameters)
    server.queue_responses("ok")
    model = connect(name, context_tokens=configured_tokens)
    assert model.context_tokens == expected_tokens
    get_reply(model)
    [body] = server.requests
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (expected_tokens, False, False)
    assert "think" not in body


@pytest.mark.parametrize(("parameters", "expected_penalty"), [("", 1.0), ("top_k 20\nrepeat_penalty    1.05", 1.05)])
def test_repetition_is_penalized_only_if_the_modelfile_says_so(server, connect, parameters, expected_penalty):
    describe_model(server, 8192, parameters=parameters)
    server.queue_responses("ok")
    get_reply(connect("ollama:m"))
    assert server.requests[0]["options"]["repeat_penalty"] == expected_penalty


@pytest.mark.parametrize(
    ("parameter_count", "tool_calls", "uses_schema"),
    [(3_075_098_624, "auto", True), (3_075_098_624, "native", False), (8_190_735_360, "auto", False)],
)
def test_a_small_model_calls_tools_through_a_schema(server, connect, parameter_count, tool_calls, uses_schema):
    server.metadata["/api/show"] |= {"model_info": {"general.parameter_count": parameter_count}}
    action = json.dumps({"action": "read_file", "arguments": {"path": "a"}})
    server.queue_responses(action if uses_schema else FakeReply("", [READ_CALL]))
    reply = get_reply(connect("ollama:m", tool_calls=tool_calls), tools=[READ_FILE_TOOL])
    assert [call.name for call in reply.message.calls] == ["read_file"]
    assert ("format" in server.requests[0], "tools" in server.requests[0]) == (uses_schema, not uses_schema)
    assert server.requests[0]["options"].get("num_predict") == (4096 if parameter_count < 4e9 else None)


def test_the_schema_the_output_limit_and_disabled_thinking_are_sent(server, connect):
    server.queue_responses(FakeReply('{"pa', finish="length"))
    reply = get_reply(connect("ollama:m", max_output_tokens=77, thinking=False), schema=PATH_SCHEMA)
    [body] = server.requests
    assert (body["format"], body["options"]["num_predict"], body["think"]) == (PATH_SCHEMA, 77, False)
    assert reply.finish_reason == "cut off"


@pytest.mark.parametrize(
    "response",
    [FakeError(400, "the input length exceeds the context length"), FakeReply("Done.", prompt_tokens=4096)],
    ids=["rejected", "truncated by an old version"],
)
def test_a_prompt_above_the_window_is_an_overflow(server, connect, response):
    describe_model(server, 4096)
    server.queue_responses(response)
    with pytest.raises(ContextOverflowError, match="4,096") as error_info:
        get_reply(connect("ollama:m"))
    assert error_info.value.context_tokens == 4096


@pytest.mark.parametrize("final_lines", [[], ['{"error": "the model runner has stopped"}\n']])
def test_an_interrupted_stream_is_retried(server, connect, final_lines):
    first_line = '{"message": {"content": "Half"}, "done": false}\n'
    server.queue_responses(RawResponse([first_line[:9], first_line[9:], *final_lines]), "Whole")
    events = collect_events(connect("ollama:m"))
    assert isinstance(events[1], Notice)
    assert events[-1].message.text == "Whole"


def test_a_missing_model_is_reported_and_can_be_pulled_later(server, connect):
    metadata = server.metadata.pop("/api/show")
    model = connect("ollama:m")
    assert model.context_tokens is None
    with pytest.raises(ModelError, match="ollama pull m"):
        get_reply(model)
    server.metadata["/api/show"] = metadata
    server.queue_responses("ok")
    assert get_reply(model).message.text == "ok"


@pytest.mark.parametrize(("capabilities", "expected_images"), [(["vision"], ["cGl4ZWxz"]), (["completion"], None)])
def test_images_are_sent_only_to_a_model_with_vision(server, connect, capabilities, expected_images):
    describe_model(server, 8192, capabilities=capabilities)
    server.queue_responses("ok")
    message = Message("user", "Describe it.", images=(ImagePart("a.png", "image/png", 1, 1, "cGl4ZWxz"),))
    events = collect_events(connect("ollama:m"), message)
    assert server.requests[0]["messages"][1].get("images") == expected_images
    assert isinstance(events[0], Notice) == (expected_images is None)


def test_ollama_host_is_the_default_address(server, connect, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
    server.queue_responses("ok")
    assert get_reply(connect("ollama:m", base_url="")).message.text == "ok"


def test_a_model_without_tools_gets_emulated_calls(server, connect):
    action = json.dumps({"action": "read_file", "arguments": {"path": "a"}})
    server.queue_responses(FakeError(400, "library/m:latest does not support tools"), action)
    assert get_reply(connect("ollama:m"), tools=[READ_FILE_TOOL]).message.calls[0].name == "read_file"


def test_calls_are_sent_as_text_if_the_template_would_drop_them(server, connect):
    describe_model(server, 8192, template="{{ .Tools }}{{ range .Messages }}{{ .Content }}{{ end }}")
    server.queue_responses(FakeReply(calls=[READ_CALL]), "ok")
    model = connect("ollama:m")
    message = get_reply(model, tools=[READ_FILE_TOOL]).message
    get_reply(model, HELLO_MESSAGE, message, *make_tool_results(message), tools=[READ_FILE_TOOL])
    assert '"read_file"' in server.requests[1]["messages"][2]["content"]
