"""Validating settings. Files and overrides pass through the same schema."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from scholiast.core.errors import MisuseError
from scholiast.core.settings.schema import Settings, list_setting_names

_TYPE_HINTS = {
    "tuple_type": 'Give a list, such as ["a", "b"]',
    "dataclass_type": "It is a table: put its keys under it",
}


class InvalidSettingError(MisuseError):
    """The message never quotes the value, which can be a secret."""

    def __init__(self, keys: Sequence[str], message: str) -> None:
        super().__init__(message)
        self.keys = keys


def parse_settings(values: Mapping[str, Any]) -> Settings:
    """Convert nested tables to `Settings`, or raise `InvalidSettingError`."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(Settings).validate_python(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        keys = [key for key in first_error["loc"] if isinstance(key, str)]
        name = ".".join(keys)
        if first_error["type"] == "unexpected_keyword_argument":
            raise InvalidSettingError(keys, _describe_unknown_setting(name)) from None
        cause = _TYPE_HINTS.get(first_error["type"], first_error["msg"].removeprefix("Value error, "))
        raise InvalidSettingError(keys, f"{name}: {cause}.") from None


def validate_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Validate overrides named `table.key`, and return them with lists as tuples. A value of None is dropped."""
    defaults = Settings()
    known_names = list_setting_names(defaults)
    validated: dict[str, Any] = {}
    unvalidated_tables: dict[str, dict[str, Any]] = {}
    for name, value in overrides.items():
        if name not in known_names:
            raise MisuseError(f"Invalid override: {_describe_unknown_setting(str(name))}")
        table, _, key = name.partition(".")
        if not key:
            raise MisuseError(f"Invalid override: {name} is a table. Name each setting as table.key.")
        if value is None:
            continue
        field_types = {field.name: field.type for field in fields(getattr(defaults, table))}
        if field_types[key] is str and isinstance(value, str):  # any string is valid, so pydantic stays unloaded
            validated[name] = value
        else:
            unvalidated_tables.setdefault(table, {})[key] = value
    if not unvalidated_tables:
        return validated
    try:
        settings = parse_settings(unvalidated_tables)
    except InvalidSettingError as error:
        raise MisuseError(f"Invalid override: {error}") from None
    for table, values in unvalidated_tables.items():
        for key in values:
            validated[f"{table}.{key}"] = getattr(getattr(settings, table), key)
    return validated


def _describe_unknown_setting(name: str) -> str:
    if similar_names := difflib.get_close_matches(name, list_setting_names(Settings()), n=1):
        return f"there is no setting {name}. Did you mean {similar_names[0]}?"
    return f"there is no setting {name}."
