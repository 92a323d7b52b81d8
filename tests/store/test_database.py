import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from scholiast import Expert, ScholiastError
from scholiast.core.paths import Home
from scholiast.store.backends import connect_database, open_database
from scholiast.store.database import SCHEMA_VERSION, allocate_ids
from scholiast.store.migrations.runner import run_migrations
from scholiast.store.schema.common import metadata


@pytest.mark.slow
@pytest.mark.postgres
def test_the_migrations_create_exactly_the_declared_schema(home):
    Home(home).get_expert_directory("new").mkdir(parents=True)
    with closing(connect_database(Home(home), "new")) as database, database.begin_migration() as connection:
        run_migrations(connection)
        options = {"compare_type": not database.is_shared}  # on PostgreSQL, the collations differ
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == SCHEMA_VERSION
        assert compare_metadata(context, metadata) == []
        for table in metadata.tables.values():  # a backup lists each row's values in column order
            migrated_names = [column["name"] for column in inspect(connection).get_columns(table.name)]
            assert migrated_names == [column.name for column in table.columns]


@pytest.mark.slow
def test_a_newer_database_is_refused_and_left_unchanged(home):
    Expert.open().close()
    path = home / "experts/default/expert.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(ScholiastError, match="newer Scholiast"):
        Expert.open()
    assert path.read_bytes() == before


def test_a_damaged_database_is_an_error_and_not_an_empty_result(home, run_cli):
    Expert.open().close()
    (home / "experts/default/expert.db").write_bytes(b"not a database" * 100)
    assert "expert.db cannot be used" in run_cli("search", "anything", status=1).stderr


@pytest.mark.postgres
def test_concurrent_processes_can_create_an_expert_and_ingest(run_cli, write_files):
    directory = write_files({f"{index}.md": f"Note {index}." for index in range(20)})
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda _: run_cli("study", directory, "--json").json, range(3)))
    assert sorted(report["added"] for report in reports) == [0, 0, 20]


@pytest.mark.slow
def test_everything_in_the_home_is_private(home, write_files):
    previous_umask = os.umask(0)
    try:
        with Expert.open() as expert:
            expert.study(write_files({"note.md": "A secret recipe."}))
            assert [path for path in (home, *home.rglob("*")) if path.stat().st_mode & 0o077] == []
    finally:
        os.umask(previous_umask)


def test_a_lock_survives_the_servers_idle_transaction_timeout(home, database_url):
    timed_home = Home(home, f"{database_url}&options=-cidle_in_transaction_session_timeout%3D200")
    with closing(open_database(timed_home, "default")) as database, database.acquire_lock("job") as first:
        with database.read() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(0.5)")
        with database.acquire_lock("job") as second:
            assert (first, second) == (True, False)


def test_a_write_is_synced_even_after_an_unsynced_write_that_failed(tmp_path):
    full_synchronous_level = 2
    with closing(open_database(Home(tmp_path, database_url=""), "new")) as database:
        with pytest.raises(ZeroDivisionError), database.write_without_sync() as connection:
            allocate_ids(connection, 5)
            raise ZeroDivisionError
        with database.write_without_sync() as connection:
            assert allocate_ids(connection, 1) == range(1, 2)
        with database.write() as connection:
            assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == full_synchronous_level
            assert allocate_ids(connection, 1) == range(2, 3)
