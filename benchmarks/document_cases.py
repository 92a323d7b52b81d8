"""The test cases of the document benchmarks: a question about a file, with its expected and forbidden strings."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DocumentCase:
    path: Path
    kind: str
    question: str
    expected: Sequence[str]  # alternative spellings of the correct value
    forbidden: Sequence[str]  # strings that only a misreading produces

    def classify_text(self, text: str) -> str:
        """Return "misread" if `text` has a forbidden string, "pass" if it has an expected one, or else "missing"."""
        text = _collapse_whitespace(text)
        if any(_collapse_whitespace(value) in text for value in self.forbidden):
            return "misread"
        return "pass" if any(_collapse_whitespace(value) in text for value in self.expected) else "missing"


def load_cases(directory: Path, suffixes: Sequence[str] = ()) -> list[DocumentCase]:
    """Return the cases of `directory`/cases.json whose file name ends with one of `suffixes`, or all if it is empty."""
    entries = json.loads((directory / "cases.json").read_text(encoding="utf-8"))
    return [
        DocumentCase(directory / entry["file"], entry["kind"], entry["question"], entry["expected"], entry["forbidden"])
        for entry in entries
        if not suffixes or entry["file"].endswith(tuple(suffixes))
    ]


def _collapse_whitespace(text: str) -> str:
    return re.sub(r"\s+", " ", text)
