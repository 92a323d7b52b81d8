import pytest
from support.fake_model_server import FakeError
from support.model_requests import get_reply


@pytest.mark.parametrize(
    ("name", "field", "expected_value"),
    [
        ("vllm:m", "chat_template_kwargs", {"enable_thinking": False, "thinking": False}),
        ("groq:m", "reasoning_effort", "none"),
        ("deepseek:m", "thinking", {"type": "disabled"}),
        ("openrouter:a/m", "reasoning", {"effort": "none"}),
    ],
)
def test_thinking_is_disabled_in_each_providers_own_way(server, connect, name, field, expected_value):
    server.default = "ok"
    get_reply(connect(name))
    get_reply(connect(name, thinking=False))
    assert [body.get(field) for body in server.requests] == [None, expected_value]


def test_a_model_that_must_think_is_asked_again_without_the_field(server, connect):
    server.queue_responses(FakeError(400, "Reasoning is mandatory for this endpoint and cannot be disabled."), "ok")
    assert get_reply(connect("openrouter:a/m", thinking=False)).message.text == "ok"
    assert "reasoning" not in server.requests[1]


def test_openrouter_reports_the_window_and_may_not_compress_the_prompt(server, connect):
    endpoints = [{"context_length": 4096}, {"context_length": 8192}]
    server.metadata["/v1/models/author/unlisted/endpoints"] = {"data": {"endpoints": endpoints}}
    server.queue_responses("ok")
    model = connect("openrouter:author/unlisted")
    assert model.context_tokens == 8192
    get_reply(model)
    assert server.requests[0]["plugins"] == [{"id": "context-compression", "enabled": False}]
    assert connect("openrouter:author/missing").context_tokens is None
