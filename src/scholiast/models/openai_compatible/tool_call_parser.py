"""Assembling tool calls from streamed fragments, which each server splits differently."""

import json
from dataclasses import dataclass, field
from typing import Any

from scholiast.models.messages import JsonObject, parse_json_object


@dataclass
class PartialCall:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: dict[str, Any] = field(default_factory=dict)  # unrecognized fields, such as signatures


class ToolCallParser:
    def __init__(self) -> None:
        self._calls: list[PartialCall] = []

    def feed(self, fragment: JsonObject) -> None:
        """Append `fragment` to the call that it continues, or start a new call."""
        function = fragment.get("function") or {}
        index = fragment.get("index")
        call_id = str(fragment.get("id") or "")
        name = str(function.get("name") or "")
        call = self._find_continued_call(index, call_id, name)
        if call is None:
            call = PartialCall(index)
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        if (arguments := function.get("arguments")) is not None:
            call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        call.extra |= _get_unknown_fields(fragment, ("index", "id", "type", "function"))
        if unknown_fields := _get_unknown_fields(function, ("name", "arguments")):
            call.extra["function"] = call.extra.get("function", {}) | unknown_fields

    def get_calls(self) -> list[PartialCall]:
        """Return the calls. Some servers end a call by repeating its name without arguments, which is merged."""
        calls: list[PartialCall] = []
        for call in self._calls:
            duplicates = [other for other in calls if (other.index, other.name) == (call.index, call.name)]
            if duplicates and not call.arguments and call.id in ("", duplicates[-1].id):
                duplicates[-1].extra |= call.extra
            elif call.name or call.arguments:
                calls.append(call)
        return calls

    def _find_continued_call(self, index: int | None, call_id: str, name: str) -> PartialCall | None:
        """Indexes may be missing or all zero, and ids empty or all equal, so neither is sufficient alone."""
        candidates = [call for call in self._calls if index is None or call.index == index]
        if not candidates:
            return None
        call = next((call for call in reversed(candidates) if call_id and call.id == call_id), candidates[-1])
        if not name or not call.name:
            return call
        is_different_call = name != call.name or (call_id and call.id and call_id != call.id)
        return None if is_different_call or parse_json_object(call.arguments) is not None else call


def _get_unknown_fields(fields: JsonObject, known_names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in known_names and value is not None}
