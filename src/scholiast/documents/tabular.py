"""The CSV and TSV reader: one record for each row, with field names from the header."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.decoding import decode_text, strip_code_fence
from scholiast.documents.document import Document
from scholiast.documents.registry import MAX_TEXT_BYTES
from scholiast.documents.tables.detection import find_tables
from scholiast.documents.tables.model import Row
from scholiast.documents.tables.rendering import add_tables

# This limit is global to the process, and its default is too small for a cell that contains an article.
csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))

# In order of precedence for a tie, because commas also occur in numbers and prose.
_DELIMITERS = "\t;,|"
_DELIMITER_DECLARATION_PATTERN = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
_DECIMAL_COMMA_PATTERN = re.compile(r"(?<=\d),(?=\d)")
_TEXT_FORMULA_PATTERN = re.compile(r'="([^"]*)"')  # exports write ="007" so that Excel keeps the zeros
_SAMPLE_CHARACTERS = 200_000
_SAMPLE_ROW_COUNT = 100


def read_delimited(data: bytes) -> Document:
    """Parse `data` as delimited text. The first row above the first table is the title."""
    tables = find_tables(_parse_delimited_text(strip_code_fence(decode_text(data))))
    builder = DocumentBuilder()
    add_tables(builder, tables)
    title = " ".join(tables[0].preamble[0].cells.values()) if tables and tables[0].preamble else ""
    # The title of one of several tables does not describe the others.
    has_title = title[:1].isalnum() and all(block.kind != "heading" for block in builder.blocks[:1])
    return builder.build_document(title if has_title else "")


def parse_delimited_rows(text: str) -> list[list[str]]:
    """Return the fields of each non-empty row of `text`."""
    return [[row.cells.get(column, "") for column in range(row.field_count)] for row in _parse_delimited_text(text)]


def _parse_delimited_text(text: str) -> list[Row]:
    """Return the non-empty rows of `text`, using the delimiter that it declares or else the detected one."""
    if declaration := _DELIMITER_DECLARATION_PATTERN.match(text):
        delimiter = declaration[1]
        text = "\n" + text[declaration.end() :]  # keeps the file's line numbers
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(text, candidate))
    try:
        return _parse_rows(text, delimiter, is_quoted=True)
    except ScholiastError:
        if delimiter != "\t":
            raise
        return _parse_rows(text, delimiter, is_quoted=False)  # most programs do not quote TSV


def _score_delimiter(text: str, delimiter: str) -> float:
    """Return the number of sample rows that `delimiter` splits, counting those of the commonest width twice."""
    lines = io.StringIO(text[:_SAMPLE_CHARACTERS]).readlines()
    if delimiter == ",":
        lines = [_DECIMAL_COMMA_PATTERN.sub(".", line) if ";" in line or "\t" in line else line for line in lines]
    rows = islice(csv.reader(lines, delimiter=delimiter), _SAMPLE_ROW_COUNT)
    row_counts_by_width = Counter(len(row) for row in rows if len(row) > 1)
    if row_counts_by_width:
        return row_counts_by_width.total() + max(row_counts_by_width.values())
    # If no delimiter occurs, the comma wins: the file has one column, which may be quoted as in CSV.
    return 0.5 if delimiter == "," else 0


def _parse_rows(text: str, delimiter: str, *, is_quoted: bool) -> list[Row]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != " ",
        strict=True,
    )
    has_text_formulas = '="' in text
    rows = []
    next_line_number = 1
    try:
        for number, fields in enumerate(reader, start=1):
            next_line_number = reader.line_num + 1
            if has_text_formulas:
                fields = [match[1] if (match := _TEXT_FORMULA_PATTERN.fullmatch(field)) else field for field in fields]
            if cells := {column: cell for column, field in enumerate(fields) if (cell := field.strip())}:
                rows.append(Row(number, cells, field_count=len(fields)))
    except csv.Error as error:
        raise ScholiastError(
            f"The row at line {next_line_number} has an unbalanced quotation mark. "
            "Close it, or double it inside a cell."
        ) from error
    return rows
