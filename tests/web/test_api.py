import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from support.model_responses import make_skill_text, make_tool_call
from support.web_server import start_web_server

pytestmark = pytest.mark.slow


def test_every_request_needs_the_token_the_host_and_the_origin(api_client):
    for path in ("/", "/api/jobs", "/api/openapi.json", "/static/app.css", "/nowhere"):
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "scholiast=wrong"}):
            assert httpx2.get(api_client.origin + path, headers=headers).status_code == 401
    for headers in ({"Host": "evil.example"}, {"Origin": "http://localhost:1"}, {"Origin": "null"}):
        assert api_client.get("/api/jobs", headers=headers).status_code == 403
    assert "default-src 'none'" in api_client.get("/").headers["Content-Security-Policy"]
    assert api_client.origin.startswith("http://127.0.0.1:")


def test_the_token_survives_a_restart_until_renewed_and_a_proxy_origin_is_accepted(api_client):
    with start_web_server("--origin", "https://kiln.example") as restarted_client:
        proxied = restarted_client.get("/api/jobs", headers={"Host": "kiln.example", "Origin": "https://kiln.example"})
        assert (restarted_client.token, proxied.status_code) == (api_client.token, 200)
    with start_web_server("--new-token"):
        assert api_client.get("/api/jobs").status_code == 401


def test_the_agents_tools_reach_neither_the_server_nor_its_token(model, expert, api_client, home):
    token_path = str(home / "experts/default/web-token")
    fetch_script = f"import urllib.request as u; print(u.urlopen('{api_client.login_url}').status)"
    tool_calls = [
        make_tool_call("web_extract", urls=[api_client.login_url]),
        make_tool_call("read_file", path=token_path),
    ]
    tool_calls += [
        make_tool_call("terminal", command=f"cat {token_path}"),
        make_tool_call("terminal", command=f'{sys.executable} -c "{fetch_script}"'),
    ]
    model.queue_responses(*tool_calls, "No.")
    with type(expert).open(settings={"grants.hosts": ("127.0.0.1",)}) as granted_expert:
        granted_expert.run(f"Open {api_client.login_url}")
    sent_texts = [message["content"] for message in model.requests[-1]["messages"] if message["role"] != "assistant"]
    assert api_client.token not in "".join(sent_texts)
    web_output, read_output, cat_output, fetch_output = sent_texts[-4:]
    assert "403" in web_output
    assert "no tool may access" in read_output
    assert "Exit status" in cat_output
    assert "Exit status" in fetch_output


def test_an_upload_reports_progress_survives_a_sync_and_has_a_size_limit(api_client, expert, write_files):
    def upload_file(name, content, **params):
        response = api_client.post("/api/uploads", params={"name": name, **params}, content=content)
        return [json.loads(line) for line in response.content.splitlines()]

    first, *_, report = upload_file("../../My pots.md", b"# Pots\n\nCeladon is green.")
    assert (first["type"], report["type"], report["added"]) == ("Progress", "StudyReport", 1)
    assert upload_file("My pots.md", b"# Pots\n\nCeladon is jade green.", replace=True)[-1]["updated"] == 1
    assert "key file" in str(upload_file(".env", b"A=b"))
    assert "format" in str(upload_file("pot.psd", b"8BPS"))
    expert.study(write_files({"a.md": "Clay is mud."}))
    assert not expert.study().failed
    assert expert.search("celadon")[0].source == "upload:/My pots.md"
    assert expert.sources.remove("My pots.md") == 1
    assert api_client.post("/api/uploads?name=a.txt", content=bytes((100 << 20) + 1)).status_code == 413


def test_the_api_returns_the_same_json_as_the_command(expert_with_sources, api_client, run_cli):
    question = "What is a glaze?"
    assert (
        api_client.post_json("ask", question=question, quotes=True)
        == run_cli("ask", question, "--quotes", "--json").json
    )
    assert "empty" in api_client.post_json("ask", 400, question=" ", quotes=True)["error"]
    assert "questoin" in api_client.post_json("ask", 422, questoin="x")["error"]
    for path in ("proposals/abc", "journey/abc", "skills/abc", "conversations/abc", "concepts/page?name=zzz"):
        assert api_client.get(f"/api/{path}").status_code == 404, path


@pytest.mark.postgres
def test_a_decision_is_bound_to_what_was_shown(expert, api_client, add_skill):
    add_skill(expert)
    [proposal] = expert.teach.learn_from_note("Dust each pot.", skill="publish").lessons
    shown_revision = expert.skills.show("publish").revision
    api_client.post_json(f"proposals/{proposal.id[:4]}/approve", 422)
    add_skill(expert, make_skill_text(body="Mine."))
    assert "Conflict" in api_client.post_json(f"proposals/{proposal.id}/approve", 409)["error"]
    api_client.post_json(
        "skills/publish/edit", 409, base=shown_revision, files={"SKILL.md": make_skill_text(body="Stale.")}
    )

    shown_memory = expert.memory.add("Likes green tea")
    [proposal] = expert.teach.learn_from_note("Dislikes green tea").lessons
    unshown_memory = expert.memory.add("Likes green tea")
    api_client.post_json(f"proposals/{proposal.id}/approve", 409, retiring=[shown_memory.id])
    api_client.post_json(f"memories/{shown_memory.id}/edit", 409, text="Likes coffee", base="00000000")
    api_client.post_json(f"proposals/{proposal.id}/approve", retiring=[shown_memory.id, unshown_memory.id])
    assert [memory.text for memory in expert.memory.list()] == ["Dislikes green tea"]


def test_twenty_clients_are_served_while_a_study_runs(expert_with_sources, api_client, write_files):
    directory = write_files(
        {
            f"more/{index}.md": f"# Pot {index}\n\nPot{index} is a bowl that is fired for {index} hours."
            for index in range(300)
        }
    )
    paths = ["/", "/knowledge", "/knowledge?q=bowl", "/journey", "/progress", "/review/conflicts", "/?q=kiln&quotes=1"]
    with ThreadPoolExecutor(21) as pool:
        study = pool.submit(api_client.post_json, "study", source=str(directory))

        def request_pages(number):
            statuses = {api_client.get(paths[number % len(paths)]).status_code}
            while not study.done():
                number += 1
                statuses.add(api_client.get(paths[number % len(paths)]).status_code)
            return statuses

        assert set().union(*pool.map(request_pages, range(20))) == {200}
    assert study.result()[-1]["added"] == 300


def test_schemathesis_finds_no_crash_and_no_reply_outside_the_schema(
    expert_with_sources, api_client, add_skill, tmp_path
):
    """These operations are left out, since they would read a made-up path or contact a made-up address."""
    excluded_operations = "study research_goal run_exam connect_model trust_sources rate_sources create_expert"
    excluded_operations += " add_job add_task"
    add_skill(expert_with_sources)
    expert_with_sources.teach.learn_from_note("Pots dry for two days")
    schemathesis_config = (
        'checks.not_a_server_error.expected-statuses = ["2xx", "4xx", "502"]'  # the scripted model judges no claim
    )
    (tmp_path / "schemathesis.toml").write_text(schemathesis_config)
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
    )
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{api_client.origin}/api/openapi.json",
        "--checks",
        checks,
    ]
    command += ["-H", f"Authorization: Bearer {api_client.token}", "--seed", "1"]
    for operation_id in excluded_operations.split():
        command += ["--exclude-operation-id", operation_id]
    process = subprocess.run([*command, "-n", "4", "--phases", "fuzzing"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
