"""Revisions and history of dispute resolutions."""

from contextlib import closing

import pytest

from scholiast import Expert, ScholiastError
from scholiast.core.paths import Home
from scholiast.store.backends import connect_database
from scholiast.store.migrations.runner import run_migrations

pytestmark = pytest.mark.slow

SENTENCE = "# Kilns\n\nThe bisque firing takes {} hours in the gas kiln.\n"
SOURCES = {"new.md": SENTENCE.format(9), "old.md": SENTENCE.format(14)}


@pytest.fixture
def dispute(expert, write_files):
    expert.study(write_files(SOURCES))
    [dispute] = expert.disputes.list()
    return dispute


@pytest.mark.postgres
def test_replacing_a_resolution_requires_its_revision_and_keeps_history(expert, dispute, run_cli, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_PERSON", "Maren")
    expert.disputes.scope(dispute.id, "9 hours when half full")
    monkeypatch.setenv("SCHOLIAST_PERSON", "Otto")
    for revision in (None, 0):
        with pytest.raises(ScholiastError, match='revision 1: scoped as "9 hours when half full" by Maren'):
            expert.disputes.keep(dispute.id, 1, revision)
    run_cli("disputes", "dismiss", dispute.id, "--revision", "1")
    with pytest.raises(ScholiastError, match="retry with revision 2"):
        expert.disputes.reopen(dispute.id)
    output = run_cli("disputes", "show", dispute.id).stdout
    assert 'revision 1: scoped as "9 hours when half full" by Maren at 2' in output
    assert "revision 2: dismissed by Otto at 2" in output


@pytest.mark.postgres
def test_revision_is_optional_if_no_unseen_resolution_is_replaced(expert, dispute):
    expert.disputes.keep(dispute.id, 1)
    expert.disputes.keep(dispute.id, 1)
    expert.disputes.reopen(dispute.id)
    history = expert.disputes.dismiss(dispute.id).history
    assert [resolution.state for resolution in history] == ["kept", "open", "dismissed"]


def test_backup_includes_the_history_and_purge_erases_its_quotes(expert, dispute, write_files, tmp_path, run_cli):
    secret = "The vault under the studio opens with the word quixotrel."
    expert.study(write_files({"vault.md": secret}))
    expert.disputes.scope(dispute.id, secret)
    expected = expert.disputes.keep(dispute.id, 2, revision=1).history
    Expert.restore(expert.backup(tmp_path).path, "restored")
    with Expert.open("restored") as restored:
        assert restored.disputes.show(dispute.id).history == expected
    run_cli("sources", "purge", "vault.md", "--yes")
    history = expert.disputes.show(dispute.id).history
    assert len(history) == 2
    assert "quixotrel" not in str(history)


@pytest.mark.parametrize("uses_postgres", [False, True])
def test_resolution_from_schema_0009_becomes_revision_1(
    uses_postgres, request, monkeypatch, write_files, home, tmp_path
):
    with Expert.open(home=tmp_path / "other-home") as other:
        other.study(write_files(SOURCES))
        [dispute] = other.disputes.list()
    if uses_postgres:
        monkeypatch.setenv("SCHOLIAST_DATABASE_URL", request.getfixturevalue("database_url"))
    Home.locate().get_expert_directory("default").mkdir(parents=True)
    with closing(connect_database(Home.locate(), "default")) as database, database.begin_migration() as connection:
        run_migrations(connection, "0009")
        connection.exec_driver_sql(f"INSERT INTO rulings VALUES ('{dispute.id}', 'scoped', NULL, 'By load', 5, 'Otto')")
    with Expert.open() as expert:
        expert.study(write_files(SOURCES))
        assert [scoped.revision for scoped in expert.disputes.list("scoped")] == [1]
        first, second = expert.disputes.reopen(dispute.id, revision=1).history
    assert first.state == "scoped"
    assert first.scope == "By load"
    assert first.person == "Otto"
    assert first.time.timestamp() == 5
    assert second.state == "open"
