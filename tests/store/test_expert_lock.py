import subprocess

import pytest
from support.forked_process import start_script

from scholiast import Expert, ScholiastError
from scholiast.admin.registry import ExpertRegistry
from scholiast.core.paths import Home

pytestmark = pytest.mark.slow

HOLD_OPEN_SCRIPT = "from scholiast import Expert; expert = Expert.open('vet'); print(flush=True); input()"


@pytest.fixture(params=["sqlite", "postgresql"])
def registry(request, monkeypatch, tmp_path):
    """On PostgreSQL the registry has a separate home, as on another machine."""
    if request.param == "sqlite":
        return ExpertRegistry(Home.locate())
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", request.getfixturevalue("database_url"))
    return ExpertRegistry(Home(tmp_path / "other-machine"))


def test_an_expert_is_not_removed_or_renamed_until_its_process_ends(registry):
    with start_script(HOLD_OPEN_SCRIPT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(ScholiastError, match="vet is in use"):
            registry.remove_expert("vet")
        with pytest.raises(ScholiastError, match="vet is in use"):
            registry.rename_expert("vet", "surgeon")
        process.kill()
    registry.rename_expert("vet", "surgeon")
    registry.remove_expert("surgeon")
    assert registry.list_names() == []


def test_a_worker_does_not_create_the_expert_that_it_is_given(registry, run_cli):
    assert "There is no expert vet" in run_cli("-e", "vet", "worker", "--once", status=1).stderr
    assert registry.list_names() == []


def test_a_damaged_database_is_not_replaced_while_it_is_open(expert, execute_sql, tmp_path):
    backup_path = expert.backup(tmp_path).path
    execute_sql("DROP TABLE builds")
    with pytest.raises(ScholiastError, match="default is in use"):
        Expert.restore(backup_path, replace=True)


def test_a_write_fails_if_the_expert_was_replaced_after_a_restart_released_its_lock(
    postgres, database_url, monkeypatch
):
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", database_url)
    registry = ExpertRegistry(Home.locate())
    with Expert.open("vet") as expert:
        postgres.stop()
        postgres.start()
        registry.rename_expert("vet", "surgeon")
        registry.create_expert("vet", {})
        with pytest.raises(ScholiastError, match="removed, renamed or replaced"):
            expert.memory.add("Cats purr.")
