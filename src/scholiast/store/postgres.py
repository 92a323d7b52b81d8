"""The PostgreSQL backend, for teams: one schema for each expert, on a shared server."""

import hashlib
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, create_engine, event, func, select, text

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.extras import describe_missing_extra
from scholiast.store.database import Database, StoreError
from scholiast.store.schema.common import metadata

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.types.numeric import IntLoader
    from psycopg.types.string import StrDumperUnknown
except ImportError:
    raise ScholiastError(describe_missing_extra("SCHOLIAST_DATABASE_URL is set, and PostgreSQL", "postgres")) from None

_SCHEMA_PREFIX = "expert_"
_MAX_SCHEMA_NAME_BYTES = 63  # PostgreSQL silently truncates a longer name
_SNAPSHOT_TIMEOUT_SECONDS = 60
# With these keepalives, a client that disappears loses its locks within a minute, and a lost server is detected.
_CLIENT_PARAMETERS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_SET_SESSION_PARAMETERS = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3; SET jit = off; "
    "SET idle_in_transaction_session_timeout = 0"  # `acquire_lock` holds an idle transaction
)
_SELECT_SCHEMA_ID = text("SELECT oid FROM pg_namespace WHERE nspname = current_schema()")
_SELECT_OWNS_ALL_TABLES = text(
    "SELECT bool_and(pg_has_role(tableowner, 'USAGE')) FROM pg_tables WHERE schemaname = current_schema()"
)
_SELECT_HAS_OLDER_SNAPSHOT = text(
    "SELECT pg_snapshot_xmin(pg_current_snapshot()) < CAST(:xid AS xid8) OR EXISTS (SELECT FROM pg_stat_activity "
    "WHERE datname = current_database() AND age(backend_xmin) > age(CAST(CAST(:xid AS xid8) AS xid)))"
)


class _NulReplacingDumper(StrDumperUnknown):
    """PostgreSQL's text type cannot store NUL. It is replaced with one character, so offsets stay valid."""

    def dump(self, obj: str) -> Any:
        return obj.replace("\0", "\ufffd").encode()


class PostgresDatabase(Database):
    is_shared = True
    _BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    # "clock" is the SQL name of `id_sequence`.
    _BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; LOCK TABLE clock IN EXCLUSIVE MODE"  # does not block reads

    def __init__(self, directory: Path, url: str, expert: str) -> None:
        self._schema = _get_schema_name(expert)
        parameters = parse_connection_url(url)
        arguments = {**parameters, "autocommit": True, "client_encoding": "utf8"}
        engine = create_engine("postgresql+psycopg://", connect_args=arguments, max_overflow=-1, pool_pre_ping=True)
        event.listen(engine, "connect", self._configure_connection, insert=True)
        super().__init__(directory, _describe_server(parameters), engine)
        self._schema_id: int | None = None

    def record_identity(self) -> None:
        with self.read() as connection:
            self._schema_id = connection.scalar(_SELECT_SCHEMA_ID)

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A server restart releases the expert's lock, so another expert's schema can have this name by now."""
        with super().write() as connection:
            self._verify_schema(connection)
            yield connection

    def write_without_lock(self) -> AbstractContextManager[Connection]:
        """Begin a write transaction that does not wait for other writers. It must not allocate ids."""
        return self._begin_transaction("BEGIN ISOLATION LEVEL READ COMMITTED")

    def _verify_schema(self, connection: Connection) -> None:
        if self._schema_id is not None and connection.scalar(_SELECT_SCHEMA_ID) != self._schema_id:
            name = self._schema.removeprefix(_SCHEMA_PREFIX)
            raise StoreError(f"The expert {name} was removed, renamed or replaced after it was opened. Open it again.")

    def is_replaced(self) -> bool:
        """Return whether the schema that was opened no longer has this expert's name."""
        with self.read() as connection:
            return bool(connection.scalar(_SELECT_SCHEMA_ID) != self._schema_id)

    @contextmanager
    def acquire_lock(self, name: str, wait: bool = False) -> Iterator[bool]:
        """The lock belongs to a transaction, which must not keep a snapshot, because that would block vacuuming."""
        key = _compute_lock_key(self._schema, name)
        with ExitStack() as transaction:
            connection = transaction.enter_context(self.write_without_lock())
            lock_call = func.pg_advisory_xact_lock(key) if wait else func.pg_try_advisory_xact_lock(key)
            is_acquired = connection.scalar(select(lock_call)) is not False
            # The server keeps the snapshot of an extended-protocol query until it receives a simple-protocol query.
            connection.exec_driver_sql("SELECT 1; SELECT 1")
            lock_transaction = transaction.pop_all()
        try:
            yield is_acquired
        finally:
            with suppress(StoreError):  # a lost connection has released the lock already
                lock_transaction.close()

    def rename(self, new_name: str) -> None:
        with closing(self), self.write() as connection:
            connection.exec_driver_sql(f'ALTER SCHEMA "{self._schema}" RENAME TO "{_get_schema_name(new_name)}"')

    def drop(self) -> None:
        with closing(self), self.write() as connection:
            connection.exec_driver_sql(f'DROP SCHEMA "{self._schema}" CASCADE')

    def quarantine_schema(self, connection: Connection) -> str:
        """Rename the schema and create an empty one, in the transaction of `connection`. Return the new name."""
        quarantine_name = f"damaged_{self._schema[:40]}_{secrets.token_hex(4)}"
        connection.exec_driver_sql(f'ALTER SCHEMA "{self._schema}" RENAME TO "{quarantine_name}"')
        connection.exec_driver_sql(f'CREATE SCHEMA "{self._schema}"')
        return f"the schema {quarantine_name}"

    @contextmanager
    def begin_migration(self) -> Iterator[Connection]:
        with self.acquire_lock(".migration", wait=True), self._begin_transaction("BEGIN") as connection:
            if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
                raise ScholiastError(
                    f"The database {self.display_name} is in {encoding}. Create one with --encoding=UTF8."
                )
            connection.exec_driver_sql(f'CREATE SCHEMA IF NOT EXISTS "{self._schema}"')
            if connection.scalar(select(func.to_regclass("clock"))):
                connection.exec_driver_sql("LOCK TABLE clock IN EXCLUSIVE MODE")
            yield connection

    def _erase_deleted_data(self, connection: Connection) -> None:
        """Only a superuser can recycle the write-ahead log. For any other user, it can keep the deleted data."""
        if not connection.scalar(_SELECT_OWNS_ALL_TABLES):  # VACUUM would skip the other tables with only a warning
            raise ScholiastError("The data is deleted, but stays on disk until the tables' owner runs VACUUM FULL.")
        transaction_id = connection.scalar(text("SELECT pg_current_xact_id()::text"))
        deadline = time.monotonic() + _SNAPSHOT_TIMEOUT_SECONDS
        while connection.scalar(_SELECT_HAS_OLDER_SNAPSHOT, {"xid": transaction_id}):
            if time.monotonic() > deadline:
                raise ScholiastError(
                    "The data is deleted, but an open transaction keeps it on disk. Run VACUUM FULL later."
                )
            time.sleep(0.05)
        connection.exec_driver_sql("VACUUM (FULL, ANALYZE) " + ", ".join(f'"{name}"' for name in metadata.tables))
        if connection.scalar(text("SHOW is_superuser")) == "on":
            connection.execute(select(func.pg_switch_wal()))
            connection.exec_driver_sql("CHECKPOINT")

    def _configure_connection(self, connection: psycopg.Connection[Any], connection_record: Any) -> None:
        connection.adapters.register_dumper(str, _NulReplacingDumper)
        connection.adapters.register_loader("numeric", IntLoader)  # the type of a sum of integers
        connection.execute(f'SET search_path = "{self._schema}"; {_SET_SESSION_PARAMETERS}')


def parse_connection_url(url: str) -> dict[str, Any]:
    """Parse `url`, which is any libpq connection string. libpq's error is omitted, as it can quote the password."""
    try:
        return {**_CLIENT_PARAMETERS, **conninfo_to_dict(re.sub(r"^(postgres\w*)\+\w+://", r"\1://", url))}
    except psycopg.ProgrammingError:
        raise MisuseError("SCHOLIAST_DATABASE_URL is not of the form postgresql://USER:PASSWORD@HOST/NAME.") from None


def list_experts_on_server(directory: Path, url: str) -> list[str]:
    """Return the sorted names of the experts in the database at `url`."""
    query = text("SELECT schemaname FROM pg_tables WHERE tablename = 'clock' AND starts_with(schemaname, :prefix)")
    with closing(PostgresDatabase(directory, url, "")) as server, server.read() as connection:
        return sorted(
            name.removeprefix(_SCHEMA_PREFIX) for name in connection.scalars(query, {"prefix": _SCHEMA_PREFIX})
        )


@contextmanager
def acquire_schema_lock(url: str, expert: str, exclusive: bool) -> Iterator[bool]:
    """Lock `expert` on a dedicated connection. A shared request blocks, and an exclusive one yields False instead."""
    parameters = parse_connection_url(url)
    key = _compute_lock_key(_get_schema_name(expert), ".expert")
    lock_function = "pg_try_advisory_lock" if exclusive else "pg_advisory_lock_shared"
    with ExitStack() as resources:
        try:
            connection = resources.enter_context(closing(psycopg.connect(**parameters, autocommit=True)))
            connection.execute(_SET_SESSION_PARAMETERS)
            row = connection.execute(f"SELECT {lock_function}(%s)", [key]).fetchone()
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise StoreError(f"The database {_describe_server(parameters)} cannot be used: {cause}.") from error
        yield row != (False,)


def _compute_lock_key(schema: str, name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{schema} {name}".encode()).digest()[:8], signed=True)


def _describe_server(parameters: dict[str, Any]) -> str:
    return f"{parameters.get('dbname', '')} on {parameters.get('host', 'this machine')}".strip()


def _get_schema_name(expert: str) -> str:
    if len(_SCHEMA_PREFIX + expert) > _MAX_SCHEMA_NAME_BYTES:
        max_length = _MAX_SCHEMA_NAME_BYTES - len(_SCHEMA_PREFIX)
        raise MisuseError(f"On PostgreSQL, an expert's name can have {max_length} characters. Shorten {expert!r}.")
    return _SCHEMA_PREFIX + expert
