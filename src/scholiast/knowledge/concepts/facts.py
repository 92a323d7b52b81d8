"""Recognizes the sentences that state a default, a limit or a quantity."""

import re

_DEFAULT_PATTERN = re.compile(r"\b[Dd]efaults?\b")
_LIMIT_PATTERN = re.compile(
    r"\b(?:(?:max|min)imum|at (?:most|least)|no (?:more|fewer|less) than|limited to|limit (?:is|of)|exceed|"
    r"can only|(?:valid|allowed|possible) (?:values|range))\b",
    re.IGNORECASE,
)
_QUANTITY_PATTERN = re.compile(
    r"[$£€]\d|(?<![\w.])(?:\d[\d,.]*|two|three|four|five|six|seven|eight|nine|ten|twelve)"
    r"(?: ?%| ?[kKMGT]B\b| (?:\w+ )?(?:byte|second|minute|hour|day|week|month|year)s?\b)"
)


def states_default(sentence: str) -> bool:
    return bool(_DEFAULT_PATTERN.search(sentence))


def states_limit(sentence: str) -> bool:
    """Return whether `sentence` has a bound, a set of valid values, or a quantity with a unit."""
    return bool(_LIMIT_PATTERN.search(sentence) or _QUANTITY_PATTERN.search(sentence))
