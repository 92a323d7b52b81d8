"""A read-only audit of another agent's instructions, or of any directory of skills."""

from scholiast.exchange.audit.service import audit

__all__ = ["audit"]
