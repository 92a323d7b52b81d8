import pytest
from support.model_requests import ANTHROPIC_MODEL, get_reply

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import ModelSettings
from scholiast.models.messages import Message, Reply, Usage
from scholiast.models.provider_registry import PROVIDERS, Provider
from scholiast.models.providers import get_api_key_variable, open_model


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        (ModelSettings(), r"(?s)API_KEY.*scholiast setup ollama:NAME.*extra `local`"),
        (ModelSettings("gpt-5"), "PROVIDER:NAME"),
        (ModelSettings("compatible:x"), "SCHOLIAST_BASE_URL"),
        (ModelSettings("compatible:x", "localhost:8000"), "base URL is not valid"),
        (ModelSettings("compatible:x", "http://localhost:port"), "base URL is not valid"),
        (ModelSettings("groq:x"), "Set GROQ_API_KEY"),
        (ModelSettings(ANTHROPIC_MODEL), "Set ANTHROPIC_API_KEY"),
        (ModelSettings("groq:x", api_key="two\nlines"), "Copy it again"),
        (ModelSettings("ollama:x", input_price=1), "Set both"),
        (ModelSettings("local:missing.gguf"), "cannot be read"),
        (ModelSettings(f"local:{__file__}"), "not a GGUF file"),
    ],
)
def test_invalid_model_settings_are_reported_with_the_next_step(settings, expected_message):
    with pytest.raises(ScholiastError, match=expected_message):
        open_model(settings)


def test_each_key_is_sent_only_to_its_provider(server, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    monkeypatch.setenv("GROQ_API_KEY", "groq-key\n")
    server.default = "ok"
    for model in connect(), connect("vllm:x"), connect("groq:x"), connect("groq:x", api_key="own"):
        get_reply(model)
    assert [headers["Authorization"] for headers in server.headers] == [None, None, "Bearer groq-key", "Bearer own"]


def test_google_has_two_key_variables(monkeypatch):
    assert get_api_key_variable("google") == "GOOGLE_API_KEY"
    assert get_api_key_variable("compatible") is None
    assert get_api_key_variable("ollama") is None
    monkeypatch.setenv("GEMINI_API_KEY", "key")
    assert get_api_key_variable("google") == "GEMINI_API_KEY"


def compute_cost(name, usage=None, **settings):
    return open_model(ModelSettings(name, api_key="key", **settings)).compute_cost(usage or Usage(1000, 1000))


def test_only_the_users_own_hardware_is_free():
    assert compute_cost("ollama:qwen3:8b") == compute_cost("vllm:x", base_url="http://192.168.1.5:8000/v1") == 0
    assert compute_cost("ollama:gpt-oss:120b-cloud") is None
    assert compute_cost("ollama:qwen3", base_url="https://ollama.com/v1") is None


def test_an_unknown_price_is_not_zero():
    assert compute_cost("anthropic:no-such-model") is None
    assert compute_cost("compatible:gpt-5", base_url="http://localhost:8000/v1") is None
    assert compute_cost("compatible:gpt-5", base_url="https://models.example/v1") is None


def test_the_catalog_prices_cached_tokens_lower_and_configured_prices_override_it():
    assert 0 < compute_cost(ANTHROPIC_MODEL, Usage(1000, 1000, 900)) < compute_cost(ANTHROPIC_MODEL)
    assert compute_cost("compatible:gpt-5", base_url="https://api.openai.com/v1") == compute_cost("openai:gpt-5") > 0
    assert compute_cost(ANTHROPIC_MODEL, input_price=1, output_price=2) == pytest.approx(0.003)


def test_the_context_size_comes_from_the_settings_or_the_catalog():
    assert open_model(ModelSettings(ANTHROPIC_MODEL, api_key="key")).context_tokens >= 200_000
    assert open_model(ModelSettings("vllm:x", context_tokens=4096)).context_tokens == 4096
    assert open_model(ModelSettings("vllm:x")).context_tokens is None


class EchoClient:
    def __init__(self, endpoint, pricing):
        pass

    def send_request(self, request):
        yield Reply(Message("assistant", request.messages[-1].text), Usage())


def test_a_provider_needs_only_a_client_class_and_a_registry_entry(monkeypatch):
    monkeypatch.setitem(PROVIDERS, "echo", Provider(client=f"{__name__}:EchoClient"))
    assert get_reply(open_model(ModelSettings("echo:any"))).message.text == "Hello"
