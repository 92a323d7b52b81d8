"""Extracting the tool calls from a reply's text. A quoted or fenced call is an example, and stays text."""

import re
from collections.abc import Iterator
from dataclasses import replace

from scholiast.models.messages import ModelEvent, Notice, Reply, Request, TextDelta, ToolCall
from scholiast.models.text_calls.formats import CALL_MARKERS, CALL_START_PATTERN, parse_bare_calls, parse_marked_calls
from scholiast.models.text_calls.history import mark_text_calls

_MARKER_PATTERN = re.compile("|".join(map(re.escape, CALL_MARKERS)))
_MAX_MARKER_LENGTH = max(map(len, CALL_MARKERS))
_INLINE_QUOTE_PATTERN = r"(?P<backticks>(?<!`)`++)[^`]*+(?P=backticks)|\"[^\"\n]*+\"|“[^“”]*+”"
_CALL_OR_QUOTE_PATTERN = re.compile(f"(?P<call>{CALL_START_PATTERN.pattern})|{_INLINE_QUOTE_PATTERN}")
_QUOTE_TOKEN_TYPES = ("fence", "code_block", "blockquote_open")
_LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # lines as Markdown counts them


def stream_with_text_calls(events: Iterator[ModelEvent], request: Request, issuer_id: str) -> Iterator[ModelEvent]:
    """Yield `events`, the response of `issuer_id` to `request`, with the calls in its text converted to tool calls."""
    text_buffer = _TextBuffer()
    for event in events:
        if isinstance(event, TextDelta):
            if text := text_buffer.feed(event.text):
                yield TextDelta(text)
        elif isinstance(event, Reply):
            reply = _extract_calls(event, request, issuer_id)
            if remaining_text := reply.message.text[text_buffer.released_length :]:
                yield TextDelta(remaining_text)
            yield reply
        else:
            if isinstance(event, Notice):  # a retry, after which the reply restarts
                text_buffer = _TextBuffer()
            yield event


class _TextBuffer:
    """Releases streamed text up to the first possible call. The rest is decided when the reply is complete."""

    def __init__(self) -> None:
        self.released_length = 0
        self._pending_text = ""  # text that may be the start of a marker
        self._is_blocked = False

    def feed(self, chunk: str) -> str:
        if self._is_blocked:
            return ""
        text = self._pending_text + chunk
        if not self.released_length and (text.isspace() or _may_be_bare_call(text)):
            self._is_blocked = not text.isspace() or len(text) > _MAX_MARKER_LENGTH
            end = 0
        elif marker_match := _MARKER_PATTERN.search(text):
            self._is_blocked = True
            end = marker_match.start()
        else:
            end = _find_partial_marker(text)
        self._pending_text = text[end:]
        self.released_length += end
        return text[:end]


def _may_be_bare_call(text: str) -> bool:
    return text.lstrip().startswith(("{", "[{"))


def _find_partial_marker(text: str) -> int:
    for offset in range(max(len(text) - _MAX_MARKER_LENGTH, 0), len(text)):
        if text[offset] in "<[" and any(marker.startswith(text[offset:]) for marker in CALL_MARKERS):
            return offset
    return len(text)


def _extract_calls(reply: Reply, request: Request, issuer_id: str) -> Reply:
    text = reply.message.text
    if reply.message.calls or reply.finish_reason not in ("complete", "invalid"):
        return reply
    start = 0
    end = len(text)
    calls = parse_bare_calls(text, request.tools) if _may_be_bare_call(text) else []
    if not calls:
        if (start := _find_unquoted_call(text)) < 0:
            return reply
        try:
            calls, end = parse_marked_calls(text, start, request.tools)
        except ValueError, RecursionError:
            return replace(reply, finish_reason="invalid") if _starts_line(text, start) else reply
    if _is_copied(text[start:end], request):
        return reply
    if text[:start].strip() and end < len(text):
        # Within a sentence it is an example. Between paragraphs it may be either, so the model is asked again.
        return replace(reply, finish_reason="invalid") if _starts_line(text, start) else reply
    # Text after the calls is dropped, because the model wrote it without their results.
    message = replace(reply.message, text=text[:start], calls=_assign_ids(calls, request))
    return replace(reply, message=mark_text_calls(message, issuer_id), finish_reason="complete")


def _find_unquoted_call(text: str) -> int:
    """Return the offset of the first call in `text` that is outside code and quotations, or -1."""
    if not CALL_START_PATTERN.search(text):
        return -1
    if CALL_START_PATTERN.match(text):  # the usual case needs no Markdown parser
        return 0
    call_offsets = (match.start() for match in _CALL_OR_QUOTE_PATTERN.finditer(_mask_blocks(text)) if match["call"])
    return next(call_offsets, -1)


def _mask_blocks(text: str) -> str:
    """Return `text` with spaces in place of its code blocks and block quotes."""
    from markdown_it import MarkdownIt

    lines = _LINE_PATTERN.findall(text)
    for token in MarkdownIt().disable(["inline", "html_block"]).parse(text):
        if token.type in _QUOTE_TOKEN_TYPES and token.map:
            first_index, end_index = token.map
            lines[first_index:end_index] = [" " * len(line) for line in lines[first_index:end_index]]
    return "".join(lines)


def _starts_line(text: str, offset: int) -> bool:
    return not text[:offset].rpartition("\n")[2].strip()


def _is_copied(call_text: str, request: Request) -> bool:
    """A model that repeats a file or a page is quoting it, and a call in that text must never run."""
    compact_text = "".join(call_text.split())
    input_messages = (message for message in request.messages if message.role != "assistant")
    return any(compact_text in _remove_layout(message.text) for message in input_messages)


def _remove_layout(text: str) -> str:
    return "".join(re.sub(r"(?m)^ *\d+[\t|:]", "", text).split())  # `cat -n` and grep add line numbers


def _assign_ids(calls: list[ToolCall], request: Request) -> tuple[ToolCall, ...]:
    return tuple(replace(call, id=f"call_{len(request.messages)}_{index}") for index, call in enumerate(calls))
