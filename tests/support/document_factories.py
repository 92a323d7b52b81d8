"""Factories for small PDF, DOCX, EPUB and ZIP files, and views of a `Document` for assertions."""

import io
import textwrap
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from scholiast.documents.document import Document


def list_block_contents(document: Document) -> list[tuple[str, str]]:
    """Return the kind and text of each block that is not a heading."""
    return [
        (block.kind, document.text[block.start : block.end]) for block in document.blocks if block.kind != "heading"
    ]


def list_block_texts(document: Document) -> list[str]:
    return [text for _, text in list_block_contents(document)]


def list_block_sections(document: Document) -> list[tuple[str, str]]:
    """Return the heading path and the text of each block that is not a heading."""
    sections = []
    headings = []
    for block in document.blocks:
        if block.kind == "heading":
            headings = [heading for heading in headings if heading.level < block.level]
            if block.label:
                headings.append(block)
        else:
            sections.append((" > ".join(heading.label for heading in headings), document.text[block.start : block.end]))
    return sections


@dataclass(frozen=True)
class PdfText:
    """A line at a position on a page of 612 by 792 points."""

    text: str
    x: float = 72
    y: float = 700
    size: float = 10
    monospace: bool = False
    font: Literal["Sans", "Symbol", "Wingdings"] = "Sans"


@dataclass(frozen=True)
class PdfRule:
    """A line from one corner to the other, or a rectangle that is outlined or filled."""

    left: float
    bottom: float
    right: float
    top: float
    drawn_as: Literal["line", "outline", "fill"] = "line"


@dataclass(frozen=True)
class PdfOperators:
    """Part of a content stream."""

    source: str


@dataclass(frozen=True)
class PdfAnnotation:
    """An annotation at `rectangle`, with the dictionary `entries` in PDF syntax."""

    rectangle: tuple[float, float, float, float]
    entries: str


def make_pdf(
    pages: Sequence[str | Sequence[PdfText | PdfRule | PdfOperators | PdfAnnotation]],
    *,
    title: str = "",
    outline: Sequence[tuple[str, int, float]] = (),
    encrypted: bool = False,
    rotation: int = 0,
) -> bytes:
    """A page is a list of elements, or a string that is wrapped to fit. A bookmark is (title, page from 1, y)."""
    first_bookmark = 7 + 2 * len(pages)
    kids = " ".join(f"{7 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /Outlines 6 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Courier /Encoding /WinAnsiEncoding >>",
        f"<< /Title {_encode_pdf_string(title)} >>",
        f"<< /First {first_bookmark} 0 R >>" if outline else "<< >>",
    ]
    for page in pages:
        elements = _wrap_page_text(page) if isinstance(page, str) else page
        stream = "\n".join(_render_element(element) for element in elements if not isinstance(element, PdfAnnotation))
        annotations = " ".join(
            f"<< /Type /Annot /Rect [{' '.join(map(str, element.rectangle))}] {element.entries} >>"
            for element in elements
            if isinstance(element, PdfAnnotation)
        )
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects) + 2} 0 R "
            f"/Rotate {rotation} /Annots [{annotations}] /Resources << /Font << /Sans 3 0 R /Mono 4 0 R "
            "/Symbol << /Type /Font /Subtype /Type1 /BaseFont /Symbol >> "
            "/Wingdings << /Type /Font /Subtype /TrueType /BaseFont /Wingdings /Encoding /WinAnsiEncoding >> >> >> >>"
        )
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
    for index, (name, number, y) in enumerate(outline, start=1):
        next_entry = f"/Next {first_bookmark + index} 0 R" if index < len(outline) else ""
        objects.append(
            f"<< /Title {_encode_pdf_string(name)} /Dest [{5 + 2 * number} 0 R /XYZ 0 {y} 0] {next_entry} >>"
        )
    key = "<" + "ab" * 32 + ">"
    encryption = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O {key} /U {key} >>" if encrypted else ""
    return _serialize_pdf(objects, encryption)


def _wrap_page_text(page: str) -> list[PdfText]:
    lines = [part for line in page.split("\n") for part in textwrap.wrap(line, 90) or [""]]
    return [PdfText(line, y=700 - 12 * index) for index, line in enumerate(lines) if line]


def _render_element(element: PdfText | PdfRule | PdfOperators) -> str:
    if isinstance(element, PdfOperators):
        return element.source
    if isinstance(element, PdfText):
        return _render_text(element)
    width = element.right - element.left
    height = element.top - element.bottom
    box = f"0 0 {width} {height} re"
    path = {"line": f"0 0 m {width} {height} l S", "outline": f"{box} S", "fill": f"{box} f"}[element.drawn_as]
    return f"q 1 0 0 1 {element.left} {element.bottom} cm {path} Q"


def _render_text(line: PdfText) -> str:
    font = "Mono" if line.monospace else line.font
    return f"BT /{font} {line.size} Tf {line.x} {line.y} Td {_encode_pdf_string(line.text)} Tj ET"


def _encode_pdf_string(text: str) -> str:
    return f"<{text.encode('cp1252').hex()}>"


def _serialize_pdf(objects: list[str], trailer: str) -> bytes:
    body = "%PDF-1.4\n"
    table = "0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    return (
        f"{body}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R /Info 5 0 R {trailer} >>\n"
        f"startxref\n{len(body)}\n%%EOF\n"
    ).encode()


def make_zip(members: Mapping[str, str | bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def make_docx_paragraph(text: str, style: str = "", properties: str = "") -> str:
    style_element = f'<w:pStyle w:val="{style}"/>' if style else ""
    return f"<w:p><w:pPr>{style_element}{properties}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"


def make_docx(body: str, *, links: Mapping[str, str] | None = None, **parts: str) -> bytes:
    """`body` is WordprocessingML, and so is each of `parts`, such as `styles` or `footnotes`."""
    namespaces = (
        'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
        'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"'
    )
    members = {
        f"word/{name}.xml": f"<w:{name} {namespaces}>{content}</w:{name}>"
        for name, content in {"document": f"<w:body>{body}</w:body>", **parts}.items()
    }
    targets = "".join(f'<Relationship Id="{key}" Target="{url}"/>' for key, url in (links or {}).items())
    return make_zip({**members, "word/_rels/document.xml.rels": f"<Relationships>{targets}</Relationships>"})


def make_epub(chapters: Sequence[str], *, title: str = "A Book", extra: Mapping[str, str] | None = None) -> bytes:
    """Each chapter is the HTML of a body. They are stored in reverse, so only the spine gives the order."""
    numbers = range(len(chapters))
    items = "".join(
        f'<item id="c{n}" href="part%20{n}.xhtml" media-type="application/xhtml+xml"/>' for n in reversed(numbers)
    )
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body>{}</body></html>'
    return make_zip(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book/content.opf"/>'
            "</rootfiles></container>",
            "book/content.opf": '<package xmlns="http://www.idpf.org/2007/opf"><metadata>'
            f'<title xmlns="http://purl.org/dc/elements/1.1/">{title}</title></metadata>'
            f'<manifest>{items}<item id="nav" href="nav.xhtml" properties="nav"/></manifest>'
            f'<spine><itemref idref="nav"/>{spine}</spine></package>',
            "book/nav.xhtml": page.format("<p>Contents of the book</p>"),
            **{f"book/part {n}.xhtml": page.format(chapters[n]) for n in reversed(numbers)},
            **(extra or {}),
        }
    )
