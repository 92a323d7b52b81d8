"""Find the date that a source or a statement declares. A file's modification time only shows when it was copied."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from scholiast.text.dates import MONTH_ABBREVIATIONS, create_date_range, parse_month

DATELINE_SEARCH_CHARACTERS = 600  # the length of the document prefix that is searched for a dateline

_MIN_SIGNIFICANT_GAP = timedelta(days=7)
_MONTH_PATTERN = "|".join(MONTH_ABBREVIATIONS)
_DAY_PATTERN = r"\d\d?(?:st|nd|rd|th)?"
_YEAR_PATTERN = r"(?:19|20)\d\d"
_ISO_DATE_PATTERN = rf"{_YEAR_PATTERN}-\d\d(?:-\d\d)?"
_DATE_PATTERN = (
    rf"({_ISO_DATE_PATTERN}"
    rf"|(?:(?:{_DAY_PATTERN} )?(?:{_MONTH_PATTERN})[a-z]*\.? (?:{_DAY_PATTERN},? )?)?{_YEAR_PATTERN})(?!\d)"
)
_LABEL_PATTERN = "dated?|updated|revised|published|modified|issued|written|posted|as of"
_DATELINE_PATTERN = re.compile(
    rf"(?:^|[.|·(] ?)\W*(?:last[ _-])?(?:{_LABEL_PATTERN})(?: on| in)?\W+{_DATE_PATTERN}", re.IGNORECASE | re.MULTILINE
)
_AS_OF_PATTERN = re.compile(rf"\bas (?:of|at) {_DATE_PATTERN}", re.IGNORECASE)
_FILENAME_DATE_PATTERN = re.compile(rf"(?<!\d)({_ISO_DATE_PATTERN})(?!\d)[^/\\]*$")


class SourceDate(NamedTuple):
    """A day, a month or a year, with the `text` from which it was parsed."""

    first_day: date
    last_day: date
    text: str

    def is_later_than(self, other: SourceDate) -> bool:
        """Return whether this date starts more than a week after `other` ends."""
        return self.first_day - other.last_day > _MIN_SIGNIFICANT_GAP


def find_source_date(quote: str, document_prefix: str, location: str) -> SourceDate | None:
    """Return the first date found in `quote`, in a dateline in `document_prefix`, or in the file name of `location`.

    In `quote` only an "as of" date counts: two statements that differ in any other date contradict each other.
    An invalid or future date gives None.
    """
    match = (
        _AS_OF_PATTERN.search(quote)
        or _DATELINE_PATTERN.search(document_prefix)
        or _FILENAME_DATE_PATTERN.search(location)
    )
    if match is None:
        return None
    source_date = _parse_source_date(match.group(1))
    if source_date is None or source_date.first_day > date.today():
        return None
    return source_date


def _parse_source_date(text: str) -> SourceDate | None:
    fields = [int(digits) for digits in re.findall(r"\d+", text)]  # in the order year, month, day
    if month_match := re.search(_MONTH_PATTERN, text.lower()):
        *days, year = fields
        fields = [year, parse_month(month_match.group()), *days]
    try:
        first_day, last_day = create_date_range(*fields[:3])
    except ValueError:
        return None
    return SourceDate(first_day, last_day, text)
