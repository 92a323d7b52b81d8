"""Redacting the log records of client libraries, which quote request URLs and so a bot's token."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scholiast.core.redaction.redactor import Redactor


@contextmanager
def redact_log_records(redact: Redactor) -> Iterator[None]:
    """Apply `redact` to every record that is created in the block, whichever logger and handler it goes to."""
    create_record = logging.getLogRecordFactory()

    def create_redacted_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = create_record(*arguments, **keywords)
        record.msg = redact(record.getMessage())
        record.args = ()
        if record.exc_info:
            record.exc_text = redact("".join(traceback.format_exception(*record.exc_info)).rstrip())
            record.exc_info = None
        return record

    logging.setLogRecordFactory(create_redacted_record)
    try:
        yield
    finally:
        logging.setLogRecordFactory(create_record)
