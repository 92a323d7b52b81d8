"""Format a date serial number with the date and time tokens of a spreadsheet format code."""

import re
from collections.abc import Sequence
from datetime import date, timedelta

DATE_TOKEN_PATTERN = re.compile(r"am/pm|a/p|\[(?:h+|m+|s+)\]|y+|m+|d+|h+|s+", re.IGNORECASE)

# The calendar module's names depend on the process locale.
_MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SECONDS_PER_DAY = 86_400
_SECONDS_BY_UNIT = {"h": 3600, "m": 60, "s": 1}
_FICTITIOUS_LEAP_DAY = 60  # the 1900 date system counts 29 February 1900
_MAX_SECOND_DECIMALS = 3


class DateFormat:
    """A format section with date or time `tokens`. A token that starts with a quotation mark is a literal."""

    def __init__(self, tokens: Sequence[str], is_1904_system: bool) -> None:
        self._is_1904_system = is_1904_system
        self._fields = _parse_fields(tokens)
        kinds = {kind for kind, _ in self._fields}
        self._has_date = bool(kinds & {"y", "m", "d"})
        self._is_12_hour_clock = "meridiem" in kinds
        self._decimal_count = sum(kind == "decimal" for kind, _ in self._fields)

    def format_value(self, serial: float) -> str:
        """Return `serial`, a number of days. Raise `OverflowError` if it is outside the range of dates."""
        if serial < 1 and self._has_date and not self._is_1904_system:
            raise OverflowError(f"The date serial number {serial} precedes 1 January 1900.")
        ticks_per_second = 10 ** min(self._decimal_count, _MAX_SECOND_DECIMALS)
        seconds, ticks = divmod(int(abs(serial) * _SECONDS_PER_DAY * ticks_per_second + 0.5), ticks_per_second)
        day = self._compute_date(seconds // _SECONDS_PER_DAY) if self._has_date else date.min
        decimals = iter(str(ticks_per_second + ticks)[1:])
        parts = ["-"] if serial < 0 else []
        for kind, text in self._fields:
            if kind == "literal":
                parts.append(text)
            elif kind == "decimal":
                parts.append(next(decimals, "0"))
            elif kind in ("y", "m", "d"):
                parts.append(_format_date_field(kind, len(text), day))
            else:
                parts.append(self._format_time_field(kind, text, seconds))
        return "".join(parts)

    def _compute_date(self, day_count: int) -> date:
        if self._is_1904_system:
            return date(1904, 1, 1) + timedelta(day_count)
        return date(1899, 12, 31 if day_count < _FICTITIOUS_LEAP_DAY else 30) + timedelta(day_count)

    def _format_time_field(self, kind: str, token: str, seconds: int) -> str:
        hour = seconds // 3600 % 24
        match kind:
            case "meridiem":
                label = token.split("/")[hour >= 12]
                return label.upper() if len(label) > 1 else label
            case "elapsed":
                return str(seconds // _SECONDS_BY_UNIT[token[1].lower()]).zfill(len(token) - 2)
            case "h":
                value = (hour % 12 or 12) if self._is_12_hour_clock else hour
            case "minute":
                value = seconds // 60 % 60
            case _:
                value = seconds % 60
        return str(value).zfill(min(len(token), 2))


def _parse_fields(tokens: Sequence[str]) -> list[tuple[str, str]]:
    """Return the kind and the text of each of `tokens`. "m" is a minute after an hour or before a second."""
    units = {
        index: token.strip("[]")[0].lower() for index, token in enumerate(tokens) if DATE_TOKEN_PATTERN.fullmatch(token)
    }
    previous_units = dict(zip(units, ["", *units.values()], strict=False))
    next_units = dict(zip(units, [*units.values(), ""][1:], strict=True))
    fields = []
    for index, token in enumerate(tokens):
        if index not in units:
            kind = "decimal" if token == "0" else "literal"
        elif units[index] == "a":
            kind = "meridiem"
        elif token.startswith("["):
            kind = "elapsed"
        elif token.lower() in ("m", "mm") and (previous_units[index] == "h" or next_units[index] == "s"):
            kind = "minute"
        else:
            kind = units[index]
        fields.append((kind, token.removeprefix('"')))
    return fields


def _format_date_field(kind: str, width: int, day: date) -> str:
    if kind == "y":
        return str(day.year) if width > 2 else f"{day.year % 100:02}"
    if width <= 2:
        return str(day.month if kind == "m" else day.day).zfill(width)
    name = _MONTH_NAMES[day.month - 1] if kind == "m" else _WEEKDAY_NAMES[day.weekday()]
    if width == 3:
        return name[:3]
    return name[0] if kind == "m" and width == 5 else name
