"""Connecting a model never sends an existing API key to a new address."""

import pytest
from click.testing import CliRunner
from support.fake_model_server import FakeModelServer

from scholiast import Expert, Job
from scholiast.admin.model_connection import describe_model_connection
from scholiast.admin.registry import ExpertRegistry
from scholiast.cli.main import scholiast as root_command
from scholiast.core.errors import ScholiastError
from scholiast.core.paths import Home


@pytest.fixture
def server():
    with FakeModelServer() as server:
        server.default = "Noon."
        yield server


def test_the_stored_key_is_kept_for_the_same_address_and_the_model_is_used_at_once(server, expert):
    assert not expert.services.knowledge_base.has_model
    assert "did not call the tool" in expert.connect_model("compatible:first", server.url, "key-of-the-server")
    expert.connect_model("compatible:second", server.url)
    assert "key-of-the-server" in str(server.headers[-1])
    assert expert.services.knowledge_base.has_model
    with Expert.open() as reopened:
        assert reopened.settings == expert.settings
        assert reopened.services.model.name == "compatible:second"


@pytest.mark.parametrize(
    ("variable", "provider"),
    [("GROQ_API_KEY", "groq"), ("GROQ_API_KEY", "Groq"), ("CO_API_KEY", "cohere"), ("SCHOLIAST_API_KEY", "compatible")],
)
def test_a_key_in_the_environment_is_not_sent_to_a_typed_address(server, monkeypatch, variable, provider):
    monkeypatch.setenv(variable, "key-of-the-environment")
    with Expert.open() as expert, pytest.raises(ScholiastError, match=r"Enter an API key|overrides model\.api_key"):
        expert.connect_model(f"{provider}:name", server.url)
    assert not server.requests


def test_credentials_in_the_address_are_not_shown():
    with Expert.open(settings={"model.base_url": "http://user:secret@localhost:8000/v1?key=secret"}) as expert:
        assert describe_model_connection(expert.settings.model).base_url == "http://localhost:8000/v1"


@pytest.mark.parametrize("options", [[], ["-e", "default"]])
@pytest.mark.parametrize("is_same_address", [True, False])
def test_setup_reuses_the_stored_key_only_for_the_same_address(server, write_config, options, is_same_address):
    stored_url = server.url if is_same_address else f"{server.url}/other"
    write_config(f'[model]\nname = "compatible:first"\nbase_url = "{stored_url}"\napi_key = "key-of-the-server"')
    result = CliRunner().invoke(root_command, [*options, "setup", "compatible:second", "--base-url", server.url])
    assert result.exit_code == 0, result.output
    assert ("key-of-the-server" in str(server.headers[-1])) == is_same_address
    with Expert.open() as expert:
        assert bool(expert.settings.model.api_key) == is_same_address


def test_an_experts_key_does_not_follow_a_later_change_of_the_homes_address(server, write_config):
    write_config(f'[model]\nname = "compatible:first"\nbase_url = "{server.url}"')
    with Expert.open() as expert:
        expert.connect_model("compatible:first", server.url, "key-of-the-server")
    write_config(f'[model]\nname = "compatible:first"\nbase_url = "{server.url}/other"')
    with Expert.open() as expert:
        assert expert.settings.model.base_url == server.url


@pytest.mark.parametrize("new_name", ["compatible:second", "deepseek:second"])
def test_a_change_of_the_homes_server_pairs_no_key_with_another_address(write_config, home, new_name):
    write_config('[model]\nname = "compatible:first"\nbase_url = "http://localhost:1"\ncontext_tokens = 9000')
    for name, line in {"key": 'api_key = "own"', "url": 'base_url = "http://localhost:2"', "neither": ""}.items():
        (home / "experts" / name).mkdir(parents=True)
        (home / "experts" / name / "config.toml").write_text(f"[model]\n{line}")
    changes = {"model.name": new_name, "model.base_url": "http://localhost:3", "model.api_key": "new"}
    ExpertRegistry(Home(home)).update_home_settings(changes)
    models = [Home(home).load_expert_settings(name).model for name in ("key", "url", "neither")]
    assert [(model.name, model.base_url, model.api_key, model.context_tokens) for model in models] == [
        ("compatible:first", "http://localhost:1", "own", 9000),
        ("compatible:first", "http://localhost:2", "", 9000),
        (new_name, "http://localhost:3", "new", None),
    ]


def test_a_key_is_saved_with_the_address_that_the_expert_inherits(write_config, home):
    write_config('[model]\nname = "deepseek:first"')
    ExpertRegistry(Home(home)).create_expert("studio", {"model.api_key": "own"})
    write_config('[model]\nname = "deepseek:first"\nbase_url = "http://localhost:1"')
    model = Home(home).load_expert_settings("studio").model
    assert (model.base_url, model.api_key) == ("", "own")


def test_a_job_does_not_send_a_later_servers_key_to_its_pinned_server(server, write_config, directory):
    write_config(f'[model]\nname = "compatible:first"\nbase_url = "{server.url}"')
    with Expert.open() as expert:
        expert.jobs.add("hourly", Job("Say the time.", "1h", workspace=str(directory)))
    write_config(f'[model]\nname = "compatible:first"\nbase_url = "{server.url}/other"\napi_key = "key-of-another"')
    with Expert.open() as expert:
        expert.jobs.run("hourly")
    assert "key-of-another" not in str(server.headers[-1])
