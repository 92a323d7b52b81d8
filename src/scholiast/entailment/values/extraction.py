"""Scan a text for values, and attach the bound or range that qualifies each."""

import re
from dataclasses import replace

from scholiast.entailment.values.calendar_values import CALENDAR_WORDS, parse_calendar_value
from scholiast.entailment.values.identifiers import parse_identifier, parse_numeric_code, parse_version
from scholiast.entailment.values.numbers import QUANTITY_WORDS, parse_quantity
from scholiast.entailment.values.types import Bound, Value

_TOKEN_PATTERN = re.compile(
    r"(?P<word>[A-Za-z]++)(?P<continuation>[-.@/:\\+][\w/\\]|[\w$#]|\+\+| \d)?|\d+|[^\s\w,;:()]|[_½⅓⅔¼¾]"
)
_VALUE_WORDS = QUANTITY_WORDS | CALENDAR_WORDS
_CAMEL_CASE_PATTERN = re.compile(r"[a-z]{3,}[A-Z]")

# Each group's name is a `Bound`.
_BOUND_PREFIX_PATTERN = re.compile(
    r"""(?:
        (?P<at_most>\b(?:at\ most|up\ to|not?\ (?:more|greater|longer|larger|later)\ than|max(?:imum)?(?:\ of)?)|<=|≤)
      | (?P<at_least>\b(?:at\ least|not?\ (?:less|fewer|earlier)\ than|min(?:imum)?(?:\ of)?)|>=|≥)
      | (?P<less_than>\b(?:under|below|(?:less|fewer|lower|smaller|shorter|earlier|younger)\ than)|<)
      | (?P<more_than>
          \b(?:over|above|exceeds?|exceeding|(?:more|greater|higher|larger|longer|later|older)\ than)|(?<=[\w\s]\ )>
        )
      | (?P<approximate>\b(?:about|around|roughly|approximately|approx\.?|nearly|almost|circa)|[~≈])
    )\ ?$""",
    re.IGNORECASE | re.VERBOSE,
)
_TEMPORAL_PREFIX_PATTERN = re.compile(r"\b(?:(?P<less_than>before|prior to)|(?P<more_than>after)) $", re.IGNORECASE)
_BOUND_SUFFIX_PATTERN = re.compile(
    r"(?P<at_least>\+(?!\w)| (?:or|and) (?:more|later|newer|higher|above|greater)\b)"
    r"|(?P<at_most> (?:or|and) (?:less|fewer|earlier|lower|below)\b| at most\b(?! \d))"
)
_BOUNDS: tuple[Bound, ...] = ("at_most", "at_least", "less_than", "more_than", "approximate")
_YEAR_PREFIX_PATTERN = re.compile(r"\b(?:in|since|until|year|during|before|after) $", re.IGNORECASE)
_YEAR_PATTERN = re.compile(r"(?:1[5-9]|20)\d\d")
_RANGE_SEPARATOR_PATTERN = re.compile(r" ?[-–—] ?| (?:to|through) |\.\.")
_PREFIX_LENGTH = 24


def extract_values(text: str, *, include_implicit: bool = False) -> list[Value]:
    """Return the values in `text`, in order. A range yields one value for each end.

    `include_implicit` adds the words that may not be values, such as "one" and "daily".
    """
    values: list[Value] = []
    offset = 0
    while token := _TOKEN_PATTERN.search(text, offset):
        value = _parse_value(text, token)
        if value is None:
            offset = token.end("word") if token["word"] else token.end()
            continue
        offset = value.end
        value = replace(value, bound=_parse_bound(text, value))
        if values and _is_range(text, values[-1], value):
            values[-1], value = _create_range(values[-1], value)
        values.append(value)
    return [value for value in values if include_implicit or not value.is_implicit]


def _parse_value(text: str, token: re.Match[str]) -> Value | None:
    word, start = token["word"], token.start()
    if word and not (token["continuation"] or word.lower() in _VALUE_WORDS or _CAMEL_CASE_PATTERN.match(word)):
        return None
    if value := parse_calendar_value(text, start) or parse_version(text, start):
        return value
    identifier = parse_identifier(text, start)
    quantity = parse_quantity(text, start)
    if identifier and (quantity is None or identifier.end > quantity.end):
        return identifier
    if quantity is None:
        return parse_numeric_code(text, start)
    if quantity.units:
        return quantity
    if _YEAR_PATTERN.fullmatch(quantity.text) and _search_prefix(_YEAR_PREFIX_PATTERN, text, start):
        return replace(quantity, kind="date", dimension="date", fields=(int(quantity.text), 0, 0))
    version = parse_version(text, start, allow_product_prefix=True)
    is_version = version and version.end == quantity.end and not _search_prefix(_BOUND_PREFIX_PATTERN, text, start)
    return version if is_version else quantity


def _search_prefix(pattern: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
    return pattern.search(text, max(start - _PREFIX_LENGTH, 0), start)


def _parse_bound(text: str, value: Value) -> Bound:
    if value.kind == "identifier":
        return "exact"
    match = _search_prefix(_BOUND_PREFIX_PATTERN, text, value.start) or _BOUND_SUFFIX_PATTERN.match(text, value.end)
    if match is None and value.kind != "quantity":
        match = _search_prefix(_TEMPORAL_PREFIX_PATTERN, text, value.start)
    return next((bound for bound in _BOUNDS if match and match.lastgroup == bound), "exact")


def _is_range(text: str, first: Value, second: Value) -> bool:
    if first.kind != second.kind or first.kind == "identifier" or first.bound == "range_end":
        return False
    if first.units and second.units and first.dimension != second.dimension:
        return False
    separator = text[first.end : second.start]
    if separator == " and ":
        return text[max(first.start - _PREFIX_LENGTH, 0) : first.start].lower().endswith("between ")
    return bool(_RANGE_SEPARATOR_PATTERN.fullmatch(separator))


def _create_range(first: Value, second: Value) -> tuple[Value, Value]:
    """Mark both ends of a range. An end without a unit takes the other's, as in "5-10 minutes" and "$5-10"."""
    if not first.units:
        first = replace(first, units=second.units, dimension=second.dimension, period=second.period)
    elif not second.units:
        second = replace(second, units=first.units, dimension=first.dimension)
    return (
        replace(first, bound="range_start", is_implicit=False),
        replace(second, bound="range_end", is_implicit=False),
    )
