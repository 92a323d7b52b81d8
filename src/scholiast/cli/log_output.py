"""Sending log records to standard error, for `--verbose` and for the worker."""

import logging
import traceback

from scholiast.cli.output.console import print_message
from scholiast.core.formatting import replace_control_characters
from scholiast.core.redaction.redactor import Redactor

_logger = logging.getLogger(__name__)
_package_logger = logging.getLogger("scholiast")


class _RedactingFormatter(logging.Formatter):
    """Removes secrets and terminal control characters, since a record can quote untrusted text."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._redact = Redactor()

    def format(self, record: logging.LogRecord) -> str:
        return replace_control_characters(self._redact(super().format(record)))


class _MessageHandler(logging.Handler):
    """Prints a record as the commands print their messages, in red from the warning level up."""

    def emit(self, record: logging.LogRecord) -> None:
        print_message(self.format(record), "red" if record.levelno >= logging.WARNING else None)


def enable_debug_logging() -> None:
    """Send the package's log records, from the debug level up, to standard error.

    Libraries stay at the warning level, because their debug records contain request URLs, headers and bodies.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter())
    logging.basicConfig(handlers=[handler])
    _package_logger.setLevel(logging.DEBUG)


def enable_log_messages() -> None:
    """Print the package's log records, from the info level up, as plain messages. `--verbose` takes precedence."""
    if not _package_logger.isEnabledFor(logging.DEBUG):
        _package_logger.addHandler(_MessageHandler())
        _package_logger.setLevel(logging.INFO)


def log_error_stack(error: Exception) -> None:
    """Log where `error` was raised. Chained exceptions are omitted, because their messages are not redacted."""
    stack = "".join(traceback.format_tb(error.__traceback__))
    _logger.debug("%s was raised at:\n%s", type(error).__name__, stack.rstrip())
