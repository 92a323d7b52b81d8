"""Scholiast: an agent that becomes an expert in one subject, and quotes its evidence."""

from importlib import import_module
from typing import TYPE_CHECKING

from scholiast.core.errors import ScholiastError

if TYPE_CHECKING:
    from scholiast.expert import Expert
    from scholiast.jobs.board.task import Task
    from scholiast.jobs.definition import Job
    from scholiast.learning.checks import Check

__all__ = ["Check", "Expert", "Job", "ScholiastError", "Task"]

_LAZY_EXPORTS = {
    "Check": "scholiast.learning.checks",
    "Expert": "scholiast.expert",
    "Job": "scholiast.jobs.definition",
    "Task": "scholiast.jobs.board.task",
}


def __getattr__(name: str) -> object:
    """Import the public class `name` on first use, so that `--help` does not import the database layer."""
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'scholiast' has no attribute {name!r}")
    return getattr(import_module(_LAZY_EXPORTS[name]), name)
