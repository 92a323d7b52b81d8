"""The texts that the final text of a run can cite: studied sources, and what its tools returned."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import select

from scholiast.core.formatting import replace_control_characters
from scholiast.documents.markdown import read_markdown
from scholiast.documents.plain_text import read_plain_text
from scholiast.documents.registry import get_reader_suffix, is_code_suffix
from scholiast.knowledge.chunking import Passage, split_into_passages
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.excerpts import ExcerptSource
from scholiast.knowledge.retrieval import RankedPassage, rank_passages
from scholiast.store.locations import is_url
from scholiast.store.schema.sources import passages, sources

_SEARCH_LIMIT = 20
_MAX_SOURCES_PER_NAME = 200


@dataclass(frozen=True)
class ReadText:
    """A text that a tool returned."""

    location: str  # a path or a URL, or else the name of the tool
    text: str
    command: str = ""  # the arguments of a call that can read any file, such as a shell command


@dataclass(frozen=True)
class RunRecord:
    """What a conversation has read and written."""

    workspace: Path | None
    read_texts: Sequence[ReadText]
    retrieved_text: str  # what the knowledge tools returned
    written_paths: Sequence[str]
    other_text: str  # what is not evidence: prompts, the arguments of tool calls, and recalled messages


@dataclass(frozen=True)
class _ReadPassageRow(Passage):
    id: int  # negative, unlike the id of a stored passage
    location: str


@dataclass(frozen=True, eq=False)
class _ReadPassage:
    row: _ReadPassageRow


class RunEvidence:
    """Finds the passages that a name or a claim refers to. Each text is loaded and split at most once."""

    def __init__(self, knowledge_base: KnowledgeBase, record: RunRecord) -> None:
        self._knowledge_base = knowledge_base
        self._record = record
        self._passage_ids = count(-1, -1)
        self._studied_passages: dict[str, list[ExcerptSource]] = {}
        self._read_passages: dict[ReadText, list[ExcerptSource]] = {}

    def load_studied_passages(self, name: str) -> list[ExcerptSource]:
        """Return the passages of each studied source whose path ends with `name`, or whose URL is `name`."""
        if name not in self._studied_passages:
            source_ids = [id for id, location in self._source_locations if matches_location(name, location)]
            query = (
                select(passages, *sources.c["location", "origin", "title"])
                .join(sources)
                .where(sources.c.id.in_(source_ids[:_MAX_SOURCES_PER_NAME]))
                .order_by(passages.c.source, passages.c.start)
            )
            with self._knowledge_base.database.read() as connection:
                self._studied_passages[name] = [RankedPassage(row, 0) for row in connection.execute(query)]
        return self._studied_passages[name]

    def list_read_passages(self, name: str | None = None) -> list[ExcerptSource]:
        """Return the passages that tools returned for the file or URL `name`, or all of them if it is None."""
        return [
            passage
            for read_text in self._record.read_texts
            if name is None or matches_location(name, read_text.location) or _is_argument(name, read_text.command)
            for passage in self._split_read_text(read_text)
        ]

    def search_studied_passages(self, text: str) -> list[RankedPassage]:
        """Return the passages of all studied sources that best match `text`."""
        index = self._knowledge_base.index
        if not self._source_locations:
            return []
        query = index.prepare_query(text)
        with self._knowledge_base.database.read() as connection:
            return rank_passages(connection, index, query, _SEARCH_LIMIT, rerank=False)

    @cached_property
    def _source_locations(self) -> list[tuple[int, str]]:
        with self._knowledge_base.database.read() as connection:
            return [(row.id, row.location) for row in connection.execute(select(sources.c.id, sources.c.location))]

    def _split_read_text(self, read_text: ReadText) -> list[ExcerptSource]:
        if read_text not in self._read_passages:
            self._read_passages[read_text] = list(self._create_passages(read_text))
        return self._read_passages[read_text]

    def _create_passages(self, read_text: ReadText) -> Iterator[_ReadPassage]:
        text = replace_control_characters(read_text.text)
        parse_text = read_plain_text if is_code_file(read_text.location) else read_markdown
        document = parse_text(text.encode("utf-8-sig", errors="replace"))
        for passage in split_into_passages(document):
            row = _ReadPassageRow(**vars(passage), id=next(self._passage_ids), location=read_text.location)
            yield _ReadPassage(row)


def matches_location(name: str, location: str) -> bool:
    """Return whether `name` is the URL `location`, or the end of its path. A name can omit the words before a space."""
    name, location = (unquote(value).partition("#")[0].rstrip("/") for value in (name, location))
    relative_name = re.sub(r"^(?:[.~]+/)+", "", name)
    return name == location or f"/{location}".endswith((f"/{relative_name}", f" {relative_name}"))


def is_code_file(name: str) -> bool:
    """Return whether `name` is the path of source code or of a configuration file."""
    suffix = None if is_url(name) else get_reader_suffix(name)
    return suffix is not None and is_code_suffix(suffix)


def _is_argument(name: str, command: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", command))
