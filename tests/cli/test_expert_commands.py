"""The `setup` and `experts` commands, and the choice of an expert's model."""

import pytest
from support.fake_model_server import FakeError, FakeReply, FakeToolCall

from scholiast import Expert


def test_setup_saves_a_model_only_if_it_responds_and_keeps_comments(model, run_cli, write_config, home, monkeypatch):
    monkeypatch.delenv("SCHOLIAST_MODEL")
    monkeypatch.delenv("SCHOLIAST_BASE_URL")
    write_config("# mine\n")
    model.queue_responses(FakeError(401), FakeReply(calls=[FakeToolCall("clock")]), "Hello.")
    run_cli("setup", "compatible:tiny", "--base-url", model.url, status=1)
    assert (home / "config.toml").read_text() == "# mine\n"
    run_cli("setup", "compatible:tiny", "--base-url", model.url)
    assert run_cli("run", "Hi.").stdout == "Hello.\n"
    assert (home / "config.toml").read_text().startswith("# mine\n")


def test_an_expert_has_its_own_persona_model_and_tools(model, run_cli, monkeypatch):
    monkeypatch.delenv("SCHOLIAST_MODEL")
    model.default = "Meow."
    run_cli(
        "experts", "create", "vet", "--persona", "You are a vet.", "--model", "compatible:cat", "--tools", "knowledge"
    )
    run_cli("-e", "vet", "run", "Hi.")
    [request] = model.requests
    assert request["model"] == "cat"
    assert request["messages"][0]["content"].startswith("You are a vet.")
    assert [tool["function"]["name"] for tool in request["tools"]] == [
        "knowledge_search",
        "knowledge_read",
        "read_output",
    ]


@pytest.mark.postgres
def test_a_failed_experts_command_changes_nothing(run_cli):
    run_cli("experts", "create", "vet")
    assert "already" in run_cli("experts", "create", "vet", status=1).stderr
    assert "knives" in run_cli("experts", "create", "cook", "--tools", "knives", status=2).stderr
    assert "--yes" in run_cli("experts", "remove", "vet", status=2).stderr
    assert [profile["name"] for profile in run_cli("experts", "--json").json] == ["vet"]


@pytest.mark.slow
def test_overriding_the_model_drops_its_prices_and_another_providers_api_key(write_config):
    write_config('[model]\nname = "deepseek:a"\napi_key = "theirs"\ninput_price = 1\noutput_price = 2')
    with (
        Expert.open(settings={"model.name": "deepseek:b"}) as same_provider_expert,
        Expert.open(settings={"model.name": "groq:b"}) as other_provider_expert,
    ):
        assert same_provider_expert.settings.model.api_key == "theirs"
        assert same_provider_expert.settings.model.input_price is None
        assert other_provider_expert.settings.model.api_key == ""
