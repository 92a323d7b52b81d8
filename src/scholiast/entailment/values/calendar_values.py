"""Parse a date, a weekday or a time of day."""

import re

from scholiast.entailment.values.types import Value
from scholiast.text.dates import MONTH_ABBREVIATIONS, MONTH_NAMES, parse_month

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMED_HOURS = {"midnight": 0, "noon": 12, "midday": 12}

_MONTH = rf"(?P<month>(?a:{'|'.join(MONTH_NAMES)})\b|(?a:{'|'.join(MONTH_ABBREVIATIONS)}|sept)\b(?:\.(?= \d))?)"
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>[12]\d{3})"
_DATE_PATTERNS = [
    re.compile(rf"{pattern}(?![.:]?\d|,\d{{3}}\b)(?:\b|(?=T\d))", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}[-/.](?P<month>1[0-2]|0?[1-9])[-/.]{_DAY}",
        rf"{_YEAR}-(?P<month>1[0-2]|0[1-9])",
        rf"{_DAY}(?: of |[- ]){_MONTH}(?:(?:,? |-){_YEAR})?",
        rf"{_MONTH} (?:the )?{_DAY}(?:,? {_YEAR})?",
        rf"{_MONTH}(?:,? (?:of )?{_YEAR})?",
    )
]
_NUMERIC_DATE_PATTERN = re.compile(rf"(?P<first>\d\d?)(?P<separator>[-/.])(?P<second>\d\d?)(?P=separator){_YEAR}\b")
_WEEKDAY_PATTERN = re.compile(rf"(?P<weekday>(?a:{'|'.join(_WEEKDAYS)}))s?\b", re.IGNORECASE)
_TIME_PATTERN = re.compile(
    r"""(?:(?:12\ )?(?P<named_hour>(?a:midnight|noon|midday))
      | T?(?P<hour>2[0-4]|[01]?\d)
        (?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.\d{1,9})?)?
          |\.(?P<dotted_minute>[0-5]\d)(?=\ ?[ap]\.?m\b)|(?=\ ?[ap]\.?m\b)|\ o['’]clock)
        (?:\ ?(?P<meridiem>[ap])(?:\.m\.|\.?m))?
    )(?:\ ?(?P<zone>(?-i:(?:UTC|GMT)(?:[-+]\d\d?(?::\d\d)?)?|Z|[ECMP][SD]?T|[CEW]ES?T|[BIJK]ST|AE[SD]T)))?(?!\w)""",
    re.IGNORECASE | re.VERBOSE,
)

# The words with which a date, weekday or time can start.
CALENDAR_WORDS = frozenset((*map(str.lower, MONTH_NAMES), *MONTH_ABBREVIATIONS, "sept", *_NAMED_HOURS, *_WEEKDAYS)) | {
    f"{weekday}s" for weekday in _WEEKDAYS
}


def parse_calendar_value(text: str, start: int) -> Value | None:
    """Return the date, weekday or time at offset `start` of `text`, or None if there is none."""
    if match := _WEEKDAY_PATTERN.match(text, start):
        weekday_index = _WEEKDAYS.index(match["weekday"].lower())
        return Value(match[0], start, match.end(), "weekday", "weekday", fields=(weekday_index,))
    if match := _TIME_PATTERN.match(text, start):
        return _create_time(match)
    if match := _NUMERIC_DATE_PATTERN.match(text, start):
        return _create_numeric_date(match)
    for pattern in _DATE_PATTERNS:
        if match := pattern.match(text, start):
            return _create_date(match)
    return None


def _create_time(match: re.Match[str]) -> Value:
    hour = _NAMED_HOURS[match["named_hour"].lower()] if match["named_hour"] else int(match["hour"]) % 24
    if meridiem := match["meridiem"]:
        hour = hour % 12 + (12 if meridiem.lower() == "p" else 0)
    fields = (hour, int(match["minute"] or match["dotted_minute"] or 0), int(match["second"] or 0))
    zone = re.sub("^(?:Z|GMT)", "UTC", match["zone"] or "")
    return Value(match[0], match.start(), match.end(), "time", "time", fields=fields, name=zone)


def _create_numeric_date(match: re.Match[str]) -> Value:
    first, second, year = int(match["first"]), int(match["second"]), int(match["year"])
    if match["separator"] == "." or first > 12 or first == second:
        fields = (year, second, first)
    elif second > 12:
        fields = (year, first, second)
    else:
        # The order of day and month is unknown, so the date equals only one that is written in the same order.
        name = f"{first}/{second}/{year}"
        return Value(match[0], match.start(), match.end(), "identifier", "ambiguous date", name=name)
    return Value(match[0], match.start(), match.end(), "date", "date", fields=fields)


def _create_date(match: re.Match[str]) -> Value | None:
    month = match["month"]
    year, day = int(match["year"] or 0), int(match.groupdict().get("day") or 0)
    if month in ("may", "march") and not year:
        return None
    is_implicit = False
    if not year and not day:
        if month not in MONTH_NAMES:
            return None
        # A month's name can also be a verb or a person's name.
        is_implicit = month == "May" and not match.string.endswith(" ", 0, match.start())
    fields = (year, parse_month(month), day)
    return Value(match[0], match.start(), match.end(), "date", "date", fields=fields, is_implicit=is_implicit)
