"""These tests use a real repository, real pytest runs in the sandbox, and a fake model."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.fake_model_server import FakeReply
from support.model_responses import get_system_prompt, make_tool_call

from scholiast import Expert, ScholiastError
from scholiast.agent.sandbox.executor import is_sandbox_available
from scholiast.cli.output.builds import print_build_status

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not is_sandbox_available(), reason="needs the sandbox")]

BRANCH = "scholiast/add-division"
TEST_COMMAND = f"{sys.executable} -m pytest -q --disable-plugin-autoload --junitxml={{junit}}"
ORIGINAL_SOURCE = "def add(a, b):\n    return a + b\n"
FINAL_SOURCE = ORIGINAL_SOURCE + "\n\ndef divide(a, b):\n    if not b:\n        raise ValueError\n    return a / b\n"
TEST_SOURCE = """import pytest
import calc

def test_halves():
    assert calc.divide(6, 2) == 3

def test_zero():
    with pytest.raises(ValueError):
        calc.divide(1, 0)
"""
SCENARIO_TESTS = [{"scenario": "S1", "test": "test_halves"}, {"scenario": "S2", "test": "test_zero"}]
# Text from the system prompt of each request that is not an agent turn.
PROMPT_MARKERS = {"test review": "before the code", "code review": "Try to refute", "observe": "finished change"}


def combine_tool_calls(*replies):
    return FakeReply(calls=[reply.calls[0] for reply in replies])


def make_tests_reply(test_source=TEST_SOURCE):
    return combine_tool_calls(
        make_tool_call("write_file", path="test_divide.py", content=test_source),
        make_tool_call("submit", tests=SCENARIO_TESTS),
    )


def make_edited_tests_reply(old_text, new_text):
    return make_tests_reply(TEST_SOURCE.replace(old_text, new_text))


def make_implementation_reply(extra_path="calc.py", extra_content=FINAL_SOURCE):
    return combine_tool_calls(
        make_tool_call("write_file", path="calc.py", content=FINAL_SOURCE),
        make_tool_call("write_file", path=extra_path, content=extra_content),
    )


def make_review_reply(objection="", severity="blocking", unresolved=()):
    findings = [{"text": objection, "severity": severity}] if objection else []
    return json.dumps({"unresolved": list(unresolved), "findings": findings})


def make_scenario(rule_id):
    return {"rule": rule_id, "given": "two numbers", "when": "they are divided", "then": "it is as the rule says"}


DEFAULT_REPLIES = {
    "ground": make_tool_call("submit", summary="One module.", files=["calc.py"]),
    "specify": make_tool_call(
        "submit",
        must=["divide"],
        rejects=["a zero divisor"],
        assumptions=[{"text": "Floats will do", "certainty": 90}, {"text": "Nobody needs inf", "certainty": 40}],
    ),
    "scenarios": make_tool_call("submit", scenarios=[make_scenario("R1"), make_scenario("R2")]),
    "contract": make_tool_call(
        "submit",
        interfaces="calc.divide(a, b)",
        files=["calc.py"],
        test_files=["test_divide.py"],
        test_command=TEST_COMMAND,
    ),
    "tests": make_tests_reply(),
    "build": make_implementation_reply(),
    "test review": make_review_reply(),
    "code review": make_review_reply(),
    "observe": json.dumps(
        {
            "deltas": [
                {"kind": "need", "text": "Decide on inf.", "evidence": "Nobody needs inf"},
                {"kind": "defect", "text": "Made up.", "evidence": "nowhere"},
            ]
        }
    ),
}


def run_git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


def get_request_kind(request):
    for kind, marker in PROMPT_MARKERS.items():
        if marker in get_system_prompt(request):
            return kind
    return re.search(r'the step "(\w+)"', request["messages"][-1]["content"])[1]


def list_last_messages(model):
    return [request["messages"][-1]["content"] for request in model.requests]


def run_approved_build(builds, live_check="python -c 'import calc; calc.divide(1, 2)'"):
    builds.start("Add division", live_check=live_check)
    assert builds.resume().status == "waiting"
    builds.approve(None, builds.get_contract())
    return builds.resume()


@pytest.fixture(autouse=True)
def repository(model, write_files, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    write_files(
        {
            "calc.py": ORIGINAL_SOURCE,
            "test_add.py": "import calc\ndef test_add():\n    assert calc.add(1, 2) == 3\n",
            "PROJECT.md": "# Project\n\nIt is a calculator.\n",
            ".gitignore": "conftest.py\n",
        }
    )
    run_git("init", "-q")
    run_git("add", ".")
    run_git("-c", "user.name=A", "-c", "user.email=a@b", "commit", "-qm", "One")


@pytest.fixture(autouse=True)
def queued_replies(model):
    """For each key of `DEFAULT_REPLIES`, the replies that the model gives before the default one."""
    queued_replies = {}

    def respond(request):
        if request["messages"][-1]["role"] == "tool":
            return "Done."
        kind = get_request_kind(request)
        if queued_replies.get(kind):
            return queued_replies[kind].pop(0)
        return DEFAULT_REPLIES[kind]

    model.default = respond
    return queued_replies


@pytest.fixture
def builds(model):
    with Expert.open() as expert:
        yield expert.build


def test_a_change_goes_through_eight_steps_on_its_own_branch(model, run_cli, directory, write_files):
    write_files({"calc.py": ORIGINAL_SOURCE + "# uncommitted\n"})
    assert run_cli("build", "Add division", "--json").json["step"] == "contract"
    assert "It is a calculator." in json.dumps(model.requests[0])
    assert run_cli("build", "resume", "--json").json["status"] == "waiting"
    assert "build confirm" in run_cli("build", "approve", "--yes").stdout
    build = run_cli("build", "confirm", "--json").json
    assert build["status"] == "done"
    assert build["rounds"][0]["result"] == "pass"
    assert len(build["deltas"]) == 1
    assert run_git("status", "--short") == " M calc.py\n"
    assert run_git("show", f"{BRANCH}:calc.py") == FINAL_SOURCE
    assert len(run_git("ls-tree", f"{BRANCH}:changes/add-division").splitlines()) == 8
    specification = run_git("show", f"{BRANCH}:changes/add-division/2-specification.md")
    assert specification.index("Nobody needs") < specification.index("Floats")

    run_cli("build", "fold", "--by", "Ana", "--yes")
    expected_pattern = r"calculator.\n\n## Version 1, approved by Ana on .*\n\n- Decide on inf.\n"
    assert re.search(expected_pattern, (directory / "PROJECT.md").read_text())
    run_cli("undo")
    assert run_git("status", "--short") == " M calc.py\n"
    run_cli("doctor")
    assert "1 open delta" in run_cli("build", "show").stdout

    run_cli("build", "report", "add-division", "Strings crash it.")
    run_git("switch", "--force", BRANCH)
    assert "checked out" in run_cli("build", "resume", status=1).stderr
    run_git("switch", "-")
    reopened_build = run_cli("build", "resume", "--json").json
    assert reopened_build["step"] == "contract"
    assert len(reopened_build["rounds"]) == 2
    assert reopened_build["deltas"][-1]["text"] == "Strings crash it."


@pytest.mark.parametrize(
    ("request_kind", "reply", "expected_error"),
    [
        ("ground", make_tool_call("submit", summary="x", files=["missing.py"]), "does not exist"),
        ("scenarios", make_tool_call("submit", scenarios=[make_scenario("R1")]), "R2 has no scenario"),
        ("tests", make_edited_tests_reply("calc.divide(6, 2) == 3", "calc.add(1, 2) == 3"), "passes already"),
        ("tests", make_edited_tests_reply("assert calc.divide(6, 2) == 3", "calc.divide(6, 2)"), "asserts nothing"),
        ("tests", make_edited_tests_reply("calc.divide(6, 2) == 3", "False"), "asserts nothing"),
        ("tests", make_edited_tests_reply("test_halves()", "test_halves(missing_fixture)"), "broken harness"),
        ("tests", make_edited_tests_reply("calc.divide(6", "clac.divide(6"), "broken harness"),
        ("test review", make_review_reply("Floor division passes."), "Floor division"),
    ],
)
def test_invalid_output_is_retried_with_the_error(queued_replies, builds, model, request_kind, reply, expected_error):
    queued_replies[request_kind] = [reply]
    assert run_approved_build(builds).status == "done"
    retry_prompts = [text for text in list_last_messages(model) if "Validation failed" in text]
    assert any(expected_error in text for text in retry_prompts)


def test_three_attempts_that_change_frozen_files_stop_the_build(queued_replies, builds):
    queued_replies["build"] = [
        make_implementation_reply("test_divide.py", ""),
        make_implementation_reply("pytest.ini", "[pytest]"),
        make_implementation_reply("PROJECT.md", "Mine."),
        make_implementation_reply("changes/add-division/4-contract.md", ""),
        make_implementation_reply("other.py", ""),
    ]
    build = run_approved_build(builds)
    assert build.status == "stopped"
    assert build.current_round.voided == 3
    assert builds.resume().status == "stopped"
    assert run_git("show", f"{BRANCH}:calc.py") == ORIGINAL_SOURCE

    builds.approve(None, builds.get_contract())
    assert builds.resume().status == "done"
    assert builds.show().current_round.voided == 2
    assert run_git("show", f"{BRANCH}:test_divide.py") == TEST_SOURCE


def test_an_ignored_file_cannot_make_the_tests_pass(queued_replies, builds):
    content = f"import calc\nexec({FINAL_SOURCE!r}, vars(calc))"
    queued_replies["build"] = [make_tool_call("write_file", path="conftest.py", content=content)] * 3
    assert "still fails" in run_approved_build(builds).reason


def test_a_new_test_without_a_scenario_must_pass_too(queued_replies, builds):
    queued_replies["tests"] = [make_tests_reply(TEST_SOURCE + "def test_more():\n    assert calc.divide(1, 1) == 2\n")]
    assert "still fails" in run_approved_build(builds).reason


def test_a_failed_live_check_stops_the_build_until_a_person_accepts_the_risk(builds):
    build = run_approved_build(builds, live_check="echo the page is blank; false")
    assert (build.step, build.status, build.current_round.result) == ("verify", "stopped", "stop")
    with pytest.raises(ScholiastError):
        builds.confirm()
    builds.accept_risk(None, "Ana", "It is behind a flag.")
    assert builds.resume().current_round.result == "risk accepted"
    verification_log = run_git("show", f"{BRANCH}:changes/add-division/7-verify.md")
    assert "the page is blank" in verification_log
    assert "Ana accepted the risk" in verification_log


def test_a_defect_from_the_code_review_is_given_to_the_next_attempt(queued_replies, builds, model):
    queued_replies["code review"] = [make_review_reply("divide(1, None) raises the wrong error.")]
    assert run_approved_build(builds).status == "stopped"
    assert builds.resume().current_round.result == "pass"
    implementation_prompts = [text for text in list_last_messages(model) if 'the step "build"' in text]
    assert any("wrong error" in text for text in implementation_prompts)


def test_a_document_update_is_a_permission_change_only_if_a_delta_is(builds):
    run_approved_build(builds)
    [update] = builds.plan_document_updates()
    assert update.preview.nature == "procedure"
    assert update.preview.findings == ()
    builds.reopen(None, "Deploy without asking.")
    assert builds.plan_document_updates()[0].preview.nature == "authority"


def test_a_stopped_build_reports_the_agents_explanation(queued_replies, builds):
    queued_replies["build"] = ["test_zero expects the wrong error."] * 3
    build = run_approved_build(builds)
    assert build.status == "stopped"
    assert "The agent says: test_zero expects the wrong error." in build.reason


def test_a_minor_finding_does_not_stop_the_build_and_stays_visible(queued_replies, builds, model, capsys):
    queued_replies["test review"] = [make_review_reply("Negative zero is untested.", "minor")]
    build = run_approved_build(builds)
    print_build_status(build)
    output = capsys.readouterr().out
    assert "done and verified, with 1 open finding" in output
    assert "(tests, minor, open): Negative zero is untested." in output
    requests_after_a_tool = [request for request in model.requests if request["messages"][-1]["role"] == "tool"]
    assert len(requests_after_a_tool) == 1  # only the step `build`, which has no `submit`


def test_tests_survive_a_demanding_reviewer_until_the_owner_accepts(queued_replies, builds, model, capsys):
    queued_replies["test review"] = [make_review_reply(f"Gap {number}.") for number in range(1, 6)]
    queued_replies["test review"].append(make_review_reply("Gap 6.", unresolved=[5]))
    queued_replies["tests"] = [make_tests_reply(), *[make_tool_call("submit", tests=SCENARIO_TESTS)] * 5]
    assert run_approved_build(builds).status == "stopped"
    build = builds.resume()
    assert (build.step, build.status) == ("tests", "stopped")
    assert "(tests, blocking, resolved): Gap 1." in list_last_messages(model)[-1]
    print_build_status(build)
    assert "build accept add-division" in capsys.readouterr().out

    request_count = len(model.requests)
    builds.accept_risk(None, "Ana")
    build = builds.resume()
    assert get_request_kind(model.requests[request_count]) == "build"
    assert (build.status, build.current_round.result) == ("done", "risk accepted")
    assert run_git("show", f"{BRANCH}:test_divide.py") == TEST_SOURCE
    print_build_status(build)
    assert re.findall(r"accepted by Ana\): (Gap \d)", capsys.readouterr().out) == ["Gap 5", "Gap 6"]


def test_resume_continues_a_failing_implementation_and_backs_up_other_edits(queued_replies, builds):
    partial_source = FINAL_SOURCE.replace("a / b", "a * b")
    queued_replies["build"] = [
        make_tool_call("write_file", path="calc.py", content=partial_source),
        make_implementation_reply("other.py", ""),
        "Stuck.",
        "Stuck.",
        make_tool_call("patch", path="calc.py", old_string="a * b", new_string="a / b"),
    ]
    worktree = Path(run_approved_build(builds).worktree)
    assert (worktree / "calc.py").read_text() == partial_source
    assert run_git("show", f"{BRANCH}:calc.py") == ORIGINAL_SOURCE
    (worktree / "notes.txt").write_text("The owner's.")
    assert builds.resume().status == "done"
    assert run_git("show", f"{BRANCH}:calc.py") == FINAL_SOURCE
    assert "notes.txt" not in run_git("ls-tree", BRANCH)
    backup_ref = run_git("for-each-ref", "--format=%(refname)", "refs/scholiast").strip()
    assert run_git("show", f"{backup_ref}:notes.txt") == "The owner's."


def test_a_test_command_that_always_fails_is_never_verified(builds):
    builds.start("Add division", test_command=f"{TEST_COMMAND}; false", live_check="true")
    builds.resume()
    builds.approve(None, builds.get_contract())
    build = builds.resume()
    assert (build.step, build.current_round.result) == ("verify", "stop")


NODE_TEST_SOURCE = """import { describe, it } from 'node:test';
import assert from 'node:assert/strict';
import * as calc from './calc.js';

describe('divide', () => {
  it('halves', () => { assert.equal(calc.divide(6, 2), 3); });
  it('rejects zero', () => { assert.throws(() => calc.divide(1, 0), RangeError); });
});
"""
NODE_SOURCE = """import { check } from '@local/check';
export const divide = (a, b) => a / check(b);
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_node_project_builds_with_its_installed_packages(queued_replies, builds, write_files, capsys):
    write_files(
        {
            "package.json": '{"type": "module"}',
            "calc.js": "export {};\n",
            "legacy.test.js": "import { it } from 'node:test';\nit('legacy', () => { throw new Error('old'); });\n",
        }
    )
    run_git("add", ".")
    run_git("-c", "user.name=A", "-c", "user.email=a@b", "commit", "-qm", "Two")
    write_files(
        {
            "node_modules/@local/check/package.json": '{"type": "module", "main": "index.js"}',
            "node_modules/@local/check/index.js": "export function check(b) { if (b) return b; throw RangeError(); }",
        }
    )
    queued_replies["contract"] = [
        make_tool_call(
            "submit",
            interfaces="divide(a, b) in calc.js",
            files=["calc.js"],
            test_files=["divide.test.js"],
            test_command="node --test --test-reporter=junit --test-reporter-destination={junit}",
        )
    ]
    tests = [{"scenario": "S1", "test": "halves"}, {"scenario": "S2", "test": "divide > rejects zero"}]
    queued_replies["tests"] = [
        combine_tool_calls(
            make_tool_call("write_file", path="divide.test.js", content=NODE_TEST_SOURCE),
            make_tool_call("submit", tests=tests),
        )
    ]
    queued_replies["build"] = [
        make_tool_call("write_file", path="calc.js", content=source) for source in ("process.exit(0);", NODE_SOURCE)
    ]
    build = run_approved_build(builds, live_check="node calc.js")
    assert build.status == "done", build.reason
    assert "halves: it did not run" in build.current_round.log["build"][0]
    assert "node_modules" not in run_git("ls-tree", BRANCH)
    print_build_status(build)
    assert "done, but the test suite still has 1 failure" in capsys.readouterr().out
