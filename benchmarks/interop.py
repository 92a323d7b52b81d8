"""Time the `audit` and `import hermes` commands, and count the audit's false positives.

python benchmarks/interop.py [--skills DIRECTORY] [--messages 100000] [--memories 1000]
"""

import argparse
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import measure_scholiast

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_VERBS = ("Check", "Read", "List", "Compare", "Measure", "Record", "Sort", "Summarise")
_MESSAGES_PER_SESSION = 40
_RNG = random.Random(7)
_WORDS = ["".join(_RNG.choices(_SYLLABLES, k=3)) for _ in range(20_000)]


def generate_sentence() -> str:
    words = _RNG.choices(_WORDS, k=6)
    return f"{_RNG.choice(_VERBS)} the {' '.join(words[:3])} and then the {' '.join(words[3:])}."


def write_skills(output_directory: Path, skill_count: int) -> None:
    """Write `skill_count` skills of about 5,000 characters each."""
    for index in range(skill_count):
        skill_directory = output_directory / f"skill-{index}"
        skill_directory.mkdir(parents=True)
        body = "\n".join(f"- {generate_sentence()}" for _ in range(75))
        front_matter = f"---\nname: {skill_directory.name}\ndescription: {generate_sentence()}\n---"
        (skill_directory / "SKILL.md").write_text(f"{front_matter}\n\n{body}\n")


def write_hermes_history(hermes_home: Path, message_count: int) -> None:
    """Write a Hermes database with `message_count` messages of about 320 characters each."""
    hermes_home.mkdir()
    with closing(sqlite3.connect(hermes_home / "state.db")) as database, database:
        database.executescript(
            "CREATE TABLE sessions (id TEXT PRIMARY KEY, title TEXT);"
            "CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id TEXT, role, content, timestamp);"
            "CREATE INDEX by_session ON messages (session_id, timestamp)"
        )
        for index in range(message_count):
            session_id = f"s{index // _MESSAGES_PER_SESSION}"
            role = "assistant" if index % 2 else "user"
            content = " ".join(generate_sentence() for _ in range(5))
            row = (index, session_id, role, content, 1.7e9 + index)
            database.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", row)


def measure_command(label: str, home: Path, *arguments: object) -> None:
    measurement = measure_scholiast(home, *arguments)
    print(f"{label}: {measurement.seconds:.2f} s, {measurement.peak_memory_mib:.0f} MiB", flush=True)


def measure_audit(home: Path, skills_directory: Path) -> None:
    measurements = [measure_scholiast(home, "audit", skills_directory, "--json") for _ in range(5)]
    median_run = sorted(measurements, key=lambda measurement: measurement.seconds)[2]
    skills = json.loads(median_run.stdout)["skills"]
    high_risk_count = sum(skill["level"] == "high" for skill in skills)
    word_count = sum(skill["words"] for skill in skills)
    print(
        f"audit {len(skills)} skills, {word_count:,} words: {median_run.seconds:.2f} s (median); "
        f"{high_risk_count} rated high"
    )


def measure_message_import(home: Path, hermes_home: Path, message_count: int) -> None:
    write_hermes_history(hermes_home, message_count)
    measure_command(f"import {message_count:,} messages", home, "import", "hermes", hermes_home)
    measure_command("first recall by keywords", home, "recall", "--keywords", _WORDS[0])
    measure_command("repeat the import", home, "import", "hermes", hermes_home)


def measure_instruction_import(home: Path, hermes_home: Path, memory_count: int) -> None:
    (hermes_home / "memories").mkdir(parents=True)
    memories = [generate_sentence() for _ in range(memory_count)]
    (hermes_home / "memories/MEMORY.md").write_text("\n§\n".join(memories), "utf-8")
    write_skills(hermes_home / "skills", 100)
    measure_command(f"import {memory_count:,} memories and 100 skills", home, "import", "hermes", hermes_home)
    measure_command("approve the clean proposals", home, "review", "approve", "--clean")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=Path, help="published skills to audit instead of 200 synthetic ones")
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--memories", type=int, default=1000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as temp_name:
        home = Path(temp_name, "home")
        skills_directory = arguments.skills
        if skills_directory is None:
            skills_directory = Path(temp_name, "skills")
            write_skills(skills_directory, 200)
        measure_audit(home, skills_directory)
        if arguments.messages:
            measure_message_import(home, Path(temp_name, "history"), arguments.messages)
        if arguments.memories:
            measure_instruction_import(home, Path(temp_name, "instructions"), arguments.memories)


if __name__ == "__main__":
    main()
