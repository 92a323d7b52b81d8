"""A loaded skill's files in the sandbox, and its allowed-tools."""

import re

import pytest
from support.model_responses import make_tool_call

from scholiast.agent.tools.allowed_tools import AllowedTools, get_allowed_tools_text
from scholiast.agent.workspace import Workspace
from scholiast.instructions.skills import parse_front_matter

SCRIPT_SKILL = """---
name: report
description: Print a report.
allowed-tools: Bash(${CLAUDE_SKILL_DIR}/scripts/report:*) Bash(tee:*) Bash(rm:*)
---
Run `${HERMES_SKILL_DIR}/scripts/report`.
"""
SCRIPT_FILES = {"scripts/report": '#!/bin/sh\ncat "$HERMES_SKILL_DIR/data"\n', "data": "approved\n"}
READ_ONLY_SKILL = "---\nname: audit\ndescription: Audit.\nallowed-tools: [Read, Grep]\n---\nRead only.\n"


@pytest.mark.slow
def test_the_approved_script_runs_in_place_and_is_read_only(sandbox_backend, run_turn, expert, add_skill, home):
    add_skill(expert, SCRIPT_SKILL, **SCRIPT_FILES)
    next(home.glob("**/skills/report/data")).write_text("edited\n")

    def make_command(template):
        def respond(request):
            directory = re.search(r"Run `(.*)/scripts/report`", str(request["messages"]))[1]
            return make_tool_call("terminal", command=template.format(directory))

        return respond

    with expert.converse() as conversation:
        _, overwrite, deletion, report = run_turn(
            conversation,
            make_tool_call("skill_view", name="report"),
            make_command("tee {}/data"),
            make_command("rm -f {}/data"),
            make_command("{}/scripts/report --all"),
        )
    assert overwrite.text.startswith("tee: ")
    assert deletion.text.startswith("rm: ")
    assert report.text == "approved\n"


@pytest.mark.slow
@pytest.mark.parametrize("sandbox_backend", ["bubblewrap"], indirect=True)
def test_a_path_from_before_a_resume_still_works(sandbox_backend, run_turn, expert, add_skill):
    add_skill(expert, SCRIPT_SKILL, **SCRIPT_FILES)
    with expert.converse() as conversation:
        [output] = run_turn(conversation, make_tool_call("terminal", command="cat /.scholiast/skills/report/data"))
    assert output.text == "approved\n"


def test_allowed_tools_apply_until_the_turn_ends(run_turn, expert, add_skill, directory):
    add_skill(expert, READ_ONLY_SKILL)
    add_skill(expert, READ_ONLY_SKILL.replace("audit", "writer").replace("Grep", "Write"))
    arguments = {"path": "out", "content": ""}
    write_call = make_tool_call("write_file", **arguments)
    with expert.converse() as conversation:
        outputs = run_turn(
            conversation,
            write_call,
            make_tool_call("tool_call", name="write_file", arguments=arguments),
            make_tool_call("read_file", path="."),
            make_tool_call("skill_view", name="writer"),
            write_call,
            prompt="/audit Go.",
        )
        assert [output.failed for output in outputs] == [True, True, False, False, True]
        assert "the skill audit allows only" in outputs[0].text
        assert not (directory / "out").exists()
        assert not run_turn(conversation, write_call)[0].failed


@pytest.mark.parametrize(
    ("field", "tool_name", "arguments", "is_allowed"),
    [
        ("Read, Bash", "terminal", {"command": "echo $(date) > x"}, True),
        ("[]", "read_file", {}, False),
        ("\n  - terminal\n  - web", "web_search", {}, True),
        ("Bash(git:*)", "process", {}, True),
        ("Bash(git log:*", "terminal", {"command": "git log"}, False),
        ("[Bash(git add:*), Bash(git status)]", "terminal", {"command": "git add 'a;b' && git status 2>&1"}, True),
        ("Bash(git status)", "terminal", {"command": "git status -s"}, False),
        ("Bash(git *)", "terminal", {"command": "gitk"}, False),
        ("Bash(git:*)", "terminal", {"command": "git log; rm x"}, False),
        ("Bash(git:*)", "terminal", {"command": "git log\nrm x"}, False),
        ("Bash(git:*)", "terminal", {"command": 'git log "$(rm x)"'}, False),
        ("Bash(git:*)", "terminal", {"command": "git log # '\nrm x #'"}, False),
        ("Bash(git:*)", "terminal", {"command": "git log > x"}, False),
        ("Write(docs/**)", "write_file", {"path": "docs/a/b.md"}, True),
        ("Write(docs/**)", "write_file", {"path": "docs/../b.md"}, False),
        ("WebFetch(domain:example.org)", "web_extract", {"urls": ["https://example.org/a"]}, True),
        ("WebFetch(domain:example.org)", "web_extract", {"urls": ["https://example.org@example.com"]}, False),
        ("mcp__Tracker__list", "mcp_Tracker_list", {}, True),
        ("mcp__tracker__list", "mcp_tracker_delete", {}, False),
    ],
)
def test_entries_match_calls(tmp_path, field, tool_name, arguments, is_allowed):
    fields, _ = parse_front_matter(f"---\nallowed-tools: {field}\n---\n")
    allowed_tools = AllowedTools.parse(get_allowed_tools_text(fields))
    assert allowed_tools.allows_call(tool_name, arguments, Workspace(tmp_path, tmp_path / "home")) == is_allowed
