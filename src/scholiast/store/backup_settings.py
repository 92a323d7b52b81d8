"""Removing secrets from the settings file that goes into a backup."""

import re
from pathlib import Path
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor, is_secret_name
from scholiast.core.settings.files import read_settings_file

_SECRET_KEYS = (
    *("api_key", "password", "urls", "targets", "env", "headers", "secrets"),
    *("oauth_client_secret", "token", "app_token"),
)
_REQUIRED_MCP_KEYS = ("command", "args", "url")
# A URL with credentials, a query string, or a path segment that is long enough to be a token.
_URL_WITH_SECRET = r"://[^/\s]*@|://\S*(\?|/[\w-]{24})"


def export_settings(path: Path) -> tuple[str, list[str]]:
    """Return the text of the settings file `path` without its secrets, and the names of the omitted settings.

    Comments are dropped too, because they can contain secrets.
    """
    import tomlkit

    try:
        values = read_settings_file(path)[1] if path.exists() else {}
    except OSError, ScholiastError:
        return "", ["config.toml, which cannot be read"]
    omitted_names = _remove_secrets(values, "", Redactor())
    return tomlkit.dumps(values), omitted_names


def _remove_secrets(table: dict[str, Any], prefix: str, redactor: Redactor) -> list[str]:
    removed_names = []
    for key, value in list(table.items()):
        if _is_secret_setting(prefix, key, value, redactor):
            del table[key]
            removed_names.append(prefix + key)
        elif isinstance(value, dict):
            removed_names += _remove_secrets(value, f"{prefix}{key}.", redactor)
    return removed_names


def _is_secret_setting(prefix: str, key: str, value: Any, redactor: Redactor) -> bool:
    if prefix + key == "grants.env":  # it contains only variable names
        return False
    if prefix == "mcp." and isinstance(value, dict):  # without a required key, the whole server is unusable
        return any(_contains_secret(name, value.get(name, ""), redactor) for name in _REQUIRED_MCP_KEYS)
    if key in _SECRET_KEYS:
        return True
    return not isinstance(value, dict) and _contains_secret(key, value, redactor)


def _contains_secret(key: str, value: Any, redactor: Redactor) -> bool:
    text = str(value)
    if re.search(_URL_WITH_SECRET, text) or redactor(text) != text:
        return True
    return key == "args" and is_secret_name(text)
