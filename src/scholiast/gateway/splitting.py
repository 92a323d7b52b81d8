"""Splitting Markdown into messages that fit a service's limit after they are formatted."""

from collections.abc import Callable

from markdown_it import MarkdownIt

_SEPARATORS = ("\n\n", "\n", " ")  # in order of preference
_SHRINK_FACTOR = 0.95
_MAX_FENCE_INDENT = 3
_BLOCK_PARSER = MarkdownIt("commonmark").disable("inline")


def count_utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split_markdown(markdown: str, format_markdown: Callable[[str], str], max_length: int) -> list[str]:
    """Return the formatted parts of `markdown`, each of at most `max_length` UTF-16 code units.

    A fenced code block that spans parts is opened again in each.
    """
    parts = []
    start = 0
    opening_fence = ""
    while start < len(markdown):
        window_length = max_length
        while True:
            end = _find_boundary(markdown, start, window_length)
            source = opening_fence + markdown[start:end]
            formatted = format_markdown(source)
            length = count_utf16_units(formatted)
            if length <= max_length or end - start == 1:
                break
            window_length = max(int((end - start) * _SHRINK_FACTOR * max_length / length), 1)
        if formatted.strip():
            parts.append(formatted)
        start = end
        if start < len(markdown):
            opening_fence, marker = _find_open_fence(source)
            if marker and markdown[start : start + len(marker) + 1] in (marker, f"{marker}\n"):
                opening_fence = ""  # only the closing fence remains
                start += len(marker)
    return parts


def _find_boundary(text: str, start: int, max_length: int) -> int:
    """Return the offset after the best separator in the second half of the window, or else the window's end."""
    end = start + max_length
    if end >= len(text):
        return len(text)
    for separator in _SEPARATORS:
        index = text.rfind(separator, start + max_length // 2, end)
        if index >= 0:
            return index + len(separator)
    window = text[start:end]
    splits_escape = (len(window) - len(window.rstrip("\\"))) % 2 == 1
    return end - 1 if splits_escape and max_length > 1 else end


def _find_open_fence(markdown: str) -> tuple[str, str]:
    """Return the first line and the marker of the code block that is open at the end of `markdown`, if one is."""
    lines = markdown.removesuffix("\n").split("\n")
    fences = [token for token in _BLOCK_PARSER.parse("\n".join(lines) + "\n") if token.type == "fence"]
    if not fences:
        return "", ""
    fence = fences[-1]
    assert fence.map
    first_line_index = fence.map[0]
    is_open = first_line_index + 1 + fence.content.count("\n") == len(lines)
    if not is_open:
        return "", ""
    prefix = lines[first_line_index].partition(fence.markup)[0]
    if prefix.strip() or len(prefix) > _MAX_FENCE_INDENT:  # its container, such as a block quote, would not continue
        return "", ""
    return f"{lines[first_line_index]}\n", fence.markup
