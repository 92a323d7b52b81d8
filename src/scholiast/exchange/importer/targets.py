"""Converting the delivery targets of Hermes to gateway chats."""

import re
from dataclasses import dataclass, field
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.exchange.readers.agent import ExternalAgent, ExternalPlatform, get_nested_scalar, split_values

CHAT_PATTERNS = {  # CHAT_ID[:THREAD_ID], for each service of the gateway
    "telegram": r"(-?\d+|@\w+)(:\d+)?",
    "slack": r"[CGDU][A-Z0-9]{8,}(:[\d.]+)?",
    "discord": r"\d+(:\d+)?",
    "email": r"[\w.+'-]+@[\w.-]+",
}
_NEXT_STEP = "See `--deliver` in `jobs add --help`."


@dataclass
class ConvertedTargets:
    targets: list[str] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)  # one sentence for each target that has no equivalent


def convert_job_targets(agent: ExternalAgent, hermes_job: dict[str, Any]) -> ConvertedTargets:
    """Resolve the `deliver` field of `hermes_job` as Hermes's scheduler does."""
    converted = ConvertedTargets()
    origin = hermes_job.get("origin")
    origin_platform = get_nested_scalar(origin, "platform")
    home_platforms = [name for name, platform in agent.platforms.items() if _get_home_chat(platform)]
    references = []
    for reference in split_values(hermes_job.get("deliver")):
        if reference == "origin":
            references += [origin_platform] if origin_platform else home_platforms[:1] or [reference]
        elif reference.lower() == "all":
            references += home_platforms or [reference]
            if home_platforms:
                converted.omissions.append("The target all is imported without any home channel that is in .env.")
        elif reference != "local":
            references.append(reference)
    for reference in references:
        name, _, chat = reference.partition(":")
        platform = agent.platforms.get(name.lower(), ExternalPlatform())
        if not chat:
            chat = format_chat(origin) if name == origin_platform else _get_home_chat(platform)
        try:
            target = create_target(name.lower(), _resolve_channel_name(platform, chat))
        except ScholiastError as error:
            converted.omissions.append(str(error))
        else:
            if target not in converted.targets:
                converted.targets.append(target)
    return converted


def create_target(service: str, chat: str) -> str:
    """Return the delivery target for `chat`. The error omits `chat`, which can be a webhook URL."""
    prefix = f"The delivery target {service} is not imported"
    if not chat and (service in CHAT_PATTERNS or service in ("origin", "all")):
        raise ScholiastError(f"{prefix}: Hermes keeps its home channel in .env. {_NEXT_STEP}")
    if service not in CHAT_PATTERNS:
        raise ScholiastError(f"{prefix}: the gateway has no such service. Use an Apprise URL. {_NEXT_STEP}")
    if service == "email":
        chat = chat.partition(":")[0]
    if not re.fullmatch(CHAT_PATTERNS[service], chat, re.ASCII):
        raise ScholiastError(f"{prefix}: the id of its chat is unknown. {_NEXT_STEP}")
    return f"{service}:{chat}"


def format_chat(record: Any) -> str:
    """Return CHAT_ID[:THREAD_ID] for a `record` that has the keys `chat_id` and `thread_id`."""
    chat_id = get_nested_scalar(record, "chat_id")
    thread_id = get_nested_scalar(record, "thread_id")
    return f"{chat_id}:{thread_id}" if chat_id and thread_id else chat_id


def _get_home_chat(platform: ExternalPlatform) -> str:
    settings = platform.settings
    chat_id = get_nested_scalar(settings, "home_channel") or get_nested_scalar(settings, "home_address")
    thread_id = get_nested_scalar(settings, "cron_thread_id") or get_nested_scalar(settings, "home_channel_thread_id")
    return format_chat({"chat_id": chat_id, "thread_id": thread_id}) or format_chat(settings.get("home_channel"))


def _resolve_channel_name(platform: ExternalPlatform, chat: str) -> str:
    """Return the id of the only channel that is named `chat`, or else `chat`."""
    chat_ids = set()
    for channel in platform.channels:
        name = get_nested_scalar(channel, "name").lower()
        guild = get_nested_scalar(channel, "guild").lower()
        chat_type = get_nested_scalar(channel, "type").lower()
        if name and chat.lower() in (name, f"#{name}", f"{guild}/{name}", f"{name} ({chat_type})"):
            chat_ids.add(get_nested_scalar(channel, "id"))
    return chat_ids.pop() if len(chat_ids) == 1 else chat
