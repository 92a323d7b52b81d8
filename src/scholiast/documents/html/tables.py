"""Distinguish data tables from layout tables, and extract their cells."""

import re

from selectolax.lexbor import LexborNode

from scholiast.documents.html.inline import TextBuffer, replace_breaks
from scholiast.documents.table_grid import TableCell

type RowGroup = list[list[LexborNode]]

_SPAN_PATTERN = re.compile(r"\s*\+?(\d{1,6})")


def list_row_groups(table: LexborNode) -> list[RowGroup]:
    """Return the cells of `table` by group and row, in the displayed order and excluding those of nested tables."""
    groups = [group for tag in ("thead", "tbody", "tfoot") for group in table.iter() if group.tag == tag]
    return [
        [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in group.iter() if row.tag == "tr"]
        for group in groups
    ]


def is_data_table(table: LexborNode, groups: list[RowGroup]) -> bool:
    """Return whether `table`, whose cells are `groups`, contains data rather than page layout."""
    rows = [cells for group in groups for cells in group if cells]
    if not rows or table.attrs.get("role") in ("presentation", "none"):
        return False
    if all(cell.tag == "th" for cell in rows[0]):
        return not table.css_first("td h1, td h2")
    if table.css_first("td table, td pre, h1, h2, h3, h4"):
        return False
    if max(map(len, rows)) == 1:
        return False
    return len(rows) > 1 or not table.css_first("p, div, ul, ol, br")


def count_header_rows(groups: list[RowGroup]) -> int:
    """Return the number of leading rows that are in `thead`, or whose cells are `th` except for blank ones."""
    row_count = 0
    for cells in (cells for group in groups for cells in group if cells):
        row = cells[0].parent
        is_in_head = row is not None and row.parent is not None and row.parent.tag == "thead"
        has_only_labels = cells[-1].tag == "th" and all(cell.tag == "th" or not cell.text().strip() for cell in cells)
        if not is_in_head and not has_only_labels:
            break
        row_count += 1
    return row_count


def extract_cells(groups: list[RowGroup], buffer: TextBuffer) -> list[list[TableCell]]:
    """Return the cells of `groups` by row, and leave their link targets in `buffer`."""
    rows = []
    for group in groups:
        for row_index, cells in enumerate(group):
            remaining_row_count = len(group) - row_index  # a cell ends with its group, and a span of 0 extends to it
            row = []
            for cell in cells:
                buffer.add_children(cell)
                text = replace_breaks(buffer.pop_text(), " — ")
                attributes = cell.attributes
                row_span = min(_parse_span(attributes.get("rowspan")) or remaining_row_count, remaining_row_count)
                row.append(TableCell(text, _parse_span(attributes.get("colspan")), row_span))
            rows.append(row)
    return rows


def _parse_span(value: str | None) -> int:
    match = _SPAN_PATTERN.match(value) if value else None
    return int(match[1]) if match else 1
