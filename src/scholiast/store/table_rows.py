"""Bulk reads and inserts of a table's rows, as the values that the database driver uses."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched
from typing import Any, NamedTuple

from sqlalchemy import JSON, ColumnElement, Connection, Row, Table, Text, cast, select

# One row can hold a whole book. "texts" is the name of `source_texts` before schema version 0011.
_LARGE_ROW_TABLES = ("source_texts", "texts", "upload_contents", "snapshots", "revisions", "delivery_files")
_STATEMENT_VALUE_COUNT = 12_000  # SQLite allows 32,766 parameters
_MAX_STATEMENT_BYTES = 2**22
_SELECT_NON_UNIQUE_INDEXES = (
    "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = ? AND sql LIKE 'CREATE INDEX %'"
)


class ValueBatch(NamedTuple):
    values: list[Any]  # the values of whole rows, concatenated
    byte_count: int  # their approximate size


def list_raw_columns(table: Table) -> list[ColumnElement[Any]]:
    """Return the columns of `table`, with JSON as text, which keeps a JSON `null` distinct from an SQL NULL."""
    return [cast(column, Text) if isinstance(column.type, JSON) else column for column in table.c]


def get_batch_size(table: Table) -> int:
    """Return the number of rows of `table` to read at once."""
    return 8 if table.name in _LARGE_ROW_TABLES else 1000


def iterate_row_batches(connection: Connection, table: Table) -> Iterator[Sequence[Row[Any]]]:
    """Yield the rows of `table` in batches, with the values of `list_raw_columns`."""
    query = select(*list_raw_columns(table)).execution_options(yield_per=get_batch_size(table))
    with connection.execute(query) as result:
        yield from result.partitions()


def copy_rows(source: Connection, target: Connection, table: Table) -> None:
    """Insert the rows of `table` that `source` sees into the empty `table` of `target`."""

    def iterate_value_batches() -> Iterator[ValueBatch]:
        for rows in iterate_row_batches(source, table):
            values = [value for row in rows for value in row]
            yield ValueBatch(values, sum(len(value) for value in values if isinstance(value, (str, bytes))))

    load_rows(target, table, iterate_value_batches())


def load_rows(connection: Connection, table: Table, batches: Iterable[ValueBatch]) -> None:
    """Insert `batches` into the empty `table`. This bypasses SQLAlchemy's types, which would encode JSON again."""
    column_names = ", ".join(f'"{column.name}"' for column in table.c)
    target = f'"{table.name}" ({column_names})'
    if connection.dialect.name == "postgresql":
        driver: Any = connection.connection.driver_connection
        with driver.cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for batch in batches:
                for row in batched(batch.values, len(table.c), strict=True):
                    copy.write_row(row)
        return
    # SQLite releases the GIL during a statement, so this thread prepares the next batch meanwhile.
    with _defer_indexes(connection, table), ThreadPoolExecutor(1) as executor:
        inserts = _create_inserts(target, len(table.c), batches)
        for _ in executor.map(lambda insert: connection.exec_driver_sql(*insert), inserts, buffersize=4):
            pass


def _create_inserts(target: str, column_count: int, batches: Iterable[ValueBatch]) -> Iterator[tuple[str, Any]]:
    """Yield statements with their parameters. Those with many rows all have one size, so SQLite compiles them once."""
    row_placeholder = f"({', '.join('?' * column_count)})"
    row_count = _STATEMENT_VALUE_COUNT // column_count
    value_count = row_count * column_count
    single_row_statement = f"INSERT INTO {target} VALUES {row_placeholder}"
    multi_row_statement = single_row_statement + f", {row_placeholder}" * (row_count - 1)
    pending_values: list[Any] = []
    pending_bytes = 0
    for batch in batches:
        pending_values += batch.values
        pending_bytes += batch.byte_count
        while len(pending_values) >= value_count:
            yield multi_row_statement, tuple(pending_values[:value_count])
            del pending_values[:value_count]
            pending_bytes = batch.byte_count  # the remaining values are all from this batch
        if pending_values and pending_bytes > _MAX_STATEMENT_BYTES:
            yield single_row_statement, list(batched(pending_values, column_count, strict=True))
            pending_values = []
            pending_bytes = 0
    if pending_values:
        yield single_row_statement, list(batched(pending_values, column_count, strict=True))


@contextmanager
def _defer_indexes(connection: Connection, table: Table) -> Iterator[None]:
    """One sort builds an index several times faster than inserts in random order. An error needs a rollback."""
    indexes = connection.exec_driver_sql(_SELECT_NON_UNIQUE_INDEXES, (table.name,)).all()
    for name, _ in indexes:
        connection.exec_driver_sql(f"DROP INDEX {connection.dialect.identifier_preparer.quote(name)}")
    yield
    for _, definition in indexes:
        connection.exec_driver_sql(definition)
