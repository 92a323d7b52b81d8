"""Building pydantic-ai's model for an endpoint, and the settings that each provider needs."""

import inspect
from typing import Any, cast

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings

from scholiast.models.endpoint import Endpoint
from scholiast.models.messages import ModelError, Request
from scholiast.models.provider_registry import PROVIDERS

_PROVIDER_SETTINGS: dict[str, dict[str, Any]] = {
    # One cache marker follows the prompt, for all conversations, and one follows the last message, for the next step.
    "anthropic": {"anthropic_cache_instructions": True, "anthropic_cache_messages": True},
    # OpenAI would keep each conversation for a month. With storage off, it returns the reasoning encrypted.
    "openai": {"openai_store": False},
}


def create_model(endpoint: Endpoint) -> Model:
    """Return pydantic-ai's model for `endpoint`, or raise `ModelError` if its provider is unavailable."""
    try:
        provider_class = infer_provider_class(endpoint.provider)
        return infer_model(endpoint.name, lambda _: _create_provider(provider_class, endpoint))
    except ImportError as error:
        raise ModelError(f"{endpoint.name} needs a package that is not installed. {error}") from error
    except UserError as error:
        raise ModelError(f"{endpoint.name} cannot be used. {error}") from error
    except ValueError as error:
        known_names = ", ".join(sorted(PROVIDERS))
        raise ModelError(f"There is no provider {endpoint.provider}. The usual ones are {known_names}.") from error


def build_request_settings(endpoint: Endpoint, request: Request, timeout: float) -> ModelSettings:
    """Return the settings for `request` to `endpoint`. `timeout` is in seconds."""
    settings = {**_PROVIDER_SETTINGS.get(endpoint.provider, {}), "timeout": timeout}
    if request.max_output_tokens:
        settings["max_tokens"] = request.max_output_tokens
    if not request.allows_thinking:
        settings["thinking"] = False
    return cast(ModelSettings, settings)


def _create_provider(provider_class: Any, endpoint: Endpoint) -> Provider[Any]:
    options = {}
    if endpoint.api_key or endpoint.is_private:
        options["api_key"] = endpoint.api_key or "none"  # the SDKs require a key, though a local server does not
    if endpoint.url:
        sdk_appends_version = endpoint.provider == "anthropic"
        options["base_url"] = endpoint.url.rstrip("/").removesuffix("/v1") if sdk_appends_version else endpoint.url
    # Continuing without the URL would send the conversation somewhere that the owner did not choose.
    if unsupported_options := options.keys() - inspect.signature(provider_class).parameters.keys():
        raise ModelError(
            f"The provider {endpoint.provider} takes no {min(unsupported_options)}. Unset it, or use compatible:NAME."
        )
    provider: Provider[Any] = provider_class(**options)
    if hasattr(provider.client, "max_retries"):
        provider.client.max_retries = 0  # `stream_with_retries` notifies the user and enforces the deadline
    return provider
