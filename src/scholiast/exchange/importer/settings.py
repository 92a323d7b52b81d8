"""Converting the MCP servers and messaging platforms of Hermes to disabled tables in an expert's `config.toml`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import Home
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings_editor import edit_settings_file
from scholiast.exchange.importer.secret_references import SecretExtractor
from scholiast.exchange.importer.targets import CHAT_PATTERNS
from scholiast.exchange.readers.agent import (
    ExternalAgent,
    ExternalPlatform,
    SkippedItem,
    coerce_to_list,
    coerce_to_mapping,
    coerce_to_scalar,
    get_nested_scalar,
    get_nested_value,
    split_values,
)
from scholiast.exchange.readers.directory import record_failure

_SERVER_KEYS = ("command", "args", "env", "url", "headers", "enabled", "transport", "auth")
_USER_KEYS = ("allow_from", "allowed_users")
_TOKEN_KEYS = ("token", "bot_token", "app_token", "password")
_PLATFORM_KEYS = (
    *_USER_KEYS,
    *("enabled", "allow_admin_from", "home_channel", "home_address", "home_channel_thread_id", "cron_thread_id"),
    *("address", "imap_host", "imap_port", "smtp_host", "smtp_port"),
)
_USER_ID_PATTERNS = {"telegram": r"\d+", "discord": r"\d+", "slack": r"[UW][A-Z0-9]+", "email": CHAT_PATTERNS["email"]}


@dataclass(frozen=True)
class ImportedTable:
    name: str  # such as mcp.github or gateway.telegram
    new: bool  # false if the settings had this table already, which is then not changed
    enabled: bool


@dataclass(frozen=True)
class TableDraft:
    section: str
    name: str
    values: dict[str, Any]
    omissions: list[str]  # sentences for the report, which are also stored as comments
    credentials: list[str] = field(repr=False)  # to be redacted from the rest of the import


def create_table_drafts(agent: ExternalAgent, redactor: Redactor) -> list[TableDraft]:
    """Return a draft without secrets for each MCP server and platform of `agent` that is supported."""
    drafts: list[TableDraft] = []
    for name, server in coerce_to_mapping(agent.config.get("mcp_servers")).items():
        source = f"{agent.path_prefix}config.yaml: mcp_servers.{name}"
        if get_nested_scalar(server, "transport") == "sse":
            agent.skipped.append(SkippedItem(source, "The SSE transport is not supported. Use Streamable HTTP."))
            continue
        with record_failure(agent, source):
            draft = _convert_server(name, coerce_to_mapping(server), redactor)
            if any(other.name == draft.name for other in drafts):
                raise ScholiastError(f"Another server also gets the name {draft.name}. Rename one of them.")
            drafts.append(draft)
            agent.skipped += [SkippedItem(source, omission) for omission in draft.omissions]
    for name, platform in agent.platforms.items():
        source = f"{agent.path_prefix}gateway: {name}"
        if name in CHAT_PATTERNS:
            drafts.append(_convert_platform(name, platform))
            agent.skipped += [SkippedItem(source, omission) for omission in drafts[-1].omissions]
        else:
            agent.skipped.append(SkippedItem(source, "The gateway has only Telegram, Slack, Discord and email."))
    return drafts


def store_tables(
    home: Home, expert: str, drafts: Sequence[TableDraft], redactor: Redactor, dry_run: bool
) -> Iterator[ImportedTable]:
    """Add the `drafts` that neither the settings of `expert` nor those of `home` have."""
    for draft in drafts:
        settings = home.load_expert_settings(expert)
        existing = settings.mcp.get(draft.name) if draft.section == "mcp" else getattr(settings.gateway, draft.name)
        if not existing and not dry_run:
            table = tomlkit.table()
            for omission in draft.omissions:
                table.add(tomlkit.comment("".join(filter(str.isprintable, redactor(omission)))))
            table.update({"enabled": False, **draft.values})
            with edit_settings_file(home.get_expert_directory(expert) / "config.toml") as document:
                document.setdefault(draft.section, tomlkit.table(is_super_table=True))[draft.name] = table
        yield ImportedTable(
            f"{draft.section}.{draft.name}", new=not existing, enabled=bool(existing and existing.enabled)
        )


def _convert_server(name: str, server: dict[str, Any], redactor: Redactor) -> TableDraft:
    extractor = SecretExtractor(redactor)
    values: dict[str, Any] = {}
    if url := get_nested_scalar(server, "url"):
        values["url"] = extractor.convert_url(url)
        headers = _read_text_table(server, "headers")
        values["headers"] = {key: extractor.convert_header(key, value) for key, value in headers.items()}
        values["oauth_scopes"] = get_nested_scalar(server, "oauth", "scope").split()
    elif command := get_nested_scalar(server, "command"):
        values["command"] = extractor.convert_command(command)
        arguments = [coerce_to_scalar(argument) for argument in coerce_to_list(server.get("args"))]
        values["args"] = list(extractor.convert_arguments(arguments))
        variables = _read_text_table(server, "env")
        values["env"] = {key: extractor.convert_variable(key, value) for key, value in variables.items()}
    else:
        raise ScholiastError("It has neither a command nor a url.")
    values["secrets"] = dict.fromkeys(extractor.names, "")

    omitted_keys = [key for key in server if key not in (*_SERVER_KEYS, "oauth")]
    omitted_keys += [f"oauth.{key}" for key in coerce_to_mapping(server.get("oauth")) if key != "scope"]
    omissions = _describe_omitted_keys(omitted_keys)
    if get_nested_value(server, "tools", "include") or get_nested_value(server, "tools", "exclude"):
        omissions.append("Hermes filtered its tools. Scholiast has no filter, so the agent gets all of them.")
    if get_nested_scalar(server, "auth") == "oauth":
        omissions.append("Its OAuth tokens are not copied. After enabling it, run `mcp login`.")
    if get_nested_scalar(server, "enabled").lower() in ("false", "no", "off", "0"):
        omissions.append("It was disabled in Hermes too.")
    credentials = [*extractor.credentials, get_nested_scalar(server, "oauth", "client_secret")]
    table_name = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    return TableDraft("mcp", table_name, {key: value for key, value in values.items() if value}, omissions, credentials)


def _convert_platform(name: str, platform: ExternalPlatform) -> TableDraft:
    settings = platform.settings
    listed_users = [user for key in _USER_KEYS for user in split_values(settings.get(key))]
    users = dict.fromkeys([*listed_users, *platform.paired_users])
    user_ids = [user for user in users if re.fullmatch(_USER_ID_PATTERNS[name], user, re.ASCII)]
    values: dict[str, Any] = {"allowed_users": user_ids}
    if name == "email":
        values |= _convert_mailbox(settings)
    else:  # without this key the first user would be the owner, and that can be a guest who was paired
        values["owners"] = [user for user in split_values(settings.get("allow_admin_from")) if user in user_ids]
    omissions = _describe_omitted_keys([key for key in settings if key not in _PLATFORM_KEYS])
    if other_users := [user for user in users if user not in user_ids]:
        omissions.append(f"These allowed users are not ids, and are not imported: {', '.join(other_users)}.")
    credentials = [get_nested_scalar(settings, key) for key in _TOKEN_KEYS]
    return TableDraft("gateway", name, values, omissions, credentials)


def _convert_mailbox(settings: dict[str, Any]) -> dict[str, str]:
    values = {}
    if re.fullmatch(CHAT_PATTERNS["email"], address := get_nested_scalar(settings, "address")):
        values["address"] = address
    for protocol, default_port in (("imap", "993"), ("smtp", "587")):
        host = get_nested_scalar(settings, f"{protocol}_host")
        port = get_nested_scalar(settings, f"{protocol}_port") or default_port
        scheme = f"{protocol}s" if protocol == "imap" or port == "465" else protocol
        if re.fullmatch(r"[\w.-]+:\d+", f"{host}:{port}"):
            values[f"{protocol}_url"] = f"{scheme}://{host}:{port}"
    return values


def _read_text_table(server: dict[str, Any], key: str) -> dict[str, str]:
    return {name: coerce_to_scalar(value) for name, value in coerce_to_mapping(server.get(key)).items()}


def _describe_omitted_keys(keys: Sequence[str]) -> list[str]:
    return [f"It is imported without these settings: {', '.join(keys)}."] if keys else []
