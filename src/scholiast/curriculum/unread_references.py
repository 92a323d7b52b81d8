"""Finding the documents to which the sources refer their reader, and which are not sources themselves."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from sqlalchemy import Connection, Row, select

from scholiast.curriculum.passage_text import list_prose_sentences, list_topic_headings
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.sections import strip_section_number
from scholiast.knowledge.source_links import resolve_link
from scholiast.knowledge.source_names import normalize_source_name
from scholiast.knowledge.source_repository import RetractionFilter
from scholiast.store.locations import is_url
from scholiast.store.schema.sources import passages, source_names, sources

_MIN_NAME_CHARACTERS = 4
_MAX_REFERENT_CHARACTERS = 100  # the text after a referring phrase in which the document must be named
_SCHEME_PATTERN = re.compile(r"[A-Za-z][\w+.-]+:")
# The syntax of a cross-reference. A link without it is a credit, a download or a mention, and defers no content.
_REFERRAL_PATTERN = re.compile(
    r"\b(?:(?P<normative>in accordance with|conforms? to|(?:described|set out) in|(?:defined|specified) (?:in|by))"
    r"|[Ss]ee(?: [Aa]lso)?|[Rr]efer to|[Cc]onsult|(?:documented|explained|detailed|listed) (?:in|at))\s+"
)
# A standard's number, such as "ISO 8601", or a title of several capitalized words.
_DOCUMENT_NAME_PATTERN = re.compile(
    r"(?:the |our )?(?P<name>[A-Z]{2,5}(?:/[A-Z]{2,5})? \d{3,5}(?:[-.]\d+)?"
    r"|[A-Z][a-z]+(?: (?:of |and |for )?[A-Z][a-z]+){1,6}(?: #?\d{1,4})?)\b"
)
_CREDITS_HEADING_PATTERN = re.compile(r"\b(?:authors?|credits|acknowledge?ments)$", re.IGNORECASE)


@dataclass(frozen=True)
class UnreadReference:
    target: str  # a URL, a path or a title
    topic: str  # the title and the heading under which it is first cited
    sentence: str  # the first sentence that cites it
    is_normative: bool  # whether that sentence leaves a definition to it, and does not only suggest further reading


def find_unread_references(knowledge_base: KnowledgeBase, limit: int) -> list[UnreadReference]:
    """Return up to `limit` references: the most cited first, then the normative ones. It reads each passage once."""
    references_by_name: dict[str, list[UnreadReference]] = defaultdict(list)
    query = select(*passages.c["heading", "text", "blocks", "links"], *sources.c["location", "title"]).join(sources)
    with knowledge_base.database.read() as connection:
        known_locations = {
            location for row in connection.execute(select(*sources.c["location", "origin"])) for location in row
        }
        known_names = _load_known_names(connection)
        known_text = "\n".join(known_names)
        is_known_title = cache(lambda title: normalize_source_name(title) in known_text)
        retractions = RetractionFilter(connection)
        for row in connection.execute(query.order_by(passages.c.id).execution_options(yield_per=1000)):
            if not _REFERRAL_PATTERN.search(row.text) or _CREDITS_HEADING_PATTERN.search(row.heading):
                continue
            links = list(_resolve_links(row, known_names))
            for reference in _match_references(row, links):
                target = reference.target
                if target not in links:
                    if not is_known_title(target):
                        references_by_name[_keep_alphanumerics(target)].append(reference)
                elif not _is_known_location(target, known_locations) and not retractions.matches_location(target):
                    references_by_name[target].append(reference)
    for target in list(references_by_name):  # "RFC 7159" is the document at ".../rfc7159"
        name = _keep_alphanumerics(PurePosixPath(target).stem)
        if name != target and name in references_by_name and target in references_by_name:
            references_by_name[target] += references_by_name.pop(name)
    groups = sorted(references_by_name.values(), key=lambda group: (-len(group), not group[0].is_normative))
    return [group[0] for group in groups[:limit]]


def _load_known_names(connection: Connection) -> set[str]:
    """Return the normalized names of the sources and of their sections."""
    names = set(connection.scalars(select(source_names.c.name)))
    for heading in connection.scalars(select(passages.c.heading).distinct()):
        names.update(normalize_source_name(strip_section_number(part)) for part in heading.split(HEADING_SEPARATOR))
    return names


def _resolve_links(row: Row[Any], known_names: set[str]) -> Iterator[str]:
    """Yield the locations of the documents that the passage `row` links to, except for known wiki pages."""
    for link in row.links:
        target = link.partition("#")[0]
        is_document = is_url(target) or not _SCHEME_PATTERN.match(target)
        if target and is_document and not {normalize_source_name(target + end) for end in ("", ".md")} & known_names:
            yield resolve_link(row.location, target)


def _is_known_location(location: str, known_locations: set[str]) -> bool:
    directory = location.rstrip("/")
    return not known_locations.isdisjoint([directory, f"{directory}/", f"{directory}/index.html", f"{directory}.md"])


def _match_references(row: Row[Any], links: list[str]) -> Iterator[UnreadReference]:
    """Yield the one of `links`, or else the title, that follows each referring phrase in the passage `row`."""
    topic = HEADING_SEPARATOR.join(list_topic_headings(row))
    for sentence in list_prose_sentences(row):
        for referral in _REFERRAL_PATTERN.finditer(sentence):
            referent = sentence[referral.end() : referral.end() + _MAX_REFERENT_CHARACTERS]
            letters = _keep_alphanumerics(referent)
            name_match = _DOCUMENT_NAME_PATTERN.match(referent)
            targets = [link for link in links if any(name in letters for name in _list_names(link))]
            if name_match and not targets:
                targets = [name_match["name"]]
            if targets:
                yield UnreadReference(targets[0], topic, sentence, is_normative=bool(referral["normative"]))


def _list_names(target: str) -> list[str]:
    """Return the ways in which a sentence may name `target`. The text of a link is not stored, so this finds it."""
    path = PurePosixPath(unquote(urlsplit(target).path) if is_url(target) else target)
    names = [path.stem, path.parent.name]  # a home page has neither, and is not a document
    return [name for name in map(_keep_alphanumerics, names) if len(name) >= _MIN_NAME_CHARACTERS]


def _keep_alphanumerics(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
