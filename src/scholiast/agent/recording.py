"""A recording of the tool calls that reached a web site, so that a replay can answer them without the site."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from scholiast.core.errors import ScholiastError

# An "input" fills a field. An "observation" changes nothing on the site. Any other call is an "action".
type CallKind = Literal["action", "input", "observation"]

_MAX_BYTES = 20 << 20


@dataclass(frozen=True)
class RecordedCall:
    kind: CallKind
    signature: str  # the tool's name and the arguments that the site can detect
    text: str
    file_content: bytes | None = None  # of a download or a screenshot


@dataclass
class Recording:
    """The successful calls of one task, in order."""

    calls: list[RecordedCall] = field(default_factory=list)
    untrusted_origins: set[str] = field(default_factory=set)  # those that the calls introduced
    byte_count: int = 0

    @property
    def is_complete(self) -> bool:
        return self.byte_count <= _MAX_BYTES

    def append_call(self, call: RecordedCall) -> None:
        self.byte_count += len(call.text) + len(call.file_content or b"")
        if self.is_complete:
            self.calls.append(call)

    def to_files(self) -> dict[str, bytes]:
        """Serialize the calls. Each text is a plain file, so that a purge finds what it quotes."""
        files = {}
        for index, call in enumerate(self.calls):
            files[f"{index}.json"] = json.dumps([call.kind, call.signature], ensure_ascii=False).encode()
            files[f"{index}.txt"] = call.text.encode()
            if call.file_content is not None:
                files[f"{index}.bin"] = call.file_content
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        recording = cls()
        for index in range(sum(name.endswith(".json") for name in files)):
            kind, signature = json.loads(files[f"{index}.json"])
            call = RecordedCall(kind, signature, files[f"{index}.txt"].decode(), files.get(f"{index}.bin"))
            recording.append_call(call)
        return recording


class Playback:
    """Answers calls from `recording`. Actions must repeat in order, and the inputs between two actions in any order."""

    def __init__(self, recording: Recording) -> None:
        self._pending_calls = list(recording.calls)
        self._played_calls: list[RecordedCall] = []
        self._unrecorded_signature = ""

    def play_call(self, kind: CallKind, signature: str) -> RecordedCall:
        """Return the recorded call with `signature`, or raise `ScholiastError` if it is not valid at this step."""
        for index, call in enumerate(self._pending_calls):
            if call.signature == signature:
                self._played_calls.append(self._pending_calls.pop(index))
                if kind == "action":  # the observations that were skipped show the previous page
                    del self._pending_calls[:index]
                return call
            if call.kind == "action" or (call.kind == "input" and kind == "action"):
                break
        if kind == "observation":
            if repeated_call := self._find_repeated_observation(signature):
                return repeated_call
        else:
            self._unrecorded_signature = self._unrecorded_signature or signature
        raise ScholiastError("This is a replay, and the recording does not contain this call at this step.")

    def get_latest_action_text(self) -> str:
        """Return the output of the latest action, which shows the current page."""
        return next((call.text for call in reversed(self._played_calls) if call.kind == "action"), "")

    def describe_deviation(self) -> str:
        """Return how the calls so far differ from the whole recording, or "" if they have the same effect."""
        if self._unrecorded_signature:
            return f"The recording does not contain the call {self._unrecorded_signature}."
        for call in self._pending_calls:
            if call.kind != "observation":
                return f"The replay omitted the call {call.signature}."
        return ""

    def _find_repeated_observation(self, signature: str) -> RecordedCall | None:
        for call in reversed(self._played_calls):
            if call.signature == signature:
                return call
            if call.kind == "action":
                break
        return None
