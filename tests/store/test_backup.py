import hashlib
import json
import os
import resource
import signal
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from sqlalchemy import insert, inspect, null, select
from support.forked_process import start_script

from scholiast import Expert, ScholiastError
from scholiast.admin.registry import ExpertRegistry
from scholiast.core.paths import Home
from scholiast.jobs.definition import Job
from scholiast.store import backup
from scholiast.store.backends import open_database
from scholiast.store.backup import ARCHIVE_COMMENT_PREFIX, list_known_backups
from scholiast.store.schema.common import id_sequence
from scholiast.store.schema.conversations import conversations, messages
from scholiast.store.schema.learning import snapshots
from scholiast.store.schema.sources import asked_questions, source_names, source_texts, sources, trust_rules
from scholiast.store.schema.team import members
from scholiast.store.tainted_files import TaintedFiles

pytestmark = pytest.mark.slow

KILL_SCRIPT = """
import os, sys
from sqlalchemy import Engine, event
from scholiast.__main__ import main
statement = sys.argv.pop(1)

@event.listens_for(Engine, "after_cursor_execute")
def kill_after_statement(connection, cursor, text, *rest):
    if statement in text:
        os.kill(os.getpid(), 9)
main()
"""


@pytest.fixture(params=["sqlite", "postgres"])
def each_backend(request, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("SCHOLIAST_DATABASE_URL", request.getfixturevalue("database_url"))


@pytest.fixture
def archive(expert, tmp_path):
    expert.memory.add("The kiln is Bertha.")
    expert.backup(tmp_path / "saved.zip")
    return tmp_path / "saved.zip"


def run_and_kill(statement, *arguments):
    """Run the command line, and kill it after the first SQL statement that contains `statement`."""
    assert start_script(KILL_SCRIPT, statement, *map(str, arguments)).wait() == -signal.SIGKILL


def list_memory_texts(name="default", home=None):
    with Expert.open(name, home) as expert:
        return [memory.text for memory in expert.memory.list()]


def list_backups(home, name="default"):
    with closing(open_database(Home(home), name)) as database:
        return list_known_backups(database)


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite_archive(path, change, rehash=False):
    with zipfile.ZipFile(path) as archive:
        comment = archive.comment
    files = read_archive(path)
    manifest = json.loads(files["manifest.json"])
    change(files, manifest)
    if rehash:
        for name, table in manifest["tables"].items():
            table["sha256"] = hashlib.sha256(files.get(f"tables/{name}.jsonl", b"")).hexdigest()
    files["manifest.json"] = json.dumps(manifest, indent=1).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        archive.comment = (
            ARCHIVE_COMMENT_PREFIX + hashlib.sha256(files["manifest.json"]).hexdigest().encode() if rehash else comment
        )


def make_table_edit(table, old, new):
    name = f"tables/{table}.jsonl"
    return lambda files, manifest: files.update({name: files[name].replace(old, new)})


def test_an_expert_moves_to_postgres_and_back_unchanged(
    expert, write_files, add_skill, database_url, monkeypatch, tmp_path
):
    expert.study(
        write_files({"kiln.md": "# Kiln\n\nThe bisque firing takes 8 hours.", "clay.md": "Stoneware is dense."})
    )
    expert.memory.add("The kiln is Bertha.")
    add_skill(expert, **{"logo.bin": b"\xff\x00\xfe"})
    answer = expert.ask("How long does the bisque firing take?")
    with expert.services.database.write() as connection:
        text = dict.fromkeys(("name", "origin", "title", "workspace", "system"), "%s ? \u2028 🏺")
        connection.execute(insert(conversations).values(id=1, tainted_by=None, updated=0.1 + 0.2, **text))
        for id, extra in enumerate([null(), {"a": None, "b": "\0", "c": 1e-320}, 7, "7"]):
            row = dict.fromkeys(("role", "speaker", "trust", "text"), "")
            connection.execute(insert(messages).values(id=id, conversation=1, extra=extra, time=1e300, **row))
        for key, data in enumerate([b"", bytes(range(256))]):
            connection.execute(insert(snapshots).values(key=str(key), time=1 / 3, archive=data))
    first = last = expert.backup(tmp_path / "0.zip")
    for step, url in enumerate([database_url, ""], 1):
        monkeypatch.setenv("SCHOLIAST_DATABASE_URL", url)
        assert Expert.restore(last.path, home=tmp_path / str(step)).head == first.head != ""
        with Expert.open(home=tmp_path / str(step)) as restored_expert:
            last = restored_expert.backup(tmp_path / f"{step}.zip")
            assert restored_expert.ask("How long does the bisque firing take?") == answer
            assert answer.citations
            assert all(result.ok for result in restored_expert.doctor())
            with restored_expert.services.database.write() as connection:
                assert connection.scalars(select(messages.c.id).where(messages.c.extra.is_(None))).all() == [0]
                assert connection.scalar(select(conversations.c.id).where(conversations.c.tainted_by.is_not(None)))
        before = read_archive(first.path)
        after = read_archive(last.path)
        changed = {name for name in before if sorted(before[name].split(b"\n")) != sorted(after[name].split(b"\n"))}
        assert changed - {"tables/index_deletions.jsonl"} == {
            "manifest.json",
            "tables/clock.jsonl",
            "tables/backups.jsonl",
        }
        assert (tmp_path / f"{step}/experts/default/skills/publish/logo.bin").read_bytes() == b"\xff\x00\xfe"


@pytest.mark.parametrize("version", ["0009", "0019"])
def test_an_archive_that_an_earlier_version_wrote_is_restored(version):
    report = Expert.restore(Path(__file__).with_name("archives") / f"{version}.zip")
    with Expert.open(report.name) as expert:
        assert [result for result in expert.doctor() if not result.ok] == []
        assert "oven" in expert.ask("What is a kiln?").citations[0].quote
        assert "wobbles" in expert.recall("wheel")[0].text
        assert [memory.text for memory in expert.memory.list()] == ["The kiln is called Bertha."]


@pytest.mark.postgres
def test_many_rows_and_large_rows_are_restored_exactly_and_archived_as_json_lines(expert):
    text = ']\n["\\\x1f\x7f\u2028 🏺'
    source = dict.fromkeys(("origin", "root", "title", "stamp", "checksum"), text) | {"studied": 0.1 + 0.2}
    rows_by_table = {
        sources: [{"id": index, "location": str(index), **source} for index in range(-1, 5)],
        source_names: [{"name": f"{text}{index}", "source": 1} for index in range(13_000)],
        source_texts: [{"source": index, "text": str(index) * 2**21} for index in range(3)],
        trust_rules: [{"scope": "a", "trusted": True}, {"scope": "b", "trusted": False}],
    }

    def load_rows(database):
        with database.read() as connection:
            return [connection.execute(select(table).order_by(*table.primary_key)).all() for table in rows_by_table]

    with expert.services.database.write() as connection:
        for table, rows in rows_by_table.items():
            connection.execute(insert(table), rows)
    expected_rows = load_rows(expert.services.database)
    path = expert.backup().path
    assert read_archive(path)["tables/trust_rules.jsonl"] == b'["a",true]\n["b",false]\n'
    Expert.restore(path, replace=True)
    assert load_rows(expert.services.database) == expected_rows
    with expert.services.database.read() as connection:
        assert "ix_source_names_source" in [index["name"] for index in inspect(connection).get_indexes("source_names")]


def test_nul_is_kept_on_sqlite_and_replaced_on_postgres(expert, database_url, monkeypatch):
    with expert.services.database.write() as connection:
        connection.execute(insert(asked_questions).values(id=1, time=0, question="a\0b", status="", citations=[]))
    path = expert.backup().path
    for url, expected in (("", "a\0b"), (database_url, "a\ufffdb")):
        monkeypatch.setenv("SCHOLIAST_DATABASE_URL", url)
        Expert.restore(path, "copy")
        with Expert.open("copy") as copy, copy.services.database.read() as connection:
            assert connection.scalar(select(asked_questions.c.question)) == expected


def test_a_backup_is_a_consistent_snapshot_and_blocks_no_writer(each_backend, expert, monkeypatch, home):
    expert.memory.add("The kiln is Bertha.")
    original_encode = backup.encode_rows

    def write_then_encode(connection, table):
        if table.name == "audit_log":
            expert.memory.add("The wheel is Otto.")
        return original_encode(connection, table)

    with monkeypatch.context() as patch:
        patch.setattr(backup, "encode_rows", write_then_encode)
        report = expert.backup()
    Expert.restore(report.path, "copy")
    assert list_memory_texts("copy") == ["The kiln is Bertha."]
    assert len(list_memory_texts()) == 2
    for name in ("default", "copy"):
        assert [(record.path, record.tick) for record in list_backups(home, name)] == [(report.path, report.tick)]


def test_an_archive_is_private_and_contains_no_secret(expert, home, tmp_path):
    (home / "experts/default/config.toml").write_text("""
        # was hunter0
        model = {name = "openai:gpt", api_key = "hunter1", base_url = "https://me:hunter2@example.org"}
        notify.urls = ["json://example.org/hunter3"]
        grants.env = ["LANG"]
        gateway.telegram = {token = "hunter9", allowed_users = [7]}
        mcp.a = {command = "a", env = {ANYTHING = "hunter4"}}
        mcp.b = {url = "https://example.org/mcp", headers = {Cookie = "hunter5"}}
        mcp.c = {command = "c", args = ["--token", "hunter6"]}
        mcp.d = {url = "https://example.org/mcp?k=hunter7"}
    """)
    with expert.services.database.write() as connection:
        connection.execute(insert(members).values(name="otto", role="reader", token="hunter8"))
    report = expert.backup()
    assert b"hunter" not in b"".join(read_archive(report.path).values())
    assert os.stat(report.path).st_mode & 0o777 == 0o600
    warnings = " ".join(Expert.restore(report.path, "copy").warnings)
    assert all(part in warnings for part in ("model.api_key", "mcp.c", "members", "[grants] settings are not"))
    assert "[gateway] settings are not" in warnings
    settings = Home(home).load_expert_settings("copy")
    assert (settings.model.name, settings.grants.env, list(settings.mcp)) == ("openai:gpt", (), [])
    (home / "experts/copy/config.restored.toml").replace(home / "experts/copy/config.toml")
    assert list(Home(home).load_expert_settings("copy").mcp) == ["a", "b"]
    Expert.restore(report.path, replace=True)
    assert Home(home).load_expert_settings("default").model.api_key == "hunter1"
    with expert.services.database.read() as connection:
        assert connection.scalars(select(members.c.name)).all() == ["otto"]


def test_untrusted_text_is_still_untrusted_after_a_move(expert, home, write_files, tmp_path):
    directory = write_files({"ours.md": "Ours.", "theirs.md": "Theirs."})
    TaintedFiles(home).mark_paths([directory / "ours.md", directory / "theirs.md", tmp_path / "unrelated.md"])
    TaintedFiles(home).unmark_scope(directory / "ours.md")
    expert.study(directory)
    Expert.restore(expert.backup().path, home=tmp_path / "other")
    assert TaintedFiles(tmp_path / "other").list_paths_under(tmp_path) == [str(directory / "theirs.md")]


def test_a_killed_backup_keeps_the_older_archive_and_the_next_backup_cleans_up(expert, archive):
    before = archive.read_bytes()
    run_and_kill("FROM revisions", "backup", archive)
    assert archive.read_bytes() == before
    assert list(archive.parent.glob(".*.part"))
    expert.backup(archive)
    assert archive.read_bytes() != before
    assert not list(archive.parent.glob(".*.part"))


def test_a_purge_deletes_what_a_killed_backup_and_restore_left(expert, archive, home):
    run_and_kill("FROM revisions", "backup", archive)
    run_and_kill('INSERT INTO "audit_log"', "-e", "new", "restore", archive)
    assert list(archive.parent.glob(".*.part"))
    assert (home / ".restoring").exists()
    expert.purge("memory", expert.memory.list()[0].id)
    assert not list(archive.parent.glob(".*.part"))
    assert not (home / ".restoring").exists()


def test_edits_that_were_not_imported_are_restored_without_becoming_active(expert, add_skill, home, tmp_path):
    add_skill(expert)
    (home / "experts/default/skills/publish/SKILL.md").write_text("An edit.")
    (home / "experts/default/skills/publish/link.md").symlink_to(home / "experts/default/skills.lock")
    Expert.restore(expert.backup().path, "copy")
    edits = [path for path in home.glob("experts/copy/edited/**/*") if path.is_file()]
    assert [path.read_text() for path in edits] == ["An edit."]
    assert (home / "experts/copy/skills/publish/SKILL.md").read_text() != "An edit."


def test_removing_an_expert_keeps_its_backups(expert, run_cli, home):
    expert.memory.add("The kiln is Bertha.")
    expert.backup()
    expert.close()
    output = run_cli("experts", "remove", "default", "--yes").stdout
    [backup] = home.glob("backups/*/*.zip")
    assert str(backup.parent) in output
    Expert.restore(backup)
    assert list_memory_texts() == ["The kiln is Bertha."]


def test_restored_jobs_are_paused(model, expert):
    expert.jobs.add("report", Job("Report.", "1h"))
    restored = Expert.restore(expert.backup().path, "copy")
    assert "jobs resume" in str(restored.warnings)
    with Expert.open("copy") as copy:
        assert copy.jobs.show("report").job.paused
    assert not expert.jobs.show("report").job.paused


def test_a_backup_that_runs_out_of_space_keeps_the_older_archive(expert, archive):
    before = archive.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(ScholiastError, match="cannot be written"):
            expert.backup(archive)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert archive.read_bytes() == before
    assert not list(archive.parent.glob(".*.part"))


def test_a_backup_overwrites_nothing_but_a_backup(expert, write_files):
    path = write_files({"thesis.md": "Years of work."}) / "thesis.md"
    with pytest.raises(ScholiastError, match="is not a backup"):
        expert.backup(path)
    assert path.read_text() == "Years of work."


def test_overwriting_requires_the_replace_flag_and_backs_up_the_old_data(
    each_backend, expert, archive, home, write_files, add_skill
):
    expert.study(write_files({"clay.md": "Stoneware is dense."}))
    expert.memory.add("The wheel is Otto.")
    add_skill(expert)
    (home / "experts/default/SOUL.md").write_text("Never imported.")
    (home / "experts/default/skills/publish/SKILL.md").write_text("An edit.")
    assert expert.search("stoneware")
    with pytest.raises(ScholiastError, match="--replace"):
        Expert.restore(archive)
    with expert.services.database.read() as connection:
        before = connection.execute(select(id_sequence)).one()
    replaced = Expert.restore(archive, replace=True).replaced
    with expert.services.database.read() as connection:
        after = connection.execute(select(id_sequence)).one()
    assert after.store != before.store
    assert after.last_id > before.last_id
    assert not expert.search("stoneware")  # the expert stayed open during the restore
    assert len(expert.services.passage_index.keyword_index) == 0
    directory = home / "experts/default"
    assert "Otto" not in (directory / "MEMORY.md").read_text()
    assert not (directory / "skills/publish").exists()
    assert [path.read_text() for path in directory.glob("edited/**/*.md")] == ["An edit."]
    assert (directory / "SOUL.md").read_text() == "Never imported."
    assert {record.path for record in list_backups(home)} == {str(archive), replaced}
    Expert.restore(replaced, replace=True)
    assert len(list_memory_texts()) == 2
    assert expert.search("stoneware")


def test_a_database_too_damaged_to_open_is_quarantined(expert, archive, home):
    expert.close()
    (home / "experts/default/expert.db").write_bytes(b"invalid" * 1000)
    quarantine_path = Expert.restore(archive, replace=True).replaced
    assert list_memory_texts() == ["The kiln is Bertha."]
    assert quarantine_path in {record.path for record in list_backups(home)}
    assert (home / quarantine_path / "expert.db").read_bytes() == b"invalid" * 1000


def test_a_database_that_lacks_a_table_is_quarantined(each_backend, expert, archive, execute_sql):
    expert.close()
    execute_sql("DROP TABLE instructions")
    assert "damaged" in Expert.restore(archive, replace=True).replaced
    assert list_memory_texts() == ["The kiln is Bertha."]


def test_a_killed_restore_leaves_a_damaged_schema_in_place_and_a_purge_lists_it(
    database_url, monkeypatch, home, execute_sql
):
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", database_url)
    with Expert.open() as expert:
        memory = expert.memory.add("The kiln is Bertha.")
        archive = expert.backup().path
    execute_sql("DROP TABLE instruction_uses")
    run_and_kill("UPDATE clock SET tick=%(last_id)s", "restore", archive, "--replace")
    assert ExpertRegistry(Home(home)).list_names() == ["default"]
    damaged_schema = Expert.restore(archive, replace=True).replaced
    with Expert.open() as expert:
        assert damaged_schema in [backup.path for backup in expert.purge("memory", memory.id, dry_run=True).backups]


def test_a_killed_restore_changes_nothing(each_backend, expert, archive, home):
    expert.memory.add("The wheel is Otto.")
    last_statement = (
        "UPDATE clock SET tick=%(last_id)s" if expert.home.database_url else "UPDATE clock SET tick=? WHERE"
    )
    run_and_kill(last_statement, "restore", archive, "--replace")
    run_and_kill(
        last_statement if expert.home.database_url else 'INSERT INTO "audit_log"', "-e", "new", "restore", archive
    )
    assert len(list_memory_texts()) == 2
    assert ExpertRegistry(Home(home)).list_names() == ["default"]
    Expert.restore(archive, "new")
    assert list_memory_texts("new") == ["The kiln is Bertha."]
    assert not (home / ".restoring").exists()


@pytest.mark.parametrize(
    "change, rehash, message",
    [
        (lambda files, manifest: manifest.update(edits={"../SOUL.md": ""}), True, "not a relative path"),
        (make_table_edit("revisions", b"Bertha", b"Mallory"), False, "revisions does not match its hash"),
        (lambda files, manifest: manifest.update(config="grants.network = true"), False, "manifest does not match"),
        (lambda files, manifest: files.pop("tables/instructions.jsonl"), False, "damaged or altered"),
        (make_table_edit("audit_log", b'"memory"', b'"skill"'), True, "chain is broken"),
        (lambda files, manifest: files.update({"tables/audit_log.jsonl": b""}), True, "does not end where"),
        (make_table_edit("instructions", b"[", b"[1, "), True, "does not fit"),
        (make_table_edit("instructions", b'"memory"', b"[]"), True, "does not fit"),
        (make_table_edit("instructions", b"]\n", b""), True, "damaged or altered"),
        (make_table_edit("instructions", b'"memory"', b"1" * 30), True, "damaged or altered"),
        (lambda files, manifest: files.update({"tables/source_texts.jsonl": b'[5, "orphan"]\n'}), True, "FOREIGN KEY"),
        (lambda files, manifest: manifest.update(format="9999"), True, "newer Scholiast"),
        (lambda files, manifest: manifest.update(expert="../up"), True, "cannot name an expert"),
        (lambda files, manifest: manifest["tables"].update({"../x": {"columns": []}}), True, "not those of format"),
        (lambda files, manifest: manifest["tables"]["clock"]["columns"].append('"; --'), True, "not those of format"),
    ],
)
def test_an_altered_archive_is_refused_before_anything_changes(archive, tmp_path, change, rehash, message):
    rewrite_archive(archive, change, rehash)
    with pytest.raises(ScholiastError, match=message):
        Expert.restore(archive, home=tmp_path / "other")
    assert not (tmp_path / "other/experts").exists()


def test_a_truncated_or_foreign_file_is_refused(archive, tmp_path):
    valid_content = archive.read_bytes()
    with zipfile.ZipFile(tmp_path / "foreign.zip", "w") as foreign:
        foreign.writestr("manifest.json", "{}")
    for content in (
        b"",
        b"Hello.",
        valid_content[:-10],
        valid_content[:-200],
        valid_content[200:],
        (tmp_path / "foreign.zip").read_bytes(),
    ):
        archive.write_bytes(content)
        with pytest.raises(ScholiastError, match=r"not a Scholiast backup|damaged"):
            Expert.restore(archive, "copy")


def test_the_working_copy_follows_a_change_of_backend_and_loses_no_edit(expert, add_skill, home, database_url):
    expert.memory.add("The kiln is Bertha.")
    add_skill(expert)
    directory = home / "experts/default"
    (directory / "skills/publish/notes.md").write_text("An edit.")
    with Expert(
        "default", replace(Home(home), database_url=database_url), lambda progress: None, {}
    ) as postgres_expert:
        postgres_expert.memory.add("The wheel is Otto.")
        assert "Bertha" not in (directory / "MEMORY.md").read_text()
        assert not (directory / "skills/publish").exists()
    assert all(result.ok for result in expert.doctor())
    assert "Otto" not in (directory / "MEMORY.md").read_text()
    assert (directory / "skills/publish/SKILL.md").exists()
    assert [path.read_text() for path in directory.glob("edited/**/*.md")] == ["An edit."]


def test_restore_keeps_the_expert_name_and_backup_creates_no_expert(run_cli, home, directory):
    assert "no expert" in run_cli("-e", "pots", "backup", status=1).stderr
    Expert.open("pots").close()
    report = run_cli("-e", "pots", "backup", ".", "--json").json
    ExpertRegistry(Home(home)).remove_expert("pots")
    assert run_cli("restore", report["path"], "--json").json["name"] == "pots"
    assert report["path"].startswith(str(directory))
    assert ExpertRegistry(Home(home)).list_names() == ["pots"]
