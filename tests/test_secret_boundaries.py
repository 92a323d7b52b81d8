"""Sends test secrets through each redaction boundary, and checks the output."""

import ast
import json
import random
import string
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest
from mcp import Client
from support.fake_model_server import THINKING_SIGNATURE, FakeReply, FakeToolCall
from support.model_responses import make_skill_text

import scholiast
from scholiast import Expert
from scholiast.core.redaction.redactor import PLACEHOLDER, Redactor
from scholiast.instructions.secret_check import SecretError
from scholiast.jobs.notifications import send_notification
from scholiast.mcp.server import create_mcp_server
from scholiast.models.messages import Message, Request, ToolCall, ToolSpec

MARKER = "Zq7Wm"
TOKEN = "ghp_" + MARKER * 8
CONFIGURED_KEY = f"opaque-{MARKER}-value"  # has no known format, so only the settings identify it
SECRETS = f"{TOKEN} and DB_PASS={MARKER}x and {CONFIGURED_KEY}"
SETTINGS = f'[search]\nembedder = ""\nreranker = ""\n[mcp.kiln]\ncommand = "true"\nenv = {{KEY = "{CONFIGURED_KEY}"}}\n'


@pytest.fixture(autouse=True)
def configure_key(write_config):
    write_config(SETTINGS)


@pytest.fixture
def disable_redaction(monkeypatch):
    """Store data as a version that did not detect the secrets would have."""

    @contextmanager
    def disable_detection():
        with monkeypatch.context() as patch:
            patch.setattr(Redactor, "find_secrets", lambda self, text: [])
            yield

    return disable_detection


@pytest.fixture
def legacy_expert(model, expert, write_files, add_skill, disable_redaction):
    """An expert with unredacted secrets in a source, a conversation, a memory and a skill."""
    conversation = {"id": "c", "messages": [{"role": "user", "content": f"The kiln login is {SECRETS}"}]}
    with disable_redaction():
        expert.study(write_files({"kiln.md": f"# Kiln\n\nThe kiln login is {SECRETS}."}))
        expert.import_conversations(write_files({"talk.jsonl": json.dumps(conversation)}) / "talk.jsonl", trusted=True)
        expert.memory.add(f"The kiln login is {SECRETS}")
        add_skill(expert, make_skill_text("login", body=f"Log in with {SECRETS}"))
    model.default = "The kiln login is secret [1]."
    return expert


def assert_redacted(output):
    assert PLACEHOLDER in str(output)
    assert MARKER not in str(output)


def test_every_part_of_a_model_request_is_redacted(model, expert):
    model.default = "Done."
    call = ToolCall("1", "log_in", json.dumps({"password": MARKER * 2, "script": f"set -e\n{SECRETS}"}))
    messages = [Message("user", SECRETS), Message("assistant", SECRETS, (call,)), Message("tool", SECRETS, call_id="1")]
    tool = ToolSpec("log_in", SECRETS, {"type": "object", "properties": {"script": {"description": SECRETS}}})
    expert.services.create_budget_tracker().request_reply(Request(SECRETS, messages, [tool]), "any purpose")
    assert_redacted(model.requests)
    [sent_call] = model.requests[0]["messages"][2]["tool_calls"]
    assert json.loads(sent_call["function"]["arguments"])["password"] == PLACEHOLDER


def test_only_the_budget_tracker_calls_a_model():
    """A direct call of `Model.stream` would bypass the redaction in `BudgetTracker.stream_reply`."""
    root = Path(scholiast.__file__).parent
    receivers = {
        ast.unparse(node.value)
        for path in root.rglob("*.py")
        if not path.is_relative_to(root / "models") and ".stream" in (source := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and node.attr == "stream"
    }
    assert not [receiver for receiver in receivers if "model" in receiver]


@pytest.mark.slow
def test_stored_secrets_reach_no_model(model, legacy_expert):
    legacy_expert.ask("What is the kiln login?")
    model.queue_responses(
        FakeReply(
            calls=[
                FakeToolCall("knowledge_search", {"query": "kiln login"}),
                FakeToolCall("skill_view", {"name": "login"}),
            ]
        )
    )
    legacy_expert.run("Find the kiln login.")
    for request in model.requests:
        assert_redacted(request)


def test_a_request_scans_only_new_messages(model, expert, monkeypatch):
    model.default = "Done."
    budget_tracker = expert.services.create_budget_tracker()
    history = [Message("user", f"Message {index}") for index in range(20)]
    budget_tracker.request_reply(Request("System", history), "work")
    scanned_texts = []
    monkeypatch.setattr(Redactor, "find_secrets", lambda self, text: scanned_texts.append(text) or [])
    budget_tracker.request_reply(Request("System", [*history, Message("user", "New")]), "work")
    assert scanned_texts == ["New"]


@pytest.mark.slow
def test_signed_thinking_is_sent_back_unchanged(model, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_MODEL", "anthropic:claude-sonnet-4-5")
    monkeypatch.setenv("SCHOLIAST_BASE_URL", model.url.removesuffix("/v1"))
    monkeypatch.setenv("SCHOLIAST_API_KEY", "test")
    thinking = "I will try DB_PASS=invented99."
    model.queue_responses(FakeReply(reasoning=thinking, calls=[FakeToolCall("skills_list")]), "Done.")
    with Expert.open() as expert:
        expert.run("List the skills.")
    expected = {"type": "thinking", "thinking": thinking, "signature": THINKING_SIGNATURE}
    assert model.requests[1]["messages"][1]["content"][0] == expected


@pytest.mark.slow
def test_mcp_results_and_errors_are_redacted(model, legacy_expert):
    model.queue_responses("The kiln login is secret [1].", '{"supporting": [1], "opposing": []}')
    calls = [
        ("search", {"query": "kiln login"}),
        ("ask", {"question": "What is the kiln login?"}),
        ("verify", {"claim": f"The kiln login is {TOKEN}"}),
        ("recall", {"query": "kiln login"}),
        ("memories", {}),
        ("skill_view", {"name": "login"}),
        ("skill_view", {"name": "login", "file_path": TOKEN}),
    ]

    async def call_tools():
        async with Client(create_mcp_server(legacy_expert)) as client:
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    for result in anyio.run(call_tools):
        assert_redacted(result)


def test_hermes_output_is_redacted(legacy_expert, run_cli):
    assert_redacted(legacy_expert.format_hermes_quotes("What is the kiln login?"))
    for tool in ("search", "recall"):
        assert_redacted(run_cli("mcp", "hermes-tool", tool, stdin="kiln login").stdout)


@pytest.mark.slow
def test_notifications_are_redacted(write_config, site):
    site.add_page("/notices")
    write_config(f'{SETTINGS}[notify]\nurls = ["{site.url.replace("http", "json", 1)}/notices"]')
    with Expert.open() as expert:
        send_notification(expert.settings, SECRETS, SECRETS)
    assert_redacted(site.posted_bodies)


@pytest.mark.slow
def test_study_stores_no_part_of_a_secret(expert, write_files, tmp_path, home):
    generator = random.Random(1)
    key_lines = [MARKER + "".join(generator.choices(string.ascii_letters, k=59)) for _ in range(60)]
    private_key = "\n".join(["-----BEGIN PRIVATE KEY-----", *key_lines, "-----END PRIVATE KEY-----"])
    padding = "The glaze dries overnight.\n\n" * 600  # a small file with a key is skipped as a key file
    files = {
        "runbook.md": f"{padding}# Login {TOKEN}\n\n{private_key}\n\n# Firing\n\nThe kiln reaches 950 degrees.",
        "compose.yml": f"db:\n  POSTGRES_PASSWORD: {MARKER}x\n",
        ".env": f"ANYTHING={MARKER}",
        "deploy.key": MARKER,
    }
    expert.study(write_files(files))
    assert_redacted(expert.search("login", limit=50))
    [hit] = expert.search("kiln degrees", limit=1)
    assert (hit.heading, hit.text) == ("Firing", "The kiln reaches 950 degrees.")
    assert not [path for path in home.glob("experts/**/*") if path.is_file() and MARKER.encode() in path.read_bytes()]


@pytest.mark.parametrize("secret", [TOKEN, CONFIGURED_KEY, f"DB_PASS={MARKER}"])
@pytest.mark.slow
def test_an_instruction_with_a_secret_is_refused(expert, add_skill, secret):
    add_skill(expert, make_skill_text("login"))
    text = make_skill_text("login", body=f"Log in with {secret}")
    proposal = expert.suggest.propose_memory("client", "The kiln is electric.")
    repository = expert.services.instructions
    repository.transition_proposal(repository.find_proposal(proposal.id), "pending")
    edited_files = dict.fromkeys(expert.review.get_proposal_files(proposal.id), f"Log in with {secret}")
    entries_before = expert.journey.list()

    def import_edit_from_disk():
        (expert.home.get_expert_directory(expert.name) / "SOUL.md").write_text(f"Log in with {secret}")
        expert.review.apply_change(expert.review.preview_persona_edit()[1])

    for store_instruction in (
        lambda: expert.review.approve(proposal.id, edited_files),
        lambda: expert.skills.apply_changes(expert.skills.prepare_edit("login", {"SKILL.md": text})),
        lambda: add_skill(expert, make_skill_text("other"), **{"login.sh": secret}),
        import_edit_from_disk,
    ):
        with pytest.raises(SecretError, match=r"contains a secret \(.*line \d+\)") as error:
            store_instruction()
        assert MARKER not in str(error.value)
    assert expert.journey.list() == entries_before
    assert expert.review.show(proposal.id).state == "pending"


@pytest.mark.slow
def test_a_stored_secret_does_not_block_other_changes(legacy_expert):
    text = legacy_expert.skills.show("login").files["SKILL.md"] + "\nThen log out."
    legacy_expert.skills.apply_changes(legacy_expert.skills.prepare_edit("login", {"SKILL.md": text}))
    legacy_expert.skills.disable("login")
    legacy_expert.skills.restore("login")
    assert legacy_expert.skills.show("login").files["SKILL.md"] == text


@pytest.mark.slow
def test_a_skill_with_a_secret_is_not_exported(legacy_expert, tmp_path):
    [failure] = legacy_expert.publisher.export(tmp_path / "exported").failed
    assert "contains a secret" in failure.reason
    assert not (tmp_path / "exported").exists()
