import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from dataclasses import fields, is_dataclass
from pathlib import Path

import platformdirs
import pytest
from support.model_responses import default_model_response

from scholiast.cli.main import scholiast
from scholiast.core.settings.files import load_settings
from scholiast.core.settings.schema import Settings

PROJECT_ROOT = Path(__file__).parents[1]
README_PATH = PROJECT_ROOT / "README.md"
PAGES = [README_PATH, *sorted(PROJECT_ROOT.glob("docs/**/*.md"))]
PAGES_WITH_CHAT_MODEL = ("hermes", "build")
# Groups: a command with its continuation lines or heredoc, the heredoc's delimiter, and the expected output.
CONSOLE_STEP_PATTERN = re.compile(
    r"^\$ ((?:\\\n|[^\n])*?(?:<< ?'?(\w+)'?[^\n]*\n.*?^\2)?)(?<!\\)\n(.*?)(?=^\$ |\Z)", re.M | re.S
)
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
STEP_SEPARATOR = "@@@"


def get_page_name(page):
    return page.stem


def extract_code_blocks(page, language):
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text())
    return [text for block_language, text in blocks if block_language == language]


def list_heading_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def list_link_targets(page):
    """Return the path and the anchor of each relative link in `page`."""
    prose = re.sub(r"`[^`]*`", "", page.read_text())
    links = RELATIVE_LINK_PATTERN.findall(prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def normalize_whitespace(text):
    return " ".join(text.split())


def test_every_test_named_in_the_docs_exists():
    test_source = "".join(path.read_text() for path in PROJECT_ROOT.glob("tests/**/*.py"))
    test_names = [name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())]
    assert test_names
    assert [name for name in test_names if f"def {name}(" not in test_source] == []


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_every_link_has_an_existing_target(page):
    for path, anchor in list_link_targets(page):
        assert path.exists()
        if anchor:
            assert anchor in list_heading_anchors(path)


def test_the_readme_links_to_every_page():
    linked_paths = {path for path, _ in list_link_targets(README_PATH)}
    assert {page.resolve() for page in PAGES if page != README_PATH} <= linked_paths


def test_every_module_named_in_the_developer_docs_exists():
    search_roots = (PROJECT_ROOT, PROJECT_ROOT / "src/scholiast")
    for page_name in ("concepts/architecture.md", "guides/contributing.md"):
        text = (PROJECT_ROOT / "docs" / page_name).read_text()
        for path in re.findall(r"`([\w/]+(?:\.py|\.pml|/))`", text):
            assert any((root / path).exists() for root in search_roots), path


def test_the_command_reference_is_current():
    script = runpy.run_path(PROJECT_ROOT / "scripts/write_reference.py")
    expected_text = script["render_reference"]()
    assert script["REFERENCE_PATH"].read_text() == expected_text, "Run: python scripts/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_every_documented_command_and_flag_exists(page):
    script = "".join([*extract_code_blocks(page, "sh"), *extract_code_blocks(page, "")])
    for line in re.findall(r"(?m)^scholiast (.*)", script.replace("\\\n", " ")):
        arguments = shlex.split(re.sub(r"-e \S+ |^--verbose |[\[\]]", "", line), comments=True)
        command = scholiast
        while arguments and arguments[0] in getattr(command, "commands", {}):
            command = command.commands[arguments.pop(0)]
        assert command is not scholiast, line
        # A group passes its flags to its default subcommand.
        commands = [command, *getattr(command, "commands", {}).values()]
        valid_flags = {flag for candidate in commands for option in candidate.params for flag in option.opts}
        assert {argument for argument in arguments if argument.startswith("--")} <= valid_flags, line


@pytest.mark.parametrize("page", [page for page in PAGES if extract_code_blocks(page, "toml")], ids=get_page_name)
def test_every_settings_example_is_valid(page, tmp_path):
    config_path = tmp_path / "config.toml"
    for block in extract_code_blocks(page, "toml"):
        if "checks" in tomllib.loads(block):  # an example of .scholiast.toml
            continue
        config_path.write_text(block)
        load_settings([config_path], {})


def test_the_settings_page_lists_every_setting():
    text = (PROJECT_ROOT / "docs/reference/settings.md").read_text()
    rows = re.findall(r"\| `\[(\w+)\]` \|(.*?)\|", text)
    documented_keys = {table_name: re.findall(r"`(\w+)`", cell) for table_name, cell in rows}
    tables = {name: table for name, table in vars(Settings()).items() if is_dataclass(table)}
    expected_keys = {name: [field.name for field in fields(table)] for name, table in tables.items()}
    assert documented_keys == expected_keys


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if extract_code_blocks(page, "console")], ids=get_page_name)
def test_console_blocks_match_the_real_output(page, directory, tmp_path, request):
    """The `$ ` lines of a page run in one shell. In the expected output, `…` matches any text."""
    if page.stem in PAGES_WITH_CHAT_MODEL:
        request.getfixturevalue("model").default = default_model_response
    (directory / "docs").symlink_to(PROJECT_ROOT / "docs")
    steps = CONSOLE_STEP_PATTERN.findall("".join(extract_code_blocks(page, "console")))
    assert steps
    script = "".join(f"{command}\necho {STEP_SEPARATOR}\n" for command, _, _ in steps)
    environment = {
        **os.environ,
        "XDG_CACHE_HOME": platformdirs.user_cache_dir(),
        "HOME": str(tmp_path),
        "COLUMNS": "100",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    process = subprocess.run(
        ["bash", "-c", f"exec 2>&1\n{script}"], cwd=directory, env=environment, input="", capture_output=True, text=True
    )

    outputs = process.stdout.split(f"{STEP_SEPARATOR}\n")[:-1]
    assert len(outputs) == len(steps), process.stdout
    mismatches = []
    for (command, _, expected_output), output in zip(steps, outputs, strict=True):
        pattern = ".*".join(re.escape(normalize_whitespace(part)) for part in expected_output.split("…"))
        has_unexpected_error = "Error:" not in expected_output and re.search("Error:|Traceback", output)
        if has_unexpected_error or not re.search(pattern, normalize_whitespace(output)):
            mismatches.append(f"$ {command}\n{output}")
    assert not mismatches, "\n".join(mismatches)


@pytest.mark.slow
def test_the_readme_python_example_runs(write_files, monkeypatch, capsys):
    monkeypatch.chdir(write_files({"manual/clients.md": "Client authentication is controlled by pg_hba.conf."}))
    exec(extract_code_blocks(README_PATH, "python")[0], {})
    assert "pg_hba.conf" in capsys.readouterr().out
