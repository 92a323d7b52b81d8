"""Extract the visible text of an OpenDocument paragraph."""

import re
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import TextRun, format_note_mark, separate_equation
from scholiast.documents.odt.forms import get_control_text, get_fieldmark_text
from scholiast.documents.odt.objects import ObjectReader
from scholiast.documents.odt.styles import StyleSheet, create_run
from scholiast.documents.office.content import PAGE_NUMBER_PLACEHOLDER, UNFILLED_PLACEHOLDER, Content, parse_integer

SHAPE_TAGS = ("frame", "custom-shape", "g", "rect", "ellipse", "circle", "caption", "line", "connector", "polygon")
_SKIPPED_TAGS = ("annotation", "ruby-text", "number", "script", "event-listeners")
_CHARACTERS_BY_TAG = {"tab": "\t", "line-break": "\n"}
_WHITESPACE_PATTERN = re.compile(r"[ \t\r\n]+")
_MAX_SPACE_COUNT = 80


@dataclass(slots=True)
class InlineContent:
    """The content of one paragraph."""

    runs: list[TextRun] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    notes: list[tuple[str, Element]] = field(default_factory=list)  # each mark and note body
    shapes: list[Element] = field(default_factory=list)
    charts: list[Content] = field(default_factory=list)
    is_hidden: bool = False


class InlineParser:
    """Parses the paragraphs of `root` in order, because a tracked deletion can span several."""

    def __init__(self, root: Element, styles: StyleSheet, objects: ObjectReader, *, is_page_margin: bool) -> None:
        self._styles = styles
        self._objects = objects
        self._is_page_margin = is_page_margin
        self._controls = {control.get("id"): control for control in root.iterfind("forms//form/*")}
        self._deletion_ids = {region.get("id") for region in root.iterfind("tracked-changes/changed-region[deletion]")}
        self._open_deletion_ids: set[str | None] = set()

    def parse_children(self, parent: Element, properties: dict[str, str], content: InlineContent) -> None:
        """Append the mixed content of `parent`, which has the text `properties`, to `content`."""
        if parent.text:
            self._add_text(_WHITESPACE_PATTERN.sub(" ", parent.text), properties, content)
        for element in parent:
            self._parse_element(element, properties, content)
            if element.tail:
                self._add_text(_WHITESPACE_PATTERN.sub(" ", element.tail), properties, content)

    def track_change(self, element: Element) -> None:
        """Record the start or end of a tracked change, if `element` is one."""
        change_id = element.get("change-id")
        if element.tag == "change-start" and change_id in self._deletion_ids:
            self._open_deletion_ids.add(change_id)
        elif element.tag == "change-end":
            self._open_deletion_ids.discard(change_id)

    def parse_shape(self, shape: Element, content: InlineContent) -> None:
        """Append `shape` to `content`, as text if it is a formula."""
        embedded_object = next((child for child in shape if child.tag in ("object", "object-ole")), None)
        if embedded_object is None:
            content.shapes.append(shape)
        elif isinstance(result := self._objects.read_object(embedded_object), str):
            content.runs.append(TextRun(separate_equation(result, content.runs)))
        else:
            content.charts += result

    def _add_text(self, text: str, properties: dict[str, str], content: InlineContent) -> None:
        if not self._open_deletion_ids:
            content.runs.append(create_run(text, properties))

    def _is_visible(self, properties: dict[str, str]) -> bool:
        run = create_run(" ", properties)
        return bool(run.text) and not run.is_struck and not self._open_deletion_ids

    def _parse_element(self, element: Element, properties: dict[str, str], content: InlineContent) -> None:
        match element.tag:
            case "span" | "a":
                content.links += filter(None, [element.get("href")])
                span_style = self._styles.get_style("text", element.get("style-name", ""))
                self.parse_children(element, properties | span_style.text_properties, content)
            case "change-start" | "change-end":
                self.track_change(element)
            case "hidden-paragraph":
                content.is_hidden = element.get("is-hidden") == "true"
            case "note":
                if self._is_visible(properties):
                    mark = format_note_mark(element.findtext("note-citation") or "*")
                    content.runs.append(TextRun(mark))
                    content.notes += [(mark, body) for body in element.iterfind("note-body")]
            case tag if tag in SHAPE_TAGS:
                if self._is_visible(properties):
                    self.parse_shape(element, content)
            case _ if (text := self._get_replacement_text(element)) is not None:
                self._add_text(text, properties | {"font-family": ""}, content)
            case _:
                self.parse_children(element, properties, content)

    def _get_replacement_text(self, element: Element) -> str | None:
        """Return the text that `element` displays instead of its content, or None if it displays its content."""
        match element.tag:
            case "s":
                return " " * min(parse_integer(element.get("c"), 1), _MAX_SPACE_COUNT)
            case "control" if (control := self._controls.get(element.get("control"))) is not None:
                return f" {get_control_text(control)} "
            case "fieldmark":
                return get_fieldmark_text(element)
            case "page-number" | "page-count" if self._is_page_margin:
                return PAGE_NUMBER_PLACEHOLDER
            case tag if tag == "placeholder" or element.get("showing-place-holder") == "true":
                return UNFILLED_PLACEHOLDER
            case tag if tag in _SKIPPED_TAGS or element.get("is-hidden") == "true" or element.get("display") == "none":
                return ""
        return _CHARACTERS_BY_TAG.get(element.tag)
