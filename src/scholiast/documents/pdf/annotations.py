"""Read the annotations that change a page's text: form fields, typed-in text and strikeouts."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from scholiast.documents.inline_formatting import format_checkbox
from scholiast.documents.pdf.model import Box, FormField

_HIDDEN_FLAGS = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW


@dataclass(slots=True)
class Annotations:
    """The relevant annotations of one page."""

    fields: list[FormField] = field(default_factory=list)
    strikeout_boxes: list[Box] = field(default_factory=list)


@contextmanager
def open_form_environment(document: pdfium.PdfDocument) -> Iterator[object]:
    """Yield pdfium's form handle. Unlike `init_forms`, this supports the fields of a merged PDF without an AcroForm."""
    configuration = raw.FPDF_FORMFILLINFO(version=2)
    form = raw.FPDFDOC_InitFormFillEnvironment(document.raw, configuration)
    try:
        yield form
    finally:
        raw.FPDFDOC_ExitFormFillEnvironment(form)


def extract_annotations(page: pdfium.PdfPage, matrix: pdfium.PdfMatrix, form: object) -> Annotations:
    """Return the visible annotations of `page`, transformed by `matrix`. `form` is the document's form handle."""
    annotations = Annotations()
    is_form_loaded = False
    try:
        for annotation in _iterate_annotations(page):
            subtype = raw.FPDFAnnot_GetSubtype(annotation)
            if subtype == raw.FPDF_ANNOT_LINK or raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN_FLAGS:
                continue
            if subtype == raw.FPDF_ANNOT_STRIKEOUT:
                annotations.strikeout_boxes += (Box(*matrix.on_rect(*box)) for box in _list_marked_boxes(annotation))
            elif subtype == raw.FPDF_ANNOT_FREETEXT:
                text = _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
                annotations.fields.append(FormField(_get_box(annotation, matrix), text))
            elif subtype == raw.FPDF_ANNOT_WIDGET:
                if not is_form_loaded:
                    raw.FORM_OnAfterLoadPage(page.raw, form)
                    is_form_loaded = True
                annotations.fields.append(_read_widget(form, annotation, _get_box(annotation, matrix)))
    finally:
        if is_form_loaded:
            raw.FORM_OnBeforeClosePage(page.raw, form)
    annotations.fields = [form_field for form_field in annotations.fields if form_field.value.strip()]
    return annotations


def _iterate_annotations(page: pdfium.PdfPage) -> Iterator[object]:
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        annotation = raw.FPDFPage_GetAnnot(page.raw, index)
        try:
            yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _get_box(annotation: object, matrix: pdfium.PdfMatrix) -> Box:
    rectangle = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rectangle)
    return Box(*matrix.on_rect(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top))


def _list_marked_boxes(annotation: object) -> list[Box]:
    """Return one box for each line of text that `annotation` marks."""
    boxes = []
    points = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, points)
        x_values = (points.x1, points.x2, points.x3, points.x4)
        y_values = (points.y1, points.y2, points.y3, points.y4)
        boxes.append(Box(min(x_values), min(y_values), max(x_values), max(y_values)))
    return boxes or [_get_box(annotation, pdfium.PdfMatrix())]


def _read_widget(form: object, widget: object, box: Box) -> FormField:
    """Return the field of `widget`. A button, a signature and a password have an empty value."""
    field_type = raw.FPDFAnnot_GetFormFieldType(form, widget)
    name = _read_string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _read_string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    if field_type <= raw.FPDF_FORMFIELD_UNKNOWN:  # a program that merges PDFs may drop the widget's parent field
        if state := _read_string(raw.FPDFAnnot_GetStringValue, widget, b"AS"):
            return FormField(box, format_checkbox(state != "Off"), name, is_checkbox=True)
        return FormField(box, _read_string(raw.FPDFAnnot_GetStringValue, widget, b"V"), name)
    if field_type in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        is_checked = bool(raw.FPDFAnnot_IsChecked(form, widget))
        if field_type == raw.FPDF_FORMFIELD_RADIOBUTTON:
            name += " " + _read_string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)
        elif _read_string(raw.FPDFAnnot_GetStringValue, widget, b"V") not in ("", "Off"):
            is_checked = True  # some programs set the value and leave the appearance state unchanged
        return FormField(box, format_checkbox(is_checked), name, is_checkbox=True)
    value = _read_string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if field_type in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        return FormField(box, ", ".join(_iterate_selected_labels(form, widget)) or value, name)
    is_password = raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    return FormField(box, value if field_type == raw.FPDF_FORMFIELD_TEXTFIELD and not is_password else "", name)


def _iterate_selected_labels(form: object, widget: object) -> Iterator[str]:
    """The value of a choice field is the option's export value, which may differ from its displayed label."""
    for index in range(raw.FPDFAnnot_GetOptionCount(form, widget)):
        if raw.FPDFAnnot_IsOptionSelected(form, widget, index):
            yield _read_string(raw.FPDFAnnot_GetOptionLabel, form, widget, index)


def _read_string(function: Callable[..., int], *arguments: object) -> str:
    """Call the pdfium `function`, whose parameters after `arguments` are a UTF-16 buffer and its length."""
    byte_count = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(byte_count)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), byte_count)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
