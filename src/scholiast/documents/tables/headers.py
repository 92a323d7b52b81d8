"""Divide the rows of one table into preamble, header and body, and name its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from scholiast.documents.builder import normalize_line
from scholiast.documents.table_grid import merge_header_rows
from scholiast.documents.tables.model import Row, Table
from scholiast.documents.tables.profiles import SAMPLE_ROW_COUNT, ColumnProfile, compute_shape, is_placeholder, is_value

MAX_HEADER_ROW_COUNT = 5

_MAX_COLUMN_NAME_LENGTH = 200  # a name is repeated in every record
_MIN_UNIFORM_RATIO = 0.75
# Bracketed text, a short symbol, or a short word that is not capitalized.
_UNIT_PATTERN = re.compile(r"\(.*\)|\[.*\]|(?![A-Z][a-z]{2,}$)\S{1,8}|[^A-Z]{1,16}")

type _RowRole = Literal["subheader", "header", "data", "ambiguous"]


def parse_table(rows: list[Row]) -> Table:
    """Return the table in `rows`, which may start with a preamble and need not have a header."""
    start = _find_first_wide_row(rows)
    if _is_key_value_list(rows[start:]):
        return Table("key_value", rows[:start], rows[start:])
    if not _is_header(rows[start], rows[start + 1 : start + 1 + SAMPLE_ROW_COUNT]):
        return Table("unnamed", rows[:start], rows[start:])
    stop = start + 1
    while stop < len(rows) and stop - start < MAX_HEADER_ROW_COUNT:
        role = _classify_next_row(rows[stop - 1], rows[stop], rows[stop + 1 : stop + 1 + SAMPLE_ROW_COUNT])
        if role == "data":
            break
        if role == "ambiguous":
            return Table("key_value" if len(rows[stop].cells) == 2 else "ambiguous", rows[:start], rows[start:])
        if role == "header":
            start = stop
        stop += 1
    while start > 0 and stop - start < MAX_HEADER_ROW_COUNT and _is_group_row(rows[start - 1], rows[start:stop]):
        start -= 1
    header = rows[start:stop]
    return Table("named", rows[:start], rows[stop:], header, _build_column_names(header))


def _find_first_wide_row(rows: Sequence[Row]) -> int:
    """Return the index of the first row with about as many cells as the data. A title has one or two."""
    first_index = next((index for index, row in enumerate(rows) if len(row.cells) > 1), 0)
    sample = rows[first_index : first_index + 3 * SAMPLE_ROW_COUNT]
    frequencies = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    typical_count = max(frequencies, key=lambda count: (frequencies[count], count), default=1)
    first_column = min(row.first_column for row in sample)
    for index, row in enumerate(sample, first_index):
        cell_count = len(row.cells)
        has_empty_corner = row.first_column > first_column and cell_count == typical_count - 1
        if cell_count >= typical_count or cell_count > max(2, typical_count / 2) or has_empty_corner:
            return index
    return first_index


def _is_key_value_list(rows: Sequence[Row]) -> bool:
    """Return whether `rows` are pairs of a label and a value, rather than two columns under a header."""
    sample = rows[:SAMPLE_ROW_COUNT]
    pairs = [list(row.cells.values()) for row in sample if len(row.cells) == 2]
    if not pairs or len(rows[0].cells) != 2 or len({column for row in sample for column in row.cells}) != 2:
        return False
    keys = [key for key, _ in pairs]
    if all(key.endswith((":", "：")) for key in keys) and not pairs[0][1].endswith((":", "：")):
        return True
    if rows[0].is_bold or len(set(keys)) < len(keys) or 2 * sum(map(is_value, keys)) >= len(keys):
        return False
    if all(row.bold_mask == 1 << row.first_column for row in sample if len(row.cells) == 2):
        return True
    shapes = Counter(compute_shape(value) for _, value in pairs[1:] if not is_placeholder(value))
    if is_value(pairs[0][1]) and not _is_header(rows[0], sample[1:]):
        return True
    # CSV has a header by convention. A sheet marks one, and as pairs its rows are correct under either reading.
    is_short_sheet = not rows[0].field_count and len(rows) <= SAMPLE_ROW_COUNT
    if is_short_sheet and 2 * shapes[""] > shapes.total() and len({value for _, value in pairs}) == len(pairs):
        return True
    is_uniform = max(shapes.values(), default=0) >= _MIN_UNIFORM_RATIO * shapes.total()
    if 2 * shapes[""] >= shapes.total():  # a column of text seldom contains a bare number or date
        return not is_uniform or any(shape and "a" not in shape for shape in shapes)
    return not is_uniform and (len(shapes) > 2 or "" not in shapes)


def _is_header(row: Row, following_rows: Sequence[Row]) -> bool:
    if not following_rows:
        return False
    if row.is_bold and not all(other.is_bold for other in following_rows):
        return True
    profile = ColumnProfile(following_rows)
    score = profile.score_header(row)
    if score is None:  # all columns are text, and by convention the first row names them
        return len(row.cells) > 1
    has_empty_corner = row.first_column > min(profile.columns) and min(profile.columns) not in profile.shapes
    return score > 0 or has_empty_corner


def _classify_next_row(upper: Row, lower: Row, following_rows: Sequence[Row]) -> _RowRole:
    """Return the role of `lower`, which follows the header row `upper`. "header" means that `upper` is a preamble."""
    if not following_rows:
        return "data"
    profile = ColumnProfile(following_rows)
    score = profile.score_header(lower)
    stub_column = min(profile.columns | upper.cells.keys() | lower.cells.keys())  # it has the row labels
    lacks_stub = stub_column not in lower.cells or lower.cells[stub_column] == upper.cells.get(stub_column)
    is_lower_bold = lower.is_bold and not all(row.is_bold for row in following_rows)
    has_unnamed_columns = not lower.cells.keys() <= upper.cells.keys()
    has_groups = any(len(upper.get_columns(column)) > 1 for column in upper.cells) and has_unnamed_columns
    if score is None or score <= 0:
        is_stub_filled = all(stub_column in row.cells for row in following_rows)
        is_stub_merged = stub_column in lower.cells and lacks_stub
        has_header_layout = has_unnamed_columns and lacks_stub and (is_stub_filled or is_stub_merged)
        if has_header_layout or (has_groups and is_lower_bold):
            return "subheader"
        return "header" if score is None and is_lower_bold and len(lower.cells) > 1 and not upper.bold_mask else "data"
    if len(lower.cells) == 1 and not lacks_stub:
        return "data"
    if (
        lacks_stub
        or has_groups
        or (has_unnamed_columns and (stub_column not in upper.cells or _has_duplicates(lower.cells)))
    ):
        return "subheader"
    labels = profile.list_labels(lower)
    if not labels or profile.has_repeated_text(lower):
        return "data"
    if is_lower_bold:
        return "subheader" if upper.is_bold and not has_unnamed_columns else "header"
    return _classify_label_row(upper, lower, labels, profile)


def _classify_label_row(upper: Row, lower: Row, labels: Sequence[str], profile: ColumnProfile) -> _RowRole:
    """Return the role of `lower`, which starts in the first column and has `labels` above columns of values."""
    if lower.cells.keys() - upper.cells.keys() or upper.cells.keys() - profile.columns - lower.cells.keys():
        return "header"
    is_stub_unit = lower.first_column in profile.shapes or lower.cells[lower.first_column][0] in "(["
    has_distinct_labels = len(set(labels)) > 1
    if all(map(_UNIT_PATTERN.fullmatch, labels)) and upper.cells[upper.first_column][0] != "#":
        has_symbols = any(not label.isalpha() or len(label) <= 2 for label in labels)
        return "subheader" if is_stub_unit or has_symbols or has_distinct_labels else "data"
    if _has_duplicates(upper.cells):
        return "subheader"
    if upper.is_bold or (len(labels) > 1 and not has_distinct_labels):
        return "data"
    is_upper_metadata = any(map(is_value, upper.cells.values())) or upper.cells[upper.first_column][0] == "#"
    if not has_distinct_labels:
        return "ambiguous"
    return "header" if is_upper_metadata else "subheader"


def _is_group_row(row: Row, header: Sequence[Row]) -> bool:
    """Return whether `row`, which precedes `header`, has labels for groups of its columns."""
    if header[0].follows_gap:
        return False
    stub_column = min(other.first_column for other in header)
    has_spans = any(len(row.get_columns(column)) > 1 for column in row.cells)
    if len(row.cells) == 1:
        return has_spans and row.first_column > stub_column
    has_gaps = max(row.cells) - row.first_column >= len(row.cells)
    return has_spans or (has_gaps and (row.first_column > stub_column or _has_duplicates(header[0].cells)))


def _has_duplicates(cells: dict[int, str]) -> bool:
    return len(set(cells.values())) < len(cells)


def _build_column_names(header: Sequence[Row]) -> dict[int, str]:
    levels = [
        {covered: text for column, text in row.cells.items() for covered in row.get_columns(column)} for row in header
    ]
    if not any(row.spans for row in header):
        for index in reversed(range(len(levels) - 1)):
            parent_starts = {column for row in header[:index] for column in row.cells}
            levels[index] = _extend_group_labels(levels[index], levels[index + 1], parent_starts)
    columns = sorted({column for level in levels for column in level})
    units = {}
    if len(header) > 1 and not _has_duplicates(levels[-2]) and all(map(_UNIT_PATTERN.fullmatch, levels[-1].values())):
        units = levels.pop()
    labels = merge_header_rows([[level.get(column, "") for column in columns] for level in levels])
    names = {}
    for column, label in zip(columns, labels, strict=True):
        unit = units.get(column, label)
        name = f"{label} ({unit.strip('()[]')})" if label and unit != label else unit
        names[column] = normalize_line(name).removesuffix(":")[:_MAX_COLUMN_NAME_LENGTH]
    for column in header[-1].cells:  # a group label may end within a merged cell below it
        for covered in header[-1].get_columns(column):
            if names[column].endswith(names[covered]):
                names[covered] = names[column]
    return names


def _extend_group_labels(labels: dict[int, str], sublabels: dict[int, str], parent_starts: set[int]) -> dict[int, str]:
    """Return `labels` with each one repeated over its group of `sublabels`, as if its cells were merged."""
    extended_labels = dict(labels)
    if groups := _find_repeated_groups(sublabels):
        group_labels = [[labels[column] for column in group if column in labels] for group in groups]
        if all(len(texts) == 1 for texts in group_labels):  # the label may be anywhere in its group
            for group, (text,) in zip(groups, group_labels, strict=True):
                extended_labels.update(dict.fromkeys(group, text))
            return extended_labels
    for previous, column in pairwise(sorted(sublabels)):
        if (
            column not in labels
            and column not in parent_starts
            and previous == column - 1
            and previous in extended_labels
        ):
            extended_labels[column] = extended_labels[previous]
    return extended_labels


def _find_repeated_groups(labels: dict[int, str]) -> list[list[int]]:
    """Return the columns of each repetition in `labels`, such as the two in "Min, Max, Min, Max"."""
    counts = Counter(labels.values())
    repeated_columns = [column for column in sorted(labels) if counts[labels[column]] > 1]
    groups: list[list[int]] = []
    for column in repeated_columns:
        if labels[column] == labels[repeated_columns[0]]:
            groups.append([])
        groups[-1].append(column)
    return groups
