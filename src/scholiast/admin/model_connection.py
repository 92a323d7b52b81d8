"""Describing and changing the chat model of an expert, without disclosing its API key."""

import os
from dataclasses import dataclass, fields
from typing import Any
from urllib.parse import urlsplit

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.settings.files import ENVIRONMENT_VARIABLES
from scholiast.core.settings.schema import ModelSettings
from scholiast.models.provider_registry import PROVIDERS


@dataclass(frozen=True)
class ModelConnection:
    """The chat model of an expert."""

    name: str  # PROVIDER:NAME, or empty
    base_url: str  # without credentials and query
    has_api_key: bool
    environment_variables: tuple[str, ...]  # those that are set, and so override the saved settings


@dataclass(frozen=True)
class ModelTest:
    """The result of a test request that the model answered."""

    name: str
    warning: str  # empty if the model called the test's tool


def describe_model_connection(settings: ModelSettings) -> ModelConnection:
    """Return the parts of `settings` that may be shown."""
    variables = tuple(filter(os.environ.get, ENVIRONMENT_VARIABLES.values()))
    return ModelConnection(settings.name, _remove_credentials(settings.base_url), bool(settings.api_key), variables)


def create_model_changes(current: ModelSettings, name: str, base_url: str, api_key: str) -> dict[str, str]:
    """Return the settings that replace the model `current` with `name` at `base_url`.

    An empty `api_key` keeps the current key only if the provider and the address are unchanged.
    """
    name, base_url, api_key = name.strip(), base_url.strip(), api_key.strip()
    provider_name, _, model_name = name.partition(":")
    if not provider_name or not model_name:
        raise MisuseError(f"The model {name!r} is not written as PROVIDER:NAME, like ollama:qwen3.")
    changes = {"model.name": name, "model.base_url": base_url, "model.api_key": api_key}
    is_same_provider = provider_name == current.name.partition(":")[0]
    if is_same_provider and base_url == _remove_credentials(current.base_url):
        if api_key:  # saved with the key, so that the key does not follow a change of the home's address
            changes["model.base_url"] = current.base_url
        else:
            del changes["model.base_url"]
            del changes["model.api_key"]
    elif base_url and not api_key and _reads_key_from_environment(provider_name):
        raise MisuseError(
            f"Enter an API key for this address. The key that is set for {provider_name} is not sent there."
        )
    _reject_environment_conflict(changes)
    return changes


def list_model_settings(settings: ModelSettings) -> dict[str, Any]:
    """Return `settings` as changes for another expert, without the values that come from the environment."""
    values = {f"model.{field.name}": getattr(settings, field.name) for field in fields(settings)}
    return {
        name: value
        for name, value in values.items()
        if value is not None and not os.environ.get(ENVIRONMENT_VARIABLES.get(name, ""))
    }


def _reads_key_from_environment(provider_name: str) -> bool:
    provider = PROVIDERS.get(provider_name.lower())
    return provider is None or bool(provider.api_key_variables)  # an unregistered provider's SDK reads its own


def _reject_environment_conflict(changes: dict[str, str]) -> None:
    """The environment takes precedence, so the model in use would not be the one that was tested."""
    for name, variable in ENVIRONMENT_VARIABLES.items():
        value = os.environ.get(variable)
        if value and changes.get(name, value) != value:
            raise ScholiastError(f"{variable} is set, and overrides {name}. Unset it, and start Scholiast again.")


def _remove_credentials(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
