"""The errors that every interface shows as a message, without a traceback."""

from dataclasses import dataclass


class ScholiastError(Exception):
    """A failure that the user can act on. The message gives the cause and, where there is one, the next step."""


class MisuseError(ScholiastError):
    """The request is invalid, so a retry cannot succeed."""


class NotFoundError(ScholiastError):
    """No object has the requested name or id."""


@dataclass(frozen=True)
class ItemFailure:
    """One item of a batch operation that failed while the other items were processed."""

    source: str
    reason: str
