"""Store a small home in `homes/`, for the current schema version. Run it after adding a migration.

With an older checkout's `src` on PYTHONPATH, it stores that checkout's schema version.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from support.fake_model_server import FakeModelServer
from support.model_responses import default_model_response, make_memory_call, make_skill_text, make_tool_call

ROOT_DIRECTORY = Path("/tmp/pottery")  # stored as part of source paths, so it names no person or machine
FILES = {
    "notes/kiln.md": "# Kiln\n\nA kiln is an oven for firing clay. The bisque firing takes 8 hours.\n",
    "notes/log.md": "# Log\n\nThe bisque firing takes 12 hours.\n\nA glaze is a coat of glass. Frit is a glaze.\n",
    "notes/old.md": "# Lead\n\nLead glaze is safe for cups.\n",
    "publish/SKILL.md": make_skill_text(),
    "exam.jsonl": json.dumps({"question": "What is a kiln?", "answers": ["an oven"]}),
}


def run_cli(*arguments):
    command = [sys.executable, "-m", "scholiast", *arguments]
    return subprocess.run(
        command, cwd=ROOT_DIRECTORY / "work", check=True, input="", stdout=subprocess.PIPE, text=True
    ).stdout


def populate_home(schema_version, model):
    run_cli("sources", "trust", "notes")
    run_cli("ask", "What is a kiln?")
    if schema_version >= 4:
        run_cli("concepts", "merge", "frit", "glaze")
    if schema_version >= 5:
        run_cli("disputes", "keep", json.loads(run_cli("disputes", "--json"))[0]["id"], "1")
    if schema_version >= 6:
        run_cli("sources", "quality", "notes/kiln.md", "high")
        run_cli("sources", "retract", "notes/old.md", "--yes")
    if schema_version >= 7:
        run_cli("plan", "add", "Why does glaze crawl?")
        run_cli("exam", "exam.jsonl")
    os.environ.update(SCHOLIAST_MODEL="compatible:scripted", SCHOLIAST_BASE_URL=model.url)
    if schema_version >= 3:
        (ROOT_DIRECTORY / "home/config.toml").write_text(
            "learning.reflect = false"
        )  # otherwise a process would outlive this one
    if schema_version >= 2:
        run_cli("run", "The wheel wobbles.")
    if schema_version >= 3:
        run_cli("memory", "add", "The kiln is called Bertha.")
        run_cli("skills", "add", "publish", "--yes")
        model.queue_responses(
            make_tool_call("skill_view", name="publish"), make_memory_call("Maren likes celadon."), "Done."
        )
        run_cli("run", "Publish the pots. I like celadon.", "--expect", "Done")
    if schema_version >= 8:
        run_cli("jobs", "add", "nightly", "Check the kiln.", "--every", "24h", "--zone", "UTC")
        run_cli("jobs", "run", "nightly")
    if schema_version >= 9:
        run_cli("team", "add", "otto")
    if schema_version >= 10:
        [dispute] = json.loads(run_cli("disputes", "--state", "kept", "--json"))
        run_cli("disputes", "scope", dispute["id"], "8 hours in the gas kiln", "--revision", "1")


def main():
    for name in [name for name in os.environ if name.startswith("SCHOLIAST_")]:
        del os.environ[name]
    os.environ.update(SCHOLIAST_HOME=str(ROOT_DIRECTORY / "home"), LOGNAME="maren")
    ROOT_DIRECTORY.mkdir()
    try:
        for name, text in FILES.items():
            (ROOT_DIRECTORY / "work" / name).parent.mkdir(parents=True, exist_ok=True)
            (ROOT_DIRECTORY / "work" / name).write_text(text)
        run_cli("study", "notes")
        with (
            closing(sqlite3.connect(ROOT_DIRECTORY / "home/experts/default/expert.db")) as database,
            FakeModelServer() as model,
        ):
            model.default = default_model_response
            [(schema_version,)] = database.execute("SELECT version_num FROM alembic_version")
            populate_home(int(schema_version), model)
            database.execute("VACUUM")
        with tarfile.open(Path(__file__).parent / f"homes/{schema_version}.tar.xz", "w:xz") as archive:
            archive.add(ROOT_DIRECTORY / "home", ".", filter=filter_archive_entry)
    finally:
        shutil.rmtree(ROOT_DIRECTORY)


def filter_archive_entry(entry):
    is_derived = entry.name.endswith(("/index", ".log"))
    return None if is_derived else entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    main()
