"""A larger SQLite page cache, for an operation that reads much of the database in random order."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

_CACHE_KIB = 32 * 1024


@contextmanager
def enlarge_page_cache(connection: Connection) -> Iterator[None]:
    """Enlarge the cache of `connection` during the block only, as each pooled connection would keep that memory."""
    if connection.dialect.name != "sqlite":
        yield
        return
    previous_size = connection.exec_driver_sql("PRAGMA cache_size").scalar_one()
    connection.exec_driver_sql(f"PRAGMA cache_size = -{_CACHE_KIB}")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA cache_size = {previous_size}")
