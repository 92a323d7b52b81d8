"""The login profile: cookies and site storage, in a private file of the home."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import write_private_file

_PROFILE_FILE = "browser-profile.json"
# For each list in Playwright's storage state, the fields that identify an entry.
_KEY_FIELDS = {"cookies": ("name", "domain", "path", "partitionKey"), "origins": ("origin",)}


class LoginProfile:
    """Several browsers can use the profile concurrently, because each saves only the entries that it changed."""

    def __init__(self, expert_directory: Path) -> None:
        self._path = expert_directory / _PROFILE_FILE
        self._known_state: dict[str, Any] = {}

    def load_state(self) -> Any:
        """Return the stored state, in the format of Playwright's `storage_state`."""
        self._known_state = self._read_state()
        return self._known_state

    def save_state(self, state: Mapping[str, Any]) -> None:
        """Store the changes in `state` since the previous load or save. `state` may omit a list."""
        changed_sections = [
            section for section in _KEY_FIELDS if state.get(section) not in (None, self._known_state[section])
        ]
        if not changed_sections:
            return
        with acquire_file_lock(self._path.parent, "browser-profile", wait=True):
            stored_state = self._read_state()
            for section in changed_sections:
                stored_state[section] = self._merge_entries(section, stored_state, state)
            write_private_file(self._path, json.dumps(stored_state).encode())
        self._known_state = {**self._known_state, **state}

    def _merge_entries(self, section: str, stored_state: Mapping[str, Any], new_state: Mapping[str, Any]) -> list[Any]:
        known_entries = _index_entries(self._known_state, section)
        new_entries = _index_entries(new_state, section)
        entries = _index_entries(stored_state, section)
        for key in known_entries.keys() - new_entries.keys():
            entries.pop(key, None)
        entries |= {key: entry for key, entry in new_entries.items() if entry != known_entries.get(key)}
        return list(entries.values())

    def _read_state(self) -> dict[str, Any]:
        if not self._path.exists():
            return {section: [] for section in _KEY_FIELDS}
        try:
            state = json.loads(self._path.read_bytes())
            return {section: state[section] for section in _KEY_FIELDS}
        except ValueError, KeyError, TypeError:
            raise ScholiastError(f"The login profile {self._path} is corrupt. The owner can delete it.") from None


def _index_entries(state: Mapping[str, Any], section: str) -> dict[tuple[Any, ...], Any]:
    return {tuple(map(entry.get, _KEY_FIELDS[section])): entry for entry in state[section]}
