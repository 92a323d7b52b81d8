"""Markdown as a flat list of blocks of styled text, which a service can display without parsing Markdown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

type Style = Literal["bold", "italic", "code", "link"]
type BlockKind = Literal["text", "quote", "code"]

# The disabled rules would drop text: a line such as "[1]: manual.pdf", or the surplus cells of a table row.
_PARSER = MarkdownIt("js-default").disable(["reference", "table", "lheading", "strikethrough"])
_URL_PATTERN = re.compile(r"(https?://[^\s<>`|]*[^\s<>`|.,:;!?'\")\]])")


@dataclass(frozen=True)
class Span:
    """Literal text. With the style "link", the text is an HTTP URL, so no label hides a link's target."""

    text: str
    styles: frozenset[Style] = frozenset()


@dataclass(frozen=True)
class StyledBlock:
    kind: BlockKind
    spans: tuple[Span, ...]

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


def parse_styled_blocks(markdown: str) -> list[StyledBlock]:
    """Return the blocks of `markdown`. No block or span is empty. A list is text with one line per item."""
    root = SyntaxTreeNode(_PARSER.parse(markdown))
    return [block for node in root.children for block in _convert_block(node) if block.text]


def _convert_block(node: SyntaxTreeNode, depth: int = 0) -> Iterator[StyledBlock]:
    match node.type:
        case "fence" | "code_block":
            yield StyledBlock("code", (Span(node.content.removesuffix("\n")),))
        case "blockquote":
            for child in node.children:
                for block in _convert_block(child, depth):
                    yield block if block.kind == "code" else StyledBlock("quote", block.spans)
        case "bullet_list" | "ordered_list":
            yield from _join_text_blocks([block for item in node.children for block in _convert_item(item, depth)])
        case "hr":
            yield StyledBlock("text", (Span("———"),))
        case "heading":
            yield StyledBlock("text", _convert_inline(node, frozenset({"bold"})))
        case _:
            yield StyledBlock("text", _convert_inline(node, frozenset()))


def _convert_item(item: SyntaxTreeNode, depth: int) -> list[StyledBlock]:
    marker = Span("    " * depth + (f"{item.info}{item.markup} " if item.info else "• "))
    blocks = [block for child in item.children for block in _convert_block(child, depth + 1)]
    if blocks and blocks[0].kind == "text":
        return [StyledBlock("text", (marker, *blocks[0].spans)), *blocks[1:]]
    return [StyledBlock("text", (marker,)), *blocks]


def _join_text_blocks(blocks: list[StyledBlock]) -> Iterator[StyledBlock]:
    for kind, group in groupby(blocks, lambda block: block.kind):
        if kind == "text":
            spans = [span for block in group for span in (Span("\n"), *block.spans)]
            yield StyledBlock("text", tuple(spans[1:]))
        else:
            yield from group


def _convert_inline(parent: SyntaxTreeNode, styles: frozenset[Style]) -> tuple[Span, ...]:
    spans: list[Span] = []
    for node in parent.children:
        match node.type:
            case "text":
                spans += _split_links(node.content, styles)
            case "softbreak" | "hardbreak":
                spans.append(Span("\n"))
            case "code_inline":
                spans.append(Span(node.content, styles | {"code"}))
            case "em" | "strong" if node.markup == "__" or (spans and _ends_with_word(spans[-1].text)):
                # As emphasis, 2*3*4 would be displayed as 234, and __init__ as init.
                spans += [Span(node.markup, styles), *_convert_inline(node, styles), Span(node.markup, styles)]
            case "em":
                spans += _convert_inline(node, styles | {"italic"})
            case "strong":
                spans += _convert_inline(node, styles | {"bold"})
            case "link" | "image":
                spans += _convert_link(node, styles)
            case _:
                spans += _convert_inline(node, styles)
    return tuple(spans)


def _ends_with_word(text: str) -> bool:
    """Only ASCII counts, because a script without spaces, such as Chinese, has emphasis directly after a letter."""
    return text[-1].isascii() and text[-1].isalnum()


def _convert_link(node: SyntaxTreeNode, styles: frozenset[Style]) -> list[Span]:
    label = _convert_inline(node, styles)
    target = str(node.attrs.get("href") or node.attrs.get("src") or "")
    if node.info == "auto" or target in ("", "".join(span.text for span in label)):
        return list(label)
    return [*label, *_split_links(f" ({target})", styles)]


def _split_links(text: str, styles: frozenset[Style]) -> list[Span]:
    parts = _URL_PATTERN.split(text)
    return [Span(part, styles | {"link"} if index % 2 else styles) for index, part in enumerate(parts) if part]
