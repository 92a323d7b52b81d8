"""Month names, and parsing of timestamps and date expressions. A time without a zone is in the local zone."""

import calendar
import re
from datetime import UTC, date, datetime, time, timedelta
from time import tzname
from typing import NamedTuple

from scholiast.core.errors import MisuseError

# Not taken from `calendar`, whose names depend on the locale.
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
MONTH_ABBREVIATIONS = tuple(name[:3].lower() for name in MONTH_NAMES)

_MONTH_PATTERN = (
    r"\b(?P<month>(?a:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?))\b"
)
_DAY_PATTERN = r"\b(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_YEAR_PATTERN = r"\b(?P<year>(?:19|20)\d\d)\b"
_ABSOLUTE_DATE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_YEAR_PATTERN}-(?P<month>[01]\d)(?:-(?P<day>[0-3]\d))?\b",
        rf"{_DAY_PATTERN} (?:of )?{_MONTH_PATTERN}(?:,? ?{_YEAR_PATTERN})?",
        rf"{_MONTH_PATTERN} {_DAY_PATTERN}(?:,? ?{_YEAR_PATTERN})?",
        rf"{_MONTH_PATTERN},? (?:of )?{_YEAR_PATTERN}",
        rf"\b(?:in|during|last) {_MONTH_PATTERN}",
        rf"\b(?:in|during) {_YEAR_PATTERN}",
    )
]
_RELATIVE_DATE_PATTERN = re.compile(
    r"\b(?:(today|yesterday)|(this|last) (week|month|year)|(\d{1,3}) (day|week)s? ago)\b", re.IGNORECASE
)
_MAX_TIMESTAMP = 1e11  # after the year 5000, so a greater number is in milliseconds
_MIN_TIMESTAMP = -6e10  # in the first century, so that it is a valid date in every zone
_MAX_TIME_CHARACTERS = 100


class TimeRange(NamedTuple):
    """A range of Unix timestamps that includes `start` and excludes `end`."""

    start: float
    end: float


class DateRange(NamedTuple):
    """A range of dates that includes both ends."""

    first_day: date
    last_day: date


def parse_month(month: str) -> int:
    """Return the number of `month`, which is digits, an English name or its abbreviation. January is 1."""
    if month.isdigit():
        return int(month)
    return MONTH_ABBREVIATIONS.index(month[:3].lower()) + 1


def create_date_range(year: int, month: int | None = None, day: int | None = None) -> DateRange:
    """Return the range of a whole `year`, one `month` of it, or one `day`. Raise `ValueError` for an invalid date."""
    if month is None:
        return DateRange(date(year, 1, 1), date(year, 12, 31))
    if day is None:
        _, day_count = calendar.monthrange(year, month)
        return DateRange(date(year, month, 1), date(year, month, day_count))
    return DateRange(date(year, month, day), date(year, month, day))


def to_local_datetime(seconds: float | None) -> datetime | None:
    """Convert the Unix timestamp `seconds` to the local zone, truncated to whole seconds. None stays None."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(int(seconds), UTC).astimezone()


def parse_time(value: str | float) -> float:
    """Return the Unix timestamp of `value`: a formatted time, or seconds or milliseconds since the epoch.

    Raise `ValueError` if `value` is invalid, out of range or ambiguous.
    """
    try:
        if isinstance(value, str) and not re.fullmatch(r"\d{9,13}(\.\d+)?", value):
            seconds = _parse_datetime(value.strip()).timestamp()
            minimum = _MIN_TIMESTAMP
        else:
            seconds = float(value)
            if seconds > _MAX_TIMESTAMP:
                seconds /= 1000
            minimum = 0
    except ArithmeticError:
        raise _create_invalid_time_error(value) from None
    if not minimum <= seconds < _MAX_TIMESTAMP:
        raise _create_invalid_time_error(value)
    return seconds


def parse_start_time(text: str | None) -> float:
    """Return the start of the day, month or year in `text`, or its exact time. An empty `text` sets no bound."""
    return _parse_time_range(text).start if text else 0


def parse_end_time(text: str | None) -> float:
    """Return the end of the day, month or year in `text`, or its exact time. An empty `text` sets no bound."""
    return _parse_time_range(text).end if text else _MAX_TIMESTAMP


def find_time_range(text: str, today: date) -> TimeRange | None:
    """Return the range that `text` mentions, such as "yesterday", "in May 2023" or "2027-01-02".

    Relative dates and dates without a year are resolved against `today`.
    """
    date_range = _find_relative_date(text, today) or _find_absolute_date(text, today)
    if date_range is None:
        return None
    start = datetime.combine(date_range.first_day, time.min)
    end = datetime.combine(date_range.last_day + timedelta(days=1), time.min)
    return TimeRange(start.timestamp(), end.timestamp())


def resolve_relative_dates(text: str, today: date) -> str:
    """Replace each relative date in `text`, such as "yesterday", with the absolute date as of `today`."""
    if re.search(r"\b(always|never|each|every|whenever|daily|weekly|monthly)\b", text, re.IGNORECASE):
        return text  # in a recurring rule, "today" means the day on which the rule is applied

    def format_absolute_date(match: re.Match[str]) -> str:
        date_range = _find_relative_date(match.group(), today)
        if date_range is None:  # the match is "tomorrow"
            return f"on {today + timedelta(days=1)}"
        return _format_date_range(date_range)

    pattern = rf"(?:{_RELATIVE_DATE_PATTERN.pattern}|\btomorrow\b)(?!['’])"
    return re.sub(pattern, format_absolute_date, text, flags=re.IGNORECASE)


def _create_invalid_time_error(value: str | float) -> ValueError:
    return ValueError(f"{value!r:.{_MAX_TIME_CHARACTERS}} is not a time; write it as YYYY-MM-DD or YYYY-MM-DD HH:MM")


def _parse_datetime(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil.parser import parse

    if len(text) > _MAX_TIME_CHARACTERS:
        raise _create_invalid_time_error(text)
    unknown_zones: list[str] = []

    def resolve_zone(name: str | None, offset: int | None) -> int | None:
        # An abbreviation such as CST or IST denotes several zones, so only those of the local zone are accepted.
        if name and offset is None and name not in tzname:
            unknown_zones.append(name)
        return offset

    # Two parses with different defaults and field orders disagree if a field is missing or ambiguous.
    starts_with_year = re.match(r"\s*\d{4}", text)
    try:
        result = parse(text, default=datetime(2000, 1, 1), tzinfos=resolve_zone)
        alternative = parse(text, default=datetime(2004, 3, 3), dayfirst=not starts_with_year, tzinfos=resolve_zone)
    except ValueError:
        raise _create_invalid_time_error(text) from None
    if unknown_zones:
        raise ValueError(f"the zone {unknown_zones[0]} in {text!r} is not known; write its offset, such as +01:00")
    if result != alternative:
        raise ValueError(f"{text!r} could be more than one date; write it as YYYY-MM-DD")
    return result


def _parse_time_range(text: str) -> TimeRange:
    """Parse the value of an option such as `--since`. An exact time gives a range of zero length."""
    if ":" not in text and (time_range := find_time_range(f"in {text}", date.today())):
        return time_range
    try:
        timestamp = parse_time(text)
    except ValueError as error:
        raise MisuseError(f"{error}.") from None
    return TimeRange(timestamp, timestamp)


def _format_date_range(date_range: DateRange) -> str:
    first_day, last_day = date_range
    day_count = (last_day - first_day).days + 1
    if day_count == 1:
        return f"on {first_day}"
    if day_count == 7:
        return f"in the week of {first_day}"
    if day_count <= 31:
        return f"in {first_day:%B %Y}"
    return f"in {first_day:%Y}"


def _find_relative_date(text: str, today: date) -> DateRange | None:
    match = _RELATIVE_DATE_PATTERN.search(text.lower())
    if match is None:
        return None
    day_word, determiner, period, count, count_unit = match.groups()
    unit = period or count_unit or "day"
    if count:
        units_ago = int(count)
    elif day_word == "yesterday" or determiner == "last":
        units_ago = 1
    else:
        units_ago = 0

    if unit == "day":
        day = today - timedelta(days=units_ago)
        return DateRange(day, day)
    if unit == "week":
        monday = today - timedelta(days=today.weekday(), weeks=units_ago)
        return DateRange(monday, monday + timedelta(days=6))
    if unit == "year":
        return create_date_range(today.year - units_ago)
    # `units_ago` is 0 or 1, and one day before the first of this month is in the previous month.
    day_in_month = today.replace(day=1) - timedelta(days=units_ago)
    return create_date_range(day_in_month.year, day_in_month.month)


def _find_absolute_date(text: str, today: date) -> DateRange | None:
    for pattern in _ABSOLUTE_DATE_PATTERNS:
        match = pattern.search(text)
        if match is None:
            continue
        fields = match.groupdict()
        month = parse_month(fields["month"]) if fields.get("month") else None
        day = int(fields.get("day") or 0) or None  # day 0 selects the whole month
        try:
            if fields.get("year"):
                return create_date_range(int(fields["year"]), month, day)
            date_range = create_date_range(today.year, month, day)
            if date_range.first_day > today:
                return create_date_range(today.year - 1, month, day)
            return date_range
        except ValueError:
            continue  # an invalid date, such as 30 February
    return None
