"""The output of every reader: a text, and blocks that give its structure as character offsets."""

from dataclasses import dataclass
from typing import Literal

BlockKind = Literal["heading", "paragraph", "item", "code", "table", "record"]

QUOTED_LOCATOR = "quoted earlier message"  # marks the history in an email


@dataclass(frozen=True, slots=True)
class Block:
    """The structural element at `Document.text[start:end]`.

    An `item` is one list item, including its bullet or number. A `table` has one row per line, and the first row is
    its header. A `record` is a data row that includes its field names.
    """

    kind: BlockKind
    start: int
    end: int
    page: int | None = None  # 1-based, in formats that have pages
    level: int = 0  # for a heading; a greater level is nested in a lesser one
    label: str = ""  # for a heading, its text without markup
    links: tuple[str, ...] = ()  # link targets, unresolved
    locator: str = ""  # the position that a citation shows beside the heading and page, such as "row 12" or "slide 3"
    is_ocr: bool = False  # whether the text was recognized in an image


@dataclass(frozen=True, slots=True)
class Document:
    """A parsed file. Blocks are ordered and never overlap. Text outside them, such as navigation, is not indexed."""

    title: str  # empty if the document declares none
    text: str
    blocks: tuple[Block, ...]
    warnings: tuple[str, ...] = ()  # one sentence for each part of the file that was not read
