"""Read the public evaluation datasets, and write them as a directory of Markdown files."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

JsonObject = dict[str, Any]


def read_jsonl(path: Path) -> list[JsonObject]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def read_corpus(dataset_directory: Path) -> list[JsonObject]:
    return read_jsonl(dataset_directory / "corpus.jsonl")


def read_questions(dataset_directory: Path) -> list[JsonObject]:
    return read_jsonl(dataset_directory / "questions.jsonl")


def read_answerable_questions(dataset_directory: Path) -> list[JsonObject]:
    """Return the questions that are answerable and have at least one gold (relevant) document."""
    return [question for question in read_questions(dataset_directory) if question["answerable"] and question["gold"]]


def select_alternate_articles(corpus: list[JsonObject]) -> list[JsonObject]:
    """Return the documents of every second article in `corpus`."""
    article_ids = sorted({document["doc"] for document in corpus})
    selected_ids = set(article_ids[::2])
    return [document for document in corpus if document["doc"] in selected_ids]


def write_corpus(documents: Iterable[JsonObject], output_directory: Path) -> dict[str, str]:
    """Write `documents` as Markdown files in `output_directory`, and return the document id for each path.

    Files are numbered, so that their names give retrieval no hint.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    ids_by_path = {}
    for index, document in enumerate(documents):
        path = (output_directory / f"{index:06}.md").resolve()
        content = f"# {document['title']}\n\n{document['text']}\n"
        if not path.exists() or path.read_text(encoding="utf-8") != content:
            path.write_text(content, encoding="utf-8")
        ids_by_path[str(path)] = document["id"]
    return ids_by_path
