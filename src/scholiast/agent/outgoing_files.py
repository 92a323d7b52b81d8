"""The checks on a workspace file before it is attached to a chat reply or to the delivery of a job."""

from scholiast.agent.sandbox.masking import is_credential_name
from scholiast.agent.shell import Shell
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor


def read_outgoing_file(shell: Shell, path: str, max_bytes: int, redact: Redactor) -> bytes:
    """Return the content of `path`, or raise a `ScholiastError` whose text is a clause on why it must not be sent.

    An attachment is not masked, so a file is refused if `read_file` would hide any part of it.
    """
    file = shell.workspace.resolve_readable_path(path)
    if any(part.startswith(".") for part in file.relative_to(shell.workspace.path).parts):
        raise ScholiastError("it is hidden")
    if not file.is_file():
        raise ScholiastError("it is not a regular file")
    credentials = shell.sandbox.credentials
    credentials.find_masked_files()
    if is_credential_name(file.name) or credentials.get_segments(file):
        raise ScholiastError("it is a credential file")
    with file.open("rb") as stream:
        content = stream.read(max_bytes + 1)
    if not content:
        raise ScholiastError("it is empty")
    if len(content) > max_bytes:
        raise ScholiastError(f"it is over the {max_bytes:,} bytes that remain for attachments")
    text = content.decode(errors="replace")
    if credentials.redact_values(text) != text or redact.find_secrets(text):
        raise ScholiastError("it contains a secret")
    return content
