"""Read a PowerPoint presentation: each slide under its title, with its speaker notes."""

from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import Document
from scholiast.documents.office.content import Content, Paragraph, Table
from scholiast.documents.office.package import Part, open_main_part, read_metadata_title
from scholiast.documents.office.rendering import ContentRenderer, reject_deep_nesting
from scholiast.documents.pptx.shapes import SlideParser
from scholiast.documents.pptx.text import TemplateCache


def read_pptx(data: bytes) -> Document:
    """Parse `data` as PPTX. Raise `ScholiastError` if it is encrypted, corrupt or in the .ppt format."""
    presentation = open_main_part(data, "a PPTX presentation", "ppt/presentation.xml")
    if presentation.root.tag != "presentation":
        raise presentation.container.create_corruption_error()
    builder = DocumentBuilder()
    templates = TemplateCache()
    picture_slide_numbers: list[str] = []
    with reject_deep_nesting():
        for number, reference in enumerate(presentation.root.iterfind("sldIdLst/sldId"), start=1):
            slide = presentation.get_related_part(reference.get("id"))
            builder.page = number
            if not _add_slide(builder, slide, templates) and slide.root.find(".//pic") is not None:
                picture_slide_numbers.append(str(number))
    if picture_slide_numbers:
        builder.add_warning(f"Slides whose content is a picture were not read: {', '.join(picture_slide_numbers)}.")
    # The metadata title is often that of the template, or "PowerPoint Presentation".
    return builder.build_document(builder.get_title_heading() or read_metadata_title(presentation.container))


def _add_slide(builder: DocumentBuilder, slide: Part, templates: TemplateCache) -> bool:
    """Add `slide` and its notes as the current page of `builder`. Return whether it has text other than its title."""
    renderer = ContentRenderer(builder)
    is_hidden = slide.root.get("show") in ("0", "false")
    locator = f"{'hidden slide' if is_hidden else 'slide'} {builder.page}"
    builder.locator = locator
    builder.close_sections(1)
    title, contents = SlideParser(slide, templates.get_template(slide)).parse_slide()
    renderer.add_body([Paragraph(title, "heading", 1), *contents])
    if notes := slide.find_part("notesSlide"):
        builder.locator = f"{locator}, notes"
        renderer.add_body(SlideParser(notes, templates.get_template(notes)).parse_slide()[1])
    return any(map(_has_text, contents))


def _has_text(content: Content) -> bool:
    return isinstance(content, Table) or bool(content.text.strip())
