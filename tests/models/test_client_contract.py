"""The behaviour that both model clients share, each tested in its own wire format."""

import _thread
import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import formatdate

import pytest
from support.fake_model_server import FakeError, FakeReply, FakeToolCall, RawResponse
from support.model_requests import (
    ANTHROPIC_MODEL,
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

from scholiast.core.cancellation import CancellationToken
from scholiast.models import retries
from scholiast.models.messages import (
    ContextOverflowError,
    ModelError,
    Notice,
    ReasoningDelta,
    Request,
    TextDelta,
    ToolCall,
    ToolSpec,
)

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")

DEFAULT_INITIAL_BACKOFF_SECONDS = retries.INITIAL_BACKOFF_SECONDS


@pytest.fixture(params=["compatible:tiny", ANTHROPIC_MODEL])
def model_name(request):
    return request.param


@pytest.fixture
def model(connect, model_name):
    return connect(model_name)


@pytest.fixture
def initial_events(model_name):
    """The events of a reply up to its first text delta."""
    if model_name != ANTHROPIC_MODEL:
        return [make_chunk(content="Half")]
    usage = {"input_tokens": 1, "output_tokens": 0}
    message = {"id": "m", "role": "assistant", "model": "m", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Half"}},
    ]


@pytest.fixture
def blocking_event():
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.slow
def test_text_and_reasoning_stream_before_the_reply(server, model, capfd):
    server.queue_responses(FakeReply("Good\u2028day 🙂", reasoning="A greeting.", prompt_tokens=12))
    events = collect_events(model)
    assert join_deltas(events) == events[-1].message.text == "Good\u2028day 🙂"
    assert join_deltas(events, ReasoningDelta) == "A greeting."
    assert (events[-1].finish_reason, events[-1].usage.input_tokens) == ("complete", 12)
    assert "Be brief." in json.dumps(server.requests[0])
    assert capfd.readouterr() == ("", "")


def test_parallel_calls_keep_their_order_and_their_malformed_arguments(server, model):
    server.queue_responses(
        FakeReply(calls=[FakeToolCall("read_file", {"path": "a"}, "x"), FakeToolCall("read_file", '{"path": "b', "y")]),
        "ok",
    )
    message = get_reply(model, tools=[READ_FILE_TOOL]).message
    assert message.calls == (ToolCall("x", "read_file", '{"path": "a"}'), ToolCall("y", "read_file", '{"path": "b'))
    get_reply(model, HELLO_MESSAGE, message, *make_tool_results(message), tools=[READ_FILE_TOOL])
    assert '\\"b' not in json.dumps(server.requests[1])


def test_reasoning_is_sent_back_after_a_restart_even_if_text_and_calls_changed(server, connect, model_name):
    server.queue_responses(
        FakeReply("The key is hunter2", [FakeToolCall("read_file", {"path": "hunter2"}, "old")], "Look it up."), "ok"
    )
    message = round_trip_message(get_reply(connect(model_name), tools=[READ_FILE_TOOL]).message)
    assert "hunter2" not in json.dumps(message.provider_data)
    message = replace(message, text="The key is [secret]", calls=(ToolCall("new", "read_file", '{"path": "x"}'),))
    get_reply(connect(model_name), HELLO_MESSAGE, message, *make_tool_results(message), tools=[READ_FILE_TOOL])
    sent = json.dumps(server.requests[1])
    assert all(part in sent for part in ("Look it up.", "The key is [secret]", '"new"'))
    assert "hunter2" not in sent
    assert '"old"' not in sent


def test_reasoning_is_not_sent_to_another_provider(server, connect, model):
    server.queue_responses(FakeReply("Yes", reasoning="Private."), "ok")
    get_reply(connect("vllm:other"), HELLO_MESSAGE, get_reply(model).message, HELLO_MESSAGE)
    assert "Private" not in json.dumps(server.requests[1])


@pytest.mark.parametrize(("reason", "expected"), [("length", "cut off"), ("content_filter", "refused")])
def test_an_incomplete_reply_has_a_finish_reason(server, model, reason, expected):
    server.queue_responses(FakeReply("So", finish=reason))
    assert get_reply(model).finish_reason == expected


def test_an_empty_reply_is_not_an_error(server, model):
    server.queue_responses("")
    assert get_reply(model).message.text == ""


def test_a_schema_and_an_output_limit_are_sent(server, connect, model_name):
    server.queue_responses('{"path": "a"}')
    assert get_reply(connect(model_name, max_output_tokens=77), schema=PATH_SCHEMA).message.text == '{"path": "a"}'
    assert "json_schema" in json.dumps(server.requests[0])
    assert server.requests[0]["max_tokens"] == 77


def test_one_connection_serves_every_call(server, model):
    server.default = "ok"
    for _ in range(3):
        get_reply(model)
    assert (server.connections, len(server.requests)) == (1, 3)


def test_retry_after_is_honoured_in_seconds_and_as_a_date(server, model, monkeypatch):
    delays = []
    monkeypatch.setattr(CancellationToken, "sleep", lambda token, seconds: delays.append(seconds))
    date = formatdate(time.time() + 100, usegmt=True)
    server.queue_responses(
        FakeError(429, headers={"Retry-After": 7}), FakeError(503, headers={"Retry-After": date}), "ok"
    )
    events = collect_events(model)
    assert [type(event) for event in events[:3]] == [Notice, Notice, TextDelta]
    assert delays[0] == 7
    assert 20 < delays[1] <= 100


def test_retry_after_ms_takes_precedence(server, model, monkeypatch):
    delays = []
    monkeypatch.setattr(CancellationToken, "sleep", lambda token, seconds: delays.append(seconds))
    server.queue_responses(FakeError(429, headers={"retry-after-ms": 1250, "Retry-After": 2}), "ok")
    get_reply(model)
    assert delays == [1.25]


def test_the_default_delays_outlast_a_per_minute_rate_limit(server, model, monkeypatch):
    delays = []
    monkeypatch.setattr(retries, "INITIAL_BACKOFF_SECONDS", DEFAULT_INITIAL_BACKOFF_SECONDS)
    monkeypatch.setattr(CancellationToken, "sleep", lambda token, seconds: delays.append(seconds))
    server.default = lambda body: "ok" if sum(delays) > 60 else FakeError(429)
    assert get_reply(model).message.text == "ok"


def test_a_tool_schema_is_sent_without_top_level_composition(server, model):
    by_id = {"properties": {"id": {"type": "integer"}}, "required": ["id"]}
    server.queue_responses("ok")
    get_reply(model, tools=[ToolSpec("get_page", "", {"type": "object", "oneOf": [by_id, PATH_SCHEMA]})])
    [tool] = server.requests[0]["tools"]
    schema = tool.get("input_schema") or tool["function"]["parameters"]
    assert schema["properties"].keys() == {"id", "path"}
    assert not schema.keys() & {"oneOf", "anyOf"}


def test_retries_are_bounded(server, model):
    server.default = FakeError(500, "on fire")
    with pytest.raises(ModelError, match=r"on fire.*Gave up"):
        get_reply(model)
    assert len(server.requests) == retries.MAX_ATTEMPTS


@pytest.mark.parametrize(
    ("retry_after", "timeout", "message_text"), [(3600, 9000, "wait of 3600 s"), (100, 60, "time limit")]
)
def test_a_retry_delay_that_is_too_long_fails_immediately(server, model, retry_after, timeout, message_text):
    server.queue_responses(FakeError(429, headers={"Retry-After": retry_after}))
    with pytest.raises(ModelError, match=message_text):
        get_reply(model, deadline=time.monotonic() + timeout)


@pytest.mark.slow
def test_a_stalled_stream_ends_at_the_deadline(server, model, initial_events, blocking_event):
    server.queue_responses(RawResponse([*initial_events, blocking_event]))
    with pytest.raises(ModelError, match="time limit"):
        get_reply(model, deadline=time.monotonic() + 0.3)


@pytest.mark.parametrize(
    "final_events", [[], [{"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}]]
)
def test_an_interrupted_stream_is_retried_after_a_notice(server, model, initial_events, final_events):
    server.queue_responses(RawResponse(initial_events + final_events), "Whole")
    events = collect_events(model)
    assert events[0] == TextDelta("Half")
    assert isinstance(events[1], Notice)
    assert events[-1].message.text == "Whole"


def test_closing_a_stream_early_leaves_the_model_usable(server, model, initial_events, blocking_event):
    server.queue_responses(RawResponse([*initial_events, blocking_event]), "Again")
    stream = model.stream(Request("", [HELLO_MESSAGE]))
    assert next(stream) == TextDelta("Half")
    stream.close()
    assert get_reply(model).message.text == "Again"


def test_ctrl_c_in_mid_stream_leaves_the_model_usable(server, model, initial_events, blocking_event):
    server.queue_responses(RawResponse([*initial_events, blocking_event]), "Again")
    stream = model.stream(Request("", [HELLO_MESSAGE]))
    next(stream)

    def interrupt_stream():
        _thread.interrupt_main()
        blocking_event.set()

    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, interrupt_stream).start()
        next(stream)
    assert get_reply(model).message.text == "Again"


def test_the_callers_thread_may_run_an_event_loop(server, model):
    async def request_reply():
        return get_reply(model)

    server.queue_responses("ok")
    assert asyncio.run(request_reply()).message.text == "ok"


@pytest.mark.parametrize(
    ("failure", "message_text"),
    [
        (FakeError(401, "Incorrect key: sk-very-secret"), "refused the key.*SCHOLIAST_API_KEY"),
        (FakeError(404, "no such model"), "not found.*Check the model's name"),
        (FakeError(429, "insufficient_quota"), "no credit"),
        (
            FakeError(403, "Your chosen model requires moderation and your input was flagged"),
            "rejected the request.*flag",
        ),
        (FakeError(400, "bad role"), "rejected the request.*bad role"),
    ],
)
@pytest.mark.slow
def test_a_permanent_failure_is_reported_immediately_without_the_key(
    server, connect, model_name, failure, message_text
):
    server.queue_responses(failure)
    with pytest.raises(ModelError, match=message_text) as error_info:
        get_reply(connect(model_name, api_key="sk-very-secret"))
    assert "sk-very-secret" not in str(error_info.value)
    assert len(server.requests) == 1


def test_a_local_server_that_is_down_is_reported_at_once(connect, model_name):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = connect(model_name, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        with pytest.raises(ModelError, match=r"cannot be reached.*Start the server"):
            next(model.stream(Request("", [HELLO_MESSAGE])))


@pytest.mark.parametrize(
    "response",
    [RawResponse(["<html>Welcome</html>"], "text/html"), RawResponse(["event: message_start\ndata: [1\n\n"])],
)
def test_a_malformed_response_is_an_error(server, model, response):
    server.default = response
    with pytest.raises(ModelError):
        get_reply(model)


@pytest.mark.parametrize(
    ("message_text", "context_tokens"),
    [
        ("This model's maximum context length is 16384 tokens. However, you requested 122946 tokens", 16384),
        ("The decoder prompt (length 9000) is longer than the maximum model length of 4096.", 4096),
        ("request (8293 tokens) exceeds the available context size (8192 tokens), try increasing it", 8192),
        ("Your input exceeds the context window of this model.", None),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000),
        ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 200000),
        ("The input token count (34000) exceeds the maximum number of tokens allowed (32768).", 32768),
        ("The number of tokens to keep is greater than the context length (n_keep: 5011>= n_ctx: 4096).", 4096),
        ("Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)", 7424),
        ("prompt too long; exceeded max context length by 512 tokens", None),
        ("The input (516368 tokens) is longer than the model's context length (262144 tokens).", None),
    ],
)
def test_context_overflow_is_recognized_in_each_servers_message(server, model, message_text, context_tokens):
    server.queue_responses(FakeError(400, message_text))
    with pytest.raises(ContextOverflowError) as error_info:
        get_reply(model)
    assert error_info.value.context_tokens == context_tokens


def test_a_request_above_the_per_minute_token_limit_is_not_retried(server, model):
    server.queue_responses(
        FakeError(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 342389.")
    )
    with pytest.raises(ContextOverflowError):
        get_reply(model)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "message_text",
    [
        "max_tokens is too large. This model supports at most 5000 completion tokens.",
        "This model's maximum context length is 8000 tokens. However, you requested more output tokens.",
    ],
)
def test_an_output_limit_that_the_server_rejects_is_reduced(server, model, message_text):
    server.default = lambda body: FakeError(400, message_text) if body["max_tokens"] > 5000 else "ok"
    assert get_reply(model, max_output_tokens=16_000).message.text == "ok"
    assert [body["max_tokens"] for body in server.requests] == [16_000, 8000, 4000]
    server.default = FakeError(400, message_text)
    with pytest.raises(ModelError, match="tokens"):
        get_reply(model, max_output_tokens=16_000)


def test_threads_that_share_a_model_each_get_their_own_reply(server, model):
    barrier = threading.Barrier(4, timeout=60)

    def respond_simultaneously(body):
        barrier.wait()
        return str(body["max_tokens"])

    server.default = respond_simultaneously
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda limit: get_reply(model, max_output_tokens=limit).message.text, range(20, 24))
        assert list(replies) == ["20", "21", "22", "23"]
