"""Decode bytes as text."""

import re

from scholiast.core.errors import ScholiastError

_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# The code pages in which Windows saves text. With cp1250 among them, the "£5" of a short English file becomes "Ł5".
_WINDOWS_CODE_PAGES = ("cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "big5", "euc-kr")
_FENCED_TEXT_PATTERN = re.compile(r"```\w*(\n.*\n)```\s*", re.DOTALL)


def decode_text(data: bytes, charset: str | None = None) -> str:
    """Decode `data` as Unicode, or else as the declared `charset` or a Windows code page, with LF line endings.

    Raise `ScholiastError` if `data` is binary, or is invalid in its encoding.
    """
    try:
        encoding = _detect_encoding(data, charset)
        if encoding is None:
            raise ScholiastError("The file holds binary data, not text.")
        text = data.decode(encoding)
    except ValueError as error:
        raise ScholiastError(f"The file's text cannot be decoded: {error}. Save it as UTF-8.") from error
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\0", " ")


def describe_guessed_encoding(data: bytes) -> str | None:
    """Return a warning if `decode_text` has to guess the code page of `data`, and None if `data` is Unicode."""
    if (encoding := _detect_encoding(data, None)) in _UNICODE_ENCODINGS:
        return None
    return f"The file is not Unicode, and was read as {encoding}. If any letter is wrong, save the file as UTF-8."


def _detect_encoding(data: bytes, charset: str | None) -> str | None:
    import chardet

    code_pages = [charset] if charset else _WINDOWS_CODE_PAGES
    return chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=[*_UNICODE_ENCODINGS, *code_pages],
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]


def strip_code_fence(text: str) -> str:
    """Remove a Markdown fence that encloses all of `text`, as in data copied from a chat. Line numbers are kept."""
    match = _FENCED_TEXT_PATTERN.fullmatch(text)
    return match[1] if match else text
