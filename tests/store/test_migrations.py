"""A home of every released schema version still opens. `make_home.py` stores the home of a new version."""

import sqlite3
import tarfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest

from scholiast import Expert, ScholiastError
from scholiast.store.backup import list_known_backups
from scholiast.store.database import SCHEMA_VERSION
from scholiast.store.migrations import runner
from scholiast.store.restore import read_manifest

HOME_ARCHIVES = {path.name[:4]: path for path in sorted(Path(__file__).with_name("homes").glob("*.tar.xz"))}
RENAMED_TABLES = import_module("scholiast.store.migrations.versions.0011_standard_names").RENAMED_TABLES


def extract_home(version, home):
    with tarfile.open(HOME_ARCHIVES[version]) as archive:
        archive.extractall(home, filter="tar")
    return home / "experts/default/expert.db"


def load_rows(path):
    with closing(sqlite3.connect(path)) as database:
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {RENAMED_TABLES.get(name, name): database.execute(f"SELECT * FROM {name}").fetchall() for name in names}


def assert_rows_preserved(before, after):
    for name in before.keys() - {"alembic_version", "clock", "backups", "members"}:
        column_count = max(map(len, before[name]), default=0)
        assert len(after[name]) == len(before[name]), name
        assert {row[:column_count] for row in after[name]} == set(before[name]), name


def assert_restored(before, after):
    """A restore pauses each job, which ends its row in `instructions` and adds a row to each of `changed_tables`."""
    job_count = sum("job" in row for row in before.get("instructions", ()))
    changed_tables = ("audit_log", "revisions", "instructions") if job_count else ()
    assert_rows_preserved({name: before[name] for name in before if name not in changed_tables}, after)
    for name in changed_tables:
        changed_rows = set(before[name]) - {row[: len(before[name][0])] for row in after[name]}
        assert len(changed_rows) == (job_count if name == "instructions" else 0), name
        assert len(after[name]) == len(before[name]) + job_count, name


def test_every_migration_has_a_stored_home():
    versions = sorted(path.name[:4] for path in Path(runner.__file__).parent.glob("versions/[0-9]*.py"))
    assert list(HOME_ARCHIVES) == versions
    assert versions[-1] == SCHEMA_VERSION


@pytest.mark.parametrize("version", HOME_ARCHIVES)
@pytest.mark.slow
def test_a_stored_home_is_backed_up_and_migrated_without_data_loss(version, home):
    path = extract_home(version, home)
    before = load_rows(path)
    assert before["alembic_version"] == [(version,)]
    with Expert.open() as expert:
        assert_rows_preserved(before, load_rows(path))
        backups = list_known_backups(expert.services.database)
        assert [result for result in expert.doctor() if not result.ok] == []
        assert "oven" in expert.ask("What is a kiln?").citations[0].quote
        if version >= "0002":
            assert "wobbles" in expert.recall("wheel")[0].text
        if version >= "0003":
            assert [memory.text for memory in expert.memory.list()] == ["The kiln is called Bertha."]
    expected_versions = [] if version == SCHEMA_VERSION else [version]
    assert [read_manifest(Path(backup.path)).format for backup in backups] == expected_versions
    for backup in backups:
        assert backup.tick == before["clock"][0][1]
        Expert.restore(backup.path, "again")
        assert_restored(before, load_rows(home / "experts/again/expert.db"))


def test_an_older_archive_is_restored_to_postgres_with_a_warning_about_its_jobs(home, database_url, monkeypatch):
    extract_home("0008", home)
    Expert.open().close()
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", database_url)
    restored = Expert.restore(next(home.glob("experts/default/backups/*")))
    assert "nightly" in restored.warnings[-1]
    assert "paused" in restored.warnings[-1]
    with Expert.open() as expert:
        assert [job.name for job in expert.jobs.list()] == ["nightly"]
        assert all(result.ok for result in expert.doctor())


def test_a_migration_does_not_run_if_its_backup_fails(home):
    path = extract_home("0008", home)
    before = load_rows(path)
    path.with_name("backups").write_text("Not a directory.")
    with pytest.raises(ScholiastError, match="must be backed up first"):
        Expert.open()
    assert load_rows(path) == before


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.slow
def test_a_newer_database_is_neither_opened_nor_replaced(is_shared, request, monkeypatch, execute_sql, tmp_path):
    if is_shared:
        monkeypatch.setenv("SCHOLIAST_DATABASE_URL", request.getfixturevalue("database_url"))
    with Expert.open() as expert:
        path = expert.backup(tmp_path).path
        expert.memory.add("The kiln is Bertha.")
        execute_sql("UPDATE alembic_version SET version_num = '9999'")
        for operation in (Expert.open, lambda: Expert.restore(path, replace=True)):
            with pytest.raises(ScholiastError, match="newer Scholiast"):
                operation()
        assert len(expert.memory.list()) == 1
        assert not (expert.home.get_expert_directory("default") / "backups").exists()
