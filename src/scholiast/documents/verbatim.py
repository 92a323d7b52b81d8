"""Build a document whose blocks are spans of the file's own text, for the formats that are quoted verbatim."""

from collections.abc import Iterable
from itertools import accumulate

from scholiast.documents.document import Block, BlockKind, Document


class VerbatimBuilder:
    """Collects blocks of `text`. `start` and `stop` parameters are 0-based line indices, and `stop` is exclusive."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self.blocks: list[Block] = []
        self._line_offsets = [0, *accumulate(len(line) + 1 for line in self.lines)]

    def get_text(self, start: int, stop: int) -> str:
        """Return the text of the lines from `start` to `stop`."""
        return self.text[self._line_offsets[start] : self._line_offsets[stop]]

    def add_block(
        self, kind: BlockKind, start: int, stop: int, *, level: int = 0, label: str = "", links: Iterable[str] = ()
    ) -> None:
        """Add the lines from `start` to `stop`, without surrounding whitespace, as a block of `kind`."""
        content = self.get_text(start, stop).rstrip()
        end_offset = self._line_offsets[start] + len(content)
        if length := len(content.lstrip()):
            unique_links = tuple(dict.fromkeys(links))
            self.blocks.append(Block(kind, end_offset - length, end_offset, None, level, label, unique_links))

    def add_section_boundary(self, line_index: int, level: int, label: str = "") -> None:
        """Add a zero-length heading of `level` before `line_index`. Without a `label`, it only closes sections."""
        offset = min(self._line_offsets[line_index], len(self.text))
        self.blocks.append(Block("heading", offset, offset, None, level, label))

    def get_title_heading(self) -> str:
        """Return the label of the first heading of level 1, or an empty string."""
        return next((block.label for block in self.blocks if block.level == 1 and block.label), "")

    def build_document(self, title: str = "") -> Document:
        """Return the document with `title`."""
        return Document(title, self.text, tuple(self.blocks))
