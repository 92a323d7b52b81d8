"""Extract the visible text of a Word paragraph: runs, symbols, fields, form controls and equations."""

import re
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from scholiast.documents.docx.styles import RunFormat, Style, StyleSheet
from scholiast.documents.inline_formatting import TextRun, format_checkbox, get_script_position, separate_equation
from scholiast.documents.office.content import EMBEDDED_OBJECT_PLACEHOLDER, UNFILLED_PLACEHOLDER, parse_integer
from scholiast.documents.office.equations import EquationRenderer
from scholiast.documents.office.fields import evaluate_field, parse_link_target
from scholiast.documents.office.package import Part, get_value, is_enabled, iterate_children
from scholiast.documents.symbol_fonts import decode_symbol_text

DELETION_TAGS = ("del", "moveFrom")
_SKIPPED_TAGS = frozenset((*DELETION_TAGS, "pPr", "sdtPr", "sdtEndPr"))
_CHARACTERS_BY_TAG = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_CHARACTER_CODE_PATTERN = re.compile(r"[0-9A-Fa-f]{1,4}")


@dataclass(slots=True)
class InlineContent:
    """The content of one paragraph."""

    runs: list[TextRun] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    drawings: list[Element] = field(default_factory=list)
    note_references: list[tuple[int, Element]] = field(default_factory=list)  # each with the index of its mark's run


@dataclass(slots=True)
class _Field:
    """A field whose end has not been reached."""

    form_value: str | None
    is_visible: bool
    instruction: list[str] = field(default_factory=list)
    is_evaluated: bool = False
    shows_result: bool = False


class RunParser:
    """Parses the paragraphs of `part` in order, because a field can span several."""

    def __init__(self, part: Part, styles: StyleSheet, *, is_page_margin: bool) -> None:
        self._part = part
        self._styles = styles
        self._is_page_margin = is_page_margin
        self._open_fields: list[_Field] = []

    def parse_paragraph(self, paragraph: Element, style: Style, content: InlineContent) -> None:
        """Append the content of `paragraph`, which has `style`, to `content`."""
        self._parse_children(paragraph, style, content)
        if self._is_result_hidden():  # an unterminated instruction must not hide the rest of the document
            self._open_fields.clear()

    def _parse_children(self, parent: Element, style: Style, content: InlineContent) -> None:
        for element in iterate_children(parent):
            match element.tag:
                case "r":
                    self._parse_run(element, style, content)
                case "oMath" | "oMathPara":
                    content.runs.append(TextRun(self._render_equation(element, style, content)))
                case "sdt" if (value := get_control_value(element)) is not None:
                    if self._has_visible_run(element, style):
                        content.runs.append(TextRun(value))
                case "fldSimple" if (value := self._evaluate_field(element.get("instr", ""), content)) is not None:
                    content.runs.append(TextRun(value))
                case tag if tag not in _SKIPPED_TAGS:
                    if tag == "hyperlink":
                        target = self._part.get_link_target(element.get("id"))
                        anchor = element.get("anchor")
                        content.links += filter(None, [f"{target}#{anchor}" if anchor else target])
                    self._parse_children(element, style, content)

    def _has_visible_run(self, control: Element, style: Style) -> bool:
        formats = [self._styles.resolve_run_format(style, run) for run in control.iter("r")]
        return not formats or any(run_format.is_visible for run_format in formats)

    def _parse_run(self, run: Element, style: Style, content: InlineContent) -> None:
        run_format = self._styles.resolve_run_format(style, run)
        for element in iterate_children(run):
            tag = element.tag
            if tag == "fldChar":
                self._parse_field_character(element, run_format, content)
            elif tag == "instrText" and self._open_fields:
                self._open_fields[-1].instruction.append(decode_symbol_text(element.text or "", run_format.symbol_font))
            elif tag == "rPr" or not run_format.is_visible or self._is_result_hidden():
                continue
            elif text := _get_element_text(element, run_format):
                position = get_script_position(text, run_format.position, run_format.baseline_offset)
                content.runs.append(TextRun(text, position))
            elif tag in ("footnoteReference", "endnoteReference"):
                content.note_references.append((len(content.runs), element))
                if element.get("customMarkFollows") not in ("1", "true", "on"):
                    content.runs.append(TextRun(""))
            elif tag == "ruby":  # the base text, without its pronunciation guide
                for base in element.iterfind("rubyBase"):
                    self._parse_children(base, style, content)
            elif tag == "object":
                content.runs.append(TextRun(f" {EMBEDDED_OBJECT_PLACEHOLDER} "))
            elif tag in ("drawing", "pict"):
                content.drawings.append(element)

    def _is_result_hidden(self) -> bool:
        return bool(self._open_fields) and not self._open_fields[-1].shows_result

    def _parse_field_character(self, element: Element, run_format: RunFormat, content: InlineContent) -> None:
        character_type = element.get("fldCharType")
        if character_type == "begin":
            self._open_fields.append(_Field(_get_form_field_value(element), not self._is_result_hidden()))
            return
        if not self._open_fields:
            return
        current_field = self._open_fields[-1]
        if not current_field.is_evaluated and current_field.is_visible:
            current_field.is_evaluated = True
            value = current_field.form_value or self._evaluate_field("".join(current_field.instruction), content)
            current_field.shows_result = value is None
            if value and run_format.is_visible:
                content.runs.append(TextRun(value, run_format.position))
        if character_type == "end":
            self._open_fields.pop()

    def _evaluate_field(self, instruction: str, content: InlineContent) -> str | None:
        if target := parse_link_target(instruction):
            content.links.append(target)
        return evaluate_field(instruction, is_page_margin=self._is_page_margin)

    def _render_equation(self, equation: Element, style: Style, content: InlineContent) -> str:
        def get_run_text(run: Element) -> str:
            run_format = self._styles.resolve_run_format(style, run)
            if not run_format.is_visible or any(run.find(tag) is not None for tag in DELETION_TAGS):
                return ""
            return "".join(_get_element_text(element, run_format) for element in run.iter())

        container = Element("equation")
        container.append(equation)
        return separate_equation(EquationRenderer(get_run_text).render_expression(container), content.runs)


def get_control_value(control: Element) -> str | None:
    """Return the text that replaces the content of `control` if it is a checkbox or is unfilled, or else None."""
    checkbox = control.find("sdtPr/checkbox")
    if checkbox is not None:
        return format_checkbox(is_enabled(checkbox.find("checked")))
    return UNFILLED_PLACEHOLDER if is_enabled(control.find("sdtPr/showingPlcHdr")) else None


def _get_form_field_value(field_start: Element) -> str | None:
    """Return the state of a legacy checkbox or drop-down list, which stores no result, or else None."""
    checkbox = field_start.find("ffData/checkBox")
    if checkbox is not None:
        state = checkbox.find("checked")
        return format_checkbox(is_enabled(checkbox.find("default") if state is None else state))
    drop_down = field_start.find("ffData/ddList")
    if drop_down is None:
        return None
    entries = dict(enumerate(entry.get("val", "") for entry in drop_down.iterfind("listEntry")))
    return entries.get(parse_integer(get_value(drop_down, "result") or get_value(drop_down, "default"), 0))


def _get_element_text(element: Element, run_format: RunFormat) -> str:
    if element.tag == "t":
        text = element.text or ""
        return decode_symbol_text(text, run_format.symbol_font) if run_format.symbol_font else text
    if element.tag == "sym":
        code = element.get("char", "")
        character = chr(int(code, 16)) if _CHARACTER_CODE_PATTERN.fullmatch(code) else "\ufffd"
        return decode_symbol_text(character, element.get("font") or run_format.symbol_font)
    return _CHARACTERS_BY_TAG.get(element.tag, "")
