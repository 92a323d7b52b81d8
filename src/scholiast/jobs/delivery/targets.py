"""Delivery targets. A stored target is a gateway chat or a key of `notify.targets`, so it never contains a secret."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scholiast.core.errors import MisuseError
from scholiast.core.paths import Home
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings_editor import edit_settings_file

APPRISE_CHANNEL = "apprise"

_CHAT_TARGET = re.compile(r"(?P<channel>telegram|slack|discord|email):(?!//)[!-~]+")
_TARGET_HELP = "Give an Apprise URL, a name in notify.targets, or a gateway chat such as telegram:CHAT_ID."


def is_url_target(target: str) -> bool:
    return "://" in target


def redact_url_targets(text: str, targets: Sequence[str]) -> str:
    """Remove the URLs among `targets` from `text`. Until they are registered, no other redactor matches them."""
    return Redactor(filter(is_url_target, targets))(text)


def get_channel(target: str) -> str:
    """Return the gateway service of the chat `target`, or `APPRISE_CHANNEL` if `target` is not a chat."""
    match = _CHAT_TARGET.fullmatch(target)
    return match["channel"] if match else APPRISE_CHANNEL


@dataclass(frozen=True)
class TargetRegistry:
    """The named Apprise URLs of one expert."""

    home: Home
    expert_name: str
    overrides: Mapping[str, object]

    def load_urls(self) -> dict[str, str]:
        """Return `notify.targets`. The files are read again, because `register_targets` changes them."""
        return self.home.load_expert_settings(self.expert_name, self.overrides).notify.targets

    def validate_targets(self, targets: Sequence[str]) -> None:
        """Raise `MisuseError` for the first invalid target. The message has its position, since it can be a secret."""
        for position, target in enumerate(targets, 1):
            if is_url_target(target):
                from apprise import Apprise

                if Apprise.instantiate(target) is None:
                    raise MisuseError(f"Delivery target {position} is not a valid Apprise URL. {_TARGET_HELP}")
            elif get_channel(target) == APPRISE_CHANNEL and target not in (urls := self.load_urls()):
                names = ", ".join(urls) or "none"
                raise MisuseError(f"Delivery target {position} is unknown. {_TARGET_HELP} The names are: {names}.")

    def register_targets(self, targets: Sequence[str]) -> tuple[str, ...]:
        """Return the validated `targets` without duplicates, and with each URL replaced by its name."""
        names = (self._register_url(target) if is_url_target(target) else target for target in targets)
        return tuple(dict.fromkeys(names))

    def _register_url(self, url: str) -> str:
        """Add `url` to the expert's settings file, unless it has a name already. Return its name."""
        import tomlkit

        with edit_settings_file(self.home.get_expert_directory(self.expert_name) / "config.toml") as document:
            for name, known_url in self.load_urls().items():
                if known_url == url:
                    return name
            # The suffix is random, because a hash of `url` would allow guessing its password offline.
            name = f"{url.partition(':')[0].strip().lower()}-{secrets.token_hex(3)}"
            # An existing `notify` can consist of dotted keys, among which a table header is not possible.
            new_table = tomlkit.inline_table() if "notify" in document else {}
            document.setdefault("notify", {}).setdefault("targets", new_table)[name] = url
        return name
