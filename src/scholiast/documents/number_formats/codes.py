"""Apply a spreadsheet number format code (ECMA-376 part 1, 18.8.30 and 18.8.31) to a cell's value."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise

from scholiast.documents.number_formats.dates import DATE_TOKEN_PATTERN, DateFormat
from scholiast.documents.number_formats.digits import PLACEHOLDERS, DigitFormat, format_general

_ISO_DATE_CODE = "yyyy-mm-dd"
# The built-in dates that follow the viewer's locale are ISO 8601 here, so that day and month cannot be confused.
BUILTIN_FORMAT_CODES = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    **dict.fromkeys((5, 6), "$#,##0;($#,##0)"),
    **dict.fromkeys((7, 8), "$#,##0.00;($#,##0.00)"),
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 59)), _ISO_DATE_CODE),
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    **dict.fromkeys((20, 32, 34), "h:mm"),
    **dict.fromkeys((21, 33, 35), "h:mm:ss"),
    22: f"{_ISO_DATE_CODE} h:mm",
    **dict.fromkeys((37, 38), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)"),
    41: "#,##0;(#,##0);-",
    42: "$#,##0;$(#,##0);$-",
    43: "#,##0.00;(#,##0.00);-",
    44: "$#,##0.00;$(#,##0.00);$-",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    49: "@",
}

_MAX_CODE_LENGTH = 255  # Excel's limit
_TOKEN_PATTERN = re.compile(
    rf'"[^"]*"?|[\\_*].|general|e[+-]|{DATE_TOKEN_PATTERN.pattern}|\[[^\]]*\]|.', re.IGNORECASE | re.DOTALL
)
_CONDITION_PATTERN = re.compile(r"\[(<=|>=|<>|<|>|=)\s*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)\]", re.IGNORECASE)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_OTHER_CALENDAR_TOKENS = frozenset("egbEGB")  # era years, era names and Buddhist years

type _Condition = tuple[str, float]


class NumberFormat:
    """The parsed format `code`, which has up to four sections: positive, negative, zero and text."""

    def __init__(self, code: str, is_1904_system: bool) -> None:
        sections, conditions = _parse_sections(code if 0 < len(code) <= _MAX_CODE_LENGTH else "General")
        self._text_tokens = ["@"]
        if len(sections) > 3 or "@" in sections[-1]:
            self._text_tokens = sections.pop()
        sections = sections[:3] or [["general"]]
        self._formatters = [_create_formatter(tokens, is_1904_system) for tokens in sections]
        self.is_date = _is_date_section(sections[0])
        visible_tokens = [[token for token in tokens if token != '" '] for tokens in sections]
        self._has_distinct_sections = visible_tokens[:1] != visible_tokens[1:2]
        self._conditions: list[_Condition | None] = [None] * len(sections)
        if len(sections) > 1:
            self._conditions[0] = conditions.get(0, (">" if len(sections) == 3 else ">=", 0))
            self._conditions[1] = conditions.get(1, ("<", 0) if len(sections) == 3 or not conditions else None)

    def format_number(self, value: float) -> str:
        """Return `value` as a cell displays it, or in the General format if this format cannot display it."""
        if not math.isfinite(value):
            return "#NUM!"
        for index, condition in enumerate(self._conditions):
            if condition is None or _COMPARISONS[condition[0]](value, condition[1]):
                try:
                    return self._formatters[index](abs(value) if self._is_negative_section(index) else value).strip()
                except OverflowError:
                    break
        return format_general(value)

    def format_text(self, text: str) -> str:
        """Return `text` as a cell displays it."""
        if self._text_tokens == ["@"] or not text:
            return text
        return "".join(text if token == "@" else token.removeprefix('"') for token in self._text_tokens)

    def _is_negative_section(self, index: int) -> bool:
        """Return whether the section at `index` applies only to negative values, and so supplies its own sign."""
        if index < 2 and not self._has_distinct_sections:  # only a color, which a quote lacks, marks the sign
            return False
        if condition := self._conditions[index]:
            return (condition[0] == "<" and condition[1] <= 0) or (condition[0] in ("<=", "=") and condition[1] < 0)
        return index == 1 and self._conditions[0] in ((">=", 0), (">", 0))


@lru_cache(maxsize=1024)
def parse_number_format(code: str, is_1904_system: bool = False) -> NumberFormat:
    """Return the format for `code`. `is_1904_system` selects the epoch of date serial numbers."""
    return NumberFormat(code, is_1904_system)


def _parse_sections(code: str) -> tuple[list[list[str]], dict[int, _Condition]]:
    """Return the tokens of each section, with a quotation mark before each literal, and the conditions by index."""
    sections: list[list[str]] = [[]]
    conditions = {}
    for token in _TOKEN_PATTERN.findall(code):
        if token == ";":
            sections.append([])
        elif condition := _CONDITION_PATTERN.fullmatch(token):
            conditions[len(sections) - 1] = (condition[1], float(condition[2]))
        elif token.startswith("[$"):  # a currency symbol and a locale, as in [$€-407]
            sections[-1].append('"' + token[2:-1].partition("-")[0])
        elif token.startswith('"'):
            sections[-1].append('"' + token.strip('"'))
        elif token.startswith("\\"):
            sections[-1].append('"' + token[1:])
        elif token.startswith("_"):  # padding with the width of the next character
            sections[-1].append('" ')
        elif token.lower() == "general":
            sections[-1].append("general")
        elif token[0] not in "[*" or DATE_TOKEN_PATTERN.fullmatch(token):  # colors and fill characters are omitted
            sections[-1].append(token)
    return sections, conditions


def _create_formatter(tokens: Sequence[str], is_1904_system: bool) -> Callable[[float], str]:
    if "general" in tokens or "@" in tokens:
        return lambda value: _format_with_literals(tokens, value)
    if _is_date_section(tokens):
        if not _OTHER_CALENDAR_TOKENS.isdisjoint(tokens):
            tokens = _TOKEN_PATTERN.findall(_ISO_DATE_CODE)
        return DateFormat(tokens, is_1904_system).format_value
    return DigitFormat(tokens).format_value


def _is_date_section(tokens: Sequence[str]) -> bool:
    # Some producers do not quote a unit, as in "0.0 m" or "USD #,##0". In a time, "0" only follows the point.
    has_digits = any(
        token in PLACEHOLDERS and previous not in (".", "0") for previous, token in pairwise(["", *tokens])
    )
    return not has_digits and any(map(DATE_TOKEN_PATTERN.fullmatch, tokens))


def _format_with_literals(tokens: Sequence[str], value: float) -> str:
    digits = format_general(abs(value))
    text = "".join(digits if token in ("general", "@") else token.removeprefix('"') for token in tokens)
    return f"-{text}" if value < 0 else text
