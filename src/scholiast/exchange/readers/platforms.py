"""Reading the messaging platforms of a Hermes profile. What it keeps in `.env` is not read."""

from collections import defaultdict
from typing import Any

from scholiast.exchange.readers.agent import (
    ExternalAgent,
    ExternalPlatform,
    coerce_to_list,
    coerce_to_mapping,
    get_nested_value,
)
from scholiast.exchange.readers.directory import AgentDirectory, record_failure

PLATFORM_NAMES = (
    *("telegram", "slack", "discord", "email", "whatsapp", "whatsapp_cloud", "signal", "mattermost", "matrix", "sms"),
    *("dingtalk", "api_server", "webhook", "feishu", "wecom", "weixin", "bluebubbles", "qqbot", "yuanbao"),
)
_PAIRING_SUFFIX = "-approved.json"


def read_platforms(directory: AgentDirectory, agent: ExternalAgent) -> dict[str, ExternalPlatform]:
    """Return the platforms that `agent` has configured or used, by name. `agent.config` must have been read."""

    def read_platform_tables(file: str) -> dict[str, Any]:
        with record_failure(agent, f"{agent.path_prefix}{file}"):
            return coerce_to_mapping(directory.read_mapping(f"{agent.path_prefix}{file}").get("platforms"))
        return {}

    platforms: dict[str, ExternalPlatform] = defaultdict(ExternalPlatform)
    layers = (  # in increasing order of precedence
        read_platform_tables("gateway.json"),
        coerce_to_mapping(get_nested_value(agent.config, "gateway", "platforms")),
        coerce_to_mapping(agent.config.get("platforms")),
        {name: agent.config.get(name) for name in PLATFORM_NAMES},
    )
    for layer in layers:
        for name, table in layer.items():
            if values := coerce_to_mapping(table):
                platforms[name].settings |= coerce_to_mapping(values.pop("extra", None)) | values
    for key, value in agent.config.items():  # Hermes exports top-level scalars as environment variables
        name, _, setting = key.lower().partition("_")
        if key.isupper() and name in PLATFORM_NAMES and setting:
            platforms[name].settings[setting] = value
    for name in read_platform_tables("gateway_state.json"):
        platforms.setdefault(name, ExternalPlatform())
    for name, channels in read_platform_tables("channel_directory.json").items():
        if channels:
            platforms[name].channels += coerce_to_list(channels)
    for subdirectory in ("pairing", "platforms/pairing"):
        for file in directory.find_paths(agent, f"{agent.path_prefix}{subdirectory}", f"*{_PAIRING_SUFFIX}"):
            with record_failure(agent, file):
                if user_ids := list(directory.read_mapping(file)):
                    platforms[file.rpartition("/")[2].removesuffix(_PAIRING_SUFFIX)].paired_users += user_ids
    return dict(platforms)
