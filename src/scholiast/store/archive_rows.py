"""The encoding of a table in a backup archive: one JSON array for each row, with bytes in base64."""

import binascii
import io
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    JSON,
    Boolean,
    ColumnElement,
    Connection,
    Integer,
    LargeBinary,
    String,
    Table,
    bindparam,
    case,
    func,
    literal_column,
    select,
)

from scholiast.store.schema.team import members
from scholiast.store.table_rows import ValueBatch, get_batch_size, iterate_row_batches, list_raw_columns

MAX_ROW_BYTES = 2**29
_CHUNK_BYTES = 2**18
_MIN_ROWID = -(2**63)


def list_binary_column_indexes(table: Table) -> list[int]:
    return [index for index, column in enumerate(table.c) if isinstance(column.type, LargeBinary)]


def encode_rows(connection: Connection, table: Table) -> Iterator[bytes]:
    """Yield the lines for the rows of `table`, in chunks of whole lines. `members` is always written as empty."""
    if table.name == members.name:
        return
    # SQLite encodes five times faster than Python, but it has no base64, and older versions round floats.
    has_exact_encoding = all(isinstance(column.type, (Integer, String, JSON, Boolean)) for column in table.c)
    if connection.dialect.name == "sqlite" and has_exact_encoding:
        yield from _encode_rows_in_sqlite(connection, table)
    else:
        yield from _encode_rows_in_python(connection, table)


def read_line_chunks(file: io.BufferedIOBase) -> Iterator[bytes]:
    """Yield the content of `file` in chunks of whole lines. A line of more than `MAX_ROW_BYTES` is cut."""
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk + file.readline(MAX_ROW_BYTES)


def decode_rows(table: Table, lines: bytes) -> ValueBatch:
    """Return the values in `lines`, or raise `ValueError` if they are not rows of `table`."""
    # JSON has no line end inside a string, so this joins the rows into one array, which halves the time to parse them.
    values = from_json(lines.replace(b"]\n[", b","), cache_strings=False)
    column_count = len(table.c)
    is_flat_array = isinstance(values, list) and {list, dict}.isdisjoint(map(type, values))
    if not is_flat_array or len(values) != column_count * lines.count(b"\n") or table.name == members.name:
        raise ValueError(f"a row does not fit the table {table.name}")
    for index in list_binary_column_indexes(table):
        values[index::column_count] = [
            None if text is None else binascii.a2b_base64(text) for text in values[index::column_count]
        ]
    return ValueBatch(values, len(lines))


def _encode_rows_in_python(connection: Connection, table: Table) -> Iterator[bytes]:
    binary_indexes = list_binary_column_indexes(table)
    for rows in iterate_row_batches(connection, table):
        values_by_column: list[Sequence[Any]] = list(zip(*rows, strict=True))
        for index in binary_indexes:
            values_by_column[index] = [
                None if data is None else binascii.b2a_base64(data, newline=False) for data in values_by_column[index]
            ]
        yield b"\n".join([*map(to_json, zip(*values_by_column, strict=True)), b""])


def _encode_rows_in_sqlite(connection: Connection, table: Table) -> Iterator[bytes]:
    rowid = literal_column("rowid", Integer)
    line = func.json_array(*map(_convert_boolean, list_raw_columns(table)))
    batch = (
        select(rowid.label("id"), line.label("line"))
        .where(rowid >= bindparam("first_rowid"))
        .order_by(rowid)
        .limit(get_batch_size(table))
        .subquery()
    )
    query = select(func.max(batch.c.id), func.group_concat(batch.c.line, "\n"))
    first_rowid = _MIN_ROWID
    while True:
        last_rowid, lines = connection.execute(query, {"first_rowid": first_rowid}).one()
        if last_rowid is None:
            return
        yield f"{lines}\n".encode()
        first_rowid = last_rowid + 1


def _convert_boolean(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """SQLite stores a boolean as an integer, and the archive has `true` or `false`."""
    if not isinstance(column.type, Boolean):
        return column
    return func.json(case((column, "true"), (~column, "false")))
