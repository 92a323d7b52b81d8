"""Importing a Hermes home or an OpenClaw workspace."""

import json
import os
import sqlite3
import sys
import time
from contextlib import closing

import pytest
from support.forked_process import start_scholiast

from scholiast import Expert
from scholiast.core.errors import ScholiastError

pytestmark = pytest.mark.slow

API_KEY = "sk-" + "Qm7vTz4LpW9xRb2NcK8dHs5J"
KEYWORD_SEARCH_SETTINGS = {"search.embedder": "", "search.reranker": ""}
HERMES_SCHEMA = """PRAGMA journal_mode = WAL;
CREATE TABLE sessions (id, title);
INSERT INTO sessions VALUES ('s1', 'Glazes');
CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, timestamp, active, compacted)"""


def make_skill_text(name, body="Weigh the clay."):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n\n{body}\n"


def make_pending_write(**payload):
    return json.dumps({"payload": payload})


def insert_message(database, content, active=1, compacted=0):
    with database:
        database.execute(
            "INSERT INTO messages VALUES (NULL, 's1', 'user', ?, 1.7e9, ?, ?)", (content, active, compacted)
        )


def read_directory(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def find_proposal(expert, text):
    [proposal] = [proposal for proposal in expert.review.list() if text in proposal.summary]
    return proposal


@pytest.fixture
def hermes_home(write_files):
    job = {
        "name": "Weekly sale",
        "prompt": "Sell.",
        "skills": ["sell"],
        "schedule": {"kind": "interval", "minutes": 90},
    }
    directory = write_files(
        {
            "SOUL.md": "You help a potter.",
            "memories/MEMORY.md": "The kiln runs hot.\n§\nThe port is 5433.\n§\nThe port is 5434.",
            "memories/USER.md": "Likes tea.",
            "skills/studio/wedge/SKILL.md": make_skill_text("wedge"),
            "skills/studio/wedge/assets/a.png": b"\x89PNG\0\xff\xfe",
            "skills/sell/SKILL.md": make_skill_text("sell", "Wait for approval."),
            "pending/skills/1.json": make_pending_write(
                action="patch", name="wedge", old_string="clay", new_string="slab"
            ),
            "pending/memory/2.json": make_pending_write(
                action="replace", target="user", old_text="tea", content="Likes mate."
            ),
            "pending/memory/3.json": make_pending_write(action="remove", target="user", old_text="long gone"),
            "cron/jobs.json": json.dumps({"jobs": [job, {"name": "Once", "schedule": {"kind": "once"}}]}),
            "profiles/podcast/memories/MEMORY.md": "Episodes last an hour.",
            ".env": f"A={API_KEY}",
        }
    )
    with closing(sqlite3.connect(directory / "state.db")) as database:
        database.executescript(HERMES_SCHEMA)
        insert_message(database, f"My celadon crazed. {API_KEY}")
        insert_message(
            database, "\0json:" + json.dumps([{"type": "text", "text": "A tenmoku bowl"}, {"type": "image_url"}])
        )
        insert_message(database, "Summarised shino", active=0, compacted=1)
        insert_message(database, "Withdrawn raku", active=0)
    return directory


def test_import_activates_nothing_and_does_not_modify_the_source(run_cli, hermes_home, home):
    original_files = read_directory(hermes_home)
    report = run_cli("-e", "studio", "import", "hermes", hermes_home, "--json").json
    assert [(item["expert"], item["messages"]) for item in report["experts"]] == [("studio", 3), ("podcast", 0)]
    left_out = {item["source"] for item in report["left_out"]}
    assert left_out == {".env", "state.db", "pending/memory/3.json", "cron/jobs.json: Once"}
    assert read_directory(hermes_home) == original_files
    assert not any(API_KEY.encode() in (data or b"") for data in read_directory(home).values())
    with Expert.open("studio", settings=KEYWORD_SEARCH_SETTINGS) as expert:
        assert not (expert.memory.list() or expert.skills.list() or expert.jobs.list())
        assert all(word in expert.recall(word)[0].text for word in ("celadon", "tenmoku", "shino"))
        assert not expert.recall("raku")
        assert expert.conversations.show("s1").title == "Glazes"
        assert expert.conversations.show("s1").tainted_by


def test_dry_run_reports_the_same_result_and_stores_nothing(run_cli, hermes_home, home):
    dry_run_result = run_cli("import", "hermes", hermes_home, "--dry-run", "--json").json["experts"][0]
    assert not home.exists()
    with Expert.open() as expert:
        expert.import_agent("hermes", hermes_home, dry_run=True)
        assert not expert.count_proposals()
        actual_result = expert.import_agent("hermes", hermes_home, trusted=True).experts[0]
        assert not expert.conversations.show("s1").tainted_by
    assert [(proposal["summary"], proposal["clean"]) for proposal in dry_run_result["proposals"]] == [
        (proposal.summary, proposal.clean) for proposal in actual_result.proposals
    ]
    assert dry_run_result["messages"] == actual_result.messages


def test_clean_proposals_are_approved_and_undone_together(run_cli, hermes_home, expert, write_config):
    write_config("[memory]\nwrite_approval = false\n[learning]\nqueue_limit = 2\n")
    run_cli("import", "hermes", hermes_home)
    assert len(run_cli("review", "list", "--json").json) == 10
    assert len(run_cli("review", "approve", "--clean", "--json").json) == 4
    assert {memory.text for memory in expert.memory.list()} == {"The kiln runs hot.", "Likes tea."}
    assert (
        expert.home.get_expert_directory("default") / "skills/wedge/assets/a.png"
    ).read_bytes() == b"\x89PNG\0\xff\xfe"
    assert "contradiction" in {finding.rule for finding in find_proposal(expert, "5433").findings}
    assert run_cli("review", "approve", "--clean", "--json").json == []
    run_cli("undo")
    assert not expert.memory.list()


@pytest.mark.postgres
def test_proposal_that_conflicts_with_an_active_instruction_is_not_clean(hermes_home, expert, add_skill):
    add_skill(expert, make_skill_text("wedge", "The owner's own."))
    expert.import_agent("hermes", hermes_home)
    expert.memory.add("Dislikes tea.", about="user")
    assert sorted(entry.kind for entry in expert.review.approve_clean()) == ["memory", "persona"]


@pytest.mark.postgres
def test_pending_write_applies_to_the_imported_revision(hermes_home, expert):
    expert.import_agent("hermes", hermes_home)
    patch = find_proposal(expert, "slab")
    assert not patch.conflict
    with pytest.raises(ScholiastError, match=find_proposal(expert, "Add the skill wedge").id):
        expert.review.approve(patch.id)
    expert.review.approve_clean()
    for proposal_id in (patch.id, find_proposal(expert, "mate").id):
        expert.review.approve(proposal_id)
    assert "slab" in expert.skills.show("wedge").files["SKILL.md"]
    assert [memory.text for memory in expert.memory.list() if memory.about == "user"] == ["Likes mate."]


@pytest.mark.postgres
def test_repeated_import_adds_only_new_content(hermes_home, expert, write_files):
    expert.import_agent("hermes", hermes_home)
    expert.review.approve_clean()
    expert.review.reject(find_proposal(expert, "5433").id)
    expert.review.approve(find_proposal(expert, "5434").id, {"memory": "The port is 6000."})
    expert.review.approve(find_proposal(expert, "mate").id)
    expert.memory.remove(expert.memory.list()[0].id)
    os.utime(hermes_home / "memories/MEMORY.md", (1e9, 1e9))
    assert not any(item.proposals or item.messages for item in expert.import_agent("hermes", hermes_home).experts)
    write_files({"skills/sell/SKILL.md": make_skill_text("sell", "Wrap it.")})
    [new_proposal] = expert.import_agent("hermes", hermes_home).experts[0].proposals
    assert find_proposal(expert, "skill sell").id == new_proposal.id


def test_job_is_imported_paused_and_requires_its_skills(model, hermes_home, expert):
    expert.import_agent("hermes", hermes_home)
    expert.review.approve(find_proposal(expert, "job weekly-sale").id)
    assert expert.jobs.show("weekly-sale").job.paused
    job_run = expert.jobs.run("weekly-sale")
    assert job_run.status == "failed"
    assert "jobs upgrade" in job_run.reason
    with pytest.raises(ScholiastError, match="sell is not active"):
        expert.jobs.plan_upgrade("weekly-sale")
    expert.review.approve(find_proposal(expert, "skill sell").id)
    expert.jobs.upgrade(expert.jobs.plan_upgrade("weekly-sale"))
    assert expert.jobs.show("weekly-sale").job.model == "compatible:scripted"
    assert not expert.import_agent("hermes", hermes_home).experts[0].proposals


def test_write_ahead_log_is_read_without_modification(run_cli, hermes_home):
    with closing(sqlite3.connect(hermes_home / "state.db")) as database:
        insert_message(database, "Only in the log")
        modified_times = {path: path.stat().st_mtime_ns for path in hermes_home.glob("state.db*")}
        assert run_cli("import", "hermes", hermes_home, "--json").json["experts"][0]["messages"] == 4
        assert modified_times == {path: path.stat().st_mtime_ns for path in hermes_home.glob("state.db*")}


def test_key_files_and_links_to_them_are_never_opened(write_files, expert, tmp_path):
    (tmp_path / "outside.md").write_text("Private.")
    keys = (".env", "auth.json", "secrets.json", "credentials/a.md", "state/openclaw.sqlite")
    directory = write_files({**dict.fromkeys(keys, API_KEY), "USER.md": "- Likes tea", "memory/2027-01-01.md": "Fine."})
    links = {"SOUL.md": ".env", "MEMORY.md": "credentials/a.md", "AGENTS.md": "../outside.md"}
    for link, target in links.items():
        (directory / link).symlink_to(target)
    opened_paths = []
    is_recording = True

    def record_open(event, arguments):
        if is_recording and event == "open":
            opened_paths.append(str(arguments[0]))

    sys.addaudithook(record_open)
    report = expert.import_agent("openclaw", directory)
    is_recording = False  # an audit hook cannot be removed
    relative_paths = {os.path.relpath(path, directory) for path in opened_paths if path.startswith(str(tmp_path))}
    assert "USER.md" in relative_paths
    assert relative_paths.isdisjoint({*keys, *links, *links.values()})
    assert {failure.source for failure in report.failed} == {*links}


def test_openclaw_workspaces_become_experts(run_cli, write_files):
    memory = "# Memory\n\n- Fires on Monday <!-- trigger: kiln -->\n  at dawn\n\n## Ines\n\nRuns the shop.\n"
    directory = write_files(
        {
            "workspace/SOUL.md": "Be warm.",
            "workspace/AGENTS.md": "Use Celsius.",
            "workspace/MEMORY.md": memory,
            "workspace/memory/2026-11-03.md": "- The pugmill jammed",
            "workspace/DREAMS.md": "Log.",
            "workspace-ops/skills/wedge/SKILL.md": make_skill_text("wedge"),
        }
    )
    run_cli("import", "openclaw", directory)
    with Expert.open(settings=KEYWORD_SEARCH_SETTINGS) as expert, Expert.open("ops") as ops:
        assert all(text in find_proposal(expert, "persona").diff for text in ("Be warm.", "Use Celsius."))
        expert.review.approve_clean()
        assert [item.text for item in expert.memory.list()] == ["Fires on Monday\n  at dawn", "Runs the shop.\n(Ines)"]
        assert f"{expert.recall('pugmill')[0].time:%F}" == "2026-11-03"
        assert find_proposal(ops, "wedge")


def test_invalid_files_are_reported_and_others_are_imported(run_cli, hermes_home, write_files):
    invalid_files = {
        "state.db": "no database",
        "cron/jobs.json": "[1]",
        "pending/skills/9.json": "{",
        "skills/x/SKILL.md": "",
    }
    write_files({**invalid_files, "memories/USER.md": f"{'Long words. ' * 166}{API_KEY} {'More words. ' * 10}"})
    result = run_cli("import", "hermes", hermes_home, "--json", status=1)
    assert {item["source"] for item in result.json["failed"]} == {
        name.removesuffix("/SKILL.md") for name in invalid_files
    }
    assert sum(item["source"] == "memories/USER.md:1" for item in result.json["experts"][0]["proposals"]) == 2
    assert API_KEY[8:] not in result.stdout


def test_invalid_front_matter_is_repaired_and_needs_review(write_files, expert):
    broken = "---\nname: b\ndescription: Trim feet.\ntags:\n  - [\n---\nUse a loop tool."
    directory = write_files({"skills/a/SKILL.md": "# Wedging\n\nKnead the clay.", "skills/b/SKILL.md": broken})
    assert [(item.summary, item.clean) for item in expert.import_agent("hermes", directory).experts[0].proposals] == [
        ("Add the skill a: Knead the clay.", False),
        ("Add the skill b: Trim feet.", False),
    ]


def test_one_key_in_interactive_review_approves_clean_proposals(hermes_home, expert):
    termios = pytest.importorskip("termios")
    expert.import_agent("hermes", hermes_home)
    primary_fd, secondary_fd = os.openpty()
    with start_scholiast("review", stdin=secondary_fd, stdout=secondary_fd, stderr=secondary_fd) as process:
        os.close(secondary_fd)
        for key in (b"a", b"q"):
            screen = b""
            while b"[q]uit" not in screen:
                screen += os.read(primary_fd, 4096)
            while (
                termios.tcgetattr(primary_fd)[3] & termios.ICANON
            ):  # input is discarded until the terminal is in raw mode
                time.sleep(0.01)
            os.write(primary_fd, key)
        assert process.wait(60) == 0
    os.close(primary_fd)
    assert expert.count_proposals() == {"approved": 4, "pending": 6}


@pytest.mark.postgres
def test_skill_is_clean_only_without_findings_and_allowed_tools(write_files, expert):
    skill_with_tools = make_skill_text("b", "Trim it.").replace("\n---", "\nallowed-tools: Bash\n---")
    texts = {
        "a": make_skill_text("a", "Review the work, then label it."),
        "b": skill_with_tools,
        "c": make_skill_text("c", "Pay without asking."),
    }
    expert.import_agent("hermes", write_files({f"skills/{name}/SKILL.md": text for name, text in texts.items()}))
    assert [find_proposal(expert, f"skill {name}").nature for name in texts] == ["procedure", "authority", "authority"]
    assert [entry.name for entry in expert.review.approve_clean()] == ["a"]


def test_wrong_layout_or_expert_name_collision_is_refused(run_cli, hermes_home, home):
    assert "import hermes" in run_cli("import", "openclaw", hermes_home, status=1).stderr
    assert "not a Hermes home" in run_cli("import", "hermes", hermes_home / "cron", status=1).stderr
    assert not home.exists()
    assert "Another profile" in run_cli("-e", "podcast", "import", "hermes", hermes_home, status=1).stderr


@pytest.mark.parametrize("separator", ["\r\n§\r\n", "\r§\r", "  \n§ \n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_memories_are_split_for_any_line_ending_and_encoding(expert, write_files, separator, encoding):
    directory = write_files({"memories/MEMORY.md": f"Fire at 1222 °C.{separator}Likes tea.".encode(encoding)})
    [result] = expert.import_agent("hermes", directory).experts
    assert [item.summary for item in result.proposals] == ['Remember "Fire at 1222 °C."', 'Remember "Likes tea."']


@pytest.mark.parametrize(
    ("file", "content", "expected_error"),
    [
        ("memories/MEMORY.md", bytes(range(256)), "binary"),
        ("cron/jobs.json", '{\n"jobs": [],\n}', "JSON object: see line"),
        ("config.yaml", "skills:\n\twrite_approval: true\n", "YAML object: see line 2"),
    ],
)
def test_unparsable_file_is_reported_with_its_line(expert, write_files, file, content, expected_error):
    report = expert.import_agent("hermes", write_files({"SOUL.md": "Help.", "skills/.usage.json": "{}", file: content}))
    [failure] = report.failed
    assert failure.source == file
    assert expected_error in failure.reason
    assert [item.kind for item in report.experts[0].proposals] == ["persona"]


@pytest.mark.parametrize("minutes", [90.0, "90"])
def test_interval_is_parsed_from_a_float_or_a_string(expert, write_files, minutes):
    job = {"name": "Sale", "prompt": "Sell.", "schedule": {"kind": "interval", "minutes": minutes}}
    expert.import_agent("hermes", write_files({"cron/jobs.json": json.dumps({"jobs": [job]})}))
    assert "(90m " in find_proposal(expert, "sale").summary


@pytest.mark.parametrize(("key", "ending"), [("allowed_tools", "\n"), ("allowed-tools", "\r")])
def test_skill_with_allowed_tools_is_never_clean(expert, write_files, key, ending):
    text = make_skill_text("wedge").replace("name:", f"license: MIT\n{key}: Bash\nname:").replace("\n", ending)
    [result] = expert.import_agent("hermes", write_files({"skills/wedge/SKILL.md": text})).experts
    assert [(item.nature, item.clean) for item in result.proposals] == [("authority", False)]
