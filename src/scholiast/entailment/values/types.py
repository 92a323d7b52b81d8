"""The representation of a value that was found in a text."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from scholiast.entailment.values.units import Unit

type ValueKind = Literal["quantity", "date", "time", "weekday", "version", "identifier"]
type Bound = Literal[
    "exact", "approximate", "at_most", "less_than", "at_least", "more_than", "range_start", "range_end"
]


@dataclass(frozen=True, slots=True)
class Value:
    """A value and its span, which excludes the words of its bound.

    Attributes:
        dimension: What a quantity measures ("count", "duration", "currency"), the type of an identifier ("name",
            "flag", "path"), or else the same as `kind`.
        amount: The number of a quantity, before unit conversion.
        units: Each possible interpretation of a quantity's unit. "Pounds" is a currency or a mass.
        period: The denominator of a rate, in seconds.
        fields: The year, month and day of a date (0 if omitted), the hour, minute and second of a time, the index of
            a weekday, or the components of a version.
        name: The normalized identifier, the time zone of a time, or the suffix of a version.
        is_implicit: Whether the text may not be a value at all, as with "one", "a day" and "May".
    """

    text: str
    start: int
    end: int
    kind: ValueKind
    dimension: str
    bound: Bound = "exact"
    amount: Fraction = Fraction(0)
    units: tuple[Unit, ...] = ()
    period: Fraction | None = None
    fields: tuple[int, ...] = ()
    name: str = ""
    is_implicit: bool = False
