"""The root command: help, `--verbose`, `-e` and shell completion."""

import re
import subprocess
import sys

import pytest
from support.model_responses import make_tool_call


@pytest.mark.slow
def test_help_imports_no_heavy_library():
    process = subprocess.run([sys.executable, "-X", "importtime", "-m", "scholiast", "--help"], capture_output=True)
    assert b"Know:" in process.stdout
    assert not re.search(rb"sqlalchemy|numpy|rich|pydantic|logging", process.stderr)


def test_verbose_prints_debug_logs_to_stderr(run_cli):
    process = run_cli("--verbose", "memory", "--json")
    assert "DEBUG scholiast." in process.stderr
    assert process.json == []
    assert "DEBUG" not in run_cli("memory", "--json").stderr


def test_verbose_shows_where_an_error_was_raised(run_cli):
    assert "in show_skill" in run_cli("--verbose", "skills", "show", "missing", status=1).stderr


def test_the_shell_completes_commands_subcommands_experts_and_paths(run_cli, monkeypatch):
    run_cli("experts", "create", "pottery")
    assert "complete -o nosort -F" in run_cli("completion", "bash").stdout
    monkeypatch.setenv("_SCHOLIAST_COMPLETE", "bash_complete")
    expected_completions = {"sk": "plain,skills", "skills ": "plain,add", "-e po": "plain,pottery", "study ": "file,"}
    for partial_line, expected_completion in expected_completions.items():
        monkeypatch.setenv("COMP_WORDS", f"scholiast {partial_line}")
        monkeypatch.setenv("COMP_CWORD", str(len(partial_line.split(" "))))
        assert expected_completion in run_cli().stdout.split()


def test_a_suggested_command_names_the_expert(run_cli):
    assert "`scholiast -e pottery skills`" in run_cli("-e", "pottery", "skills", "show", "x", status=1).stderr
    assert "`scholiast skills`" in run_cli("skills", "show", "x", status=1).stderr


def test_a_command_that_the_model_runs_is_shown_verbatim(model, run_cli):
    model.queue_responses(make_tool_call("terminal", command="echo try: scholiast undo"), "Done.")
    assert "echo try: scholiast undo" in run_cli("-e", "pottery", "run", "Go.").stderr
