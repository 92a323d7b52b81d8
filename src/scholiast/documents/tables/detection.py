"""Find the boundaries of the tables in a worksheet or a CSV file."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from scholiast.documents.tables.headers import MAX_HEADER_ROW_COUNT, parse_table
from scholiast.documents.tables.model import Row, Table
from scholiast.documents.tables.profiles import (
    SAMPLE_ROW_COUNT,
    ColumnProfile,
    compute_shape,
    is_placeholder,
    is_value,
    is_year_header,
)

type _Relation = Literal["continuation", "note", "new_table", "ambiguous"]


@dataclass
class _Segment:
    """Rows without a possible table boundary between them: any single-cell `titles`, and then wider `rows`."""

    titles: list[Row] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    @property
    def follows_gap(self) -> bool:
        return any(row.follows_gap for row in (*self.titles, *self.rows[:1]))


def find_tables(rows: Sequence[Row]) -> list[Table]:
    """Return the tables in `rows`, which are in ascending order. Every cell is in exactly one table."""
    tables = []
    for region in _split_columns(_mark_gaps(rows)):
        for table in _split_rows(region):
            # Tables that are side by side may be below a wider one, which hides the empty column between them.
            parts = _split_columns([*table.preamble, *table.header, *table.body])
            tables += [table] if len(parts) == 1 else [nested for part in parts for nested in _split_rows(part)]
    return tables


def _mark_gaps(rows: Sequence[Row]) -> list[Row]:
    """Return the `rows` that have cells, with `follows_gap` set."""
    # CSV that was written in text mode on Windows has an empty line after every row.
    is_double_spaced = len(rows) > 2 and all(second.number - first.number > 1 for first, second in pairwise(rows))
    step = 2 if is_double_spaced else 1
    visible_rows = []
    previous_number = 0
    has_gap = False
    for row in rows:
        has_gap = has_gap or row.number > previous_number + step
        previous_number = row.number
        if row.cells:
            row.follows_gap = has_gap
            visible_rows.append(row)
            has_gap = False
    return visible_rows


def _split_columns(rows: list[Row]) -> list[list[Row]]:
    """Split `rows` at each empty column that separates two tables, rather than two columns of one table."""
    columns: set[int] = set()
    for row in rows:
        if len(row.cells) > 1:
            columns.update(row.cells)
    runs: list[list[int]] = []
    for column in sorted(columns):
        if column - 1 not in columns:
            runs.append([])
        runs[-1].append(column)
    if len(runs) < 2:
        return [rows]
    texts_by_column = defaultdict(list)
    for row in rows:
        for column, text in row.cells.items():
            texts_by_column[column].append(text)
    start_columns = [0]
    left_column_count = len(runs[0])
    for run in runs[1:]:
        texts = texts_by_column[run[0]]
        has_row_labels = 2 * sum(is_value(text) or is_placeholder(text) for text in texts) < len(texts) - 1
        has_same_heading = texts[0] == texts_by_column[runs[0][0]][0]
        has_unlabelled_rows = len(runs) == 2 and len(texts) > len(texts_by_column[runs[0][0]]) + 2
        if left_column_count > 1 and len(run) > 1 and (has_row_labels or has_same_heading or has_unlabelled_rows):
            start_columns.append(run[0])
            left_column_count = 0
        left_column_count += len(run)
    return _partition_rows(rows, start_columns) if len(start_columns) > 1 else [rows]


def _partition_rows(rows: Sequence[Row], start_columns: Sequence[int]) -> list[list[Row]]:
    parts: list[list[Row]] = [[] for _ in start_columns]
    last_row_indexes: dict[int, int] = {}
    for row_index, row in enumerate(rows):
        cells_by_part: dict[int, dict[int, str]] = defaultdict(dict)
        for column, text in row.cells.items():
            cells_by_part[bisect_right(start_columns, column) - 1][column] = text
        for part_index, cells in cells_by_part.items():
            follows_gap = row.follows_gap or last_row_indexes.get(part_index) != row_index - 1
            parts[part_index].append(replace(row, cells=cells, field_count=0, follows_gap=follows_gap))
            last_row_indexes[part_index] = row_index
    return parts


def _split_rows(rows: Sequence[Row]) -> list[Table]:
    tables: list[Table] = []
    profile = ColumnProfile([])
    for segment in _join_detached_headers(_split_segments(rows)):
        segment_rows = segment.titles + segment.rows
        relation = _classify_segment(tables[-1], profile, segment) if tables else "new_table"
        if relation == "new_table":
            if tables and _is_metadata(tables[-1], segment):
                metadata = tables.pop()
                tables.append(Table("key_value", metadata.preamble, metadata.header + metadata.body))
            table = parse_table(segment_rows)
            if tables and _has_competing_header(table, tables[-1]):
                table = Table("key_value", table.preamble, table.header + table.body)
            tables.append(table)
        elif relation == "ambiguous":
            tables.append(Table("ambiguous", segment.titles, segment.rows))
        else:
            tables[-1].body += segment_rows
        if relation == "note":
            tables[-1].note_row_numbers.update(row.number for row in segment_rows)
        elif relation != "continuation" or len(tables[-1].body) - len(segment_rows) < SAMPLE_ROW_COUNT:
            profile = ColumnProfile(tables[-1].body)
    return tables


def _has_competing_header(table: Table, previous_table: Table) -> bool:
    """Return whether `previous_table` is one pair that is as probably the header of `table` as its first row is."""
    if table.layout != "named" or table.preamble or table.header[0].is_bold or len(table.column_names) != 2:
        return False
    if previous_table.layout != "unnamed" or len(previous_table.body) != 1:
        return False
    cells = previous_table.body[0].cells
    has_values = any(map(is_value, cells.values())) or bool(ColumnProfile(table.body).shapes)
    return cells.keys() == table.column_names.keys() and not has_values


def _split_segments(rows: Sequence[Row]) -> Iterator[_Segment]:
    segment = _Segment()
    for row in rows:
        is_title = len(row.cells) == 1
        if segment.rows and (is_title or row.follows_gap or _is_possible_header(row, segment.rows)):
            yield segment
            segment = _Segment()
        (segment.titles if is_title else segment.rows).append(row)
    if segment.titles or segment.rows:
        yield segment


def _is_possible_header(row: Row, previous_rows: Sequence[Row]) -> bool:
    """Return whether `row` has only text, of which some is below a value, or is the first bold row after data."""
    previous = previous_rows[-1]
    if row.is_bold and not previous.is_bold:
        return True
    if len(previous_rows) > 1 and is_year_header(row.cells.values()):
        return not is_year_header(previous.cells.values())
    if any(map(is_value, row.cells.values())) or (row.cells.keys() == previous.cells.keys() and len(row.cells) == 2):
        return False
    is_subheader = len(previous_rows) < MAX_HEADER_ROW_COUNT and (
        previous.is_bold or len(previous_rows) == 1 or previous.first_column != previous_rows[0].first_column
    )
    return not is_subheader and any(is_value(previous.cells.get(column, "")) for column in row.cells)


def _join_detached_headers(segments: Iterable[_Segment]) -> Iterator[_Segment]:
    """Join each segment that is only a header with its data, from which an empty row or a title separates it."""
    previous = None
    for segment in segments:
        if previous and _is_detached_header(previous.rows, segment):
            previous.rows += segment.titles + segment.rows
            continue
        if previous:
            yield previous
        previous = segment
    if previous:
        yield previous


def _is_detached_header(rows: Sequence[Row], segment: _Segment) -> bool:
    if not segment.rows or len(rows) > MAX_HEADER_ROW_COUNT:
        return False
    if len(rows) > 1 and all(row.cells.keys() == rows[0].cells.keys() and not row.is_bold for row in rows):
        return False
    first_row = segment.rows[0]
    if not first_row.cells.keys() - {first_row.first_column} <= {column for row in rows for column in row.cells}:
        return False
    profile = ColumnProfile(segment.rows)
    if not profile.shapes:
        names_all_columns = len(rows[0].cells) > 2 and rows[0].cells.keys() >= profile.columns
        is_header_distinct = rows[0].is_bold or not segment.follows_gap or len(segment.rows) == 1 or names_all_columns
        has_only_text = not any(map(is_value, rows[0].cells.values()))
        return len(rows) == 1 and has_only_text and is_header_distinct and not first_row.is_bold
    return not _has_own_header(segment) and all((profile.score_header(row) or 0) > 0 for row in rows)


def _has_own_header(segment: _Segment) -> bool:
    return (ColumnProfile(segment.rows[1 : SAMPLE_ROW_COUNT + 1]).score_header(segment.rows[0]) or 0) > 0


def _has_bold_header(segment: _Segment) -> bool:
    return segment.rows[0].is_bold and not all(row.is_bold for row in segment.rows)


def _has_sections(table: Table) -> bool:
    return bool(table.body) and len(table.body[0].cells) == 1


def _classify_segment(table: Table, profile: ColumnProfile, segment: _Segment) -> _Relation:
    """Return how `segment` relates to the preceding `table`, whose body has `profile`."""
    if not segment.rows:
        return "note" if segment.follows_gap else "continuation"
    first_row = segment.rows[0]
    if table.layout != "named":
        has_header = _has_own_header(segment) or _has_bold_header(segment)
        has_same_columns = first_row.cells.keys() == profile.columns
        is_adjacent = not segment.follows_gap and not segment.titles and first_row.cells.keys() <= profile.columns
        is_continued = is_adjacent or (has_same_columns and table.layout != "key_value" and len(table.body) > 2)
        return "continuation" if is_continued and not has_header else "new_table"
    if first_row.cells == table.header[0].cells:
        return "new_table"
    score = profile.score_header(first_row)
    if score is None:
        return _classify_text_segment(table, profile, segment)
    if score > 0:
        return _classify_label_segment(table, profile, segment)
    if not segment.follows_gap and not segment.titles:
        return "continuation"
    if _has_bold_header(segment) and not any(row.is_bold for row in table.body[:2]):
        return "ambiguous"
    if not segment.follows_gap:
        return "continuation"
    columns = {column for row in segment.rows for column in row.cells}
    table_columns = sorted(profile.columns | table.column_names.keys())
    if not first_row.cells.keys() <= set(table_columns):
        return "new_table"
    is_pair_list = columns == set(table_columns[:2])  # such as a tax rate under a price list
    if is_pair_list and (len(profile.columns) > 2 or (segment.titles and not _has_sections(table))):
        return "note"
    return "continuation" if score < 0 else "note"


def _classify_label_segment(table: Table, profile: ColumnProfile, segment: _Segment) -> _Relation:
    """Classify a `segment` whose first row does not match the value columns of `table`."""
    first_row = segment.rows[0]
    if len(segment.rows) == 1 or _is_footer(profile, segment):
        return "note" if segment.follows_gap else "continuation"
    body_profile = ColumnProfile(segment.rows[1 : SAMPLE_ROW_COUNT + 1])
    has_same_layout = (
        profile.has_same_types(body_profile) and body_profile.columns <= table.column_names.keys() | profile.columns
    )
    labels = profile.list_labels(first_row)
    if has_same_layout and _is_data_row(first_row, labels, table, profile):
        return "continuation"
    is_subtotal = labels == [first_row.cells[first_row.first_column]] and any(
        map(is_placeholder, first_row.cells.values())
    )
    if has_same_layout and is_subtotal:
        return "continuation"
    if _has_bold_header(segment):
        return "new_table"
    has_shared_name = bool(first_row.cells.items() & table.header[-1].cells.items())
    if segment.follows_gap or has_shared_name:
        return "new_table"
    if not has_same_layout and _has_own_header(segment):
        return "new_table"
    if segment.titles and (len(labels) != 1 or table.preamble):
        return "new_table"
    if not labels and is_year_header(table.header[0].cells.values()):
        return "new_table"
    if len(labels) > 1 and _is_metadata(table, segment):
        return "new_table"
    return "ambiguous" if len(labels) > 1 or (segment.titles and not _has_sections(table)) else "continuation"


def _is_data_row(row: Row, labels: Sequence[str], table: Table, profile: ColumnProfile) -> bool:
    """Return whether the `labels` of `row` are substitutes for values, such as "closed", and not column names."""
    header = table.header[0]
    has_other_case = all(label[0].islower() for label in labels) and all(
        text[0].isupper() for text in header.cells.values()
    )
    has_equal_labels = len(labels) > 1 and len(set(labels)) == 1
    has_other_weight = header.is_bold and not row.bold_mask and not row.follows_gap
    return bool(labels) and (has_other_case or has_equal_labels or has_other_weight or profile.has_repeated_text(row))


def _classify_text_segment(table: Table, profile: ColumnProfile, segment: _Segment) -> _Relation:
    """Classify a `segment` whose first row has no cell in a value column of `table`."""
    first_row = segment.rows[0]
    is_adjacent = not segment.follows_gap and not segment.titles
    if _has_bold_header(segment):
        if not is_adjacent or _has_own_header(segment):
            return "new_table"
        return "continuation" if profile.has_repeated_text(first_row) else "ambiguous"  # it may be a highlighted record
    if is_adjacent:
        return "continuation"
    table_columns = profile.columns | table.column_names.keys()
    if not first_row.cells.keys() <= table_columns or (
        _has_own_header(segment) and not profile.has_repeated_text(first_row)
    ):
        return "new_table"
    if not segment.follows_gap or profile.has_repeated_text(first_row):
        return "continuation"
    has_all_columns = any(len(row.cells) >= len(profile.columns) for row in segment.rows)
    if has_all_columns and not segment.titles and _resembles_body(table, profile, segment):
        return "continuation"
    if len(segment.rows) == 1:
        return "continuation" if has_all_columns and len(first_row.cells) > 2 else "note"
    if _is_footer(profile, segment):
        return "note"
    if has_all_columns and (table.header[0].is_bold or (segment.titles and _has_sections(table))):
        return "continuation"
    return "new_table" if not has_all_columns or (segment.titles and table.preamble) else "ambiguous"


def _resembles_body(table: Table, profile: ColumnProfile, segment: _Segment) -> bool:
    """Return whether the first row of `segment` has the text styles of the body of `table`, and its header does not."""
    first_row, header = segment.rows[0], table.header[-1]
    if set(first_row.cells.values()) & set(header.cells.values()):
        return False
    distinctive_columns = header.cells.keys() - profile.list_matching_columns(header)
    if not distinctive_columns:
        return False
    # The header of another table can match by chance, but its records then seldom do.
    return all(distinctive_columns <= set(profile.list_matching_columns(row)) for row in segment.rows[:2])


def _is_metadata(table: Table, next_segment: _Segment) -> bool:
    """Return whether the named `table` is more probably a preamble of the table in `next_segment`."""
    if table.layout != "named" or table.header[0].is_bold or len(table.body) > SAMPLE_ROW_COUNT:
        return False
    shapes = {compute_shape(text) for row in table.body for text in row.cells.values()}
    has_numbers = any(shape.strip("$€£¥%a") == "9" for shape in shapes)
    if len(table.column_names) == 2 and len(next_segment.rows[0].cells) > 2 and not has_numbers:
        return True
    return len(table.body) == 1 and not has_numbers


def _is_footer(profile: ColumnProfile, segment: _Segment) -> bool:
    """Return whether `segment` is more probably pairs such as "Prepared by, Ana" below a table with `profile`."""
    if not segment.follows_gap or len(profile.columns) <= 2 or any(len(row.cells) > 2 for row in segment.rows):
        return False
    return (
        not segment.titles
        and not _has_bold_header(segment)
        and (len(segment.rows) <= 2 or not _has_own_header(segment))
    )
