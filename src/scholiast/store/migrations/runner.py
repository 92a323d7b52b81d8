"""Running the Alembic migrations in `versions/`."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from scholiast.core.errors import ScholiastError
from scholiast.store.backup import insert_backup_record, write_archive
from scholiast.store.database import Database


def back_up_and_migrate(database: Database, connection: Connection, from_version: str | None) -> None:
    """Back up `database`, and migrate it to the newest schema version in the transaction of `connection`.

    `from_version` is None for a new database, which needs no backup.
    """
    backup = None
    if from_version:
        try:
            backup = write_archive(database, connection, name_suffix=f"-format-{from_version}")
        except (ScholiastError, OSError) as error:
            raise ScholiastError(
                f"{database.display_name} was not migrated, since it must be backed up first. {error}"
            ) from error
    run_migrations(connection)
    if backup:
        insert_backup_record(connection, backup)


def run_migrations(connection: Connection, to_version: str = "head") -> None:
    """Apply the migrations up to `to_version`, in the transaction of `connection`."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, to_version)
