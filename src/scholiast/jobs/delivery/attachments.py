"""Copies the files of a run when it ends, so that a retry sends the same bytes."""

import os
from collections.abc import Iterable
from pathlib import Path

from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import format_count
from scholiast.core.redaction.redactor import Redactor
from scholiast.jobs.delivery.message import DeliveryFile
from scholiast.learning.checked_conversation import CheckedConversation

_MAX_FILE_COUNT = 10
_MAX_TOTAL_BYTES = 8_000_000


def collect_files(
    conversation: CheckedConversation, paths: Iterable[str], redact: Redactor
) -> tuple[list[DeliveryFile], list[str]]:
    """Return the workspace files at `paths` that can be sent, and a description of those that cannot."""
    directory = Path(conversation.transcript.workspace)
    names = dict.fromkeys(os.path.relpath(directory / path, directory) for path in paths)
    existing_names = [name for name in names if os.path.lexists(directory / name)]
    files: list[DeliveryFile] = []
    omissions = []
    for name in existing_names[:_MAX_FILE_COUNT]:
        max_bytes = _MAX_TOTAL_BYTES - sum(len(file.content) for file in files)
        try:
            if (directory / name).resolve() != directory / name:
                raise ScholiastError("it is not a regular file")
            files.append(DeliveryFile(redact(name), conversation.read_outgoing_file(f"./{name}", max_bytes)))
        except (ScholiastError, OSError) as error:
            omissions.append(redact(f"{name} ({error})"))
    if excess_names := existing_names[_MAX_FILE_COUNT:]:
        omissions.append(f"{format_count(len(excess_names), 'more file')} (the limit is {_MAX_FILE_COUNT})")
    return files, omissions
