"""The definition of a job. It is stored as an instruction, so its revision holds its task and its permissions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from scholiast.core.errors import MisuseError
from scholiast.core.settings.schema import Settings, get_stale_model_keys
from scholiast.instructions.revisions import Content

LIMIT_SETTINGS = ("agent.max_steps", "agent.max_seconds", "budget.run_tokens", "budget.run_dollars")


@dataclass(frozen=True)
class Job:
    """A prompt or a research goal that runs on a schedule. The field names are hashed into the audit log."""

    prompt: str  # the research goal, if `places` is set
    schedule: str  # a cron expression, or an interval such as "90m"
    zone: str = ""  # the time zone
    workspace: str = "."
    places: tuple[str, ...] = ()  # the source locations to research
    pages: int | None = None  # the page limit for research
    skills: tuple[str, ...] = ()  # loaded in each run; if empty, all skills are available
    tools: tuple[str, ...] | None = None  # toolset names; None uses the expert's
    hosts: tuple[str, ...] = ()  # granted in addition to the expert's own grants
    granted_tools: tuple[str, ...] = ()
    network: bool = False
    checks: tuple[tuple[str, str], ...] = ()  # the kind and value of each check
    limits: dict[str, float] = field(default_factory=dict)  # the keys are among LIMIT_SETTINGS
    paused: bool = False
    unpinned: bool = False  # true for an imported job, whose skills were only proposals at the time
    head: int = 0  # the id of the audit log entry that the instructions are pinned to
    model: str = ""
    own_model: bool = False  # the owner chose `model`, so an upgrade keeps it
    base_url: str = ""
    deliver: tuple[str, ...] = ()  # gateway chats and keys of `notify.targets`; `JobService.add` also accepts URLs

    @classmethod
    def from_content(cls, content: Content) -> Job:
        """Parse the stored `content` of a job revision."""
        return cls(content.text, **{key: convert_lists_to_tuples(value) for key, value in content.meta.items()})

    def to_content(self) -> Content:
        """Serialize the job as the content of a revision."""
        if not self.prompt.strip():
            raise MisuseError("A job needs a prompt, or a goal to study.")
        if any("://" in target for target in self.deliver):
            raise MisuseError("A job cannot store a delivery URL, which may be a secret. Name it in notify.targets.")
        metadata = asdict(self)
        del metadata["prompt"]
        if not self.deliver:  # the content of a job without targets is the same as in earlier versions
            del metadata["deliver"]
        return Content({"prompt": self.prompt}, metadata)

    def get_limits(self) -> dict[str, float]:
        """Return `limits` with whole numbers as integers, which the settings for steps and tokens require."""
        return {
            name: int(limit) if isinstance(limit, float) and limit.is_integer() else limit
            for name, limit in self.limits.items()
        }

    def build_overrides(self, settings: Settings, expert_overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the overrides for one run, given the `expert_overrides` and the `settings` that result from them.

        If both set a limit, the tools or the network, the stricter value applies. The pinned model always applies.
        """
        overrides = dict(expert_overrides)
        for name, limit in self.get_limits().items():
            overrides[name] = min(limit, expert_overrides.get(name, limit))
        if self.tools is not None:
            allowed_tools = expert_overrides.get("agent.tools", self.tools)
            overrides["agent.tools"] = tuple(name for name in self.tools if name in allowed_tools)
        overrides["grants.hosts"] = (*settings.grants.hosts, *self.hosts)
        overrides["grants.tools"] = (*settings.grants.tools, *self.granted_tools)
        if self.network and expert_overrides.get("grants.network", True):
            overrides["grants.network"] = True
            overrides["grants.tools"] += ("terminal",)
        if self.model:
            # A key or a price that was given for another model or server must not reach the pinned one.
            for key in get_stale_model_keys(settings.model.name, self.model):
                overrides.pop(f"model.{key}", None)
            if expert_overrides.get("model.base_url", self.base_url) != self.base_url:
                overrides.pop("model.api_key", None)
            if "model.base_url" not in expert_overrides and settings.model.base_url not in ("", self.base_url):
                overrides["model.api_key"] = ""  # the stored key is that of the server that replaced the pinned one
            overrides["model.name"] = self.model
            overrides["model.base_url"] = self.base_url
        return overrides


def convert_lists_to_tuples(value: Any) -> Any:
    """Restore the tuples of a `value` that was stored as JSON."""
    if isinstance(value, list):
        return tuple(convert_lists_to_tuples(item) for item in value)
    return value
