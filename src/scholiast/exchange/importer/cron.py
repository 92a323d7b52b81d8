"""Translating cron expressions from croniter's dialect, which Hermes uses, to cronsim's.

croniter puts seconds last, wraps a reversed range around, reads `9-9` as every value, and joins two restricted day
fields with OR even if one starts with `*`. Each field is therefore expanded to its values, and written out again.
"""

import re
from dataclasses import dataclass

from cronsim import CronSimError
from cronsim.cronsim import Field

from scholiast.core.errors import ScholiastError
from scholiast.jobs.scheduling import CRON_ALIASES
from scholiast.text.dates import MONTH_ABBREVIATIONS

_RANGE = re.compile(r"(?P<first>\w+|\*)(?:-(?P<last>\w+))?(?:/(?P<step>[0-9]{1,9}))?", re.ASCII)


class _TranslationError(Exception):
    """The message names the part of the expression that has no translation."""


@dataclass(frozen=True)
class _FieldSpec:
    name: str
    values: range
    value_names: tuple[str, ...] = ()

    def parse_value(self, text: str) -> int:
        if text in self.value_names:
            return self.values[self.value_names.index(text)]
        if text == "7" and self is _WEEKDAY:
            return 0
        if re.fullmatch("[0-9]{1,9}", text) and int(text) in self.values:
            return int(text)
        raise _TranslationError(f"{text.upper()!r} is not a valid {self.name}")

    def expand_term(self, term: str) -> set[int]:
        """Return the values of one comma-separated term."""
        if re.match(r"[hr]($|[(/])", term):
            raise _TranslationError(f"the hashed or random {self.name} {term.upper()!r} is not supported")
        parts = _RANGE.fullmatch(term)
        step = int(parts["step"] or 1) if parts else 0
        if not parts or not step:
            raise _TranslationError(f"{term.upper()!r} is not a valid {self.name}")
        if parts["first"] == "*" and not parts["last"]:
            return set(self.values[::step])
        first = self.parse_value(parts["first"])
        if not parts["last"] and not parts["step"]:
            return {first}
        if not parts["last"] or (parts["last"] == "l" and self is _DAY):
            return set(range(first, self.values.stop, step))
        last = self.parse_value(parts["last"])
        if first == last and self is not _YEAR:
            return set(self.values[::step])
        size = len(self.values)
        offsets = range(0, (last - first) % size + 1, step)
        return {self.values[(first - self.values.start + offset) % size] for offset in offsets}

    def expand_terms(self, terms: list[str]) -> set[int]:
        return {value for term in terms for value in self.expand_term(term)}


_SECOND = _FieldSpec("second", range(60))
_MINUTE = _FieldSpec("minute", range(60))
_HOUR = _FieldSpec("hour", range(24))
_DAY = _FieldSpec("day of the month", range(1, 32))
_MONTH = _FieldSpec("month", range(1, 13), MONTH_ABBREVIATIONS)
_WEEKDAY = _FieldSpec("day of the week", range(7), ("sun", "mon", "tue", "wed", "thu", "fri", "sat"))
_YEAR = _FieldSpec("year", range(1970, 2100))


def translate_cron(expression: str) -> str:
    """Return the cronsim expression with the same due times, or raise an error that names what has no equivalent."""
    fields = expression.lower().split()
    if len(fields) == 1 and fields[0] in CRON_ALIASES:
        return fields[0]
    try:
        return _translate_fields(fields)
    except _TranslationError as error:
        raise ScholiastError(
            f"The schedule {expression!r} cannot be imported: {error}. Create the job with `scholiast jobs add`."
        ) from None


def _translate_fields(fields: list[str]) -> str:
    if len(fields) not in (5, 6, 7):
        raise _TranslationError("it is neither a known @alias nor 5 to 7 fields")
    minute, hour, day, month, weekday = fields[:5]
    if len(fields) == 7 and _YEAR.expand_terms(fields[6].split(",")) != set(_YEAR.values):
        raise _TranslationError(f"the year field {fields[6]!r} is not supported")
    second = _translate_field(fields[5], _SECOND, Field.SECOND) if len(fields) > 5 else "0"
    day, weekday = _translate_day_fields(day, weekday)
    translated = [
        _translate_field(minute, _MINUTE, Field.MINUTE),
        _translate_field(hour, _HOUR, Field.HOUR),
        day,
        _translate_field(month, _MONTH, Field.MONTH),
        weekday,
    ]
    return " ".join(translated if re.fullmatch("0+", second) else [second, *translated])


def _translate_field(text: str, spec: _FieldSpec, target: Field) -> str:
    """Keep the owner's spelling where cronsim reads it in the same way."""
    values = spec.expand_terms(text.split(","))
    if values == set(spec.values):
        return "*"
    try:
        target_values = target.parse(text.upper())
    except CronSimError:
        return _format_values(values)
    if spec is _WEEKDAY:
        target_values = {0 if value == 7 else value for value in target_values}
    return text if target_values == values else _format_values(values)


def _translate_day_fields(day: str, weekday: str) -> tuple[str, str]:
    day_terms = day.split(",") if day != "?" else ["*"]
    weekday_terms = weekday.split(",") if weekday != "?" else ["*"]
    translated_day = _translate_days(day_terms)
    if any("#" in term or term.startswith("l") for term in weekday_terms):
        if translated_day != "*":  # croniter requires both to match, and cronsim would accept either
            raise _TranslationError(f"# or L in {weekday.upper()!r} is not supported with a day of the month")
        return "*", ",".join(_translate_nth_weekday(term) for term in weekday_terms)
    translated_weekday = _translate_field(",".join(weekday_terms), _WEEKDAY, Field.DOW)
    if translated_day == "LW" and translated_weekday != "*":
        raise _TranslationError(f"W (nearest weekday) in {day.upper()!r} is not supported with a day of the week")
    if "*" in day_terms or "*" in weekday_terms or translated_day == "LW":
        return translated_day, translated_weekday
    # Either field may match. cronsim does the same, unless one of them starts with "*".
    if "*" in (translated_day, translated_weekday):
        return "*", "*"
    return _expand_wildcard_steps(translated_day, _DAY), _expand_wildcard_steps(translated_weekday, _WEEKDAY)


def _translate_days(terms: list[str]) -> str:
    if terms in (["31w"], ["w31"]):  # croniter clamps it to the month's length
        return "LW"
    if any("w" in term for term in terms):
        raise _TranslationError(f"W (nearest weekday) in {','.join(terms).upper()!r} is not supported")
    numeric_terms = [term for term in terms if term != "l"]
    if not numeric_terms:
        return "L"
    translated = _translate_field(",".join(numeric_terms), _DAY, Field.DAY)
    return f"{translated},L" if "l" in terms and translated != "*" else translated


def _translate_nth_weekday(term: str) -> str:
    if last_weekday := re.fullmatch("l([0-9])", term):
        return f"{_WEEKDAY.parse_value(last_weekday[1])}L"
    if nth_weekday := re.fullmatch(r"(\w+(?:-\w+)?)#([1-5])", term):
        return ",".join(f"{value}#{nth_weekday[2]}" for value in sorted(_WEEKDAY.expand_term(nth_weekday[1])))
    raise _TranslationError(f"{term.upper()!r} is not supported in a day of the week that uses # or L")


def _expand_wildcard_steps(text: str, spec: _FieldSpec) -> str:
    """Write `*/2` as `1-31/2`."""
    return text.replace("*", f"{spec.values[0]}-{spec.values[-1]}")


def _format_values(values: set[int]) -> str:
    return ",".join(map(str, sorted(values)))
