"""Errors that reject a decision."""

from scholiast.core.errors import ScholiastError


class ConflictError(ScholiastError):
    """The target of a decision has changed since the caller read it."""
