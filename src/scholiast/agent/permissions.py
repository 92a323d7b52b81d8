"""Taint tracking and consent: the untrusted text that a conversation has read, and what then needs permission."""

import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urldefrag, urlsplit

from scholiast.core.cancellation import get_cancellation_token
from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import GrantSettings

_URL_PATTERN = re.compile(r"https?://[^\s<>\"'`]+")


@dataclass(frozen=True)
class ConsentRequest:
    """What the owner is asked to allow."""

    action: str  # such as "Send a request to example.org"
    detail: str  # exactly what would be sent or run
    reason: str
    conversation_scope: str  # what the decision "conversation" allows in addition to `detail`


type ConsentDecision = Literal["once", "conversation", "no"]
ConsentCallback = Callable[[ConsentRequest], ConsentDecision | bool]  # True is "once", and False is "no"


class PermissionGuard:
    def __init__(
        self,
        grants: GrantSettings,
        consent_callback: ConsentCallback | None,
        tainted_by: Iterable[str] = (),
        consent_lifetime: str = "in this conversation",
    ) -> None:
        """Without a `consent_callback`, every action that needs consent is refused.

        `consent_lifetime` tells the owner how long this guard, and so the decision "conversation", lasts.
        """
        self.grants = grants
        self.consent_callback = consent_callback
        self.tainted_by = list(tainted_by)
        self.deadline = math.inf  # of the turn, on the monotonic clock
        self._recorded_links: set[str] = set()
        self._consent_lifetime = consent_lifetime
        self._allowed_actions: set[str] = set()
        # Subagents share their parent's guard, from other threads.
        self._taint_lock = threading.Lock()
        self._consent_lock = threading.Lock()

    def get_timeout(self, max_seconds: float) -> float:
        """Return `max_seconds`, or the time until the deadline if that is shorter. The result is positive."""
        return max(min(max_seconds, self.deadline - time.monotonic()), 0.01)

    def add_taint(self, origins: Iterable[str]) -> None:
        with self._taint_lock:
            self.tainted_by = list(dict.fromkeys([*self.tainted_by, *origins]))

    def record_links(self, text: str) -> None:
        """Record the links in `text`, which the model did not write. Fetching one unchanged sends no new data."""
        for link in _URL_PATTERN.findall(text):
            trimmed = link.rstrip(".,;:!?*")
            variants = (link, trimmed, trimmed.rstrip(")]").rstrip(".,"), trimmed.removesuffix(")"))
            self._recorded_links.update(variant.partition("#")[0] for variant in variants)

    def is_host_granted(self, host: str) -> bool:
        """Return whether `host` is in `grants.hosts`, where `*.example.org` matches every subdomain."""
        host = host.lower().rstrip(".")
        patterns = (grant.lower() for grant in self.grants.hosts)
        return any(host == pattern or (pattern.startswith("*.") and host.endswith(pattern[1:])) for pattern in patterns)

    def can_leak_data(self, url: str) -> bool:
        """Return whether the model may have put data into `url` after it read untrusted text."""
        return bool(self.tainted_by) and urldefrag(url).url not in self._recorded_links

    def authorize_fetch(self, url: str) -> None:
        """After taint, require consent for `url`, unless it is a recorded link or its host is granted."""
        host = urlsplit(url).hostname or ""
        if self.can_leak_data(url) and not self.is_host_granted(host):
            scope = f"Every later request to {host} {self._consent_lifetime}, whatever data its URL contains."
            request = ConsentRequest(f"Send a request to {host}", url, self._describe_taint(), scope)
            self._require_consent(request, f'add "{host}" to grants.hosts')

    def authorize_browser_input(self, host: str, detail: str) -> None:
        """After taint, require consent for the input `detail` to a page of `host`, unless `host` is granted."""
        if self.tainted_by and not self.is_host_granted(host):
            scope = f"All later typing, clicks, uploads and form submissions on {host} {self._consent_lifetime}."
            request = ConsentRequest(f"Send input to {host}", detail, self._describe_taint(), scope)
            self._require_consent(request, f'add "{host}" to grants.hosts')

    def authorize_outbound_call(self, tool: str, detail: str) -> None:
        """After taint, require consent for a call of `tool`, which can send `detail` off this machine."""
        if not self.tainted_by or tool in self.grants.tools:
            return
        if tool == "terminal":
            action = "Run this command with network access"
            scope = (
                f"Every later command {self._consent_lifetime}, "
                "including commands that delete files or send data to any host."
            )
        else:
            action = f"Let {tool} send data out"
            scope = f"Every later call of {tool} {self._consent_lifetime}, with any arguments."
        self._require_consent(
            ConsentRequest(action, detail, self._describe_taint(), scope), f'add "{tool}" to grants.tools'
        )

    def authorize_unsandboxed_command(self, command: str, reason: str) -> None:
        """Raise `ScholiastError` unless the owner allows `command`. `reason` says why there is no sandbox."""
        scope = (
            f"Every later command {self._consent_lifetime}, with no sandbox. "
            "Each can read, delete or send any file that you can."
        )
        self._require_consent(ConsentRequest("Run this with no sandbox", command, reason, scope), "install bubblewrap")

    def authorize_exposed_paths(self, command: str, paths: Sequence[str]) -> None:
        """Raise `ScholiastError` unless the owner allows `command`, although the sandbox cannot hide `paths`."""
        action = f"Run this with access to {', '.join(paths)}"
        reason = "This machine's sandbox, Landlock, cannot hide a path inside a writable directory."
        scope = f"Every later command {self._consent_lifetime}. Each can read, change or delete those paths."
        remedy = "install bubblewrap, move them out of the workspace, or list a credential file in grants.read"
        self._require_consent(ConsentRequest(action, command, reason, scope), remedy)

    def _describe_taint(self) -> str:
        return f"This conversation has read untrusted text ({self.tainted_by[0]})."

    def _require_consent(self, request: ConsentRequest, remedy: str) -> None:
        """Requests are serialized, so that the decision "conversation" also answers those that are waiting."""
        with self._consent_lock:
            self._check_consent(request, remedy)

    def _check_consent(self, request: ConsentRequest, remedy: str) -> None:
        if request.action in self._allowed_actions:
            return
        decision = self.consent_callback(request) if self.consent_callback else "no"
        get_cancellation_token().raise_if_cancelled()
        if not isinstance(decision, str):
            decision = "once" if decision else "no"
        if decision == "conversation":
            self._allowed_actions.add(request.action)
        elif decision != "once":
            raise self._create_refusal_error(request, remedy)

    def _create_refusal_error(self, request: ConsentRequest, remedy: str) -> ScholiastError:
        if self.consent_callback:
            return ScholiastError(f"Refused by the owner: {request.action}. Do not try another way to do it.")
        return ScholiastError(
            f"Refused, since nobody is here to consent: {request.action}. {request.reason} The owner can {remedy}."
        )
