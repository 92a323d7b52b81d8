"""Decide whether two values are equal, differ, or cannot be compared. Bounds are compared elsewhere."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product, zip_longest
from typing import Literal

from scholiast.entailment.values.types import Value

# "implied": the premise's value is more specific, or is approximately the same, so its text cannot be substituted.
type ValueRelation = Literal["equal", "implied", "different", "unrelated"]

# Relative tolerances.
_CONVERSION_TOLERANCE = Fraction(2, 100)
_APPROXIMATION_TOLERANCE = Fraction(5, 100)


def relate_values(premise: Value, hypothesis: Value) -> ValueRelation:
    """Return how the value `hypothesis` relates to the value `premise`."""
    if premise.kind != hypothesis.kind:
        return _relate_across_kinds(premise, hypothesis)
    match premise.kind:
        case "quantity":
            return _relate_quantities(premise, hypothesis)
        case "date":
            return _relate_dates(premise, hypothesis)
        case "version":
            return _relate_versions(premise, hypothesis)
        case "identifier":
            return _relate_identifiers(premise, hypothesis)
        case "time" | "weekday":
            return _relate_times(premise, hypothesis)


def convert_amounts(first: Value, second: Value) -> Iterator[tuple[Fraction, Fraction, Fraction]]:
    """Yield the amounts of two quantities in a common unit, and the tolerance, for each way to convert them."""
    if first.units == second.units:
        yield first.amount, second.amount, Fraction(0)
        return
    unit_pairs = [pair for pair in product(first.units, second.units) if pair[0].dimension == pair[1].dimension]
    same_system_pairs = [pair for pair in unit_pairs if pair[0].system == pair[1].system]
    for first_unit, second_unit in same_system_pairs:
        yield first_unit.convert_to_base(first.amount), second_unit.convert_to_base(second.amount), Fraction(0)
    if same_system_pairs:
        return
    for first_unit, second_unit in unit_pairs:
        if first_unit.dimension != "currency":
            # The tolerance applies in the second unit, because a temperature in kelvins is far from zero.
            converted = (first_unit.convert_to_base(first.amount) - second_unit.offset) / second_unit.factor
            yield converted, second.amount, _CONVERSION_TOLERANCE


def _relate_quantities(premise: Value, hypothesis: Value) -> ValueRelation:
    if bool(premise.units) != bool(hypothesis.units):
        is_unit_omitted = not hypothesis.units and premise.amount == hypothesis.amount
        return "implied" if is_unit_omitted else "unrelated"
    premise_dimensions = {unit.dimension for unit in premise.units}
    if premise.units and premise_dimensions.isdisjoint(unit.dimension for unit in hypothesis.units):
        return "unrelated"
    if premise.period and hypothesis.period and premise.period != hypothesis.period:
        return "different"
    relation: ValueRelation = "different"
    for premise_amount, hypothesis_amount, tolerance in convert_amounts(premise, hypothesis):
        difference = abs(premise_amount - hypothesis_amount)
        magnitude = max(abs(premise_amount), abs(hypothesis_amount))
        if difference <= tolerance * magnitude:
            return "equal"
        if difference <= _APPROXIMATION_TOLERANCE * magnitude:
            if hypothesis.bound == "approximate":
                relation = "implied"
            elif premise.bound == "approximate":
                relation = "unrelated"
    return relation


def _relate_dates(premise: Value, hypothesis: Value) -> ValueRelation:
    if premise.fields == hypothesis.fields:
        return "equal"
    field_pairs = [pair for pair in zip(premise.fields, hypothesis.fields, strict=True) if pair[1]]
    if all(premise_field == field for premise_field, field in field_pairs):
        return "implied"
    return "different" if any(premise_field not in (0, field) for premise_field, field in field_pairs) else "unrelated"


def _relate_versions(premise: Value, hypothesis: Value) -> ValueRelation:
    if premise.name != hypothesis.name:
        return "different"
    if all(first == second for first, second in zip_longest(premise.fields, hypothesis.fields, fillvalue=0)):
        return "equal"
    if premise.fields[: len(hypothesis.fields)] == hypothesis.fields:
        return "implied"
    return "unrelated" if hypothesis.fields[: len(premise.fields)] == premise.fields else "different"


def _relate_identifiers(premise: Value, hypothesis: Value) -> ValueRelation:
    if premise.name == hypothesis.name:
        return "equal"
    if premise.dimension == hypothesis.dimension == "name":
        is_qualified_name = premise.name.endswith(f".{hypothesis.name}") or premise.name.startswith(
            f"{hypothesis.name}."
        )
        return "implied" if is_qualified_name and "." not in hypothesis.name else "different"
    if premise.dimension in ("path", "url") and hypothesis.name in premise.name.casefold().split("/"):
        return "implied"
    return "different" if premise.dimension == hypothesis.dimension else "unrelated"


def _relate_times(premise: Value, hypothesis: Value) -> ValueRelation:
    if premise.name == hypothesis.name:
        return "equal" if premise.fields == hypothesis.fields else "different"
    if premise.name and hypothesis.name:  # different times in different zones can be the same instant
        return "different" if premise.fields == hypothesis.fields else "unrelated"
    if premise.fields != hypothesis.fields:
        return "different"
    return "unrelated" if hypothesis.name else "implied"


def _relate_across_kinds(premise: Value, hypothesis: Value) -> ValueRelation:
    """Compare a bare number with a year or a version, as context alone distinguishes them."""
    number, other = (premise, hypothesis) if premise.dimension == "count" else (hypothesis, premise)
    if number.dimension != "count" or other.kind not in ("date", "version"):
        return "unrelated"
    if other.kind == "date":
        year = other.fields[0]
        is_year = year and number.amount == year
        return "implied" if is_year and (number is hypothesis or other.fields == (year, 0, 0)) else "unrelated"
    version = ".".join(map(str, other.fields))
    if number.text in (version, other.text) or (number is hypothesis and version.startswith(f"{number.text}.")):
        return "implied"
    is_same_format = number.text.count(".") == version.count(".")
    return "different" if is_same_format else "unrelated"
