"""The `study`, `ask`, `search` and `sources` commands."""

import dataclasses
import json
import re
from pathlib import Path

import pytest

KILN_FILES = {"kiln.md": "# Kiln\n\n## Firing\n\nStoneware is fired to 1260 degrees. Pass --dry-run to rehearse."}
QUESTION = "How hot is stoneware fired?"
PROJECT_ROOT = Path(__file__).parents[2]


def to_json_value(result):
    return json.loads(json.dumps(dataclasses.asdict(result)))


@pytest.mark.postgres
def test_json_output_equals_the_python_result(run_cli, expert, write_files):
    assert run_cli("study", write_files(KILN_FILES), "--json").json["added"] == 1
    assert run_cli("ask", QUESTION, "--json").json == to_json_value(expert.ask(QUESTION))
    expected_hits = [to_json_value(hit) for hit in expert.search("--dry-run")]
    assert run_cli("search", "--dry-run", "--json").json == expected_hits


def test_an_answer_shows_its_source_and_the_study_report_goes_to_stderr(run_cli, write_files):
    process = run_cli("study", write_files({**KILN_FILES, ".secret": ""}), "--ask", QUESTION)
    assert "1260 degrees" in process.stdout
    assert "[1] kiln.md\n    Kiln > Firing" in process.stdout
    assert "1 added" in process.stderr
    assert "Skipped (hidden): .secret" in process.stderr


def test_the_exit_status_distinguishes_failure_from_misuse(run_cli, write_files):
    process = run_cli("study", write_files({**KILN_FILES, "truncated.pdf": b"%PDF-"}), status=1)
    assert "Failed: truncated.pdf" in process.stderr
    assert "1 added, 1 failed" in process.stdout
    assert "empty" in run_cli("ask", " ", status=2).stderr
    assert "I don't know" in run_cli("ask", "Who won the 1966 World Cup?").stdout


def test_escape_sequences_and_markup_in_a_document_are_not_interpreted(run_cli, write_files):
    run_cli("study", write_files({"\x1b[31m.md": "The [bold]kiln[/bold] \x1b]0;owned\x07 is hot \x9b2J today."}))
    for arguments in (
        ["search", "kiln"],
        ["ask", "Is the kiln hot?"],
        ["sources"],
        ["search", "kiln", "--json"],
    ):
        assert not re.search("[\x1b\x07\x9b]", run_cli(*arguments).stdout)
    assert "[bold]kiln[/bold]" in run_cli("search", "kiln").stdout


def test_sources_lists_by_default_and_has_subcommands(run_cli, write_files):
    run_cli("study", write_files(KILN_FILES))
    assert "Firing" in run_cli("sources", "show", "kiln.md").stdout
    run_cli("sources", "trust", "kiln.md", "--revoke")
    assert [source["trust"] for source in run_cli("sources", "--json").json] == ["untrusted"]
    assert "Removed 1 source." in run_cli("sources", "remove", "kiln.md").stdout


def test_the_readme_question_gets_the_answer_that_the_readme_shows(run_cli):
    readme = (PROJECT_ROOT / "README.md").read_text(encoding="utf-8")
    question = re.search(r'study docs/guides --ask "(.+?)"', readme).group(1)
    expected_quote = " ".join(re.findall(r"(?m)^│ (.*)", readme))
    answer = run_cli("study", PROJECT_ROOT / "docs/guides", "--ask", question, "--json").json["answer"]
    assert expected_quote
    assert expected_quote in " ".join(answer["text"].split())
