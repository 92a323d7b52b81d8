"""Importing the MCP servers, messaging platforms, delivery targets and kanban tasks of Hermes."""

import json
import random
import sqlite3
import string
import tomllib
from contextlib import closing, suppress

import pytest

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings_editor import edit_settings_file
from scholiast.exchange.importer.secret_references import SecretExtractor
from scholiast.store.backup_settings import export_settings

KANBAN_SCRIPT = """
CREATE TABLE tasks (id, title, assignee, status, result, priority);
CREATE TABLE task_links (parent_id, child_id);
CREATE TABLE kanban_notify_subs (task_id, platform, chat_id, thread_id);
INSERT INTO tasks VALUES ('c', 'Record it', 'podcast', 'todo', NULL, 2), ('b', 'List the pots', NULL, 'ready', NULL, 0),
    ('a', 'Count the pots', NULL, 'done', 'There are 41.', 0);
INSERT INTO task_links VALUES ('a', 'b'), ('b', 'c');
INSERT INTO kanban_notify_subs VALUES ('c', 'telegram', '42', '');
"""
CONFIG = {
    "timezone": "Europe/Oslo",
    "tts": {"provider": "edge"},
    "toolsets": ["web", "image_gen"],
    "mcp_servers": {
        "local": {"command": "tracker", "args": ["--api-key", "swordfish"], "tools": {"exclude": ["delete"]}},
        "remote": {"url": "http://127.0.0.1:9/mcp", "headers": {"Authorization": "Bearer Zx81kkQw0pLm"}},
    },
    "platforms": {
        "telegram": {"token": "123:Rt55uuYh1bNc", "home_channel": {"chat_id": 42}},
        "matrix": {"enabled": True},
    },
}
JOB = {
    "name": "news",
    "prompt": "Sum up the news.",
    "schedule": {"kind": "cron", "expr": "0 8 * * *"},
    "deliver": "origin,telegram,slack:#studio,discord,signal:+4712345678",
    "origin": {"platform": "discord", "chat_id": 5, "thread_id": "6"},
}


@pytest.fixture
def hermes_home(write_files, write_config, monkeypatch, tmp_path):
    write_config('[search]\nentailment_model = ""\n')
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    directory = write_files(
        {
            "config.yaml": json.dumps(CONFIG),
            "cron/jobs.json": json.dumps({"jobs": [JOB]}),
            "channel_directory.json": json.dumps({"platforms": {"slack": [{"id": "C0123456789", "name": "studio"}]}}),
            "platforms/pairing/telegram-approved.json": json.dumps({"77": {"user_name": "Guest"}}),
            "profiles/podcast/config.yaml": "",
        }
    )
    with closing(sqlite3.connect(directory / "kanban.db")) as database:
        database.executescript(KANBAN_SCRIPT)
    return directory


def test_everything_arrives_disabled_once_and_without_secrets(hermes_home, expert):
    config_path = expert.home.get_expert_directory(expert.name) / "config.toml"
    dry_report = expert.import_agent("hermes", hermes_home, dry_run=True)
    assert len(dry_report.tasks) == 2 and not expert.board.list() and not config_path.exists()

    report = expert.import_agent("hermes", hermes_home)

    assert not report.failed
    settings = expert.home.load_expert_settings(expert.name)
    assert set(settings.mcp) == {"local", "remote"} and not settings.get_enabled_mcp_servers()
    telegram = settings.gateway.telegram
    assert (telegram.enabled, telegram.allowed_users, telegram.owners) == (False, ("77",), ())
    config_text = config_path.read_text()
    assert not any(secret in config_text + repr(report) for secret in ("swordfish", "Zx81kk", "Rt55uu"))
    omissions = " ".join(f"{item.source} {item.reason}" for item in report.left_out)
    assert all(name in omissions for name in ("tts", "image_gen", "matrix", "signal", "priority", "filter"))
    first_task, second_task = expert.board.list()
    assert first_task.status == second_task.status == "proposed" and "There are 41." in first_task.task.prompt
    assert (second_task.assignee, second_task.task.depends_on) == ("podcast", (first_task.id,))
    assert second_task.task.deliver == ("telegram:42",)

    repeated_report = expert.import_agent("hermes", hermes_home)

    assert not repeated_report.tasks and not repeated_report.experts[0].proposals
    assert config_path.read_text() == config_text and len(expert.board.list()) == 2
    expert.review.approve(report.experts[0].proposals[0].id)
    job = expert.jobs.show("news").job
    assert (job.paused, job.zone) == (True, "Europe/Oslo")
    assert job.deliver == ("discord:5:6", "telegram:42", "slack:C0123456789")


def test_enabling_requires_the_secrets_and_an_owner(hermes_home, expert, run_cli, monkeypatch):
    monkeypatch.delenv("API_KEY", raising=False)
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "1:new")
    expert.import_agent("hermes", hermes_home)
    assert "needs API_KEY" in run_cli("import", "enable", "mcp.local", "--yes", status=2).stderr
    assert "no owner" in run_cli("import", "enable", "gateway.telegram", "--yes", status=2).stderr

    monkeypatch.setenv("API_KEY", "barracuda")
    run_cli("import", "enable", "mcp.local", "--yes")
    run_cli("import", "enable", "gateway.telegram", "--owner", "42", "--yes")

    settings = expert.home.load_expert_settings(expert.name)
    [server] = settings.get_enabled_mcp_servers().values()
    assert server.args == ("--api-key", "barracuda") and "barracuda" in settings.list_secrets()
    telegram = settings.gateway.telegram
    assert (telegram.enabled, telegram.token, telegram.owners) == (True, "1:new", ("42",))
    assert "barracuda" not in export_settings(expert.home.get_expert_directory(expert.name) / "config.toml")[0]


@pytest.mark.parametrize(
    "template",
    [
        *("{}", "--token|{}", "--token={}", "-p|{}", "-p{}", "-e|NAME={}", "--env=NAME={}", "--header|X-Team: {}"),
        *('{{"a": "{}"}}', "-c|server --login {}", "db://user:{}@host/name", "db://user:a/{}@host", "user:{}@host"),
        *("http://host/{}/mcp", "http://host?a=1&b={}", "http://host/?{}", "http://host/#{}", "http://host/a?b={}@c"),
    ],
)
def test_no_secret_in_an_argument_is_copied(template):
    generator = random.Random(1)
    for _ in range(20):
        secret = "".join(generator.choices(string.ascii_letters + string.digits, k=20))
        converted = SecretExtractor(Redactor()).convert_arguments(template.format(secret).split("|"))
        assert secret not in " ".join(converted)


def test_ordinary_arguments_are_copied():
    arguments = ["-y", "@modelcontextprotocol/server-filesystem@1.2.3", "/home/ann/My Files", "--port=8080", "pkg==1.2"]
    arguments += ["--from", "git+https://example.org/team/server", "-m", "mcp_server_time", "--zone", "Europe/Oslo"]
    assert list(SecretExtractor(Redactor()).convert_arguments(arguments)) == arguments


@pytest.mark.parametrize("line", ['mcp.old.command = "a"', 'mcp = {old = {command = "a"}}', '[mcp.old]\ncommand = "a"'])
def test_editing_preserves_the_other_settings_or_refuses(line, tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(f"{line}\nagent.max_steps = 3\n")
    expected = tomllib.loads(path.read_text())
    with suppress(ScholiastError):
        with edit_settings_file(path) as document:
            document["mcp"]["new"] = {"command": "b"}
        expected["mcp"]["new"] = {"command": "b"}
    assert tomllib.loads(path.read_text()) == expected
