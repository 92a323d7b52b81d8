"""Parse the rows, repeated cells and merged cells of an OpenDocument table."""

from collections.abc import Callable, Iterator
from itertools import chain
from xml.etree.ElementTree import Element

from scholiast.core.errors import ScholiastError
from scholiast.documents.odt.styles import StyleSheet
from scholiast.documents.office.content import Cell, Content, Paragraph, Table, parse_integer

_GROUP_TAGS = frozenset(
    f"table-{name}" for axis in ("row", "column") for name in (f"header-{axis}s", f"{axis}s", f"{axis}-group")
)
_MAX_REPEATED_SIZE = 200_000  # elements and characters, for the whole document


class TableParser:
    """Parses the tables of one document. `parse_contents` returns the content of a cell."""

    def __init__(self, styles: StyleSheet, parse_contents: Callable[[Element], list[Content]]) -> None:
        self._styles = styles
        self._parse_contents = parse_contents
        self._repeated_size = 0

    def parse_table(self, element: Element) -> Table:
        """Return the table `element`. Raise `ScholiastError` if its repeated cells make it too large."""
        table = Table([])
        vertical_spans: dict[int, tuple[int, int]] = {}  # the column span and stop row of a cell, by its first column
        for child, is_header in _iterate_rows_and_columns(element, is_header=False):
            if child.tag == "table-column":
                width = self._styles.get_column_width(child.get("style-name", ""))
                table.column_widths += [width] * self._count_repeats(child, "number-columns-repeated")
            elif child.tag == "table-row":
                for _ in range(self._count_repeats(child, "number-rows-repeated")):
                    table.rows.append(self._parse_row(child, len(table.rows), vertical_spans))
                if is_header:
                    table.header_row_count = len(table.rows)
        return table

    def _parse_row(self, row: Element, row_index: int, vertical_spans: dict[int, tuple[int, int]]) -> list[Cell]:
        """Return the cells of `row`, including those that continue `vertical_spans`, and add its own spans to that."""
        elements = (
            element
            for element in row.iterfind("table-cell")
            for _ in range(self._count_repeats(element, "number-columns-repeated"))
        )
        cells: list[Cell] = []
        column = 0
        for element in chain(elements, [None]):  # None adds the merged cells that end the row
            while column in vertical_spans and vertical_spans[column][1] > row_index:
                self._add_repeated_size(1)
                cells.append(Cell(column_span=vertical_spans[column][0], is_merged_up=True))
                column += cells[-1].column_span
            if element is not None:
                column_span = max(1, parse_integer(element.get("number-columns-spanned"), 1))
                vertical_spans[column] = (column_span, row_index + parse_integer(element.get("number-rows-spanned"), 1))
                cells.append(Cell(self._parse_contents(element) or [Paragraph(element.get("value", ""))], column_span))
                column += column_span
        return cells

    def _count_repeats(self, element: Element, attribute: str) -> int:
        repeat_count = max(1, parse_integer(element.get(attribute), 1))
        if repeat_count > 1:
            size = sum(1 + len(item.text or "") + len(item.tail or "") for item in element.iter())
            self._add_repeated_size((repeat_count - 1) * size)
        return repeat_count

    def _add_repeated_size(self, size: int) -> None:
        self._repeated_size += size
        if self._repeated_size > _MAX_REPEATED_SIZE:
            raise ScholiastError("The tables repeat or merge too many cells. Remove those cells.")


def _iterate_rows_and_columns(container: Element, *, is_header: bool) -> Iterator[tuple[Element, bool]]:
    for element in container:
        if element.tag in _GROUP_TAGS:
            yield from _iterate_rows_and_columns(element, is_header=is_header or element.tag == "table-header-rows")
        else:
            yield element, is_header
