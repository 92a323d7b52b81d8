"""The JSON encoder for results, shared by the command line, the HTTP API and the MCP server."""

import re
from typing import Any

from scholiast.core.formatting import CONTROL_CHARACTER_PATTERN


def to_json(result: Any) -> bytes:
    """Encode `result` as UTF-8 JSON with control characters escaped.

    A dataclass becomes an object of its fields, and a date or time becomes an ISO 8601 string.
    """
    import json

    text = json.dumps(result, default=_to_serializable, ensure_ascii=False)
    return re.sub(CONTROL_CHARACTER_PATTERN, lambda match: f"\\u{ord(match.group()):04x}", text).encode()


def _to_serializable(value: Any) -> Any:
    return value.isoformat() if hasattr(value, "isoformat") else vars(value)
