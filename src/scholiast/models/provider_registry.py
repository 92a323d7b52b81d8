"""The model providers that are known by name.

To add a provider, add one line to `PROVIDERS`. If it has its own wire format, also write a module with a
`ModelClient` class, and name that class as its `client`.
"""

from dataclasses import dataclass

_OLLAMA_CLIENT = "scholiast.models.ollama.client:OllamaClient"
_OPENAI_COMPATIBLE_CLIENT = "scholiast.models.openai_compatible.client:OpenAICompatibleClient"
_PYDANTIC_AI_CLIENT = "scholiast.models.pydantic_ai_client.client:PydanticAIClient"


@dataclass(frozen=True)
class Provider:
    base_url: str = ""  # empty if the provider's SDK or the settings supply it
    api_key_variables: tuple[str, ...] = ()  # environment variables, in order of precedence
    is_self_hosted: bool = False  # it runs on the user's own hardware, and so has no price
    client: str = _OPENAI_COMPATIBLE_CLIENT  # `module:Class`, imported on the first request

    @property
    def may_send_text_calls(self) -> bool:
        """Whether it serves open models, whose tool calls reach the client as text if the server cannot parse them."""
        return self.client != _PYDANTIC_AI_CLIENT


PROVIDERS = {
    "anthropic": Provider(api_key_variables=("ANTHROPIC_API_KEY",), client=_PYDANTIC_AI_CLIENT),
    "cerebras": Provider("https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",)),
    "compatible": Provider(),
    "deepseek": Provider("https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "fireworks": Provider("https://api.fireworks.ai/inference/v1", ("FIREWORKS_API_KEY",)),
    "google": Provider(api_key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"), client=_PYDANTIC_AI_CLIENT),
    "groq": Provider("https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "llamacpp": Provider("http://127.0.0.1:8080/v1", is_self_hosted=True),
    "lmstudio": Provider("http://127.0.0.1:1234/v1", is_self_hosted=True),
    "local": Provider(is_self_hosted=True),  # `LocalModel` starts its server
    "ollama": Provider(is_self_hosted=True, client=_OLLAMA_CLIENT),  # `OLLAMA_HOST` supplies its URL
    "openai": Provider(api_key_variables=("OPENAI_API_KEY",), client=_PYDANTIC_AI_CLIENT),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "together": Provider("https://api.together.xyz/v1", ("TOGETHER_API_KEY",)),
    "vllm": Provider("http://127.0.0.1:8000/v1", is_self_hosted=True),
    "xai": Provider("https://api.x.ai/v1", ("XAI_API_KEY",)),
}


def get_provider(name: str) -> Provider:
    """Return the provider `name`. An unregistered name is passed to pydantic-ai, which supports more providers."""
    return PROVIDERS.get(name) or Provider(client=_PYDANTIC_AI_CLIENT)
