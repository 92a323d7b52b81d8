"""Parse the paragraphs, tables, text boxes and notes of a Word document."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from xml.etree.ElementTree import Element, SubElement

from scholiast.documents.docx.notes import NoteCollection
from scholiast.documents.docx.numbering import ListNumbering
from scholiast.documents.docx.runs import DELETION_TAGS, InlineContent, RunParser, get_control_value
from scholiast.documents.docx.styles import Style, StyleSheet, has_monospace_font
from scholiast.documents.inline_formatting import TextRun, format_note_mark, join_runs
from scholiast.documents.office.content import (
    EMBEDDED_OBJECT_PLACEHOLDER,
    Cell,
    Content,
    Paragraph,
    ParagraphKind,
    Table,
    create_note,
    parse_integer,
)
from scholiast.documents.office.graphics import parse_graphic
from scholiast.documents.office.package import Part, get_value, is_enabled, iterate_children

_SKIPPED_TAGS = frozenset((*DELETION_TAGS, "sdtPr", "tblPr", "trPr", "tcPr", "sectPr"))


@dataclass(frozen=True, slots=True)
class Definitions:
    """What the parts of one document share."""

    styles: StyleSheet
    numbering: ListNumbering
    notes_by_reference_tag: dict[str, NoteCollection]


class BodyParser:
    """Parses the block content of `part`, with tracked changes accepted."""

    def __init__(self, part: Part, definitions: Definitions, *, is_page_margin: bool = False) -> None:
        self._part = part
        self._definitions = definitions
        self._run_parser = RunParser(part, definitions.styles, is_page_margin=is_page_margin)

    def parse_contents(self, container: Element) -> list[Content]:
        """Return the paragraphs and tables in `container`."""
        contents: list[Content] = []
        inline = InlineContent()  # accumulates paragraphs that are displayed as one
        for element in _find_outermost(container, ("p", "tbl", "altChunk", "oMathPara")):
            if element.tag == "p":
                if not self._parse_paragraph(element, inline, contents):
                    continue
            else:
                contents += self._create_contents(inline, "paragraph") if inline.runs else []
                contents += self._parse_other_block(element)
            inline = InlineContent()
        return contents + (self._create_contents(inline, "paragraph") if inline.runs else [])

    def _parse_other_block(self, element: Element) -> list[Content]:
        if element.tag == "tbl":
            return [self._parse_table(element)]
        if element.tag == "altChunk":
            return [Paragraph(EMBEDDED_OBJECT_PLACEHOLDER)]
        return self.parse_contents(_wrap_element(element, "body", "p"))

    def _parse_paragraph(self, paragraph: Element, inline: InlineContent, contents: list[Content]) -> bool:
        """Append `paragraph` to `inline`. Unless the next one continues it, add that to `contents` and return True."""
        properties = paragraph.find("pPr")
        style = self._definitions.styles.resolve_paragraph_style(properties)
        first_run_index = len(inline.runs)
        self._run_parser.parse_paragraph(paragraph, style, inline)
        if properties is not None:
            frame = properties.find("framePr")
            if frame is not None and frame.get("dropCap") in ("drop", "margin"):
                inline.runs[first_run_index:] = [TextRun(run.text) for run in inline.runs[first_run_index:]]
                return False
            mark = properties.find("rPr")
            if mark is not None and _is_mark_removed(mark, has_text=len(inline.runs) > first_run_index):
                return False
        marker = self._definitions.numbering.generate_marker(style)
        contents += self._create_contents(inline, _get_kind(paragraph, style, marker), style.heading_level, marker)
        return True

    def _create_contents(
        self, inline: InlineContent, kind: ParagraphKind, heading_level: int = 0, marker: str = ""
    ) -> list[Content]:
        """Return the paragraph with the content `inline`, followed by the content of its drawings."""
        notes = [content for reference in inline.note_references for content in self._parse_note(inline, *reference)]
        contents: list[Content] = [Paragraph(join_runs(inline.runs), kind, heading_level, marker, inline.links, notes)]
        for drawing in inline.drawings:
            for element in _find_outermost(drawing, ("txbxContent", "chart", "relIds", "textpath")):
                if element.tag == "txbxContent":
                    contents += self.parse_contents(element)
                elif element.tag == "textpath":  # WordArt, such as a watermark
                    contents.append(Paragraph(element.get("string", "")))
                else:
                    contents += parse_graphic(element, self._part)
        return contents

    def _parse_note(self, inline: InlineContent, run_index: int, reference: Element) -> list[Content]:
        """Replace the run of `inline` at `run_index` with the mark of `reference`, and return the note."""
        notes = self._definitions.notes_by_reference_tag[reference.tag]
        custom_label = inline.runs[run_index].text.strip() if run_index < len(inline.runs) else ""
        mark = format_note_mark(custom_label or notes.assign_label(reference.get("id")))
        inline.runs[run_index : run_index + 1] = [TextRun(mark)]
        note = notes.pop_note(reference.get("id"))
        if note is None or notes.part is None:
            return []
        first_run = note.find("p/r")
        if custom_label and first_run is not None and first_run.findtext("t", "").strip() == custom_label:
            first_run.clear()  # the note's own copy of the mark
        return create_note(mark, BodyParser(notes.part, self._definitions).parse_contents(note))

    def _parse_table(self, table: Element) -> Table:
        rows = [row for row in _find_outermost(table, ("tr",)) if row.find("trPr/del") is None]
        header_rows = list(takewhile(lambda row: is_enabled(row.find("trPr/tblHeader")), rows))
        column_widths = [parse_integer(column.get("w"), 0) for column in table.iterfind("tblGrid/gridCol")]
        return Table([self._parse_row(row) for row in rows], len(header_rows), column_widths)

    def _parse_row(self, row: Element) -> list[Cell]:
        skipped_column_count = parse_integer(get_value(row, "trPr/gridBefore"), 0)
        cells = [Cell(column_span=skipped_column_count)] if skipped_column_count > 0 else []
        for element in _find_outermost(row, ("tc",)):
            properties = {item.tag: item.get("val", "continue") for group in element.findall("tcPr") for item in group}
            column_span = max(1, parse_integer(properties.get("gridSpan"), 1))
            if properties.get("hMerge") == "continue" and cells:
                cells[-1].column_span += column_span
            else:
                contents = [] if "cellDel" in properties else self.parse_contents(element)
                cells.append(Cell(contents, column_span, is_merged_up=properties.get("vMerge") == "continue"))
        return cells


def _find_outermost(container: Element, tags: tuple[str, ...]) -> Iterator[Element]:
    """Yield the outermost descendants with `tags`, including those inside content controls and insertions."""
    for element in iterate_children(container):
        if element.tag in tags:
            yield element
        elif element.tag == "sdt":
            if get_value(element, "sdtPr/docPartObj/docPartGallery") != "Table of Contents":
                _apply_control_value(element)
                yield from _find_outermost(element, tags)
        elif element.tag not in _SKIPPED_TAGS:
            yield from _find_outermost(element, tags)


def _apply_control_value(control: Element) -> None:
    """Replace the text of `control`, which contains whole paragraphs or cells, if it is a checkbox or is unfilled."""
    value = get_control_value(control)
    if value is None:
        return
    for index, run in enumerate(control.findall("sdtContent//r")):
        run.clear()
        if index == 0:
            SubElement(run, "t").text = value


def _wrap_element(element: Element, outer_tag: str, inner_tag: str) -> Element:
    outer = Element(outer_tag)
    SubElement(outer, inner_tag).append(element)
    return outer


def _is_mark_removed(mark: Element, *, has_text: bool) -> bool:
    """Return whether the paragraph mark with the properties `mark` is deleted, or is hidden with all its text."""
    if any(mark.find(tag) is not None for tag in DELETION_TAGS):
        return True
    return not has_text and is_enabled(mark.find("vanish"))


def _get_kind(paragraph: Element, style: Style, marker: str) -> ParagraphKind:
    if style.kind in ("heading", "title", "toc"):
        return style.kind
    if marker:
        return "item"
    runs = paragraph.findall("r")
    return "code" if style.kind == "code" or (runs and all(map(has_monospace_font, runs))) else "paragraph"
