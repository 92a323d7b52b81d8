"""The date that an English claim states."""

import re

from scholiast.text.dates import MONTH_NAMES, parse_month

_YEAR_REGEX = r"(?:1[5-9]|20)\d\d"
_DATE_PATTERN = re.compile(
    rf"\b(?P<iso>{_YEAR_REGEX}-(?:0[1-9]|1[0-2])-[0-3]\d)\b|\b(?:(?P<day_first>[0-3]?\d) )?"
    rf"(?P<month>{'|'.join(MONTH_NAMES)}) "
    rf"(?:(?P<day_second>[0-3]?\d), )?(?P<year>{_YEAR_REGEX})\b"
    rf"|\b(?:[Ii]n|[Ss]ince|[Aa]s of) (?P<bare_year>{_YEAR_REGEX})\b(?![ -]\w+s\b)"
)


def extract_date(text: str) -> str | None:
    """Return the first date in `text` in ISO 8601 format, with the precision of a year, a month or a day."""
    if not re.search(_YEAR_REGEX, text):  # a prefilter, much faster than the full pattern
        return None
    match = _DATE_PATTERN.search(text)
    if not match:
        return None
    if not match["month"]:
        return match["iso"] or match["bare_year"]
    year_and_month = f"{match['year']}-{parse_month(match['month']):02}"
    day = match["day_first"] or match["day_second"]
    return f"{year_and_month}-{int(day):02}" if day else year_and_month
