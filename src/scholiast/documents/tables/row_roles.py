"""Decide to which rows in the body of a table its column names apply."""

from collections.abc import Iterator
from typing import Literal

from scholiast.documents.tables.model import Row, Table
from scholiast.documents.tables.profiles import ColumnProfile, is_placeholder, is_value

type RowRole = Literal["record", "section", "note", "misaligned", "repeated_header"]


def classify_body_rows(table: Table, profile: ColumnProfile, stub_column: int) -> Iterator[RowRole]:
    """Yield the role of each row in the body of the named `table`, whose row labels are in `stub_column`."""
    footer_index = _find_footer_index(table, profile)
    field_count = max(row.field_count for row in table.header)
    label_indexes = {
        index
        for index, row in enumerate(table.body[:footer_index])
        if len(row.cells) == 1 and len(table.column_names) > 1 and _is_label(row, profile, stub_column)
    }
    # Otherwise, a label without formatting may be a record whose other cells are empty.
    has_sections = 0 in label_indexes and len(label_indexes) > 1
    for index, row in enumerate(table.body):
        if index >= footer_index or row.number in table.note_row_numbers:
            yield "note"
        elif index in label_indexes:
            is_marked = has_sections or row.is_bold or bool(row.spans) or row.follows_gap
            yield "section" if is_marked and index + 1 < footer_index else "note"
        elif row.field_count != field_count and _is_misaligned(row, field_count, profile):
            yield "misaligned"
        elif row.cells == table.header[-1].cells:  # a printed report repeats its header on each page
            yield "repeated_header"
        else:
            yield "record"


def _is_label(row: Row, profile: ColumnProfile, stub_column: int) -> bool:
    if row.first_column != stub_column:
        return False
    return stub_column not in profile.shapes or (profile.score_header(row) or 0) > 0


def _find_footer_index(table: Table, profile: ColumnProfile) -> int:
    """Return the index in the body of the trailing rows that are a label and a value, such as "Prepared by, Ana"."""
    leading_columns = sorted(table.column_names)[:2]
    index = len(table.body)
    if len(table.column_names) <= 2:
        return index
    while index > 1:
        row = table.body[index - 1]
        is_short = row.field_count < table.body[0].field_count
        has_label = bool(profile.list_labels(row)) or row.cells[row.first_column].endswith(":")
        is_pair = list(row.cells) == leading_columns and (is_short or has_label)
        if not is_pair and (len(row.cells) > 1 or is_value(row.cells[row.first_column])):
            break
        index -= 1
    return index


def _is_misaligned(row: Row, field_count: int, profile: ColumnProfile) -> bool:
    """Return whether a missing or extra delimiter may have shifted the fields of `row`."""
    extra_texts = [text for column, text in row.cells.items() if column >= field_count]
    if extra_texts:
        # Text after a final column of values is a remark, since a shift would move that column's value to the end.
        is_remark = field_count - 1 in profile.shapes and not any(map(is_value, extra_texts))
        if not is_remark:
            return True
    elif row.field_count > field_count:
        return False
    for column, text in row.cells.items():
        is_type_changed = is_value(text) != (column in profile.shapes)
        if is_type_changed and row.first_column < column < field_count and not is_placeholder(text):
            return True
    return False
