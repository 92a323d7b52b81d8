"""Identify the format of a file from its first bytes, for files whose suffix is wrong or unknown."""

import re

_BINARY_SAMPLE_BYTES = 65_536  # includes the entry names that distinguish the ZIP-based formats
_MARKUP_SAMPLE_BYTES = 4096
_HEADER_FIELD = rb"[\w-]+:[^\n]*\n(?:[ \t][^\n]*\n)*+"
_XML_PROLOG = rb"(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)*+"
_MARKUP_PATTERNS_BY_SUFFIX = {
    ".rtf": rb"\{\\rtf",
    ".html": _XML_PROLOG + rb"<(?:!doctype\s+html|html|head|body|meta|table|div|p|h1)[\s>]",
    ".eml": rb"(?:" + _HEADER_FIELD + rb")+?(?:mime-version: *1\.0|message-id: *<)",
    ".mbox": rb"from \S+ [^\n]* \d\d:\d\d[^\n]*\n" + _HEADER_FIELD,
    ".ipynb": rb'\{\s*"(?:cells"\s*:\s*\[\s*\{|nbformat")',
    ".ps": rb"%!ps",
    ".svg": _XML_PROLOG + rb"<(?:!doctype\s+)?svg[\s>]",
    ".xml": rb"<\?xml\s",
}


def detect_binary_media_type(data: bytes) -> str | None:
    """Return the media type that the magic number of `data` denotes, or None if it has none."""
    import chardet

    result = chardet.detect(data, max_bytes=_BINARY_SAMPLE_BYTES, include_encodings=["utf-8"], no_match_encoding=None)
    is_identified = result["encoding"] is None and result["mime_type"] != "application/octet-stream"
    return result["mime_type"] if is_identified else None


def detect_markup_suffix(data: bytes) -> str | None:
    """Return the usual suffix of the markup language with which `data` starts, or None if there is none."""
    # Without its byte order mark and NUL bytes, ASCII markup is the same in each Unicode encoding.
    sample = data[:_MARKUP_SAMPLE_BYTES].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    for suffix, pattern in _MARKUP_PATTERNS_BY_SUFFIX.items():
        if re.match(pattern, sample, re.IGNORECASE | re.DOTALL):
            return suffix
    return None
