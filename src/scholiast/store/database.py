"""An expert's database and its transactions. The SQLite and PostgreSQL backends have their own modules."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, bindparam, inspect, text, update
from sqlalchemy.exc import DBAPIError, IntegrityError

from scholiast.core.errors import ScholiastError
from scholiast.store.schema.common import id_sequence, metadata

SCHEMA_VERSION = "0019"  # the newest migration, repeated here so that opening a current database does not need Alembic
_ALLOCATE_IDS = (
    update(id_sequence).values(last_id=id_sequence.c.last_id + bindparam("count")).returning(id_sequence.c.last_id)
)


class StoreError(ScholiastError):
    """The database itself failed, regardless of the operation."""


class Database(ABC):
    is_shared: bool  # whether several machines can use it
    _BEGIN_READ: str
    _BEGIN_WRITE: str

    def __init__(self, directory: Path, display_name: str, engine: Engine) -> None:
        self.directory = directory  # the expert's local directory, which holds the derived files
        self.display_name = display_name  # identifies the database in messages
        self._engine = engine

    def read(self) -> AbstractContextManager[Connection]:
        """Begin a read transaction, which sees a consistent snapshot and blocks no writer."""
        return self._begin_transaction(self._BEGIN_READ)

    def write(self) -> AbstractContextManager[Connection]:
        """Begin an atomic write transaction. Writers are serialized, so what one reads stays valid until it ends."""
        return self._begin_transaction(self._BEGIN_WRITE)

    def write_without_sync(self) -> AbstractContextManager[Connection]:
        """Like `write`. The commit survives a kill at once, and a power failure only after the next `write`."""
        return self.write()

    @contextmanager
    def begin_secure_delete(self) -> Iterator[Connection]:
        """Begin a write transaction after which no deleted data remains in free pages or in the journal."""
        with self.write() as connection:
            yield connection
        with self._begin_transaction("") as connection:
            self._erase_deleted_data(connection)

    @abstractmethod
    def begin_migration(self) -> AbstractContextManager[Connection]:
        """Begin a write transaction that requires no table to exist."""

    @abstractmethod
    def acquire_lock(self, name: str, wait: bool = False) -> AbstractContextManager[bool]:
        """Try to acquire the lock `name`, which all users of this database share, and yield whether it was acquired.

        If `wait` is true, block until the lock is free. The lock is released if its process dies.
        """

    def rename(self, new_name: str) -> None:
        """Rename the expert's database to `new_name`, and close it.

        The caller moves the expert's directory, which is all that a database file needs.
        """
        self.close()

    def drop(self) -> None:
        """Delete the expert's database, and close it.

        The caller deletes the expert's directory, which is all that a database file needs.
        """
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    def record_identity(self) -> None:  # noqa: B027 - only a server needs it
        """Record which schema is open, so that a later write can detect that it was replaced."""

    def check_integrity(self) -> list[str]:
        """Return a description of each structural error. This reads the whole database and changes nothing."""
        with self.read() as connection:
            missing_tables = set(metadata.tables) - set(inspect(connection).get_table_names())
            if self.check_schema_version(connection) != SCHEMA_VERSION:
                return []
        return [f"the table {name} is missing" for name in sorted(missing_tables)]

    def check_schema_version(self, connection: Connection) -> str | None:
        """Return the schema version that `connection` sees, or raise if it is newer than `SCHEMA_VERSION`."""
        version = get_schema_version(connection)
        if version and version > SCHEMA_VERSION:
            raise ScholiastError(f"{self.display_name} was written by a newer Scholiast. Upgrade to open it.")
        return version

    @abstractmethod
    def _erase_deleted_data(self, connection: Connection) -> None: ...

    @contextmanager
    def _begin_transaction(self, begin_statement: str) -> Iterator[Connection]:
        """With an empty `begin_statement`, the connection stays in autocommit mode."""
        try:
            with self._engine.begin() as connection:
                if begin_statement:
                    connection.exec_driver_sql(begin_statement)
                yield connection
        except IntegrityError:
            raise  # an error of the caller, not a failure of the database
        except (DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:  # COPY bypasses SQLAlchemy
            cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            message = f"The database {self.display_name} cannot be used: {cause}."
            if "disk" in cause.split():
                message += " Check that the disk has free space."
            raise StoreError(message) from error


def allocate_ids(connection: Connection, count: int) -> range:
    """Allocate `count` consecutive ids from the id sequence, in the write transaction of `connection`.

    Writers are serialized, so ids become visible in order. A reader that has seen every row up to one id can
    therefore synchronize by reading only the rows with greater ids.
    """
    last_id: int = connection.execute(_ALLOCATE_IDS, {"count": count}).scalar_one()
    return range(last_id - count + 1, last_id + 1)


def split_into_batches[T](items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Yield slices of at most `size` `items`, which is few enough to be the parameters of one statement."""
    return (items[start : start + size] for start in range(0, len(items), size))


def get_schema_version(connection: Connection) -> str | None:
    """Return the number of the last migration that was applied, or None for a new database."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()
