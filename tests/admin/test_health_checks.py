import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.model_responses import make_tool_call

from scholiast.admin.health_checks import run_health_checks
from scholiast.core.paths import Home


def get_failures(results):
    return {result.subject: result.detail for result in results if not result.ok}


def get_details(results, subject):
    return " ".join(result.detail for result in results if result.subject == subject)


def test_doctor_creates_no_expert_and_accepts_a_missing_chat_model(run_cli, home):
    assert "No chat model" in run_cli("doctor").stdout
    assert "no expert typo" in run_cli("-e", "typo", "doctor", status=1).stdout
    assert not home.exists()


def test_doctor_runs_when_neither_the_settings_nor_the_database_open(expert, write_config, home, run_cli):
    expert.close()
    write_config("[modle]")
    (home / "experts/default/expert.db").write_bytes(b"invalid" * 1000)
    results = {result["subject"]: result for result in run_cli("doctor", "--json", status=1).json}
    assert "Did you mean model" in results["settings"]["detail"]
    assert "restore FILE" in results["database"]["detail"]
    assert results["sandbox"]["ok"]
    assert not results["settings"]["ok"]
    assert not results["database"]["ok"]


def test_an_unreachable_database_server_is_reported(home, tmp_path):
    results = run_health_checks(Home(home, f"postgresql:///none?host={tmp_path}"), "default")
    assert "SCHOLIAST_DATABASE_URL" in get_failures(results)["database"]


@pytest.mark.parametrize(
    "script, expected_message",
    [
        ("INSERT INTO source_texts VALUES (5, 'orphan')", "rows of source_texts refer"),
        ("DROP TABLE claim_extraction_state", "claim_extraction_state is missing"),
        ("UPDATE alembic_version SET version_num = '9999'", "newer Scholiast"),
        (
            "PRAGMA writable_schema = ON;"
            "UPDATE sqlite_master SET sql = replace(sql, '(kind, name)', '(name, kind)') WHERE type = 'index'",
            "missing from index",
        ),
    ],
)
def test_database_corruption_is_described(expert, home, script, expected_message):
    expert.memory.add("The kiln is Bertha.")
    with closing(sqlite3.connect(home / "experts/default/expert.db")) as database:
        database.executescript(script)
    assert expected_message in get_failures(expert.doctor())["database"]


def test_a_world_readable_or_full_directory_is_reported(expert, home, monkeypatch):
    for path in (home, home / "experts", home / "experts/default"):
        path.chmod(0o755)
    assert "chmod go=" in get_failures(expert.doctor())["folder"]
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=0))
    assert "Free up space" in get_failures(expert.doctor())["folder"]


@pytest.mark.parametrize("pattern", ["vectors-*/vectors", "keywords-*/*.idx"])
@pytest.mark.postgres
def test_a_corrupt_index_is_rebuilt(expert, write_files, home, pattern, monkeypatch):
    monkeypatch.setattr("scholiast.search.index_base._ALWAYS_VERIFY_MAX_BYTES", 0)  # as if the files were large
    expert.study(write_files({"clay.md": "Stoneware is dense.", "kiln.md": "A kiln is an oven."}))
    before = expert.search("stoneware")
    assert "Rebuilt" not in get_details(expert.doctor(), "indexes")
    file = next(home.glob(f"experts/default/index/passages/{pattern}"))
    status = file.stat()
    with file.open("r+b") as stream:
        stream.write(b"\x55" * 16)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    results = expert.doctor()
    assert get_details(results, "indexes") == "Rebuilt the indexes of passages."
    assert not get_failures(results)
    assert expert.search("stoneware") == before


@pytest.mark.postgres
def test_derived_files_are_regenerated_and_edits_are_kept(expert, add_skill, home):
    expert.memory.add("The kiln is Bertha.")
    add_skill(expert, **{"notes.md": "Notes."})
    directory = home / "experts/default"
    before = {name: (directory / name).read_text() for name in ("MEMORY.md", "skills/publish/notes.md", "skills.lock")}
    for name in before:
        (directory / name).unlink()
        shutil.rmtree(directory / "index")
        results = expert.doctor()
        assert name in get_details(results, "checkout")
        assert not get_failures(results)
        assert (directory / name).read_text() == before[name]
        assert (directory / "index/memory_orders").exists()
    (directory / "skills.lock").write_text(before["skills.lock"].replace("notes.md", "other.md"))
    (directory / "MEMORY.md").write_text("- An edit.")
    assert "memory adopt" in get_failures(expert.doctor())["checkout"]
    assert (directory / "MEMORY.md").read_text() == "- An edit."
    assert (directory / "skills.lock").read_text() == before["skills.lock"]


def test_the_chat_model_is_called_only_when_asked(model, expert):
    assert not get_failures(expert.doctor())
    assert not model.connections
    model.queue_responses(make_tool_call("clock"))
    assert "answers" in get_details(expert.doctor(call=True), "models")
    assert len(model.requests) == 1
    assert "the script has run out" in get_failures(expert.doctor(call=True))["models"]


def test_a_missing_key_or_a_broken_encoder_is_reported_without_a_download(write_config, home, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setattr(
        "scholiast.search.encoder_cache._download_checkpoint", lambda *_: pytest.fail("Nothing may be downloaded.")
    )
    write_config(f'model.name = "anthropic:any"\nsearch = {{embedder = "nobody/none", reranker = "{tmp_path}"}}')
    embedder, reranker, entailment_model, chat = (
        result for result in run_health_checks(Home(home), "default") if result.subject == "models"
    )
    assert embedder.ok
    assert "will be downloaded" in embedder.detail
    assert not reranker.ok
    assert "search.reranker" in reranker.detail
    assert entailment_model.ok
    assert "is available" in entailment_model.detail
    assert not chat.ok
    assert "ANTHROPIC_API_KEY" in chat.detail
