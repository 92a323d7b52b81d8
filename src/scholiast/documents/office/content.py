"""The format-independent content that the DOCX, ODT, RTF and PPTX readers produce."""

import re
from dataclasses import dataclass, field
from typing import Literal

type ParagraphKind = Literal["paragraph", "item", "code", "heading", "title", "toc"]
type Content = Paragraph | Table

# Placeholder for a page number or page count, whose stored value fits one page only. XML cannot contain it.
PAGE_NUMBER_PLACEHOLDER = "\x00"
EMBEDDED_OBJECT_PLACEHOLDER = "[embedded object]"
UNFILLED_PLACEHOLDER = "[not filled in]"

# Built-in styles are stored under their English names, whatever the language of the document.
_HEADING_STYLE_PATTERN = re.compile(r"heading ?([1-9])")
_STYLE_PATTERNS_BY_KIND: dict[ParagraphKind, re.Pattern[str]] = {
    "title": re.compile(r"title$"),
    "toc": re.compile(r"(toc|index|contents) ?(\d|heading)|table ?of ?figures"),
    "code": re.compile(r"(source ?|html ?)?(code|preformatted|verbatim|listing|macro)( ?(block|text|sample))?$"),
    "item": re.compile(r"list ?(bullet|number)"),
}
_INTEGER_PATTERN = re.compile(r"[-+]?\d{1,9}")


@dataclass(slots=True)
class Paragraph:
    """A paragraph with its inline formatting rendered."""

    text: str
    kind: ParagraphKind = "paragraph"
    heading_level: int = 0
    marker: str = ""  # the bullet or the automatic number
    links: list[str] = field(default_factory=list)
    notes: list[Content] = field(default_factory=list)  # the footnotes and endnotes that it references

    def format_text(self) -> str:
        """Return the text after its marker, or an empty string if the text is blank."""
        if not self.text.strip():
            return ""
        return f"{self.marker} {self.text}" if self.marker else self.text


@dataclass(slots=True)
class Cell:
    """A table cell. A format marks a vertical merge either with `row_span` or with `is_merged_up`."""

    contents: list[Content] = field(default_factory=list)
    column_span: int = 1
    row_span: int = 1
    is_merged_up: bool = False


@dataclass(slots=True)
class Table:
    """A table whose first `header_row_count` rows are marked as headers."""

    rows: list[list[Cell]]
    header_row_count: int = 0
    column_widths: list[int] = field(default_factory=list)  # in twentieths of a point, if the format needs them


def create_note(mark: str, contents: list[Content]) -> list[Content]:
    """Return `contents`, the body of a footnote or endnote, with `mark` before its first paragraph."""
    if contents and isinstance(first := contents[0], Paragraph) and first.text.strip():
        text = first.format_text()
        return [Paragraph(text, marker=mark, links=first.links, notes=first.notes), *contents[1:]]
    return [Paragraph(mark), *contents] if contents else []


def classify_style_name(name: str) -> tuple[ParagraphKind, int] | None:
    """Return the paragraph kind and heading level of the built-in style `name`, or None for any other style."""
    name = name.lower()
    if heading := _HEADING_STYLE_PATTERN.fullmatch(name):
        return "heading", int(heading[1])
    return next(((kind, 0) for kind, pattern in _STYLE_PATTERNS_BY_KIND.items() if pattern.match(name)), None)


def parse_integer(value: str | None, default: int) -> int:
    """Return the integer at the start of the attribute `value`, or else `default`."""
    match = _INTEGER_PATTERN.match(value or "")
    return int(match[0]) if match else default
