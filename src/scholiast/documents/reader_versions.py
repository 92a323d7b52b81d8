"""Record which readers parsed a source, and decide whether they would now parse it differently."""

from collections.abc import Mapping

from scholiast.documents.document import Document
from scholiast.documents.ocr import is_ocr_installed
from scholiast.documents.registry import READERS, get_reader_name

_SHARED_KEY = "shared"
_SHARED_VERSION = 1  # increment it when the decoding or the chunking changes, so that all sources are parsed again
_OCR_KEY = "ocr"  # its version is 0 without the `ocr` extra, and 1 with it
_ATTACHMENT_SUFFIXES = (".eml", ".msg")  # these formats can contain a file of any other format


def get_reader_versions(document: Document, suffix: str, detected_suffix: str) -> dict[str, int]:
    """Return the version of each reader on which `document` depends, by name.

    `suffix` is from the file's name or media type, and `detected_suffix` is from its content.
    """
    has_attachments = detected_suffix in _ATTACHMENT_SUFFIXES
    names = list(READERS) if has_attachments else [get_reader_name(suffix), get_reader_name(detected_suffix)]
    names.append(_SHARED_KEY)
    if document.warnings:
        names.append(_OCR_KEY)
    return {name: _get_current_version(name) for name in names}


def is_reader_outdated(stored_versions: Mapping[str, int], suffix: str) -> bool:
    """Return whether a source with `suffix` that was parsed with `stored_versions` must be parsed again."""
    if get_reader_name(suffix) not in stored_versions:
        return True
    return any(version < _get_current_version(name) for name, version in stored_versions.items())


def _get_current_version(name: str) -> int:
    if name == _SHARED_KEY:
        return _SHARED_VERSION
    if name == _OCR_KEY:
        return int(is_ocr_installed())
    return READERS[name].version if name in READERS else 0
