import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_model_server import THINKING_SIGNATURE, FakeError, FakeReply, FakeToolCall, RawResponse
from support.model_requests import (
    ANTHROPIC_MODEL,
    HELLO_MESSAGE,
    PATH_SCHEMA,
    READ_FILE_TOOL,
    get_reply,
    make_tool_results,
    round_trip_message,
)

from scholiast.models.messages import ContextOverflowError, Message, ModelError, Notice, Request, ToolCall

# The first of these tests to run imports pydantic-ai, which takes seconds.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Model .* is deprecated")]


@pytest.mark.parametrize("url_suffix", ["", "/v1", "/v1/"])
def test_an_anthropic_base_url_may_include_the_api_version(server, connect, url_suffix):
    server.queue_responses("ok")
    assert (
        get_reply(connect(ANTHROPIC_MODEL, base_url=server.url.removesuffix("/v1") + url_suffix)).message.text == "ok"
    )


def test_anthropic_gets_its_signed_thinking_first_and_two_cache_markers(server, connect):
    server.queue_responses(FakeReply("Reading", [FakeToolCall("read_file", {"path": "a"}, "x")], "Look."), "ok")
    message = round_trip_message(get_reply(connect(ANTHROPIC_MODEL), tools=[READ_FILE_TOOL]).message)
    get_reply(
        connect(ANTHROPIC_MODEL),
        HELLO_MESSAGE,
        message,
        Message("tool", "gone", call_id="x", failed=True),
        HELLO_MESSAGE,
        tools=[READ_FILE_TOOL],
    )
    body = server.requests[1]
    thinking, text, call = body["messages"][1]["content"]
    assert thinking == {"type": "thinking", "thinking": "Look.", "signature": THINKING_SIGNATURE}
    assert (text["text"], call["input"]) == ("Reading", {"path": "a"})
    result, last = body["messages"][2]["content"]
    assert result["is_error"]
    assert "cache_control" in last
    assert "cache_control" in body["system"][-1]


@pytest.mark.filterwarnings("ignore:.* rejected a replayed thinking block")
def test_anthropics_stale_thinking_is_rejected_only_once(server, connect):
    def reject_stale_thinking(body):
        if "block_binding" not in body.get("thinking", {}):
            return FakeError(400, "The block is bound to a different conversation")
        response = server.paths["/v1/messages"](FakeReply("ok"), body, 1, 10)
        transformation = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "messages.1"}
        response.events[0]["message"]["input_transformations"] = [transformation]
        return response

    server.queue_responses(FakeReply("Yes", reasoning="Hm."))
    server.default = reject_stale_thinking
    model = connect("anthropic:claude-opus-5-5")
    history = [HELLO_MESSAGE]
    for _ in range(3):
        history += [round_trip_message(get_reply(model, *history).message), HELLO_MESSAGE]
    assert ["block_binding" in body.get("thinking", {}) for body in server.requests] == [False, False, True, True]


def test_an_anthropic_model_without_native_schemas_gets_the_schema_in_its_prompt(server, connect):
    server.queue_responses("{}")
    get_reply(connect("anthropic:any-name"), schema=PATH_SCHEMA)
    assert "path" in json.dumps(server.requests[0])


def test_a_call_prints_nothing_and_reaches_only_its_server(server):
    server.queue_responses("ok")
    program = f"""
import sys
from scholiast.models.messages import *
from scholiast.models.providers import ModelSettings, open_model
def reject_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo") and "127.0.0.1" not in str(arguments[:2]):
        print(event, arguments)
        raise OSError("not the fake server")
sys.addaudithook(reject_other_hosts)
model = open_model(ModelSettings("{ANTHROPIC_MODEL}", "{server.url}"))
assert "pydantic_ai" not in sys.modules
list(model.stream(Request("", [Message("user", "Hello")])))
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_openai_gets_its_encrypted_reasoning_back_and_stores_nothing(server, connect):
    server.paths["/v1/responses"] = None
    reasoning_item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "encrypted"}
    call = {"type": "function_call", "id": "fc_1", "call_id": "x", "name": "read_file", "arguments": '{"path":"a"}'}
    response = {"id": "r", "model": "gpt-5", "created_at": 1, "output": [], "status": "in_progress"}
    usage = {"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 600}}
    stream = [{"type": "response.created", "response": response}]
    for index, item in enumerate([reasoning_item, call]):
        stream += [
            {"type": f"response.output_item.{stage}", "output_index": index, "item": item}
            for stage in ("added", "done")
        ]
    final_response = {**response, "status": "completed", "output": [reasoning_item, call], "usage": usage}
    stream.append({"type": "response.completed", "response": final_response})
    server.default = RawResponse([{**event, "sequence_number": number} for number, event in enumerate(stream)])

    reply = get_reply(connect("openai:gpt-5"), tools=[READ_FILE_TOOL])
    assert reply.message.calls == (ToolCall("x", "read_file", '{"path":"a"}'),)
    assert reply.usage.cached_tokens == 600
    assert reply.usage.cost > 0
    get_reply(
        connect("openai:gpt-5"),
        HELLO_MESSAGE,
        round_trip_message(reply.message),
        *make_tool_results(reply.message),
        tools=[READ_FILE_TOOL],
    )
    body = server.requests[1]
    assert body["store"] is False
    assert "reasoning.encrypted_content" in body["include"]
    assert [item.get("type") for item in body["input"][-3:]] == ["reasoning", "function_call", "function_call_output"]
    assert body["input"][-3]["encrypted_content"] == "encrypted"


@pytest.fixture
def connect_gemini(server, connect):
    server.paths["/v1beta/models/gemini-2.5-flash:streamGenerateContent"] = None
    return lambda: connect("google:gemini-2.5-flash", base_url=server.url.removesuffix("/v1"))


def test_a_google_thought_signature_is_sent_back_with_its_call(server, connect_gemini):
    part = {"functionCall": {"name": "read_file", "args": {"path": "a"}}, "thoughtSignature": THINKING_SIGNATURE}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    server.default = RawResponse([{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9}}])
    message = round_trip_message(get_reply(connect_gemini(), tools=[READ_FILE_TOOL]).message)
    assert message.calls[0].arguments == '{"path": "a"}'
    get_reply(connect_gemini(), HELLO_MESSAGE, message, *make_tool_results(message), tools=[READ_FILE_TOOL])
    assert server.requests[1]["contents"][1]["parts"][0]["thoughtSignature"] == THINKING_SIGNATURE


def test_thinking_can_be_disabled_for_google(server, connect_gemini):
    server.default = RawResponse([{"candidates": [{"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}]}])
    get_reply(connect_gemini(), allows_thinking=False)
    [thinking_budget] = server.requests[0]["generationConfig"]["thinkingConfig"].values()
    assert thinking_budget <= 128  # this model accepts no lower budget


def test_google_failures_are_retried_with_a_notice_and_not_by_the_sdk(server, connect_gemini):
    server.queue_responses(
        FakeError(503), FakeError(400, "The input token count exceeds the maximum number of tokens allowed 131072.")
    )
    stream = connect_gemini().stream(Request("", [HELLO_MESSAGE]))
    assert isinstance(next(stream), Notice)
    assert len(server.requests) == 1
    with pytest.raises(ContextOverflowError):
        next(stream)


def test_googles_malformed_function_call_is_billed_and_not_resent(server, connect_gemini):
    candidate = {
        "content": {"role": "model", "parts": [{"text": "Reading."}]},
        "finishReason": "MALFORMED_FUNCTION_CALL",
    }
    server.default = RawResponse([{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 53_000}}])
    reply = get_reply(connect_gemini(), tools=[READ_FILE_TOOL])
    assert (reply.finish_reason, reply.usage.input_tokens, len(server.requests)) == ("invalid", 53_000, 1)
    assert reply.usage.cost > 0


def test_the_google_retry_delay_is_read_from_the_body(server, connect_gemini):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]
    server.queue_responses(FakeError(429, "You exceeded your current quota", extra={"details": details}))
    assert "again in 37.0 s" in next(connect_gemini().stream(Request("", [HELLO_MESSAGE]))).text


def test_closing_the_model_cancels_another_threads_call(server, connect):
    arrived = threading.Event()
    release = threading.Event()
    model = connect(ANTHROPIC_MODEL)

    def respond_after_release(body):
        arrived.set()
        return RawResponse([release])

    server.default = respond_after_release
    with ThreadPoolExecutor() as pool:
        call = pool.submit(get_reply, model)
        assert arrived.wait(60)
        try:
            model.close()
            assert call.exception(30) is not None
            assert len(server.requests) == 1
        finally:
            release.set()


def test_googles_blocked_prompt_is_a_refusal(server, connect_gemini):
    server.queue_responses(RawResponse([{"promptFeedback": {"blockReason": "SAFETY"}}]))
    assert get_reply(connect_gemini()).finish_reason == "refused"


@pytest.mark.parametrize(
    ("name", "expected_message"), [("antropic:x", "no provider antropic"), ("mistral:x", "not installed")]
)
def test_a_provider_that_cannot_be_used_is_explained(connect, name, expected_message):
    with pytest.raises(ModelError, match=expected_message):
        get_reply(connect(name))
