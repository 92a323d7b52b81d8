"""Reading a source in pages: a section, the text after an offset, or the target of a cross-reference."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from sqlalchemy import Connection, Row, select

from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.locators import find_span_origin, shift_locator_spans
from scholiast.knowledge.source_links import resolve_link
from scholiast.knowledge.source_names import normalize_source_name
from scholiast.knowledge.source_repository import load_source_text, resolve_source_id
from scholiast.store.database import split_into_batches
from scholiast.store.schema.sources import passages, source_names, sources
from scholiast.store.trust import TrustLabel, TrustRules

PAGE_CHARACTERS = 6000

_MAX_OFFSET = 2**31 - 1  # the range of `passages.start`
_MAX_REFERENCE_CHARACTERS = 2000
_MAX_LISTED_CANDIDATES = 8
_MAX_COMPARED_CANDIDATES = 2000
# A letter counts as a number only after a word such as "Appendix", or as in "F.1".
_NUMBER_PATTERN = re.compile(
    r"(?:see\s+)?(?P<prefix>(?:section|chapter|appendix|part)\s+|§\s*)?"
    r"(?P<number>(?:\d+|(?(prefix)(?:[ivx]+|[a-z])|[a-z](?=\.\d)))(?:\.\d+)*)[.):,]?(?:\s+|$)",
    re.IGNORECASE,
)
_QUALIFIER_PATTERN = re.compile(r"\s*\([^()]*\)$")  # as in "fsync (boolean)"
_LINK_PATTERN = re.compile(r"\S*(?:[#/]\S*|\.[A-Za-z]\w*)")
_WORD_PATTERN = re.compile(r"[^\W_]+")
_SOURCE_COLUMNS = sources.c["location", "origin", "title", "warnings"]


@dataclass(frozen=True)
class SectionText:
    """The result of `Expert.read_section`. `text` is exactly the source's stored text from `start` to `end`."""

    source: str
    title: str
    heading: str
    page: int | None  # the source's page on which `text` starts
    text: str
    start: int
    end: int
    columns: str  # the table header, if `text` starts in the middle of a table
    trust: TrustLabel
    next_offset: int | None  # the `after` that continues the text; None at the end of the section or source
    locator: str  # such as "row 12 to row 30"
    is_ocr: bool  # whether any of `text` was recognized in an image
    warnings: tuple[str, ...]  # the parts of the source that were not read


@dataclass(frozen=True)
class Section:
    """The consecutive passages under one heading, including those of its subsections."""

    source_id: int
    path: tuple[str, ...] = ()  # the headings, outermost first; empty for a whole source
    start: int = 0  # the offset of the first passage
    stop: int = _MAX_OFFSET  # the offset of the first passage after the section

    @property
    def heading(self) -> str:
        return HEADING_SEPARATOR.join(self.path)


class SectionLookupError(NotFoundError):
    """A reference matches no section, or several. The message quotes the headings of candidates."""

    def __init__(self, message: str, untrusted_origins: tuple[str, ...]) -> None:
        super().__init__(message)
        self.untrusted_origins = untrusted_origins  # the untrusted sources of those headings


def read_section(
    knowledge_base: KnowledgeBase, source: str | None, reference: str | None, after: int | None
) -> SectionText:
    """Return one page of the section `reference`, or of all of `source`, from the offset `after` if it is given."""
    if after is not None and not 0 <= after <= _MAX_OFFSET:
        raise MisuseError(f"The offset `after` must be from 0 to {_MAX_OFFSET}, not {after}.")
    with knowledge_base.database.read() as connection:
        trust_rules = TrustRules(connection, knowledge_base.file_marks)
        section = find_section(connection, trust_rules, source, reference, after)
        source_row = connection.execute(select(*_SOURCE_COLUMNS).where(sources.c.id == section.source_id)).one()
        text = load_source_text(connection, section.source_id)
        section_start, section_end = _compute_section_bounds(connection, section, text)
        if after is not None and after > (last_offset := section_end if section.path else len(text)):
            unit = "section" if section.path else "source"
            raise MisuseError(f"The offset {after} is past the end of the {unit}, which is at {last_offset}.")
        start = max(section_start, after or 0)
        remainder = text[start:section_end]
        start += len(remainder) - len(remainder.lstrip("\r\n"))
        rows = load_page_passages(connection, section, start)
    end = max(start, min(section_end, start + PAGE_CHARACTERS))
    if end < section_end:
        end = max((_get_end(row) for row in rows if _get_end(row) <= end), default=end)
    first_row = rows[0] if rows else None
    locator_spans = [span for row in rows for span in shift_locator_spans(row.locators, row.start)]
    origin = find_span_origin(locator_spans, start, end)
    return SectionText(
        source=source_row.location,
        title=source_row.title,
        heading=section.heading or (first_row.heading if first_row else ""),
        page=first_row.page if first_row else None,
        text=text[start:end],
        start=start,
        end=end,
        columns=first_row.columns if first_row else "",
        trust=trust_rules.get_label(source_row.origin),
        next_offset=end if end < section_end else None,
        locator=origin.locator,
        is_ocr=origin.is_ocr,
        warnings=tuple(source_row.warnings),
    )


def find_section(
    connection: Connection, trust_rules: TrustRules, source: str | None, reference: str | None, after: int | None = None
) -> Section:
    """Return the section that `reference` identifies in `source`, or from it. Without `reference`, all of `source`.

    If several sections of one source match, `after` selects the one that contains that offset.
    Raises `SectionLookupError` unless exactly one section is left.
    """
    source, reference = _validate_name(source, "source"), _validate_name(reference, "section")
    if not source and not reference:
        raise MisuseError("Give a source, a section, or both.")
    try:
        source_id = resolve_source_id(connection, source) if source else None
    except NotFoundError:
        if reference or not ("#" in source or _NUMBER_PATTERN.fullmatch(source)):
            raise
        source_id, reference = None, source
    if source_id is not None and not reference:
        return Section(source_id)
    matches, alternatives = _resolve_reference(connection, source_id, reference)
    if after is not None and len({section.source_id for section in matches}) == 1:
        matches = [section for section in matches if section.start <= after < section.stop] or matches
    if len(matches) == 1:
        return matches[0]
    if matches:
        problem = f'"{reference}" matches {len(matches)} sections. Give the source and the heading path, or `after`.'
    else:
        problem = f'No section matches "{reference}".'
    raise _create_lookup_error(
        connection, trust_rules, problem, matches or _rank_by_similarity(alternatives, reference)
    )


def find_enclosing_section(connection: Connection, source_id: int, offset: int) -> Section:
    """Return the innermost section that contains `offset`, or the whole source if no heading precedes `offset`."""
    enclosing = [
        section for section in _load_sections(connection, [source_id]) if section.start <= offset < section.stop
    ]
    return max(enclosing, key=lambda section: len(section.path), default=Section(source_id))


def load_page_passages(connection: Connection, section: Section, start: int = 0) -> list[Row[Any]]:
    """Return the passages of `section` that overlap the page at the offset `start`, with their source's columns."""
    start = max(start, section.start)
    query = select(passages, *_SOURCE_COLUMNS).join(sources).where(passages.c.source == section.source_id)
    preceding_query = query.where(passages.c.start < start).order_by(passages.c.start.desc()).limit(1)
    page_condition = (passages.c.start >= start) & (passages.c.start < min(section.stop, start + PAGE_CHARACTERS))
    rows = [row for row in connection.execute(preceding_query) if _get_end(row) > start]
    return [*rows, *connection.execute(query.where(page_condition).order_by(passages.c.start))]


def _validate_name(name: str | None, parameter: str) -> str:
    name = (name or "").strip().encode(errors="replace").decode()
    if "\0" in name or len(name) > _MAX_REFERENCE_CHARACTERS:
        raise MisuseError(f"`{parameter}` must have at most {_MAX_REFERENCE_CHARACTERS} characters, and no NUL.")
    return name


def _get_end(passage_row: Row[*tuple[Any, ...]]) -> int:
    return int(passage_row.start) + len(passage_row.text)


def _compute_section_bounds(connection: Connection, section: Section, text: str) -> tuple[int, int]:
    """Return the offsets in `text` of the heading line of `section`, and of the end of its last passage."""

    def find_preceding_end(offset: int) -> int:
        condition = (passages.c.source == section.source_id) & (passages.c.start < offset)
        query = select(passages.c.start, passages.c.text).where(condition).order_by(passages.c.start.desc())
        row = connection.execute(query.limit(1)).first()
        return _get_end(row) if row else 0

    # Headings are not part of passages, so the heading line is in the gap before the first passage.
    start = find_preceding_end(section.start)
    if section.path and (label_offset := text.find(section.path[-1], start, section.start)) >= 0:
        start = max(start, text.rfind("\n", start, label_offset) + 1)
    return start, find_preceding_end(section.stop)


def _load_sections(connection: Connection, source_ids: Iterable[int]) -> list[Section]:
    """Return the sections of `source_ids` at every depth, in document order."""
    query = select(*passages.c["source", "start", "heading"]).order_by(passages.c.source, passages.c.start)
    sections: list[Section] = []
    for batch in split_into_batches(sorted(source_ids)):
        rows = connection.execute(query.where(passages.c.source.in_(batch))).all()
        for source_id, source_rows in groupby(rows, key=lambda row: row.source):
            open_indexes: list[int] = []  # in `sections`, of those that enclose the current passage
            for row in source_rows:
                path = tuple(row.heading.split(HEADING_SEPARATOR)) if row.heading else ()
                while open_indexes and sections[open_indexes[-1]].path != path[: len(open_indexes)]:
                    closed_index = open_indexes.pop()
                    sections[closed_index] = replace(sections[closed_index], stop=row.start)
                for depth in range(len(open_indexes) + 1, len(path) + 1):
                    open_indexes.append(len(sections))
                    sections.append(Section(source_id, path[:depth], row.start))
    return sections


def _resolve_reference(
    connection: Connection, source_id: int | None, reference: str
) -> tuple[list[Section], list[Section]]:
    """Return the sections that `reference` matches from the source `source_id`, and those to suggest if none does."""
    local_sections = [] if source_id is None else _load_sections(connection, [source_id])
    if matches := _match_heading(local_sections, reference):
        return matches, []
    if _LINK_PATTERN.fullmatch(reference):
        target, _, fragment = reference.partition("#")
        target_id = _find_link_target(connection, source_id, target)
        if target_id is not None:
            target_sections = _load_sections(connection, [target_id])
            return _match_fragment(target_sections, fragment) if fragment else [Section(target_id)], target_sections
    sections = _load_sections(connection, _find_sources_by_heading(connection, reference))
    name_query = select(source_names.c.source).where(source_names.c.name == normalize_source_name(reference))
    named_sources = [Section(named_id) for named_id in connection.scalars(name_query)]
    named_ids = {section.source_id for section in named_sources}
    matches = named_sources + [
        match for match in _match_heading(sections, reference) if match.source_id not in named_ids
    ]
    if source_id is None:
        return matches, sections
    is_number = bool(_NUMBER_PATTERN.match(reference))
    # Only a number suggests another source. An unknown heading is more likely a misspelling of a local one.
    alternatives = matches if is_number and matches else local_sections
    return _select_referenced_sections(connection, source_id, matches, is_number), alternatives


def _find_link_target(connection: Connection, source_id: int | None, target: str) -> int | None:
    """Return the id of the source at `target`, which is relative to the source `source_id`, or is a source's name."""
    if not target:
        return source_id
    if source_id is not None:
        base_location = connection.execute(select(sources.c.location).where(sources.c.id == source_id)).scalar_one()
        location = resolve_link(base_location, target)
        target_id: int | None = connection.scalar(select(sources.c.id).where(sources.c.location == location))
        if target_id is not None:
            return target_id
    with suppress(NotFoundError):
        return resolve_source_id(connection, target)
    return None


def _find_sources_by_heading(connection: Connection, reference: str) -> set[int]:
    """Return the sources that have a heading with the number of `reference`, or else with its longest word."""
    label = reference.rpartition(HEADING_SEPARATOR)[2]
    number_match = _NUMBER_PATTERN.match(label)
    keyword = number_match["number"] if number_match else max(_WORD_PATTERN.findall(label), key=len, default=label)
    query = select(passages.c.source, passages.c.heading).where(passages.c.opens)
    if keyword.isascii():  # SQLite folds the case of ASCII only
        query = query.where(passages.c.heading.icontains(keyword, autoescape=True))
    return {row.source for row in connection.execute(query) if keyword.casefold() in row.heading.casefold()}


def _select_referenced_sections(
    connection: Connection, source_id: int, sections: Sequence[Section], is_number: bool
) -> list[Section]:
    """Return those of `sections` to which the source `source_id` can refer.

    It must link to the section. For a number, a link to its source suffices, or else a common directory or root.
    """
    source_rows = _load_source_rows(connection, {source_id, *(section.source_id for section in sections)})
    referrer = source_rows[source_id]
    link_lists = connection.scalars(select(passages.c.links).where(passages.c.source == source_id))
    fragments_by_location: dict[str, list[str]] = {}
    for link in {link for links in link_lists for link in links}:
        target, _, fragment = link.partition("#")
        fragments_by_location.setdefault(resolve_link(referrer.location, target), []).append(fragment)

    def is_linked(section: Section) -> bool:
        fragments = fragments_by_location.get(source_rows[section.source_id].location, [])
        if is_number or not section.path:
            return bool(fragments)
        return any(_match_fragment([section], fragment) for fragment in fragments)

    def is_in_same_collection(section: Section) -> bool:
        row = source_rows[section.source_id]
        return bool(row.root == referrer.root or os.path.dirname(row.location) == os.path.dirname(referrer.location))

    linked_sections = list(filter(is_linked, sections))
    return linked_sections or (list(filter(is_in_same_collection, sections)) if is_number else [])


def _match_heading(sections: Sequence[Section], reference: str) -> list[Section]:
    """Return the `sections` that match `reference` under the strictest comparison that matches any."""
    labels = [label.strip() for label in reference.split(HEADING_SEPARATOR)]
    reference_keys = [_compute_reference_key(label) for label in labels]
    number_match = _NUMBER_PATTERN.fullmatch(labels[-1])
    if number_match and number_match["prefix"]:  # "Appendix A" must not match the heading "-a"
        sections = [section for section in sections if _NUMBER_PATTERN.match(section.path[-1])]

    def matches_leniently(section: Section) -> bool:
        if reference_keys[-1] not in _compute_label_keys(section.path[-1]):
            return False
        ancestor_keys = map(_compute_label_keys, section.path[:-1])  # an iterator, so the order must match too
        return all(any(key in keys for keys in ancestor_keys) for key in reference_keys[:-1])

    # A bare label is not treated as a full path, because that would hide the subsections with the same label.
    exact_matches = [section for section in sections if len(labels) > 1 and section.heading == reference]
    matches = exact_matches or list(filter(matches_leniently, sections))
    matches = [section for section in matches if section.path[-1] == labels[-1]] or matches
    return _remove_nested_sections(matches)


def _match_fragment(sections: Sequence[Section], fragment: str) -> list[Section]:
    """Return the `sections` whose heading is the longest suffix of the words of the link fragment `fragment`.

    Anchors are not stored, but they usually end with the heading, as "GUC-WAL-LEVEL" does with "wal_level (enum)".
    """
    words = normalize_source_name(unquote(fragment)).split()
    section_keys = [(section, _compute_label_keys(section.path[-1])) for section in sections]
    for start_index in range(len(words)):
        suffix = " ".join(words[start_index:])
        if matches := [section for section, keys in section_keys if suffix in keys]:
            return _remove_nested_sections(matches)
    return []


def _remove_nested_sections(sections: Sequence[Section]) -> list[Section]:
    """Remove each of `sections`, which are in document order, that is inside another."""
    outermost: list[Section] = []
    for section in sections:
        if not outermost or section.source_id != outermost[-1].source_id or section.start >= outermost[-1].stop:
            outermost.append(section)
    return outermost


def strip_section_number(heading: str) -> str:
    """Return `heading` without a leading number such as "20.4." or "Chapter 3.", unless it has nothing else."""
    number_match = _NUMBER_PATTERN.match(heading)
    return heading[number_match.end() if number_match else 0 :] or heading


def _compute_reference_key(label: str) -> str:
    if number_match := _NUMBER_PATTERN.match(label):
        label = label[number_match.start("number") :]
    return normalize_source_name(label) or label


def _compute_label_keys(label: str) -> set[str]:
    """Return the normalized forms of the heading `label`: with and without its number and qualifier, and its number."""
    variants = [label]
    if number_match := _NUMBER_PATTERN.match(label):
        variants += [label[number_match.start("number") :], label[number_match.end() :], number_match["number"]]
    variants += [_QUALIFIER_PATTERN.sub("", variant) for variant in variants]
    return {normalize_source_name(variant) or variant for variant in variants if variant}


def _rank_by_similarity(sections: Sequence[Section], reference: str) -> list[Section]:
    key = _compute_reference_key(reference.rpartition(HEADING_SEPARATOR)[2].rpartition("#")[2] or reference)
    words = set(key.split())

    def compute_similarity(section: Section) -> float:
        label_keys = _compute_label_keys(section.path[-1]) if section.path else set()
        common_word_fraction = len(words & set(" ".join(label_keys).split())) / max(len(words), 1)
        ratios = (SequenceMatcher(None, label_key, key).ratio() for label_key in label_keys)
        return common_word_fraction + max(ratios, default=0)

    return sorted(sections[:_MAX_COMPARED_CANDIDATES], key=compute_similarity, reverse=True)


def _load_source_rows(connection: Connection, source_ids: Iterable[int]) -> dict[int, Row[Any]]:
    return {
        row.id: row
        for batch in split_into_batches(list(source_ids))
        for row in connection.execute(select(sources).where(sources.c.id.in_(batch)))
    }


def _create_lookup_error(
    connection: Connection, trust_rules: TrustRules, problem: str, candidates: Sequence[Section]
) -> SectionLookupError:
    candidates = candidates[:_MAX_LISTED_CANDIDATES]
    source_rows = _load_source_rows(connection, {section.source_id for section in candidates})
    lines = [f"{problem} The nearest candidates:" if candidates else problem]
    for source_id, sections in groupby(candidates, key=lambda section: section.source_id):
        row = source_rows[source_id]
        lines.append(row.location)
        lines += [f"  {section.heading or row.title} (offset {section.start})" for section in sections]
    untrusted_rows = [row for row in source_rows.values() if trust_rules.get_label(row.origin) == "untrusted"]
    return SectionLookupError("\n".join(lines), tuple(row.location for row in untrusted_rows))
