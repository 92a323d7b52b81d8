"""Format a number with the digit placeholders of a spreadsheet format code: decimal, scientific or fraction."""

import math
import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

PLACEHOLDERS = frozenset("0#?")

_CONTEXT = Context(prec=1000, rounding=ROUND_HALF_UP)
_PADDING_BY_PLACEHOLDER = {"0": "0", "#": "", "?": " "}
_FRACTION_PATTERN = re.compile(r"(?<![0#?])([0#?]+) */ *([1-9]\d*|[0#?]+)")
_GENERAL_DIGIT_COUNT = 10
_STORED_DIGIT_COUNT = 15


def format_general(value: float) -> str:
    """Return `value` in the General format, as in a column that is wide enough for all of its integer digits."""
    magnitude = abs(value)
    if magnitude >= 10**_STORED_DIGIT_COUNT or 0 < magnitude < 1e-9:
        return f"{value:.{_STORED_DIGIT_COUNT}G}"
    if value.is_integer():
        return str(int(value))
    decimal_count = max(2, _GENERAL_DIGIT_COUNT - 1 - math.floor(math.log10(magnitude)))
    return f"{value:.{decimal_count}f}".rstrip("0").rstrip(".")


class DigitFormat:
    """A format section with numeric `tokens`. A token that starts with a quotation mark is a literal."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self._scale_exponent = 2 * tokens.count("%")
        self._is_grouped = False
        self._tokens: list[str] = []
        for index, token in enumerate(tokens):
            if token != "," or not self._tokens or self._tokens[-1] not in (*PLACEHOLDERS, "."):
                self._tokens.append(token)
            elif index + 1 < len(tokens) and tokens[index + 1] in PLACEHOLDERS:
                self._is_grouped = True
            else:
                self._scale_exponent -= 3
        # One character for each token, so that an offset in a match is a token index.
        outline = "".join(token if len(token) == 1 else " " if token == '" ' else "_" for token in self._tokens)
        self._fraction_match = _FRACTION_PATTERN.search(outline)
        self._exponent_index = next(
            (index for index, token in enumerate(self._tokens) if token.upper() in ("E+", "E-")), None
        )
        mantissa_tokens = self._tokens[: self._exponent_index]
        point_index = mantissa_tokens.index(".") if "." in mantissa_tokens else len(mantissa_tokens)
        self._integer_tokens = mantissa_tokens[:point_index]
        self._decimal_tokens = mantissa_tokens[point_index:]
        if self._decimal_tokens and not _count_placeholders(self._integer_tokens):
            self._integer_tokens.append("#")
        self._quantum = Decimal(1).scaleb(-_count_placeholders(self._decimal_tokens))

    def format_value(self, value: float) -> str:
        """Return `value`, with a minus sign unless it rounds to zero."""
        magnitude = Decimal(f"{abs(value):.{_STORED_DIGIT_COUNT}g}").scaleb(self._scale_exponent)
        if self._fraction_match:
            text = self._format_fraction(magnitude, self._fraction_match)
        elif self._exponent_index is not None:
            text = self._format_scientific(magnitude, self._exponent_index)
        else:
            magnitude = _CONTEXT.quantize(magnitude, self._quantum)
            text = self._format_decimal(magnitude)
        return f"-{text.lstrip()}" if value < 0 and magnitude else text

    def _format_decimal(self, rounded: Decimal) -> str:
        integer_digits, _, decimal_digits = f"{rounded:f}".partition(".")
        parts = [_fill_integer(self._integer_tokens, integer_digits, self._is_grouped)]
        digits = iter(decimal_digits.rstrip("0"))
        for token in self._decimal_tokens:
            if token in PLACEHOLDERS:
                parts.append(next(digits, _PADDING_BY_PLACEHOLDER[token]))
            else:
                parts.append(token.removeprefix('"'))
        return "".join(parts)

    def _format_scientific(self, magnitude: Decimal, exponent_index: int) -> str:
        step = max(1, _count_placeholders(self._integer_tokens))  # "##0.0E+0" has exponents that are multiples of 3
        exponent = magnitude.adjusted() // step * step if magnitude else 0
        if _CONTEXT.quantize(magnitude.scaleb(-exponent), self._quantum) >= 10**step:
            exponent += step
        mantissa = self._format_decimal(_CONTEXT.quantize(magnitude.scaleb(-exponent), self._quantum))
        letter, sign_mode = self._tokens[exponent_index][0], self._tokens[exponent_index][1]
        sign = "-" if exponent < 0 else sign_mode.strip("-")
        return mantissa + letter + sign + _fill_integer(self._tokens[exponent_index + 1 :], str(abs(exponent)))

    def _format_fraction(self, magnitude: Decimal, match: re.Match[str]) -> str:
        prefix_tokens = self._tokens[: match.start()]
        suffix = _fill_integer(self._tokens[match.end() :], "")
        if match[2][0] in PLACEHOLDERS:
            fraction = Fraction(magnitude).limit_denominator(10 ** len(match[2]) - 1)
            numerator, denominator = fraction.as_integer_ratio()
        else:
            denominator = int(match[2])
            numerator = int(_CONTEXT.to_integral_value(magnitude * denominator))
        whole = 0
        if _count_placeholders(prefix_tokens):
            whole, numerator = divmod(numerator, denominator)
            if not numerator:
                return (_fill_integer(prefix_tokens, str(whole), self._is_grouped).strip() or "0") + suffix
        return f"{_fill_integer(prefix_tokens, str(whole), self._is_grouped)}{numerator}/{denominator}{suffix}"


def _count_placeholders(tokens: Sequence[str]) -> int:
    return sum(token in PLACEHOLDERS for token in tokens)


def _fill_integer(tokens: Sequence[str], digits: str, is_grouped: bool = False) -> str:
    """Fill the placeholders in `tokens` with `digits` from the right. The first one takes all remaining digits."""
    remaining_digits = list(digits.lstrip("0"))
    remaining_placeholder_count = _count_placeholders(tokens)
    reversed_parts = []
    digit_count = 0
    for token in reversed(tokens):
        if token not in PLACEHOLDERS:
            reversed_parts.append(token.removeprefix('"'))
            continue
        remaining_placeholder_count -= 1
        characters = remaining_digits.pop() if remaining_digits else _PADDING_BY_PLACEHOLDER[token]
        if not remaining_placeholder_count:
            characters += "".join(reversed(remaining_digits))
        for character in characters:
            if is_grouped and digit_count and digit_count % 3 == 0 and character != " ":
                reversed_parts.append(",")
            reversed_parts.append(character)
            digit_count += 1
    return "".join(reversed(reversed_parts))
