"""Parse a quantity: a number in digits or words, with its sign, scale, unit and rate."""

import re
import unicodedata
from dataclasses import replace
from fractions import Fraction

from scholiast.entailment.values.types import Value
from scholiast.entailment.values.units import Unit, get_units
from scholiast.text.tokenization import NUMBER_WORDS

_SCALE_WORDS = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_SCALES = {**_SCALE_WORDS, "k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_VULGAR_FRACTIONS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4"}
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_IMPLICIT_NUMBERS = {
    **{word: index for index, word in enumerate(_ORDINALS, start=1)},
    "once": 1,
    "single": 1,
    "both": 2,
    "twice": 2,
    "double": 2,
    "triple": 3,
}
_IMPLICIT_QUANTITIES = {
    "hourly": (1, "hour"),
    "daily": (1, "day"),
    "nightly": (1, "day"),
    "weekly": (1, "week"),
    "monthly": (1, "month"),
    "quarterly": (3, "month"),
    "yearly": (1, "year"),
    "annually": (1, "year"),
    "half": (50, "%"),
}

# (?a:) prevents IGNORECASE from matching letters such as U+017F, which are missing from the lookup tables.
_SCALE_WORD = f"(?a:{'|'.join(_SCALE_WORDS)})"
_NUMBER_WORD = rf"(?:(?a:{'|'.join(NUMBER_WORDS)})|{_SCALE_WORD})\b"
_TENS_WORD = f"(?a:{'|'.join(word for word, number in NUMBER_WORDS.items() if number >= 20)})"
_AFTER_SCALE_WORD = "(?:(?<=hundred)|(?<=thousand)|(?<=illion))"
_WORD_GROUP = rf"(?:{_TENS_WORD}[- ])?{_NUMBER_WORD}"
_NUMBER_PATTERN = re.compile(
    rf"""(?P<sign>(?<![\w%)])[-−–](?!-)|minus\ |negative\ (?=\d)|\+)?
    (?:(?P<currency>(?-i:[A-Z]{{1,2}}\$|[$€£¥₹₩₽₿]|[A-Z]{{3}}(?=\ ?\d)))\ ?(?P<inner_sign>[-−])?)?
    (?:
        (?P<base>\d{{1,2}})(?P<exponent>\^[-−]?\d{{1,2}}(?!\d)|⁻?[⁰¹²³⁴-⁹]{{1,2}})
      | (?:(?P<whole>\d{{1,9}})\ ?)?(?P<fraction>[½⅓⅔¼¾]|(?<!\d)[1-7]/[2348](?![\d/]))
      | (?P<comma_decimal>\d{{1,3}}(?:\.\d{{3}}){{1,9}},\d{{1,2}}|(?<!\d,)\d{{1,9}},\d{{1,2}}|0,\d{{3}})(?![.,]?\d)
      | (?P<digits>
            (?:[1-9]\d{{0,2}}(?:[,_'’\u00a0\u2009\u202f]\d{{3}}){{1,9}}(?!\d)|[1-9]\d{{0,2}}(?:\ 000){{1,4}}(?!\d)
              |\d{{1,40}}|(?<!\w)(?=\.\d))
            (?:\.\d{{1,40}})?(?:e[-+]?\d{{1,2}})?
        )(?!\d)
      | (?P<words>{_WORD_GROUP}(?:[- ]{_SCALE_WORD}\b|{_AFTER_SCALE_WORD}(?:\ and)?\ {_WORD_GROUP}){{0,12}})
      | (?P<half>half(?:\ an?)?|an?\ half)(?=[- ](?:second|minute|hour|day|week|month|year|million|billion)\b)
      | (?P<article>an?|every|each)(?=\ (?:second|minute|hour|day|week|fortnight|month|year|decade|century)\b)
    )
    (?P<extra_half>\ and\ a\ half)?
    (?:(?P<scale>\ {_SCALE_WORD}|(?a:k|bn|mn)|(?-i:M)|(?(currency)(?a:[mb])|(?!)))\b)?
    (?P<ordinal>(?<=\d)(?:st|nd|rd|th)\b)?""",
    re.IGNORECASE | re.VERBOSE,
)
_UNIT_PATTERN = re.compile(
    r"[-\s]?(?P<first>km/h|°\ ?[CcFf]\b|[%‰$€£¥₹₩₽¢°℃℉]|[^\W\d_]{1,14}(?![^\W\d]))(?P<second>\ [^\W\d_]{1,10}\b)?"
)
_PERIOD_PATTERN = re.compile(r"(?: [a-z]{2,20})??(?: ?/ ?| (?:per|an?|each|every) )(?P<unit>[a-z]{1,9})\b")
_BELOW_ZERO_PATTERN = re.compile(r" below (?:zero|freezing)\b")
_COMPONENT_SEPARATOR_PATTERN = re.compile(r"(?: and | )?(?=\w)")
_WORD_PATTERN = re.compile(r"[A-Za-z]+\b")

# The words with which a quantity can start.
QUANTITY_WORDS = frozenset((*NUMBER_WORDS, *_SCALE_WORDS, *_IMPLICIT_NUMBERS, *_IMPLICIT_QUANTITIES)) | {
    "minus",
    "negative",
    "a",
    "an",
    "every",
    "each",
}


def parse_quantity(text: str, start: int) -> Value | None:
    """Return the quantity at offset `start` of `text`, or None if there is none."""
    quantity = _parse_measurement(text, start)
    if quantity is None:
        return _parse_implicit_quantity(text, start)
    quantity = _add_smaller_components(text, quantity)
    if text[quantity.end : quantity.end + 1].isalnum() and text[quantity.end].isascii():
        return None
    if suffix := _BELOW_ZERO_PATTERN.match(text, quantity.end):
        return replace(quantity, amount=-abs(quantity.amount), text=text[start : suffix.end()], end=suffix.end())
    return replace(quantity, period=_parse_period(text, quantity.end))


def _parse_measurement(text: str, start: int) -> Value | None:
    match = _NUMBER_PATTERN.match(text, start)
    if match is None:
        return None
    end = match.end()
    units: tuple[Unit, ...] = ()
    if match["currency"]:
        units = get_units(match["currency"])
        if not units or units[0].dimension != "currency":
            return None
    if not match["ordinal"]:
        suffix_units, suffix_end = _parse_unit(text, end)
        # A suffix can refine a currency symbol, as in "$50 CAD".
        if suffix_units and (not units or suffix_units[0].dimension == "currency"):
            units, end = suffix_units, suffix_end
    is_implicit = bool(match["article"]) or text[start:end].lower() == "one"
    dimension = units[0].dimension if units else "count"
    amount = _parse_amount(match)
    return Value(
        text[start:end], start, end, "quantity", dimension, amount=amount, units=units, is_implicit=is_implicit
    )


def _parse_amount(match: re.Match[str]) -> Fraction:
    if match["base"]:
        exponent = int(unicodedata.normalize("NFKC", match["exponent"]).lstrip("^").replace("−", "-"))
        base = Fraction(match["base"])
        amount = base**exponent if base else base
    elif fraction := match["fraction"]:
        amount = int(match["whole"] or 0) + Fraction(_VULGAR_FRACTIONS.get(fraction, fraction))
    elif match["comma_decimal"]:
        amount = Fraction(match["comma_decimal"].replace(".", "").replace(",", "."))
    elif match["digits"]:
        amount = Fraction(re.sub(r"[,_'’\s]", "", match["digits"]))
    elif match["words"]:
        amount = Fraction(_parse_number_words(match["words"].lower()))
    else:
        amount = Fraction(1, 2) if match["half"] else Fraction(1)
    if match["extra_half"]:
        amount += Fraction(1, 2)
    if match["scale"]:
        amount *= _SCALES[match["scale"].strip().lower()]
    is_negative = match["inner_sign"] or match["sign"] not in (None, "+")
    return -amount if is_negative else amount


def _parse_number_words(words: str) -> int:
    total = 0
    subtotal = 0  # the value since the last scale word of a thousand or more
    for word in re.split("[- ]", words):
        scale = _SCALE_WORDS.get(word)
        if scale is None:
            subtotal += NUMBER_WORDS.get(word, 0)
        elif scale < 1000:
            subtotal = (subtotal or 1) * scale
        else:
            total += (subtotal or 1) * scale
            subtotal = 0
    return total + subtotal


def _parse_unit(text: str, start: int) -> tuple[tuple[Unit, ...], int]:
    """Return the interpretations of the unit at offset `start`, and its end offset."""
    match = _UNIT_PATTERN.match(text, start)
    if match is None:
        return (), start
    if match["second"] and (units := get_units(match["first"] + match["second"])):
        return units, match.end()
    return get_units(match["first"].replace(" ", "")), match.end("first")


def _add_smaller_components(text: str, quantity: Value) -> Value:
    """Extend `quantity` over a compound duration such as "1 hour 30 minutes" or "1h30m"."""
    if quantity.dimension != "duration":
        return quantity
    unit = previous_unit = quantity.units[0]
    while separator := _COMPONENT_SEPARATOR_PATTERN.match(text, quantity.end):
        component = _parse_measurement(text, separator.end())
        if component is None or component.is_implicit or component.dimension != "duration":
            break
        # In "between 1 hour and 90 minutes", the second duration is too long to be a component.
        seconds = component.amount * component.units[0].factor
        if component.units[0].factor >= previous_unit.factor or seconds >= previous_unit.factor:
            break
        previous_unit = component.units[0]
        amount = quantity.amount + seconds / unit.factor
        quantity = replace(quantity, amount=amount, text=text[quantity.start : component.end], end=component.end)
    return quantity


def _parse_period(text: str, start: int) -> Fraction | None:
    match = _PERIOD_PATTERN.match(text, start)
    units = get_units(match["unit"]) if match else ()
    return units[0].factor if units and units[0].dimension == "duration" else None


def _parse_implicit_quantity(text: str, start: int) -> Value | None:
    match = _WORD_PATTERN.match(text, start)
    if match is None:
        return None
    word = match[0].lower()
    if word in _IMPLICIT_NUMBERS:
        amount, unit_name = _IMPLICIT_NUMBERS[word], ""
    elif word in _IMPLICIT_QUANTITIES:
        amount, unit_name = _IMPLICIT_QUANTITIES[word]
    else:
        return None
    units = get_units(unit_name)
    dimension = units[0].dimension if units else "count"
    return Value(
        match[0], start, match.end(), "quantity", dimension, amount=Fraction(amount), units=units, is_implicit=True
    )
