"""Resolve the charset labels of pages and emails, as defined by the WHATWG Encoding Standard."""

import webencodings


def resolve_charset_label(label: str | None) -> str | None:
    """Return the Python codec name for `label`, or None if it is unknown or adds nothing to Unicode detection."""
    encoding = webencodings.lookup(label) if label else None
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    # A declaration that is readable as ASCII is not in UTF-16.
    name: str = "utf-8" if encoding.name.startswith("utf") else encoding.codec_info.name
    return name
