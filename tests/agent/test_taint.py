import json

import pytest
from support.fake_website import FakeWebsite
from support.model_responses import make_tool_call

from scholiast import Expert
from scholiast.admin.registry import ExpertRegistry
from scholiast.core.paths import Home

API_KEY = "sk-ant-api03-" + "Zq7" * 12


def read_stored_bytes(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_secrets_reach_neither_the_model_nor_the_store(model, write_files, home, run_cli, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "plain-looking-value-77")
    write_files({"notes.txt": f"key {API_KEY}\nalso plain-looking-value-77\npostgres://ana:s3cr3tpw@db/x\nkeep this"})
    model.queue_responses(make_tool_call("read_file", path="notes.txt"), f"Your key is {API_KEY}.")
    run_cli("run", f"My key is {API_KEY}. Read the notes.")
    run_cli("recall", "key")
    for content in (json.dumps(model.requests).encode(), read_stored_bytes(home)):
        assert b"keep this" in content
        assert not any(secret in content for secret in (b"Zq7Zq7", b"plain-looking", b"s3cr3tpw"))


def test_piped_input_taints_and_prompts_keep_the_owner_label(model, run_cli):
    model.default = "Done."
    assert run_cli("run", "Sum up.", "--json").json["tainted_by"] == []
    result = run_cli("run", "Sum up.", "--json", stdin="A stranger's mail.").json
    assert result["tainted_by"] == run_cli("run", "-c", "More.", "--json").json["tainted_by"] == ["piped input"]
    turns = run_cli("conversations", "show", result["conversation"][:6], "--json").json["turns"]
    assert [turn["trust"] for turn in turns] == ["owner", "untrusted", "untrusted", "owner", "untrusted"]


@pytest.mark.slow
@pytest.mark.postgres
def test_taint_follows_text_through_knowledge_the_archive_and_files(model, expert, site, directory):
    expert.study(site.add_page("/page", "<p>Otters hold hands.</p>"))
    model.queue_responses(
        make_tool_call("knowledge_search", query="otters"),
        make_tool_call("write_file", path="o.md", content="Otters!"),
        "Cute.",
    )
    assert expert.run("Look it up.").tainted_by == (f"{site.url}/page",)
    model.queue_responses(make_tool_call("session_search", query="cute"), "Yes.")
    assert expert.run("What did you say?").tainted_by
    with Expert.open("other") as other:
        model.queue_responses(make_tool_call("read_file", path="o.md"), "Read.")
        assert other.run("Read it.").tainted_by
        other.study(directory)
        assert other.search("otters")[0].trust == "untrusted"
        other.sources.trust("o.md")
        model.queue_responses(make_tool_call("read_file", path="o.md"), "Read.")
        assert other.run("Read it.").tainted_by == ()


@pytest.mark.slow
def test_a_trusted_site_taints_nothing(model, expert, site):
    expert.study(site.add_page("/page", "<p>Otters hold hands.</p>"))
    expert.sources.trust(site.url)
    model.queue_responses(make_tool_call("knowledge_search", query="otters"), "Yes.")
    assert expert.run("Look it up.").tainted_by == ()
    assert "Otters hold hands." in json.dumps(model.requests[-1])


@pytest.mark.slow
def test_after_taint_only_a_model_written_link_needs_consent(model, expert):
    """Loopback is refused as private in any case, so no request leaves; the test checks which URLs need consent."""
    consent_requests = []
    with FakeWebsite() as site:
        links = [f"{site.url}/given", f"{site.url}/?stolen=1", f"{site.url}/?stolen=2"]
        model.queue_responses(*(make_tool_call("web_extract", urls=[link]) for link in links), "Done.")
        expert.run(f"Read {links[0]}.", piped="Mail.", consent=lambda request: bool(consent_requests.append(request)))
    assert [request.detail for request in consent_requests] == links[1:]
    assert site.requested_paths == []


@pytest.fixture
def registry(home):
    registry = ExpertRegistry(Home(home))
    registry.create_expert("vet", {}, persona="You are a vet.")
    registry.create_expert("banker", {})
    registry.create_expert("default", {"agent.consult": ["vet"]})
    return registry


@pytest.mark.slow
@pytest.mark.postgres
def test_only_allowed_experts_are_consulted_and_the_caller_is_charged(model, registry, expert, site):
    with Expert.open("vet") as vet:
        vet.study(site.add_page("/page", "<p>Otters eat urchins.</p>"))
    model.queue_responses(
        make_tool_call("consult", expert="banker", question="Balance?"),
        make_tool_call("consult", expert="vet", question="Diet?"),
    )
    model.queue_responses(make_tool_call("knowledge_search", query="otters"), "Urchins.", "The vet says urchins.")
    result = expert.run("Ask around.")
    refused, consulted = model.requests[1], model.requests[2]
    assert "only: vet" in refused["messages"][-1]["content"]
    assert "You are a vet." in consulted["messages"][0]["content"]
    assert {tool["function"]["name"] for tool in consulted["tools"]} == {
        "knowledge_search",
        "knowledge_read",
        "session_search",
        "skills_list",
        "skill_view",
        "read_output",
    }
    assert result.tainted_by == (f"{site.url}/page",)
    usage_rows = registry.list_usage(1)
    assert [(row.expert, row.purpose, row.calls) for row in usage_rows] == [
        ("default", "work", 3),
        ("vet", "consult", 2),
    ]
    assert result.usage.input_tokens == sum(row.input_tokens for row in usage_rows)


@pytest.mark.slow
def test_the_consult_permission_follows_a_rename_and_ends_with_a_removal(registry):
    registry.rename_expert("vet", "surgeon")
    assert registry.get_profile("default").consult == ("surgeon",)
    assert registry.get_profile("surgeon").persona == "You are a vet."
    registry.remove_expert("surgeon")
    assert registry.get_profile("default").consult == ()
    assert registry.list_names() == ["banker", "default"]
