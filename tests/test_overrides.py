import json
import subprocess
import sys
import time

import pytest
from support.model_responses import default_model_response, is_reflection_request, make_tool_call

from scholiast import Check, Expert, Job, ScholiastError
from scholiast.admin.registry import ExpertRegistry
from scholiast.core.paths import Home


@pytest.mark.parametrize(
    "name, value, expected",
    [
        ("grants.network", "false", "grants.network: Input should be a valid boolean"),
        ("grants.hosts", "example.org", "grants.hosts: Give a list"),
        ("budget.day_tokens", "1", "valid integer"),
        ("budget.day_tokens", True, "valid integer"),
        ("budget.day_dollars", float("nan"), "greater than or equal to 0"),
        ("agent.tools", ["shell"], "agent.tools"),
        ("model.name", 3, "valid string"),
        ("model.tool_calls", "sometimes", "model.tool_calls"),
        ("budget.day_token", None, "Did you mean budget.day_tokens"),
        ("budget", {"day_tokens": 1}, "table.key"),
    ],
)
def test_an_invalid_override_is_refused(name, value, expected):
    with pytest.raises(ScholiastError, match=expected):
        Expert.open(settings={name: value})


@pytest.mark.slow
def test_a_model_name_override_does_not_import_pydantic():
    program = "import sys, scholiast; scholiast.Expert.open(settings={'model.name': 'a:b'}); print(*sys.modules)"
    assert "pydantic" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()


@pytest.mark.slow
def test_a_budget_override_applies_to_a_job(model):
    with Expert.open(settings={"budget.day_tokens": 1}) as expert:
        expert.jobs.add("hourly", Job("Publish.", "1h"))
        assert "budget.day_tokens" in expert.jobs.run("hourly").reason
    assert model.requests == []


@pytest.mark.parametrize("override_limit, job_limit", [(1, 5), (5, 1.0)])
@pytest.mark.slow
def test_the_stricter_of_an_override_and_a_job_limit_applies(model, override_limit, job_limit):
    model.default = make_tool_call("read_file", path=".")
    with Expert.open(settings={"agent.max_steps": override_limit, "agent.tools": ["files"]}) as expert:
        expert.jobs.add("hourly", Job("Go.", "1h", tools=("files", "web"), limits={"agent.max_steps": job_limit}))
        expert.jobs.run("hourly")
    [request] = model.requests
    assert "web_search" not in json.dumps(request["tools"])


@pytest.mark.slow
def test_a_key_override_reaches_a_job_only_for_its_pinned_server(model, site):
    model.default = default_model_response
    with Expert.open(settings={"model.api_key": "key-of-pinned-server"}) as expert:
        expert.jobs.add("hourly", Job("Publish.", "1h"))
        expert.jobs.run("hourly")
    with Expert.open(settings={"model.base_url": site.url, "model.api_key": "key-of-other-server"}) as expert:
        expert.jobs.run("hourly")
    first_headers, second_headers = model.headers
    assert "key-of-pinned-server" in first_headers["Authorization"]
    assert "key-of" not in second_headers.get("Authorization", "")


@pytest.mark.slow
def test_a_budget_override_applies_to_a_replay(model):
    model.default = default_model_response
    with Expert.open() as expert:
        expert.jobs.add("hourly", Job("Publish.", "1h", checks=(("expect", "Done"),)))
        assert expert.jobs.run("hourly").good
        expert.memory.add("The kiln is Bertha.")
    with Expert.open(settings={"budget.day_tokens": 1}) as expert:
        expert.jobs.plan_upgrade("hourly")
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "own_settings, expected", [({}, "overridden"), ({"model.name": "compatible:own"}, "own")], ids=["home", "own"]
)
@pytest.mark.slow
def test_a_model_override_applies_to_a_consulted_expert_with_no_model_of_its_own(
    model, write_config, monkeypatch, own_settings, expected
):
    monkeypatch.delenv("SCHOLIAST_MODEL")
    write_config('model.name = "compatible:home"')
    ExpertRegistry(Home.locate()).create_expert("vet", own_settings)
    model.queue_responses(make_tool_call("consult", expert="vet", question="Do cats purr?"), "Yes.", "Done.")
    with Expert.open(settings={"model.name": "compatible:overridden", "agent.consult": ["vet"]}) as expert:
        expert.run("Ask the vet.")
    assert [request["model"] for request in model.requests] == ["overridden", expected, "overridden"]


@pytest.mark.slow
def test_overrides_apply_to_background_reflection(model):
    model.queue_responses(*(make_tool_call("read_file", path=".", offset=offset) for offset in range(6)))
    model.default = default_model_response
    with Expert.open(settings={"learning.model": "compatible:author", "model.api_key": "overridden-key"}) as expert:
        expert.run("List the files.", checks=[Check("expect", "Done")])
        assert expert.reflect_later()
        deadline = time.monotonic() + 60
        while expert.has_pending_reflection():
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert [request["model"] for request in model.requests if is_reflection_request(request)] == ["author"]
    assert "overridden-key" in model.headers[-1]["Authorization"]


@pytest.mark.slow
def test_an_import_redacts_a_key_that_only_an_override_contains(write_files):
    with Expert.open(settings={"model.api_key": "plainlettersonlykey"}) as expert:
        expert.import_agent(
            "hermes", write_files({"memories/MEMORY.md": "The shop takes plainlettersonlykey at the door."})
        )
        [proposal] = expert.review.list()
    assert "plainlettersonlykey" not in repr(proposal)
