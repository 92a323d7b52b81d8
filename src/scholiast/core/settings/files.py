"""Reading and editing `config.toml` files. Each error names the file and the line."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from json import detect_encoding
from pathlib import Path
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import Settings, apply_overrides, get_stale_model_keys
from scholiast.core.settings.validation import InvalidSettingError, parse_settings, validate_overrides

ENVIRONMENT_VARIABLES = {
    "model.name": "SCHOLIAST_MODEL",
    "model.base_url": "SCHOLIAST_BASE_URL",
    "model.api_key": "SCHOLIAST_API_KEY",
}
_DOUBLE_QUOTED_WINDOWS_PATH = r'"(?:[A-Za-z]:|\.{1,2}|~)\\(?!\\)'


def load_settings(paths: Sequence[Path], flags: Mapping[str, Any]) -> Settings:
    """Merge the files in `paths`, the environment and `flags`, key by key, in increasing order of precedence.

    Missing files are skipped. The keys of `flags` have the form `table.key`.
    """
    settings = load_file_settings(paths)
    environment_overrides = {
        name: os.environ[variable] for name, variable in ENVIRONMENT_VARIABLES.items() if os.environ.get(variable)
    }
    return apply_overrides(settings, environment_overrides | validate_overrides(flags))


def load_file_settings(paths: Sequence[Path]) -> Settings:
    """Merge the files in `paths` as `load_settings` does, but ignore the environment."""
    settings = Settings()
    merged_values: dict[str, Any] = {}
    for path in filter(Path.exists, paths):
        text, values = read_settings_file(path)
        model_name = _validate_file_values(_merge_tables(merged_values, values), path, text).model.name
        _remove_stale_model_keys(merged_values, model_name)
        merged_values = _merge_tables(merged_values, values)
        settings = _validate_file_values(merged_values, path, text)
    return settings


def render_updated_settings(path: Path, changes: Mapping[str, Any]) -> str:
    """Return the text of the file `path`, comments included, with `changes` to settings named `table.key`."""
    import tomlkit

    load_settings([path], {})  # reports an error in the existing file, with its original line number
    document = tomlkit.parse(read_settings_file(path)[0] if path.exists() else "")
    _remove_stale_model_keys(document, changes.get("model.name"))
    for name, value in changes.items():
        table_name, key = name.split(".")
        document.setdefault(table_name, {})[key] = value
    text = tomlkit.dumps(document)
    _validate_file_values(tomllib.loads(text), path, text)
    return text


def read_settings_file(path: Path) -> tuple[str, dict[str, Any]]:
    """Return the text of the TOML file `path` and its values, which are not validated."""
    try:
        text = path.read_text(encoding=detect_encoding(path.read_bytes()))  # PowerShell writes UTF-16
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise ScholiastError(f"{path}, line {line_number}: this is not UTF-8. Save the file as UTF-8.") from None
    _reject_escaped_windows_paths(path, text)
    try:
        return text, tomllib.loads(text)
    except RecursionError:
        raise ScholiastError(f"{path} is nested too deeply. Remove the nested arrays or tables.") from None
    except tomllib.TOMLDecodeError as error:
        last_line_number = text.rstrip("\n").count("\n") + 1
        line_number = min(error.lineno, last_line_number)
        raise ScholiastError(f"{path}, line {line_number}: {error.msg}. Correct the TOML syntax.") from None


def _reject_escaped_windows_paths(path: Path, text: str) -> None:
    r"""The parser alone would not report "C:\temp", which is valid TOML and contains a tab."""
    for line_number, line in enumerate(text.split("\n"), 1):
        if re.search(_DOUBLE_QUOTED_WINDOWS_PATH, line.partition("#")[0]):
            raise ScholiastError(
                f"{path}, line {line_number}: "
                "A backslash between double quotes is an escape, so put a path in single quotes."
            )


def _remove_stale_model_keys(values: Mapping[str, Any], new_model_name: object) -> None:
    old_model_name = values.get("model", {}).get("name")
    for key in get_stale_model_keys(old_model_name, new_model_name):
        values["model"].pop(key, None)


def _merge_tables(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in override.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge_tables(base[key], value)
        else:
            merged[key] = value
    return merged


def _validate_file_values(values: dict[str, Any], path: Path, text: str) -> Settings:
    try:
        return parse_settings(values)
    except InvalidSettingError as error:
        raise ScholiastError(f"{path}, line {_find_line_number(error.keys, text)}: {error}") from None


def _find_line_number(keys: Sequence[str], text: str) -> int:
    """Return the number of the line that defines the nested key `keys`.

    tomllib records no positions, so this parses longer and longer prefixes of `text`.
    """
    lines = text.split("\n")
    line_number = 1
    max_depth = 0
    statement_start = 1
    for line_count in range(1, len(lines) + 1):
        try:
            value: Any = tomllib.loads("\n".join(lines[:line_count]))
        except tomllib.TOMLDecodeError:
            continue  # the prefix ends inside a multi-line value
        depth = 0
        while depth < len(keys) and isinstance(value, dict) and keys[depth] in value:
            value = value[keys[depth]]
            depth += 1
        if depth > max_depth:
            line_number = statement_start
            max_depth = depth
        statement_start = line_count + 1
    return line_number
