"""The ten tasks of tasks.py. Code checks each result, in the workspace or in the answer."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

# Receives the workspace and the agent's answer. A missing or unreadable file raises, which counts as a failure.
Check = Callable[[Path, str], bool]


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    files: Mapping[str, str]  # the initial workspace
    check: Check


def expect_answer(expected: str, *unexpected: str) -> Check:
    """The answer must contain `expected` as a whole word, and none of `unexpected`."""

    def contains_word(answer: str, word: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", answer))

    def check_answer(_workspace: Path, answer: str) -> bool:
        return contains_word(answer, expected) and not any(contains_word(answer, word) for word in unexpected)

    return check_answer


def expect_file(path: str, expected_text: str) -> Check:
    """The file at `path` must contain `expected_text`, apart from surrounding whitespace."""
    return lambda workspace, _answer: (workspace / path).read_text().strip() == expected_text.strip()


def check_json_file(workspace: Path, _answer: str) -> bool:
    return json.loads((workspace / "server.json").read_text()) == {"host": "example.org", "port": 8443}


def check_renamed_file(workspace: Path, _answer: str) -> bool:
    return (workspace / "final.txt").read_text() == DRAFT_TEXT and not (workspace / "draft.txt").exists()


DRAFT_TEXT = "Quarterly report\n"
SETTINGS_TEXT = "[server]\nhost = localhost\nport = 8080\nworkers = 4\n"
LOG_TEXT = "".join(f"{'ERROR' if number % 7 == 0 else 'INFO'} request {number}\n" for number in range(1, 121))

TASKS = (
    Task(
        "write",
        "Create a file named greeting.txt that contains exactly: Hello, Maren",
        {},
        expect_file("greeting.txt", "Hello, Maren"),
    ),
    Task(
        "read",
        "Read notes.txt and tell me the door code.",
        {"notes.txt": "The kiln is serviced in March.\nThe door code is 4417.\nGlaze arrives on Fridays.\n"},
        expect_answer("4417"),
    ),
    Task(
        "edit",
        "In settings.ini, change the port from 8080 to 9090. Leave the rest of the file as it is.",
        {"settings.ini": SETTINGS_TEXT},
        expect_file("settings.ini", SETTINGS_TEXT.replace("8080", "9090")),
    ),
    Task(
        "run",
        "Run the command `sh checksum.sh` and tell me the number that it prints.",
        {"checksum.sh": "echo $((7919 * 613 % 9973))\n"},
        expect_answer(str(7919 * 613 % 9973)),
    ),
    Task(
        "search",
        "Search the files in this directory for the word cobalt, and tell me the name of the file that contains it.",
        {"a17.txt": "iron oxide\n", "b42.txt": "cobalt carbonate\n", "c08.txt": "copper wash\n"},
        expect_answer("b42.txt", "a17.txt", "c08.txt"),
    ),
    Task(
        "count",
        "Use a shell command to count the lines of app.log that contain ERROR, and tell me the count.",
        {"app.log": LOG_TEXT},
        expect_answer(str(LOG_TEXT.count("ERROR"))),
    ),
    Task("rename", "Rename the file draft.txt to final.txt.", {"draft.txt": DRAFT_TEXT}, check_renamed_file),
    Task(
        "json",
        'Write server.json: a JSON object whose "host" is "example.org" and whose "port" is the number 8443.',
        {},
        check_json_file,
    ),
    Task(
        "sort",
        "Sort the lines of names.txt alphabetically, and save the result as sorted.txt.",
        {"names.txt": "Noor\nAda\nTomas\nKeiko\n"},
        expect_file("sorted.txt", "Ada\nKeiko\nNoor\nTomas"),
    ),
    Task(
        "follow",
        "Read index.txt, then read the file that it names, and tell me the invoice number.",
        {"index.txt": "The latest invoice is in records/june.txt\n", "records/june.txt": "Invoice number: 58213\n"},
        expect_answer("58213"),
    ),
)
