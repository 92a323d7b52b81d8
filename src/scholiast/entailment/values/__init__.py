"""Extract and compare the values that an entailment model misreads: quantities, dates, versions and identifiers."""

from scholiast.entailment.values.comparison import ValueComparison, ValuePair, compare_values
from scholiast.entailment.values.extraction import extract_values
from scholiast.entailment.values.types import Value

__all__ = ["Value", "ValueComparison", "ValuePair", "compare_values", "extract_values"]
