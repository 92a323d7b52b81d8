"""Converting a document that is attached to a chat message to text."""

from pathlib import PurePosixPath

from scholiast.core.errors import MisuseError, ScholiastError


def read_attached_file(name: str, data: bytes) -> str:
    """Return the text of the file `name` with the content `data`, after a line that names it."""
    from scholiast.documents.decoding import decode_text
    from scholiast.documents.registry import detect_suffix, is_text_suffix, read_document
    from scholiast.knowledge.file_discovery import is_key_file_name

    if is_key_file_name(name):
        raise MisuseError(f"{name} is a key file, and those are never sent to a model.")
    try:
        suffix = detect_suffix(data, PurePosixPath(name).suffix)
        if is_text_suffix(suffix):  # a reader would reformat code and data
            text = decode_text(data)
            warnings: tuple[str, ...] = ()
        else:
            document = read_document(data, suffix)
            text = document.text
            warnings = document.warnings
    except ScholiastError as error:
        raise MisuseError(f"{name} cannot be attached. {error}") from None
    if not text.strip():
        raise MisuseError(" ".join([f"{name} cannot be attached, because it has no text.", *warnings]))
    return "\n".join([f"[File: {' '.join(name.split())}]", *(f"[Warning: {warning}]" for warning in warnings), text])
