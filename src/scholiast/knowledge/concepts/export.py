"""Exports the concepts as linked Markdown: an Obsidian vault, and a bundle in the Open Knowledge Format 0.2."""

import hashlib
import os
import re
import textwrap
import unicodedata
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scholiast.core.errors import ItemFailure, ScholiastError
from scholiast.core.formatting import format_position
from scholiast.knowledge.concepts.graph import ConceptGraph
from scholiast.knowledge.concepts.markdown import (
    UNPRINTABLE_PATTERN,
    Footnotes,
    escape_markdown,
    render_front_matter,
    render_location,
)
from scholiast.knowledge.concepts.pages import ConceptPage, Relation, iterate_concept_pages
from scholiast.knowledge.concepts.terms import remove_accents, strip_markdown
from scholiast.knowledge.concepts.textbook import MAX_TEXTBOOK_CONCEPTS, render_textbook
from scholiast.knowledge.disputes.repository import Dispute

# Each exported file ends in a checksum of its other content. That distinguishes exported files from the user's,
# and unmodified files from edited ones, even after an interrupted export.
_CHECKSUM_COMMENT_PATTERN = re.compile(rb"\n<!-- scholiast export ([0-9a-f]{16}) -->\n")
_RESERVED_STEM_PATTERN = re.compile(r"index|log|con|prn|aux|nul|com\d|lpt\d|")  # by the format, and by Windows
_BRACKET_REPLACEMENTS = str.maketrans("<>[]", "‹›()")
_MAIN_TOPIC_COUNT = 12
_MAX_STEM_CHARACTERS = 50
_MAX_SUMMARY_CHARACTERS = 240


@dataclass
class ExportReport:
    """The result of an export. `written`, `unchanged` and `removed` count files."""

    folder: str  # the output directory
    concepts: int = 0
    written: int = 0
    unchanged: int = 0
    removed: int = 0
    failed: list[ItemFailure] = field(default_factory=list)  # files that were not updated, with the reason


class _StoredChecksum(NamedTuple):
    value: str
    matches_content: bool


def export_concepts(
    graph: ConceptGraph, output_directory: Path, open_questions: Sequence[str], disputes: Sequence[Dispute]
) -> ExportReport:
    """Write a textbook, an index and a page for each concept to `output_directory`, or update an earlier export."""
    report = ExportReport(os.path.abspath(output_directory), concepts=len(graph.mention_counts))
    page_directory = output_directory / "concepts"
    names = graph.get_display_names(sorted(graph.mention_counts))
    try:
        page_directory.mkdir(parents=True, exist_ok=True)
        exported_names = {path.name for path in page_directory.iterdir() if _read_checksum(path)}
        user_names = {path.name.casefold() for path in page_directory.iterdir() if path.name not in exported_names}
        file_names = _assign_file_names(names, user_names)
        link_targets = {names[root]: file_name for root, file_name in file_names.items()}
        page_paths = {root: f"concepts/{file_name}" for root, file_name in file_names.items()}
        main_roots = graph.roots_by_importance[:MAX_TEXTBOOK_CONCEPTS]
        main_pages = {}
        index_entries = {}
        for root, page in iterate_concept_pages(graph, file_names):
            summary = _summarize_page(page)
            _write_file(page_directory / file_names[root], _render_page(page, summary, link_targets), report)
            index_entries[root] = _render_index_entry(page.name, summary, page_paths[root])
            if root in main_roots:
                main_pages[root] = page
        textbook = render_textbook(
            graph, {root: main_pages[root] for root in main_roots}, page_paths, open_questions, disputes
        )
        _write_file(output_directory / "textbook.md", textbook, report)
        _write_file(output_directory / "index.md", _render_index(index_entries, main_roots[:_MAIN_TOPIC_COUNT]), report)
        for file_name in exported_names - set(file_names.values()):
            _remove_file(page_directory / file_name, report)
    except OSError as error:
        raise ScholiastError(f"Cannot export to {output_directory}: {error.strerror} ({error.filename}).") from error
    return report


def _assign_file_names(names: Mapping[str, str], user_file_names: set[str]) -> dict[str, str]:
    """Return a file name for each root key. Case and accents are removed, so no file system sees a collision."""
    used_names = set(user_file_names)
    file_names = {}
    for root, name in names.items():
        decomposed_name = unicodedata.normalize("NFKD", name.replace("+", "-plus").replace("#", "-sharp")).casefold()
        unaccented_name = unicodedata.normalize("NFC", remove_accents(decomposed_name))
        stem = "-".join(re.findall(r"\w+", unaccented_name))[:_MAX_STEM_CHARACTERS]
        if _RESERVED_STEM_PATTERN.fullmatch(stem):
            stem += "-concept"
        while f"{stem}.md" in used_names:
            stem += f"-{_compute_checksum(root.encode())[:6]}"
        file_names[root] = f"{stem}.md"
        used_names.add(file_names[root])
    return file_names


def _render_index_entry(name: str, summary: str, page_path: str) -> str:
    link = f"* [{escape_markdown(name)}]({page_path})"
    return f"{link} - {escape_markdown(summary)}" if summary else link


def _render_index(entries: Mapping[str, str], main_roots: list[str]) -> str:
    lines = [render_front_matter({"okf_version": "0.2"}), "", "# Start here", ""]
    lines += ["* [Textbook](textbook.md) - The main concepts in reading order, and the open questions"]
    lines += ["", "# Main topics", ""]
    lines += [entries[root] for root in main_roots]
    previous_initial = ""
    for root in sorted(entries, key=lambda root: (root.lstrip("._"), root)):
        initial = root.lstrip("._")[:1].upper()
        if initial != previous_initial:
            lines += ["", f"# {initial or 'Other'}", ""]
            previous_initial = initial
        lines.append(entries[root])
    return "\n".join(lines)


def _render_page(page: ConceptPage, summary: str, link_targets: Mapping[str, str]) -> str:
    footnotes = Footnotes()
    body = list(_render_body(page, link_targets, footnotes))
    fields = {"type": "Concept", "title": page.name, "description": summary, "aliases": page.aliases}
    title = f"# {escape_markdown(page.name)}"
    return "\n\n".join([render_front_matter(fields, footnotes), title, *body, *footnotes.render_definitions()])


def _render_body(page: ConceptPage, link_targets: Mapping[str, str], footnotes: Footnotes) -> Iterator[str]:
    def render_link(name: str) -> str:
        if name in link_targets and name != page.name:
            return f"[{escape_markdown(name)}]({link_targets[name]})"
        return escape_markdown(name)

    def render_relation(relation: Relation) -> str:
        kind = escape_markdown(relation.kind)
        statement = f"{render_link(relation.subject)} *{kind}* {render_link(relation.target)}"
        return f"{statement}: {footnotes.render_claim(relation.claim)}"

    if page.aliases:
        yield f"Also called {escape_markdown(', '.join(page.aliases))}."
    if page.namesakes:
        yield f"Other entries of this name: {', '.join(map(render_link, page.namesakes))}."
    if page.definition:
        yield f"> {footnotes.render_claim(page.definition)}"
    items_by_heading = {
        "Key facts": [footnotes.render_claim(claim) for claim in page.claims],
        "Broader": [render_relation(relation) for relation in page.broader],
        "Narrower": [render_relation(relation) for relation in page.narrower],
        "Relations": [render_relation(relation) for relation in page.relations],
        "Discussed in": [
            render_location(section.source, section.heading, format_position(section.page))
            for section in page.discussed
        ],
    }
    for heading, items in items_by_heading.items():
        if items:
            yield "\n".join([f"## {heading}", "", *(f"- {item}" for item in items)])


def _summarize_page(page: ConceptPage) -> str:
    """Return the shortened definition. Brackets are replaced, since a viewer may render it and ignore escapes."""
    definition = strip_markdown(page.definition.text) if page.definition else ""
    text = UNPRINTABLE_PATTERN.sub(" ", definition).translate(_BRACKET_REPLACEMENTS)
    if len(text) <= _MAX_SUMMARY_CHARACTERS:
        return text
    return textwrap.shorten(text, _MAX_SUMMARY_CHARACTERS, placeholder="…")


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read_checksum(path: Path) -> _StoredChecksum | None:
    """Return the checksum that an export wrote to `path`, or None if it is not an exported file."""
    if path.suffix != ".md" or path.is_symlink() or not path.is_file():
        return None
    content = path.read_bytes().replace(b"\r\n", b"\n")  # Git can convert the line endings on checkout
    comment = _CHECKSUM_COMMENT_PATTERN.search(content)
    if comment is None:
        return None
    stored_value = comment[1].decode()
    actual_value = _compute_checksum(content[: comment.start()] + content[comment.end() :])
    return _StoredChecksum(stored_value, matches_content=stored_value == actual_value)


def _find_conflict(path: Path, stored_checksum: _StoredChecksum | None) -> ItemFailure | None:
    """Return a failure if replacing or removing `path` would lose the user's content."""
    if not os.path.lexists(path) or (stored_checksum and stored_checksum.matches_content):
        return None
    reason = "It was edited since it was exported." if stored_checksum else "It is not from an export."
    return ItemFailure(str(path), f"{reason} Move it elsewhere, and export again.")


def _write_file(path: Path, text: str, report: ExportReport) -> None:
    stored_checksum = None
    if os.path.lexists(path):
        stored_checksum = _read_checksum(path)
        if conflict := _find_conflict(path, stored_checksum):
            report.failed.append(conflict)
            return
    content = f"{text}\n".encode()
    checksum = _compute_checksum(content)
    if stored_checksum and stored_checksum.value == checksum:
        report.unchanged += 1
        return
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(content + f"\n<!-- scholiast export {checksum} -->\n".encode())
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise
    report.written += 1


def _remove_file(path: Path, report: ExportReport) -> None:
    if conflict := _find_conflict(path, _read_checksum(path)):
        report.failed.append(conflict)
    else:
        path.unlink()
        report.removed += 1
