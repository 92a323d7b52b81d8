"""Input over each limit, which must be rejected with a specific message, in bounded time and memory."""

import json
import os
import subprocess
import zipfile
import zlib
from functools import partial

from faults.child_processes import KEYWORD_SEARCH_CONFIG, limit_resources, make_model_config, run_command, write_files
from support.document_factories import make_docx, make_epub
from support.fake_model_server import FakeModelServer
from support.fake_website import FakeWebsite
from support.model_responses import make_skill_text, make_tool_call

MIB = 1 << 20
NESTING_DEPTH = 100_000
YAML_ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def _make_large_file_writer(name, mebibytes):
    def write_input(directory):
        os.truncate(write_files(directory, {name: "{ a "}) / name, mebibytes * MIB + 1)

    return write_input


def _make_zip_bomb_writer(name, content, member):
    def write_input(directory):
        with zipfile.ZipFile(write_files(directory, {"original": content}) / "original") as original:
            parts = {
                member_name: original.read(member_name) for member_name in original.namelist() if member_name != member
            }
        with zipfile.ZipFile(directory / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for member_name, data in {**parts, member: bytes(65 * MIB)}.items():
                archive.writestr(member_name, data)

    return write_input


def _make_gzip_bomb():
    """A fully flushed block is independent, so it can be repeated without compressing it again."""
    compressor = zlib.compressobj(wbits=31)
    first, block = (compressor.compress(bytes(MIB)) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * 2000


def _make_large_skill_writer(file_count, mebibytes):
    def write_input(directory):
        write_files(directory, {"s/SKILL.md": make_skill_text()})
        for number in range(file_count):
            _make_large_file_writer(f"s/{number}.txt", mebibytes)(directory)

    return write_input


def _make_skill_files(text):
    return {"s/SKILL.md": f"---\ndescription: A.\n{text}\n---\nDo.\n"}


def _make_hermes_files(**files):
    return {"h/memories/USER.md": "Likes tea.", **{f"h/{name}": text for name, text in files.items()}}


def _make_git_bomb_writer(depth, content):
    """The repository is small, but each level of its tree multiplies the file count by eleven."""

    def write_input(directory):
        def run_git(*arguments, stdin=""):
            command = ["git", "-C", directory, "-c", "user.name=A", "-c", "user.email=a@a.test", *arguments]
            return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout.strip()

        run_git("init", "--bare", "--initial-branch=main", "r.git")
        directory /= "r.git"
        entry = f"100644 blob {run_git('hash-object', '-w', '--stdin', stdin=content)}"
        for _ in range(depth):
            tree = run_git("mktree", stdin="".join(f"{entry}\t{number:0200}\n" for number in range(11)))
            entry = f"040000 tree {tree}"
        run_git("update-ref", "refs/heads/main", run_git("commit-tree", "-m", "All", tree))

    return write_input


_ENTITIES = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(12))
_XML_ENTITY_BOMB = {"META-INF/container.xml": f'<!DOCTYPE a [<!ENTITY a0 "ha">{_ENTITIES}]><a>&a12;</a>'}
_NESTING_MESSAGE = "nest"

# Each case has its files or a function that writes them, the command, and a part of the expected error message.
LIMIT_CASES = {
    "a PDF": (_make_large_file_writer("a.pdf", 256), "study a.pdf", "256 MiB"),
    "a text file": (_make_large_file_writer("a.txt", 64), "study a.txt", "64 MiB"),
    "a DOCX bomb": (_make_zip_bomb_writer("a.docx", make_docx(""), "word/document.xml"), "study a.docx", "64 MiB"),
    "an EPUB bomb": (_make_zip_bomb_writer("a.epub", make_epub([""]), "book/part 0.xhtml"), "study a.epub", "64 MiB"),
    "XML entities": ({"a.epub": make_epub([""], extra=_XML_ENTITY_BOMB)}, "study a.epub", "corrupt"),
    "nested HTML": ({"a.html": "<div>" * NESTING_DEPTH}, "study a.html", _NESTING_MESSAGE),
    "nested JSON Lines": ({"a.jsonl": "[" * NESTING_DEPTH}, "study a.jsonl", "JSON"),
    "a web page": ({}, "study {site}/large", "256 MiB"),
    "a gzip bomb on the web": ({}, "study {site}/bomb", "256 MiB"),
    "a repository's size": (_make_git_bomb_writer(3, "a" * MIB), "skills install ./r.git", "500 MiB"),
    "a repository's files": (_make_git_bomb_writer(8, "a"), "skills install ./r.git", "100,000"),
    "an exam": (_make_large_file_writer("a.csv", 20), "exam a.csv", "20 MiB"),
    "a nested JSON exam": ({"a.json": "[" * NESTING_DEPTH}, "exam a.json", _NESTING_MESSAGE),
    "a nested YAML exam": ({"a.yaml": "- " * NESTING_DEPTH}, "exam a.yaml", _NESTING_MESSAGE),
    "aliases in an exam": ({"a.yaml": f"{YAML_ALIAS_BOMB}question: Why?\nanswer: *a12"}, "exam a.yaml", "aliases"),
    "a line of conversations": (_make_large_file_writer("a.jsonl", 256), "import conversations a.jsonl", "256 MiB"),
    "a nested conversation": ({"a.jsonl": "[" * NESTING_DEPTH}, "import conversations a.jsonl", "JSON"),
    "a skill's file": (_make_large_skill_writer(1, 10), "skills add s --yes", "10 MiB"),
    "a skill's size": (_make_large_skill_writer(6, 9), "skills add s --yes", "50 MiB"),
    "a skill's files": (_make_large_skill_writer(1000, 0), "skills add s --yes", "1,000 files"),
    "nested front matter": (_make_skill_files(f"a:\n{'- ' * NESTING_DEPTH}"), "skills add s --yes", _NESTING_MESSAGE),
    "aliases in front matter": (
        _make_skill_files(YAML_ALIAS_BOMB.replace(": &", ":\n  &") + "platforms:\n  *a12"),
        "skills add s --yes",
        "aliases",
    ),
    "a Hermes file": (
        lambda directory: _make_large_file_writer("h/SOUL.md", 10)(write_files(directory, _make_hermes_files())),
        "import hermes h",
        "10 MiB",
    ),
    "nested Hermes settings": (
        _make_hermes_files(**{"config.yaml": "[" * NESTING_DEPTH}),
        "import hermes h",
        "config.yaml",
    ),
    "aliases in Hermes settings": (
        _make_hermes_files(**{"config.yaml": f"{YAML_ALIAS_BOMB}memory: *a12"}),
        "import hermes h",
        "aliases",
    ),
    "nested Hermes jobs": (_make_hermes_files(**{"cron/jobs.json": "[" * NESTING_DEPTH}), "import hermes h", "JSON"),
    "a memory": ({}, f"memory add {'a' * 2001}", "2,000"),
    "an expert's name": ({}, f"-e {'a' * 65} memory", "64 letters"),
    "standard input": (_make_large_file_writer("input", 1024), "run Summarise", "20 MiB"),
    "a file for the model": (_make_large_file_writer("a.txt", 100), "run Read", "100 MiB"),
    "steps": ({}, "run Read --max-steps 2", "2 steps"),
    "nested settings": ({"home/config.toml": "a = " + "[" * NESTING_DEPTH}, "memory", _NESTING_MESSAGE),
}


def run_limit_case(name, directory):
    files, arguments, expected_message = LIMIT_CASES[name]
    with FakeModelServer() as server, FakeWebsite() as site:
        site.add_page("/large", Content_Length=1 << 40)
        site.add_page("/bomb", _make_gzip_bomb(), Content_Encoding="gzip")
        server.default = make_tool_call("read_file", path="a.txt")
        write_files(directory, {"home/config.toml": KEYWORD_SEARCH_CONFIG + make_model_config(server)})
        if callable(files):
            files(directory)
        else:
            write_files(directory, files)
        stdin = directory / "input" if (directory / "input").exists() else os.devnull
        command = arguments.format(site=site.url).split()
        result = run_command(directory / "home", *command, stdin=stdin, setup=partial(limit_resources, 5, 700))
    assert result.status != 0, result
    assert expected_message in result.stdout + result.stderr + json.dumps(server.requests[-1:]), result
    return expected_message
