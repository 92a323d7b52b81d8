"""Add detected tables to a document, as one record for each row."""

from collections.abc import Iterator, Mapping, Sequence

from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.tables.model import Row, Table
from scholiast.documents.tables.profiles import ColumnProfile, is_value
from scholiast.documents.tables.row_roles import classify_body_rows

_TITLE_LEVEL = 2  # the sheet's name has level 1
_SECTION_LEVEL = 3
_MAX_HEADING_LENGTH = 80
_MAX_LISTED_ITEM_COUNT = 8


def add_tables(builder: DocumentBuilder, tables: Sequence[Table], warning_prefix: str = "") -> None:
    """Add `tables` to `builder`, with a warning that starts with `warning_prefix` if column names are withheld."""
    has_several_tables = sum(table.layout == "named" for table in tables) > 1
    ambiguous_row_numbers: set[int] = set()
    for table in tables:
        title_row = _find_title_row(table) if has_several_tables else None
        for row in table.preamble:
            if row is title_row:
                _add_heading(builder, _TITLE_LEVEL, row)
            else:
                _add_unnamed_row(builder, row)
        if table.layout == "named":
            ambiguous_row_numbers.update(_add_named_rows(builder, table))
        else:
            for row in table.body:
                _add_unnamed_row(builder, row, is_key_value=table.layout == "key_value")
            if table.layout == "ambiguous":
                ambiguous_row_numbers.update(row.number for row in table.body)
        if title_row:
            builder.close_sections(_TITLE_LEVEL)
    builder.locator = ""
    if ambiguous_row_numbers:
        builder.add_warning(
            f"{warning_prefix}Rows that may not belong under a header, or do not fit it, are quoted without column "
            f"names: {format_row_numbers(sorted(ambiguous_row_numbers))}."
        )


def format_row_numbers(numbers: Sequence[int]) -> str:
    """Return the ascending `numbers` as ranges, such as "3, 7-9"."""
    ranges: list[list[int]] = []
    for number in numbers:
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    return format_item_list([str(first) if first == last else f"{first}-{last}" for first, last in ranges])


def format_item_list(items: Sequence[str]) -> str:
    """Return the first of `items`, separated by commas, and the number of the others."""
    text = ", ".join(items[:_MAX_LISTED_ITEM_COUNT])
    omitted_count = len(items) - _MAX_LISTED_ITEM_COUNT
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _find_title_row(table: Table) -> Row | None:
    """Return the first row of the last group of rows in the preamble, if it can be a heading."""
    if not table.preamble:
        return None
    row = next((row for row in reversed(table.preamble) if row.follows_gap), table.preamble[0])
    return row if _is_heading(row) else None


def _is_heading(row: Row) -> bool:
    text = row.cells[row.first_column]
    return len(row.cells) == 1 and len(text) <= _MAX_HEADING_LENGTH and not text.endswith(".")


def _add_heading(builder: DocumentBuilder, level: int, row: Row) -> None:
    builder.locator = f"row {row.number}"
    builder.add_heading(level, row.cells[row.first_column])


def _add_unnamed_row(builder: DocumentBuilder, row: Row, is_key_value: bool = False) -> None:
    builder.locator = f"row {row.number}"
    texts = list(row.cells.values())
    if len(texts) == 2 and (is_key_value or texts[0].endswith(":")):
        builder.add_record([(texts[0].rstrip(":："), texts[1])])
    else:
        builder.add_text("record" if len(texts) > 1 else "paragraph", " | ".join(texts))


def _add_named_rows(builder: DocumentBuilder, table: Table) -> list[int]:
    """Add the body of `table`, and return the numbers of the rows whose fields do not align with the header."""
    profile = ColumnProfile(table.body)
    stub_column = min(profile.columns | table.column_names.keys())  # it has the row labels
    classified_rows = list(zip(table.body, classify_body_rows(table, profile, stub_column), strict=True))
    unused_names = set(table.column_names.values())
    for row, role in classified_rows:
        if role == "record" and unused_names:
            unused_names -= {name for name, _ in _list_fields(row, table.column_names, stub_column, profile)}
    if unused_names:
        for row in table.header:
            _add_unnamed_row(builder, row)
    is_in_section = False
    previous_role = None
    for row, role in classified_rows:
        if is_in_section and row.follows_gap and previous_role != "section":
            builder.close_sections(_SECTION_LEVEL)
            is_in_section = False
        if role == "section" and _is_heading(row):
            _add_heading(builder, _SECTION_LEVEL, row)
            is_in_section = True
        elif role == "record":
            builder.locator = f"row {row.number}"
            builder.add_record(_list_fields(row, table.column_names, stub_column, profile))
        elif role != "repeated_header":
            _add_unnamed_row(builder, row)
        previous_role = role
    if is_in_section:
        builder.close_sections(_SECTION_LEVEL)
    return [row.number for row, role in classified_rows if role == "misaligned"]


def _list_fields(
    row: Row, names: Mapping[int, str], stub_column: int, profile: ColumnProfile
) -> Iterator[tuple[str, str]]:
    for column, text in row.cells.items():
        if column == row.first_column != stub_column and column in profile.shapes and not is_value(text):
            yield "", text  # the label of a total, beside its value
        elif row.spans and column in row.spans and column != stub_column:
            covered_names = dict.fromkeys(names[covered] for covered in row.get_columns(column) if covered in names)
            yield from ((name, text) for name in covered_names or [""])
        else:
            yield names.get(column, ""), text
