"""Interpret the groups and control words of an RTF document as paragraphs and tables."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field

from scholiast.documents.inline_formatting import (
    TextRun,
    format_bullet,
    format_checkbox,
    format_note_mark,
    get_script_position,
    join_runs,
    separate_equation,
)
from scholiast.documents.office.content import (
    EMBEDDED_OBJECT_PLACEHOLDER,
    PAGE_NUMBER_PLACEHOLDER,
    Content,
    Paragraph,
    ParagraphKind,
    create_note,
)
from scholiast.documents.office.fields import evaluate_field, parse_link_target
from scholiast.documents.office.numbering import format_number
from scholiast.documents.rtf.definitions import FontTable, ListTable, parse_style_kinds
from scholiast.documents.rtf.equations import render_equation
from scholiast.documents.rtf.formatting import Formatting
from scholiast.documents.rtf.tables import ROW_DEFINITION_WORDS, ContentCollector
from scholiast.documents.rtf.tokens import ControlWord, Group, Token

_CHARACTERS_BY_WORD = {
    "tab": "\t",
    "line": "\n",
    "page": "\n",
    "column": "\n",
    "~": " ",
    "_": "-",
    "emdash": "—",
    "endash": "–",
    "emspace": " ",
    "enspace": " ",
    "qmspace": " ",
    "bullet": "•",
    "pmartabqr": "\t",
    "pmartabqc": "\t",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "zwj": "\u200d",
    "zwnj": "\u200c",
}
_BREAK_WORDS = ("tab", "line", "page", "column")
_SKIPPED_DESTINATIONS = {
    *("fonttbl", "colortbl", "stylesheet", "info", "listtable", "listoverridetable", "revtbl", "fldinst"),
    *("pict", "nonshppict", "NeXTGraphic", "nonesttables", "xe", "tc", "annotation", "pn"),
}
_MARGIN_DESTINATIONS = frozenset(margin + pages for margin in ("header", "footer") for pages in ("", "l", "r", "f"))
_UNSET_FORM_RESULT = 25
_BODY_TEXT_OUTLINE_LEVEL = 9


class DocumentState:
    """The definitions of `document`, and what is collected from all its parts."""

    def __init__(self, document: Group) -> None:
        self.fonts = FontTable(document)
        self.style_kinds = parse_style_kinds(document)
        self.lists = ListTable(document)
        self.has_title_page = "titlepg" in document.get_values()
        self.margin_contents: dict[str, list[Content]] = {"header": [], "footer": []}
        self._note_counts = {"decimal": 0, "lowerRoman": 0}

    def generate_note_label(self, note: Group) -> str:
        """Count `note`, a footnote or an endnote, and return its number."""
        number_format = "lowerRoman" if "ftnalt" in note.get_values() else "decimal"
        self._note_counts[number_format] += 1
        return format_number(self._note_counts[number_format], number_format)


@dataclass(slots=True)
class _OpenParagraph:
    runs: list[TextRun] = field(default_factory=list)
    marker: str | None = None
    links: list[str] = field(default_factory=list)
    notes: list[Content] = field(default_factory=list)
    text_boxes: list[Content] = field(default_factory=list)


class BodyParser:
    """Parses one flow of text, such as the body, a note or a text box."""

    def __init__(self, state: DocumentState, *, is_page_margin: bool = False) -> None:
        self._state = state
        self._is_page_margin = is_page_margin
        self._collector = ContentCollector()
        self._paragraph = _OpenParagraph()
        self._is_in_nested_row_definition = False

    def parse_contents(self, tokens: Iterable[Token], formatting: Formatting) -> list[Content]:
        """Return the paragraphs and tables in `tokens`, which start with `formatting`."""
        formatting = copy(formatting)
        formatting.paragraph = {}
        self._parse_tokens(tokens, formatting)
        if self._paragraph.runs or self._paragraph.text_boxes:
            self._end_paragraph(formatting, formatting.get_table_depth())
        return self._collector.build_contents()

    def extract_text(self, tokens: Iterable[Token], formatting: Formatting) -> str:
        """Return the text of `tokens`, without adding it to this flow."""
        parser = BodyParser(self._state)
        contents = parser.parse_contents(tokens, formatting)
        return " ".join(content.text for content in contents if isinstance(content, Paragraph))

    def _parse_tokens(self, tokens: Iterable[Token], formatting: Formatting) -> None:
        pending_bytes = bytearray()  # a multibyte character can span tokens
        fallback_length = 0
        for token in tokens:
            if isinstance(token, bytes):
                pending_bytes += token[fallback_length:]
                fallback_length = max(0, fallback_length - len(token))
                continue
            if pending_bytes:
                self._add_bytes(pending_bytes, formatting)
            is_fallback, fallback_length = fallback_length > 0, 0
            if isinstance(token, Group):
                self._parse_group(token, copy(formatting))
            elif token.name == "u":
                self._add_text(self._state.fonts.decode_code_unit(token.value or 0, formatting.font_number), formatting)
                fallback_length = formatting.fallback_length
            elif not (is_fallback and token.name in _CHARACTERS_BY_WORD and token.name not in _BREAK_WORDS):
                self._apply_word(token, formatting)
        if pending_bytes:
            self._add_bytes(pending_bytes, formatting)

    def _add_bytes(self, data: bytearray, formatting: Formatting) -> None:
        self._add_text(self._state.fonts.decode_bytes(bytes(data), formatting.font_number), formatting)
        data.clear()

    def _add_text(self, text: str, formatting: Formatting) -> None:
        if not formatting.concealments:
            position = get_script_position(text, formatting.position, formatting.baseline_offset)
            self._paragraph.runs.append(TextRun(text, position))

    def _apply_word(self, word: ControlWord, formatting: Formatting) -> None:
        name = word.name
        if name in _CHARACTERS_BY_WORD:
            self._add_text(_CHARACTERS_BY_WORD[name], formatting)
        elif name in ROW_DEFINITION_WORDS:
            self._collector.apply_definition_word(name, word.value or 0, is_nested=self._is_in_nested_row_definition)
        elif name in ("par", "sect"):
            # The next paragraph continues a drop cap, or a paragraph whose mark is deleted.
            if "dropcapli" in formatting.paragraph:
                self._paragraph.runs = [TextRun("".join(run.text for run in self._paragraph.runs))]
            elif "deleted" not in formatting.concealments:
                self._end_paragraph(formatting, formatting.get_table_depth())
        elif name in ("cell", "nestcell"):
            depth = 1 if name == "cell" else max(2, formatting.get_table_depth())
            self._end_paragraph(formatting, depth)
            self._collector.end_cell(depth)
        elif name in ("row", "nestrow"):
            self._collector.end_row(1 if name == "row" else max(2, formatting.get_table_depth()))
        elif name == "chpgn" and self._is_page_margin:
            self._add_text(PAGE_NUMBER_PLACEHOLDER, formatting)
        else:
            formatting.apply_word(name, word.value)

    def _parse_group(self, group: Group, formatting: Formatting) -> None:
        match group.get_destination():
            case "field":
                self._parse_field(group, formatting)
            case "footnote":
                self._parse_note(group, formatting)
            case "listtext" | "pntext":
                self._paragraph.marker = _format_marker(self.extract_text(group[1:], formatting))
            case "shp" | "shpgrp" | "do":
                for text_box in (*group.find_groups("shptxt"), *group.find_groups("dptxbxtext")):
                    self._paragraph.text_boxes += self._parse_flow(text_box, formatting)
            case "mmath":
                text = render_equation(group, lambda tokens: self.extract_text(tokens, formatting))
                self._add_text(separate_equation(text, self._paragraph.runs), formatting)
            case "object":
                self._add_text(f" {EMBEDDED_OBJECT_PLACEHOLDER} ", formatting)
            case "nesttableprops":
                self._is_in_nested_row_definition = True
                self._parse_tokens(group, formatting)
                self._is_in_nested_row_definition = False
            case "upr":  # the same text in a code page and in Unicode
                for unicode_group in group.find_groups("ud"):
                    self._parse_tokens(unicode_group, formatting)
            case "headerf" | "footerf" if not self._state.has_title_page:  # a file keeps a disabled header or footer
                pass
            case destination if destination in _MARGIN_DESTINATIONS:
                contents = BodyParser(self._state, is_page_margin=True).parse_contents(group, formatting)
                self._state.margin_contents[destination[: len("header")]] += contents
            case destination if destination not in _SKIPPED_DESTINATIONS and not group.is_optional():
                self._parse_tokens(group, formatting)

    def _parse_flow(self, group: Group, formatting: Formatting) -> list[Content]:
        flow_formatting = Formatting(fallback_length=formatting.fallback_length, concealments=formatting.concealments)
        return BodyParser(self._state, is_page_margin=self._is_page_margin).parse_contents(group, flow_formatting)

    def _parse_field(self, group: Group, formatting: Formatting) -> None:
        # The result may contain other fields.
        definition = Group(item for item in group if isinstance(item, Group) and item.get_destination() != "fldrslt")
        instruction = "".join(self.extract_text(item, formatting) for item in definition.find_groups("fldinst"))
        self._paragraph.links += filter(None, [parse_link_target(instruction)])
        form_values = (self._get_form_value(form, formatting) for form in definition.find_groups("formfield"))
        value = next(form_values, None) or evaluate_field(instruction, is_page_margin=self._is_page_margin)
        if value is None:
            self._parse_tokens(group, formatting)
        else:
            self._add_text(value, formatting)

    def _get_form_value(self, form: Group, formatting: Formatting) -> str | None:
        """Return the state of `form` if it is a checkbox or a drop-down list, or else None."""
        values = form.get_values()
        for child in (token for token in form if isinstance(token, Group)):
            values |= child.get_values()
        result = values.get("ffres", _UNSET_FORM_RESULT)
        if result == _UNSET_FORM_RESULT:
            result = values.get("ffdefres", 0)
        if values.get("fftype") == 1:
            return format_checkbox(result == 1)
        entry = dict(enumerate(form.find_groups("ffl"))).get(result)
        return None if entry is None else self.extract_text(entry, formatting)

    def _parse_note(self, group: Group, formatting: Formatting) -> None:
        if formatting.concealments:
            return
        mark = format_note_mark(self._state.generate_note_label(group))
        self._paragraph.runs.append(TextRun(mark))
        self._paragraph.notes += create_note(mark, self._parse_flow(group, formatting))

    def _end_paragraph(self, formatting: Formatting, table_depth: int) -> None:
        paragraph, self._paragraph = self._paragraph, _OpenParagraph()
        properties = formatting.paragraph
        marker = paragraph.marker or ""
        if paragraph.marker is None and properties.get("ls"):
            marker = self._state.lists.generate_marker(properties["ls"], properties.get("ilvl", 0))
        kind, heading_level = self._classify_paragraph(properties, marker)
        # A character outside the Basic Multilingual Plane is stored as two surrogates.
        text = join_runs(paragraph.runs).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        content = Paragraph(text, kind, heading_level, marker, paragraph.links, paragraph.notes)
        self._collector.add_contents([content, *paragraph.text_boxes], table_depth)

    def _classify_paragraph(self, properties: dict[str, int], marker: str) -> tuple[ParagraphKind, int]:
        kind, heading_level = self._state.style_kinds.get(properties.get("s", 0), ("paragraph", 0))
        outline_level = properties.get("outlinelevel", _BODY_TEXT_OUTLINE_LEVEL)
        if kind in ("heading", "title", "toc"):
            return kind, heading_level
        if 0 <= outline_level < _BODY_TEXT_OUTLINE_LEVEL:
            return "heading", outline_level + 1
        return "item" if marker else kind, 0


def _format_marker(text: str) -> str:
    """Return the list marker for the stored marker `text`, which is a bullet or a number with its punctuation."""
    text = text.strip()
    is_bullet = len(text) == 1 and (not text.isalnum() or text == "o")
    return format_bullet(text) if is_bullet else f"- {text}" if text in ("[x]", "[ ]") else text
