"""Compute the automatic numbers of list items, which the formats do not store."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_lowercase

from scholiast.documents.inline_formatting import format_bullet

_LEVEL_REFERENCE_PATTERN = re.compile(r"%(\d)")
_MAX_TEMPLATE_LENGTH = 255
_MAX_NON_DECIMAL_NUMBER = 3999
_ROMAN_NUMERALS = {
    1000: "m",
    900: "cm",
    500: "d",
    400: "cd",
    100: "c",
    90: "xc",
    50: "l",
    40: "xl",
    10: "x",
    9: "ix",
    5: "v",
    4: "iv",
    1: "i",
}
# After its last character, each of these sequences continues with doubled characters: z, aa, bb.
_ALPHABETS = {
    "lowerLetter": ascii_lowercase,
    "upperLetter": ascii_lowercase.upper(),
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "russianUpper": "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ",
    "chicago": "*†‡§",
}
# After its last character, each of these sequences continues in decimal.
_FINITE_SEQUENCES = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ganada": "가나다라마바사아자차카타파하",
    "aiueoFullWidth": "アイウエオカキクケコサシスセソタチツテト",
    "irohaFullWidth": "イロハニホヘトチリヌルヲワカヨタレソツネ",
    "hebrew1": "אבגדהוזחטי",
}
_HAN_FORMATS = ("chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCountingThousand")
_HAN_DIGITS = ("", *"一二三四五六七八九")
_CARDINAL_WORDS = (
    "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve Thirteen Fourteen Fifteen Sixteen Seventeen "
    "Eighteen Nineteen Twenty"
)
_ORDINAL_WORDS = (
    "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth Eleventh Twelfth Thirteenth Fourteenth "
    "Fifteenth Sixteenth Seventeenth Eighteenth Nineteenth Twentieth"
)
_NUMBER_WORDS = {"cardinalText": _CARDINAL_WORDS.split(), "ordinalText": _ORDINAL_WORDS.split()}


@dataclass(frozen=True, slots=True)
class ListLevel:
    """The definition of one level of a list."""

    number_format: str  # a WordprocessingML name, such as "lowerRoman" or "bullet"
    template: str  # the bullet, or a text in which %1 is the number of the outermost level
    start: int = 1
    restart_depth: int | None = None  # only items at a lesser depth restart this level; None means its own depth
    is_legal: bool = False  # whether every level in `template` is displayed in decimal


class ListCounter:
    """The current numbers of one list, by depth from 0."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def generate_marker(self, levels: Mapping[int, ListLevel], depth: int, restart_number: int | None = None) -> str:
        """Count an item at `depth`, and return its bullet or number. `restart_number` overrides its number."""
        self._restart_deeper_levels(levels, depth)
        level = levels.get(depth)
        if level is None:
            return "-"
        for outer_depth in range(depth):  # a skipped level counts as one item
            if outer_depth in levels:
                self._numbers.setdefault(outer_depth, levels[outer_depth].start)
        next_number = self._numbers.get(depth, level.start - 1) + 1
        self._numbers[depth] = next_number if restart_number is None else restart_number
        if level.number_format == "bullet":
            return format_bullet(level.template)

        def format_reference(match: re.Match[str]) -> str:
            referenced_depth = int(match[1]) - 1
            if referenced_depth > depth or referenced_depth not in levels:
                return ""
            number_format = levels[referenced_depth].number_format
            if level.is_legal and number_format != "decimalZero":
                number_format = "decimal"
            return format_number(self._numbers[referenced_depth], number_format)

        return _LEVEL_REFERENCE_PATTERN.sub(format_reference, level.template[:_MAX_TEMPLATE_LENGTH]).strip()

    def _restart_deeper_levels(self, levels: Mapping[int, ListLevel], depth: int) -> None:
        for deeper_depth in [key for key in self._numbers if key > depth]:
            restart_depth = levels[deeper_depth].restart_depth if deeper_depth in levels else None
            if restart_depth is None or depth < restart_depth:
                del self._numbers[deeper_depth]


def format_number(number: int, number_format: str) -> str:
    """Return `number` in the WordprocessingML `number_format`, or in decimal if that format is not supported."""
    if number_format in ("none", "bullet"):
        return ""
    if number_format == "decimalZero":
        return f"{number:02}"
    if not 0 < number <= _MAX_NON_DECIMAL_NUMBER:
        return str(number)
    if alphabet := _ALPHABETS.get(number_format):
        cycle_count, index = divmod(number - 1, len(alphabet))
        return alphabet[index] * (cycle_count + 1)
    sequence = _FINITE_SEQUENCES.get(number_format) or _NUMBER_WORDS.get(number_format) or ""
    if number <= len(sequence):
        return sequence[number - 1]
    match number_format:
        case "lowerRoman":
            return _format_roman(number)
        case "upperRoman":
            return _format_roman(number).upper()
        case "ordinal" | "ordinalText":
            suffix = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
            return f"{number}{suffix}"
        case _ if number_format in _HAN_FORMATS and number < 100:
            tens, units = divmod(number, 10)
            return (_HAN_DIGITS[tens] if tens > 1 else "") + ("十" if tens else "") + _HAN_DIGITS[units]
    return str(number)


def _format_roman(number: int) -> str:
    numeral = ""
    for value, letters in _ROMAN_NUMERALS.items():
        count, number = divmod(number, value)
        numeral += letters * count
    return numeral
