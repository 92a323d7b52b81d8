"""Splitting a model's Markdown reply into sentences, table rows, headings and code blocks, and marking them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt

from scholiast.knowledge.spans import BlockSpan, split_block

CODE_REGEX = r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|`[^`\n]+`"

_MAX_SENTENCE_CHARACTERS = 2000
_MARKDOWN = MarkdownIt("js-default").disable(["lheading", "reference", "inline"])
_LINE_BREAK_PATTERN = re.compile(r"\r\n?|\n")
_LINE_PREFIX_PATTERN = re.compile(r"(?:[\s>]|[-*+•]\s|\d{1,3}[.)]\s)*")
# A line break ends a sentence, unless the next line continues it in lower case.
_UNWRAPPED_LINE_PATTERN = re.compile(r"[^\r\n]+(?:\r?\n[ \t]*[a-z][^\r\n]*)*")
_BOLD_HEADING_PATTERN = re.compile(r"(\*\*|__)[^*.!]{1,60}\1:?")

SentenceKind = Literal["prose", "blockquote", "row", "heading", "code"]


@dataclass(frozen=True)
class Sentence:
    """The unit of a reply that gets one verdict."""

    kind: SentenceKind
    start: int  # an offset in the reply, as is `end`
    end: int
    block_index: int  # the sentences of one paragraph, list or table share it
    columns: str = ""  # the table header, if this is a row


def split_sentences(text: str) -> list[Sentence]:
    """Return the sentences of the Markdown `text` in order. A table header is a heading."""
    line_starts = [0, *(match.end() for match in _LINE_BREAK_PATTERN.finditer(text)), len(text)]
    sentences: list[Sentence] = []
    block_index = 0
    blockquote_depth = 0
    columns = ""
    for token in _MARKDOWN.parse(text):
        if token.tag == "blockquote":
            blockquote_depth += token.nesting
        if token.map is None:
            continue
        if token.level == 0:
            block_index += 1
        start, end = _trim_span(text, line_starts[token.map[0]], line_starts[token.map[1]])
        match token.type:
            case "fence" | "code_block":
                sentences.append(Sentence("code", start, end, block_index))
            case "heading_open":
                sentences.append(Sentence("heading", start, end, block_index))
            case "table_open":
                columns = ""
            case "tr_open":
                sentences.append(Sentence("row" if columns else "heading", start, end, block_index, columns))
                columns = columns or text[start:end]
            case "paragraph_open" if blockquote_depth:
                sentences.append(Sentence("blockquote", start, end, block_index))
            case "paragraph_open":
                sentences += _split_paragraph(text, start, end, block_index)
    return sentences


def insert_markers(text: str, markers: Mapping[Sentence, str]) -> str:
    """Return `text` with each of `markers` after its sentence. The sentences must be in the order of `text`."""
    parts = []
    copied_length = 0
    for sentence, marker in markers.items():
        offset = sentence.end
        if sentence.kind == "row":  # Markdown drops text that follows the last cell
            offset = sentence.start + len(text[sentence.start : sentence.end].removesuffix("|").rstrip())
        parts += [text[copied_length:offset], "\n" if sentence.kind == "code" else " ", marker]
        copied_length = offset
    return "".join([*parts, text[copied_length:]])


def _split_paragraph(text: str, start: int, end: int, block_index: int) -> Iterator[Sentence]:
    for line in _UNWRAPPED_LINE_PATTERN.finditer(text, start, end):
        line_start, line_end = _trim_span(text, *line.span())
        if _BOLD_HEADING_PATTERN.fullmatch(text, line_start, line_end) and line_start == _find_line_start(text, line):
            yield Sentence("heading", line_start, line_end, block_index)
            continue
        for span in split_block(text, BlockSpan("paragraph", line_start, line_end), _MAX_SENTENCE_CHARACTERS):
            yield Sentence("prose", span.start, span.end, block_index)


def _find_line_start(text: str, line: re.Match[str]) -> int:
    return text.rfind("\n", 0, line.start()) + 1


def _trim_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Exclude indentation, list and blockquote markers, and trailing whitespace from the span."""
    prefix = _LINE_PREFIX_PATTERN.match(text, start, end)
    start = prefix.end() if prefix else start
    return start, start + len(text[start:end].rstrip())
