"""The data extracted from a PDF, independent of pdfium. Lengths are in points, and y increases upwards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from scholiast.documents.table_grid import TableCell

# pdfium reports this character in place of a hyphen that splits a word at the end of a line.
HYPHENATION_MARKER = "\ufffe"

type Point = tuple[float, float]
# A "scan" needs OCR, a "recognized_scan" has a text layer from earlier OCR, and a "figure" is too small to be read.
type ImageContent = Literal["none", "figure", "scan", "recognized_scan"]


class Box(NamedTuple):
    """An axis-aligned rectangle."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def center_x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def center_y(self) -> float:
        return (self.bottom + self.top) / 2

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether the point at `x` and `y` is inside the box or on its edge."""
        return self.left <= x <= self.right and self.bottom <= y <= self.top

    def expand(self, margin: float) -> Box:
        """Return the box with each edge moved outwards by `margin`."""
        return Box(self.left - margin, self.bottom - margin, self.right + margin, self.top + margin)


class Cell(NamedTuple):
    """A table cell. As in HTML, the positions that its spans cover have no cell of their own."""

    lines: tuple[str, ...]
    column_span: int = 1
    row_span: int = 1


type TableRow = tuple[Cell, ...]


@dataclass(frozen=True, slots=True)
class FormField:
    box: Box
    value: str
    name: str = ""  # the label to use if none is printed beside the field
    is_checkbox: bool = False
    is_drawn: bool = False  # whether it was inferred from paths, which may also be a decoration


@dataclass(frozen=True, slots=True)
class Segment:
    """A part of a line that wide gaps or table rulings separate from the rest."""

    text: str
    left: float
    right: float
    baseline: float


@dataclass(frozen=True, slots=True)
class Line:
    """A line of text or, if `table_rows` is set, a whole ruled table positioned at its first baseline."""

    text: str
    left: float
    right: float
    baseline: float
    font_size: float
    is_monospace: bool
    segments: tuple[Segment, ...]  # never empty
    table_rows: tuple[TableRow, ...] = ()
    is_ocr: bool = False

    def replace_segments(self, segments: Sequence[Segment]) -> Line:
        """Return a line in the same font that consists of `segments`."""
        return replace(
            self,
            text=" ".join(segment.text for segment in segments),
            left=segments[0].left,
            right=segments[-1].right,
            baseline=segments[0].baseline,
            segments=tuple(segments),
        )


@dataclass(frozen=True, slots=True)
class Page:
    lines: list[Line]
    bottom: float
    top: float
    image_content: ImageContent = "none"
    has_unknown_glyph: bool = False  # whether a glyph before a number has no Unicode value
    has_illegible_text: bool = False  # whether OCR omitted text because of low confidence


@dataclass(frozen=True, slots=True)
class Bookmark:
    title: str
    level: int  # 1-based
    page_index: int
    y: float | None


@dataclass(frozen=True, slots=True)
class PdfContent:
    title: str
    pages: list[Page]
    outline: list[Bookmark]
    has_xfa_form: bool = False


@dataclass(frozen=True, slots=True)
class Heading:
    text: str
    level: int
    is_ocr: bool = False


@dataclass(frozen=True, slots=True)
class Paragraph:
    kind: Literal["paragraph", "item"]
    text: str
    top_baseline: float
    bottom_baseline: float
    is_ocr: bool = False


@dataclass(frozen=True, slots=True)
class CodeBlock:
    text: str
    is_ocr: bool = False


@dataclass(frozen=True, slots=True)
class Table:
    rows: list[list[TableCell]]
    header_row_count: int
    left: float
    top_baseline: float
    bottom_baseline: float
    is_ocr: bool = False


LayoutElement = Heading | Paragraph | CodeBlock | Table
