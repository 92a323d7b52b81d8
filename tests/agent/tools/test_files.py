import os
import subprocess

import pytest


@pytest.mark.slow
def test_a_long_file_is_read_in_pages(run_tool, write_files):
    write_files({"long.txt": "".join(f"line {number}\n" for number in range(1, 5001))})
    first_page = run_tool("read_file", path="long.txt").text
    offset = int(first_page.rpartition("offset=")[2].rstrip(".]"))
    assert f"line {offset - 1}\n[" in first_page
    assert run_tool("read_file", path="long.txt", offset=offset, limit=1).text.startswith(f"line {offset}\n[")


@pytest.mark.slow
def test_a_patch_preserves_line_endings_invalid_bytes_and_the_mode(run_tool, write_files):
    file = write_files({"a.sh": b"caf\xe9\r\none\r\ntwo\r\n"}) / "a.sh"
    file.chmod(0o750)
    assert not run_tool("patch", path="a.sh", old_string="one\ntwo", new_string="1\n2").failed
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"caf\xe9\r\n1\r\n2\r\n", 0o750)


@pytest.mark.slow
@pytest.mark.parametrize("old_string", ["", "missing", "twice"])
def test_a_patch_must_match_once(run_tool, write_files, old_string):
    directory = write_files({"a": "twice twice"})
    assert run_tool("patch", path="a", old_string=old_string, new_string="x").failed
    assert (directory / "a").read_text() == "twice twice"


@pytest.mark.slow
def test_a_secret_that_the_model_cannot_see_is_not_written_over(run_tool, write_files):
    directory = write_files({".env": "API_KEY=abcd1234efgh5678\nDEBUG=0"})
    masked_text = run_tool("read_file", path=".env").text
    assert run_tool("write_file", path=".env", content=masked_text.replace("DEBUG=0", "DEBUG=1")).failed
    assert not run_tool("patch", path=".env", old_string="DEBUG=0", new_string="DEBUG=1").failed
    assert (directory / ".env").read_text() == "API_KEY=abcd1234efgh5678\nDEBUG=1"


@pytest.mark.slow
@pytest.mark.parametrize("path", ["../outside/note", "{outside}/note", "directory-link/note", "note-link"])
def test_file_tools_stay_in_the_workspace(run_tool, directory, tmp_path, path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "note").write_text("private")
    (directory / "directory-link").symlink_to(outside)
    (directory / "note-link").symlink_to(outside / "note")
    path = path.format(outside=outside)
    assert "outside the workspace" in run_tool("read_file", path=path).text
    assert run_tool("write_file", path=path, content="changed").failed
    assert run_tool("search_files", pattern="priv").text == "Nothing found."
    assert (outside / "note").read_text() == "private"


@pytest.mark.slow
def test_a_home_inside_the_workspace_is_inaccessible(run_tool, directory, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_HOME", str(directory / "data"))
    assert "Scholiast's home" in run_tool("write_file", path="data/config.toml", content="").text
    assert run_tool("read_file", path="data").failed
    assert run_tool("search_files", pattern="*", target="files").text == "Nothing found."


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [".git/hooks/pre-commit", ".git/config", "sub/.GIT/config", ".scholiast.toml", "tools/hooks/pre-push", "alias"],
)
def test_hooks_and_settings_are_not_writable(run_tool, directory, path):
    subprocess.run(
        "git init -q && git config core.hooksPath tools/hooks && ln -s .git/config alias", shell=True, check=True
    )
    assert "Only the owner" in run_tool("write_file", path=path, content="x").text


@pytest.mark.slow
def test_a_document_is_rendered_and_markup_is_read_verbatim(run_tool, write_files):
    write_files({"note.rtf": r"{\rtf1\ansi The kiln is {\b hot}.\par}", "logo.svg": "<svg ></svg>"})
    assert run_tool("read_file", path="note.rtf").text.strip() == "The kiln is hot."
    assert run_tool("read_file", path="logo.svg").text.strip() == "<svg ></svg>"


@pytest.mark.slow
def test_a_pipe_is_refused_and_not_waited_on(run_tool, directory):
    os.mkfifo(directory / "pipe")
    assert "not a regular file" in run_tool("read_file", path="pipe").text


@pytest.mark.slow
def test_search_finds_lines_and_names(run_tool, write_files):
    write_files(
        {"a.py": "x = 1\nneedle = needle\n\nneedle", "b.odd": "needle", "out/c.py": "needle", ".gitignore": "out/"}
    )
    assert (
        run_tool("search_files", pattern="need+le").text == "a.py:2: needle = needle\na.py:4: needle\nb.odd:1: needle"
    )
    assert run_tool("search_files", pattern="*.py", target="files").text == "a.py"
    assert "not a regular expression" in run_tool("search_files", pattern="(").text


@pytest.mark.slow
def test_starting_in_the_users_home_uses_the_default_workspace_with_a_notice(run_tool, directory, monkeypatch):
    monkeypatch.setenv("HOME", str(directory))
    [notice] = run_tool("write_file", path="a.txt", content="x").result.notices
    assert "scholiast-work" in notice
    assert (directory / "scholiast-work/default/a.txt").exists()
