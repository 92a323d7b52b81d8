"""Extract the data of charts and the text of SmartArt diagrams, which DOCX and PPTX share."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from scholiast.core.errors import ScholiastError
from scholiast.documents.number_formats.codes import parse_number_format
from scholiast.documents.office.content import (
    EMBEDDED_OBJECT_PLACEHOLDER,
    Cell,
    Content,
    Paragraph,
    Table,
    parse_integer,
)
from scholiast.documents.office.drawing_text import extract_drawing_text
from scholiast.documents.office.package import Part, is_enabled

_MAX_CHART_CELL_COUNT = 1_000_000
_MAX_CATEGORY_LEVEL_COUNT = 8


def parse_graphic(reference: Element, owner: Part) -> list[Content]:
    """Return the content that `reference`, a `chart` or `relIds` element in the part `owner`, refers to."""
    part = owner.get_related_part(reference.get("id" if reference.tag == "chart" else "dm"))
    contents: list[Content] = []
    if part.path in part.container:
        contents = _parse_chart(part.root) if reference.tag == "chart" else _parse_diagram(part.root)
    return contents or [Paragraph(EMBEDDED_OBJECT_PLACEHOLDER)]


def _parse_chart(chart_space: Element) -> list[Content]:
    """Return the chart's titles, and a table of its cached values for each set of categories."""
    is_1904_system = is_enabled(chart_space.find("date1904"))
    columns_by_categories: defaultdict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = defaultdict(
        list
    )
    for series in chart_space.iterfind("chart/plotArea/*/ser"):
        categories = _read_points(series, ("cat", "xVal"), is_1904_system)
        columns = columns_by_categories[tuple(categories.items())]
        name = _get_label(series) or f"Series {len(columns) + 1}"
        columns.append((name, _read_points(series, ("val", "yVal"), is_1904_system)))
        if sizes := _read_points(series, ("bubbleSize",), is_1904_system):
            columns.append((f"{name} (size)", sizes))
    if not columns_by_categories:
        return []
    title = _get_label(chart_space.find("chart/title"))
    value_titles = ", ".join(filter(None, map(_get_label, chart_space.iterfind("chart/plotArea/valAx/title"))))
    caption = f"{title} ({value_titles})" if title and value_titles else title or value_titles
    category_title = _get_label(chart_space.find("chart/plotArea/catAx/title")) or "Category"
    contents: list[Content] = [Paragraph(f"Chart: {caption}" if caption else "")]
    for category_items, columns in columns_by_categories.items():
        contents.append(_create_table([(category_title, dict(category_items)), *columns]))
    return contents


def _create_table(columns: list[tuple[str, dict[int, str]]]) -> Table:
    indexes = sorted({index for _, points in columns for index in points})
    if len(indexes) * len(columns) > _MAX_CHART_CELL_COUNT:
        raise ScholiastError(f"A chart has more than {_MAX_CHART_CELL_COUNT:,} values. Remove it from the file.")
    rows = [[name for name, _ in columns], *([points.get(index, "") for _, points in columns] for index in indexes)]
    return Table([[Cell([Paragraph(text)]) for text in row] for row in rows], header_row_count=1)


def _get_label(element: Element | None) -> str:
    """Return the text of a title or the name of a series, which is either rich text or a cached cell value."""
    source = None if element is None else element.find("tx")
    if source is None:
        return ""
    texts = [*map(extract_drawing_text, source.iter("p")), *(value.text or "" for value in source.iter("v"))]
    return " ".join(texts).strip()


def _read_points(series: Element, tags: tuple[str, ...], is_1904_system: bool) -> dict[int, str]:
    """Return the displayed values, by point index, of the child of `series` that has one of `tags`."""
    source = next((child for child in series if child.tag in tags), None)
    if source is None:
        return {}
    format_code = source.findtext(".//formatCode", "General")
    label_format = series.find("dLbls/numFmt")
    if source.tag in ("val", "yVal") and label_format is not None and label_format.get("sourceLinked") == "0":
        # The labels may show the unit of the values. If they show shares of the total, the format is not the values'.
        is_share_shown = is_enabled(series.find("dLbls/showPercent"))
        format_code = format_code if is_share_shown else label_format.get("formatCode", format_code)
    is_numeric = source[0].tag.startswith("num") if len(source) else False
    points: dict[int, str] = {}
    for level in source.findall(".//lvl")[:_MAX_CATEGORY_LEVEL_COUNT] or [source]:
        labels = {parse_integer(point.get("idx"), 0): point.findtext("v", "") for point in level.iter("pt")}
        if not points:
            points = dict(sorted(labels.items()))
            continue
        group_label = ""
        for index, label in points.items():  # an outer category applies until the next one
            group_label = labels.get(index, group_label)
            points[index] = f"{group_label} / {label}" if group_label else label
    if is_numeric:
        return {index: _format_value(value, format_code, is_1904_system) for index, value in points.items()}
    return points


def _format_value(value: str, format_code: str, is_1904_system: bool) -> str:
    try:
        return parse_number_format(format_code, is_1904_system).format_number(float(value))
    except ValueError:  # an error value, such as #N/A
        return value


def _parse_diagram(data_model: Element) -> list[Content]:
    """Return the text of each node of a SmartArt diagram as a list item, with children after their parent."""
    points = {point.get("modelId"): point for point in data_model.iterfind("ptLst/pt")}
    connections = [item for item in data_model.iterfind("cxnLst/cxn") if item.get("type", "parOf") == "parOf"]
    child_ids: defaultdict[str | None, list[str | None]] = defaultdict(list)
    for connection in sorted(connections, key=lambda item: parse_integer(item.get("srcOrd"), 0)):
        child_ids[connection.get("srcId")].append(connection.get("destId"))

    def iterate_texts(point_id: str | None) -> Iterator[str]:
        point = points.pop(point_id, None)
        if point is not None:
            yield " ".join(map(extract_drawing_text, point.iterfind("t/p")))
            for child_id in child_ids[point_id]:
                yield from iterate_texts(child_id)

    point_ids = sorted(points, key=lambda point_id: points[point_id].get("type") != "doc")
    return [Paragraph(text, "item", marker="-") for point_id in point_ids for text in iterate_texts(point_id)]
