"""Read the formulas and charts that an OpenDocument text embeds as separate documents."""

import posixpath
from xml.etree.ElementTree import Element, tostring

from selectolax.lexbor import LexborHTMLParser

from scholiast.documents.html.mathml import render_math
from scholiast.documents.office.content import EMBEDDED_OBJECT_PLACEHOLDER, Cell, Content, Paragraph, Table
from scholiast.documents.zip_container import ZipContainer


class ObjectReader:
    """Reads the embedded objects of `container`."""

    def __init__(self, container: ZipContainer) -> None:
        self._container = container

    def read_object(self, reference: Element) -> str | list[Content]:
        """Return the inline text of the `object` element `reference`, or its title and data if it is a chart."""
        root = reference.find("math")
        if root is None:
            path = posixpath.normpath(f"{reference.get('href', 'missing')}/content.xml")
            root = self._container.read_optional_xml(path)
        if root.tag == "math":
            markup = tostring(root, encoding="unicode", short_empty_elements=False)
            math = LexborHTMLParser(markup).css_first("math")
            return render_math(math) if math else ""
        chart = root.find("body/chart/chart")
        return f" {EMBEDDED_OBJECT_PLACEHOLDER} " if chart is None else _parse_chart(chart)


def _parse_chart(chart: Element) -> list[Content]:
    title = " ".join(map(_get_text, chart.iterfind("title/p")))
    rows = [
        [Cell([Paragraph(" ".join(map(_get_text, cell.iterfind("p"))))]) for cell in row]
        for row in chart.iterfind("table//table-row")
    ]
    if not rows:
        return [Paragraph(EMBEDDED_OBJECT_PLACEHOLDER)]
    return [Paragraph(f"Chart: {title}" if title else ""), Table(rows)]


def _get_text(paragraph: Element) -> str:
    text = "".join(paragraph.itertext())
    return "" if text == "NaN" else text  # a missing value
