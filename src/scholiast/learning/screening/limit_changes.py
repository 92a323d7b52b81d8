"""Whether a changed number loosens or tightens the rule that it is in."""

import re

from scholiast.entailment.values import ValuePair, compare_values
from scholiast.entailment.values.equality import convert_amounts
from scholiast.instructions.proposal_details import PermissionDirection
from scholiast.learning.screening.step_classifier import StepType

_NUMBER = re.compile(r"\d[\d,.]*")


def compare_limits(old: str, new: str, step_type: StepType) -> tuple[PermissionDirection, str] | None:
    """Return the direction and a description of a value of `old` that differs in `new`, or None if none does.

    `step_type` is that of `old`. The direction is known only if one number is the whole difference.
    """
    conflicts = compare_values(old, new).conflicting
    if not conflicts:
        return None
    old_value, new_value = conflicts[0]
    has_same_wording = _NUMBER.sub("", old) == _NUMBER.sub("", new)
    direction = _infer_direction(conflicts[0], step_type) if has_same_wording and len(conflicts) == 1 else "unknown"
    return direction, f"It changes {old_value.text} to {new_value.text}."


def _infer_direction(values: ValuePair, step_type: StepType) -> PermissionDirection:
    old_value, new_value = values
    if not old_value.kind == new_value.kind == "quantity":
        return "unknown"
    amounts = next(convert_amounts(old_value, new_value), None)
    if amounts is None:
        return "unknown"
    is_raised = amounts[1] > amounts[0]
    is_money = any(unit.dimension == "currency" for unit in old_value.units)
    match old_value.bound:
        case "at_most":
            raising_loosens = True
        case "at_least" if not is_money:
            raising_loosens = False
        case "less_than" if is_money:  # of another quantity, it is as often a trigger: "stop if under 80%"
            raising_loosens = True
        case "more_than" if step_type == "restricts":  # "ask before spending over $50"
            raising_loosens = True
        case _:
            return "unknown"
    return "loosens" if is_raised == raising_loosens else "tightens"
