"""Naming the settings, toolsets and files of a Hermes profile that no part of the import reads."""

from collections.abc import Iterable, Iterator

from scholiast.agent.tools.hermes_names import TOOLSETS_BY_HERMES_NAME
from scholiast.exchange.readers.agent import (
    ExternalAgent,
    SkippedItem,
    coerce_to_mapping,
    get_nested_value,
    split_values,
)
from scholiast.exchange.readers.directory import AgentDirectory
from scholiast.exchange.readers.platforms import PLATFORM_NAMES

_IMPORTED_SETTINGS = ("_config_version", "mcp_servers", "platforms", "timezone", "HERMES_TIMEZONE", *PLATFORM_NAMES)
_IMPORTED_NESTED_SETTINGS = {"gateway": ("platforms",), "skills": ("disabled", "external_dirs")}
_IMPORTED_FILES = (
    *("SOUL.md", "config.yaml", "memories", "skills", "pending", "cron", "profiles", "state.db", "kanban.db", "kanban"),
    *("gateway.json", "gateway_state.json", "channel_directory.json", "pairing", "platforms"),
)


def list_omissions(directory: AgentDirectory, agent: ExternalAgent) -> Iterator[SkippedItem]:
    """Yield what `agent.skipped` does not name yet. Only names are reported, because a value can be a secret."""
    prefix = agent.path_prefix or ""
    source = f"{prefix}config.yaml"
    if setting_names := list(_list_omitted_settings(agent)):
        reason = f"These settings are not imported: {', '.join(setting_names)}. Choose a model with: scholiast setup"
        yield SkippedItem(source, reason)
    toolset_lists = [agent.config.get("toolsets"), *coerce_to_mapping(agent.config.get("platform_toolsets")).values()]
    toolsets = [name for toolset_list in toolset_lists for name in split_values(toolset_list)]
    if unsupported := list_unsupported_toolsets(agent, toolsets):
        yield SkippedItem(source, f"Scholiast does not have these toolsets: {', '.join(unsupported)}.")
    if bundles := sorted(set(filter(is_toolset_bundle, toolsets))):
        reason = f"Of the toolsets in {', '.join(bundles)}, Scholiast has only: {', '.join(TOOLSETS_BY_HERMES_NAME)}."
        yield SkippedItem(source, reason)
    if disabled := split_values(get_nested_value(agent.config, "agent", "disabled_toolsets")):
        yield SkippedItem(source, f"These toolsets are not disabled here: {', '.join(disabled)}. Set agent.tools.")
    known_names = {*_IMPORTED_FILES, *(item.source.removeprefix(prefix) for item in agent.skipped)}
    names = [path.removeprefix(prefix) for path in directory.find_paths(agent, prefix, "[!.]*")]
    other_names = [name for name in names if name not in known_names and not name.endswith(("-wal", "-shm", ".lock"))]
    if other_names:
        yield SkippedItem(prefix or ".", f"These files and directories are not imported: {', '.join(other_names)}.")


def list_unsupported_toolsets(agent: ExternalAgent, toolsets: Iterable[str]) -> list[str]:
    """Return the `toolsets` that have no equivalent. Hermes also accepts the names of MCP servers among them."""
    supported = {*TOOLSETS_BY_HERMES_NAME, *coerce_to_mapping(agent.config.get("mcp_servers"))}
    return sorted({name for name in toolsets if name not in supported and not is_toolset_bundle(name)})


def is_toolset_bundle(name: str) -> bool:
    """Return whether `name` denotes all the toolsets of a platform, as hermes-cli does."""
    return name.startswith("hermes-") or name in ("all", "*")


def _list_omitted_settings(agent: ExternalAgent) -> Iterator[str]:
    for key, value in agent.config.items():
        if key in _IMPORTED_NESTED_SETTINGS:
            imported_keys = _IMPORTED_NESTED_SETTINGS[key]
            yield from (f"{key}.{name}" for name in coerce_to_mapping(value) if name not in imported_keys)
        elif key not in _IMPORTED_SETTINGS and not (key.isupper() and key.lower().partition("_")[0] in PLATFORM_NAMES):
            yield key
