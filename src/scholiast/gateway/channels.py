"""The configured messaging services: each one's adapter, its users and its routes."""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from importlib import import_module

from scholiast.core.errors import ScholiastError
from scholiast.core.extras import describe_missing_extra
from scholiast.core.settings.schema import GATEWAY_SECRET_VARIABLES, GatewaySettings, MessagingSettings
from scholiast.gateway.adapter import Adapter, Chat

_MIN_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 60


@dataclass(frozen=True)
class Channel:
    """One messaging service, whose `name` is that of its table under `[gateway]`."""

    name: str
    settings: MessagingSettings
    adapter: Adapter
    connected: asyncio.Event = field(default_factory=asyncio.Event)

    @cached_property
    def _allowed_ids(self) -> list[str]:
        return [_normalize_user_id(user_id) for user_id in self.settings.allowed_users]

    def is_allowed(self, user_id: str) -> bool:
        return _normalize_user_id(user_id) in self._allowed_ids

    def is_owner(self, user_id: str) -> bool:
        if not (self.adapter.authenticates_senders and self.is_allowed(user_id)):
            return False
        return _normalize_user_id(user_id) in map(_normalize_user_id, self.settings.get_owner_ids())

    def get_expert_name(self, chat: Chat) -> str:
        """Return the expert that `chat` is routed to, or "" for the gateway's own."""
        routes = self.settings.routes
        return routes.get(f"{chat.id}:{chat.thread_id}") or routes.get(chat.id) or self.settings.expert


def create_channels(settings: GatewaySettings) -> dict[str, Channel]:
    """Create the channel of each enabled service, without connecting. Raise if a service has no allow list."""
    tables = {setting.name: getattr(settings, setting.name) for setting in fields(settings)}
    enabled_tables = {name: table for name, table in tables.items() if table and table.enabled}
    if not enabled_tables:
        raise ScholiastError(
            "No messaging service is enabled. Add a table such as [gateway.telegram], with token and allowed_users, "
            "to config.toml, or enable a disabled one: scholiast import enable gateway.NAME"
        )
    for name, table in enabled_tables.items():
        _validate_users(name, table)
    return {name: _create_channel(name, table) for name, table in enabled_tables.items()}


def list_secrets(settings: GatewaySettings) -> list[str]:
    """Return the secrets in `settings` and in the environment."""
    variables = [variable for keys in GATEWAY_SECRET_VARIABLES.values() for variable in keys.values()]
    secrets = [*settings.list_secrets(), *(os.environ.get(variable, "") for variable in variables)]
    # The colon in a Telegram token is percent-encoded in some URLs.
    return [*secrets, *(secret.partition(":")[2] for secret in secrets)]


def iterate_retry_delays() -> Iterator[float]:
    """Yield the seconds to wait before each retry: an exponential backoff without end."""
    delay = _MIN_RETRY_SECONDS
    while True:
        yield delay
        delay = min(delay * 2, _MAX_RETRY_SECONDS)


def _validate_users(name: str, settings: MessagingSettings) -> None:
    allowed_ids = {_normalize_user_id(user_id) for user_id in settings.allowed_users}
    if not allowed_ids - {""}:
        raise ScholiastError(
            f"gateway.{name}.allowed_users is empty. List the ids of the users who may use the expert."
        )
    if "*" in allowed_ids:
        raise ScholiastError(f"gateway.{name}.allowed_users has no wildcard. List the id of each user.")
    for owner in settings.owners or ():
        if _normalize_user_id(owner) not in allowed_ids:
            raise ScholiastError(f"gateway.{name}.owners has {owner}, who is not in allowed_users.")


def _create_channel(name: str, settings: MessagingSettings) -> Channel:
    for key, variable in GATEWAY_SECRET_VARIABLES[name].items():
        settings = replace(settings, **{key: getattr(settings, key) or os.environ.get(variable, "")})  # type: ignore[arg-type]
    try:
        module = import_module(f"scholiast.gateway.adapters.{name}")
    except ModuleNotFoundError as error:
        raise ScholiastError(describe_missing_extra("The gateway", "gateway")) from error
    return Channel(name, settings, module.create_adapter(settings))


def _normalize_user_id(user_id: str | int) -> str:
    return str(user_id).strip().lower()
