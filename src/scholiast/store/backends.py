"""Opening an expert's database with the backend that the home selects. Each backend is imported only if it is used."""

import uuid

from sqlalchemy import Connection

from scholiast.core.paths import Home, create_private_directory
from scholiast.store.database import SCHEMA_VERSION, Database
from scholiast.store.schema.common import id_sequence, metadata


def connect_database(home: Home, expert: str) -> Database:
    """Connect to the database of `expert` in `home`, without migrating it."""
    directory = home.get_expert_directory(expert)
    if home.database_url:
        from scholiast.store.postgres import PostgresDatabase

        return PostgresDatabase(directory, home.database_url, expert)
    from scholiast.store.sqlite import SqliteDatabase

    return SqliteDatabase(directory)


def open_database(home: Home, expert: str) -> Database:
    """Connect to the database of `expert` in `home`. Create it if it is new, and migrate it if it is outdated."""
    create_private_directory(home.get_expert_directory(expert))
    database = connect_database(home, expert)
    try:
        _upgrade_schema(database)
        database.record_identity()
    except BaseException:
        database.close()
        raise
    return database


def list_stored_experts(home: Home) -> list[str]:
    """Return the sorted names of the experts in `home` that have a database."""
    if home.database_url:
        from scholiast.store.postgres import list_experts_on_server

        return list_experts_on_server(home.path, home.database_url)
    return sorted(path.parent.name for path in home.path.glob("experts/[!.]*/expert.db"))


def _upgrade_schema(database: Database) -> None:
    with database.read() as connection:
        if database.check_schema_version(connection) == SCHEMA_VERSION:
            return
    with database.begin_migration() as connection:
        version = database.check_schema_version(connection)  # another process may have migrated it meanwhile
        if version is None and not database.is_shared:  # on PostgreSQL, the migrations also set collations
            create_current_schema(connection)
        elif version != SCHEMA_VERSION:
            from scholiast.store.migrations.runner import back_up_and_migrate

            back_up_and_migrate(database, connection, version)


def create_current_schema(connection: Connection) -> None:
    """Create the declared schema in an empty SQLite database, in a tenth of the time that the migrations take.

    The names of its foreign keys may differ from those in a migrated file, so no migration may rely on them.
    """
    metadata.create_all(connection, checkfirst=False)
    connection.execute(id_sequence.insert().values(store=uuid.uuid4().hex, last_id=0))
    connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
    connection.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", (SCHEMA_VERSION,))
