"""Queries on ingested sources, and the owner's operations on them: list, show, trust, rate and remove."""

import builtins
import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from sqlalchemy import ColumnElement, Connection, FromClause, Row, delete, func, select

from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.knowledge.source_rules import (
    record_file_signatures,
    record_source_signatures,
    set_inherited_rule,
    set_rule,
)
from scholiast.store.database import Database, split_into_batches
from scholiast.store.locations import (
    UPLOAD_PREFIX,
    find_narrowest_rule,
    is_url,
    is_within_scope,
    normalize_url,
    to_directory_prefix,
)
from scholiast.store.schema.sources import passages, source_texts, sources, trust_rules
from scholiast.store.schema.verification import retractions, source_ratings
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import TrustLabel, TrustRules

Quality = Literal["low", "normal", "high"]

_RATING_QUERY = select(source_ratings)
_MAX_SIGNATURE_FILES = 5000  # files on disk whose signatures are recorded for a rule on a directory
_MAX_ID_DIGITS = 17  # a longer number could overflow the id column


@dataclass(frozen=True)
class Source:
    """An ingested file, web page or upload."""

    id: int
    source: str  # its path or URL
    title: str
    trust: TrustLabel
    quality: Quality
    passages: int
    pages: int | None
    studied: datetime  # when its text last changed
    fetched: datetime | None  # when a web page was last fetched, whether or not it changed
    warnings: tuple[str, ...]  # the parts that were not read


@dataclass(frozen=True)
class SourceDetail(Source):
    """A source with its outline and its stored text."""

    headings: tuple[str, ...]
    text: str  # the offsets of search hits and citations refer to this


@dataclass(frozen=True)
class SourceTextWindow:
    """A span of a source's stored text, with the lines around it."""

    source: str
    title: str
    trust: TrustLabel
    start: int  # the offset of `before`
    before: str
    quote: str
    after: str
    length: int  # of the source's whole text
    warnings: tuple[str, ...]  # the parts of the source that were not read


@dataclass(frozen=True)
class SourceMatches:
    """One page of the sources that match a filter."""

    sources: list[Source]
    total: int  # on all pages


@dataclass(frozen=True)
class SourceDirectory:
    """A directory that was studied."""

    path: str
    source_count: int
    trust: TrustLabel
    quality: Quality


class _CachedText(NamedTuple):
    version: tuple[int, str, dict[str, int]]  # the source's id, checksum and reader versions
    text: str


class QualityRules:
    """The owner's quality ratings. The rule with the narrowest scope applies, and the default is "normal"."""

    def __init__(self, connection: Connection) -> None:
        rules = connection.execute(_RATING_QUERY)
        self.by_scope: dict[str, Quality] = {rule.scope: rule.level for rule in rules}

    def get_level(self, origin: str) -> Quality:
        return find_narrowest_rule(self.by_scope, origin) or "normal"


class RetractionFilter:
    """Matches the locations and the texts that the owner has retracted."""

    def __init__(self, connection: Connection) -> None:
        rows = connection.execute(select(retractions)).all()
        self._scopes = [row.scope for row in rows]
        self._locations = {location for row in rows for location in row.fingerprints}
        self._fingerprints = {fingerprint for row in rows for fingerprint in row.fingerprints.values()}

    def matches_location(self, location: str) -> bool:
        return location in self._locations or any(is_within_scope(location, scope) for scope in self._scopes)

    def matches_text(self, text: str) -> bool:
        return bool(self._fingerprints) and compute_text_fingerprint(text) in self._fingerprints


class SourceRepository:
    """Implements `expert.sources`. A `name` is a source's path, URL or id, or a unique suffix of its path."""

    def __init__(self, database: Database, file_marks: TaintedFiles) -> None:
        self._database = database
        self._file_marks = file_marks
        self._cached_text: _CachedText | None = None  # avoids reloading a long source for each window

    def list(self, scope: str | None = None, limit: int | None = None, offset: int = 0) -> list[Source]:
        """Return `limit` sources from `offset`, ordered by location. `scope` restricts them to a directory or site."""
        id_query = select(sources.c.id).order_by(sources.c.location).limit(limit).offset(max(offset, 0))
        with self._database.read() as connection:
            if scope:
                id_query = id_query.where(create_scope_condition(resolve_scope(connection, scope)))
            return self._load_sources(connection, sources.c.id.in_(id_query.correlate(None)))

    def find_matching(
        self, search: str, trust: TrustLabel | None, quality: Quality | None, limit: int, offset: int = 0
    ) -> SourceMatches:
        """Return `limit` sources from `offset`, of those with `trust`, `quality` and each word of `search`.

        The words are looked for in the title and the location, ignoring case. None matches any value.
        """
        words = search.casefold().split()
        with self._database.read() as connection:
            if not words and trust is None and quality is None:
                total = connection.execute(select(func.count()).select_from(sources)).scalar_one()
                id_query = select(sources.c.id).order_by(sources.c.location).limit(limit).offset(offset)
                return SourceMatches(self._load_sources(connection, sources.c.id.in_(id_query.correlate(None))), total)
            trust_labels = TrustRules(connection, self._file_marks)
            quality_rules = QualityRules(connection)
            query = select(*sources.c["id", "location", "origin", "title"]).order_by(sources.c.location)
            source_ids = [
                source_id
                for source_id, location, origin, title in connection.execute(query)
                if all(word in f"{title} {location}".casefold() for word in words)
                and (quality is None or quality_rules.get_level(origin) == quality)
                and (trust is None or trust_labels.get_label(origin) == trust)
            ]
            page_ids = source_ids[offset : offset + limit]
            return SourceMatches(self._load_sources(connection, sources.c.id.in_(page_ids)), len(source_ids))

    def list_directories(self) -> builtins.list[SourceDirectory]:
        """Return the directories that were given to `study` and still have sources."""
        query = select(sources.c.root, func.count()).where(sources.c.root != sources.c.location)
        with self._database.read() as connection:
            trust_labels = TrustRules(connection, self._file_marks)
            quality_rules = QualityRules(connection)
            return [
                SourceDirectory(root, count, trust_labels.get_label(root), quality_rules.get_level(root))
                for root, count in connection.execute(query.group_by(sources.c.root).order_by(sources.c.root))
            ]

    def get_warnings(self, locations: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Return the warnings about unread parts, by location, for those `locations` that have any."""
        query = select(sources.c.location, sources.c.warnings).where(sources.c.location.in_(locations))
        with self._database.read() as connection:
            return {row.location: tuple(row.warnings) for row in connection.execute(query) if row.warnings}

    def count_sources_and_passages(self) -> tuple[int, int]:
        source_count = select(func.count()).select_from(sources).scalar_subquery()
        passage_count = select(func.count()).select_from(passages).scalar_subquery()
        with self._database.read() as connection:
            return tuple(connection.execute(select(source_count, passage_count)).one())

    def list_fetched_before(self, cutoff: datetime) -> builtins.list[Source]:
        """Return the web pages that were last fetched before `cutoff`, oldest first."""
        query = select(*sources.c["id", "location", "stamp", "studied"]).where(sources.c.location.ilike("http%"))
        stale_sources = []
        with self._database.read() as connection:
            rows = connection.execute(query)
            stale_ids = [row.id for row in rows if is_url(row.location) and get_last_read_time(row) < cutoff]
            for batch in split_into_batches(stale_ids):
                stale_sources += self._load_sources(connection, sources.c.id.in_(batch))
        return sorted(stale_sources, key=lambda source: (source.fetched or cutoff, source.source))

    def get_text_window(
        self, name: str, start: int = 0, end: int = 0, context_characters: int = 6000
    ) -> SourceTextWindow:
        """Return the text of the source `name` from `start` to `end`, which are clamped to its length.

        The window has at most `context_characters` on each side, in whole lines unless one line is longer than that.
        """
        with self._database.read() as connection:
            source_id = resolve_source_id(connection, name)
            row = connection.execute(select(sources).where(sources.c.id == source_id)).one()
            trust = TrustRules(connection, self._file_marks).get_label(row.origin)
            cached = self._cached_text
            version = (row.id, row.checksum, row.reader_versions)
            if cached is None or cached.version != version:
                cached = _CachedText(version, load_source_text(connection, row.id))
                self._cached_text = cached
        text = cached.text
        start = min(max(start, 0), len(text))
        end = min(max(end, start), len(text))
        window_start, window_end = _compute_window_bounds(text, start, end, max(context_characters, 0))
        return SourceTextWindow(
            source=row.location,
            title=row.title,
            trust=trust,
            start=window_start,
            before=text[window_start:start],
            quote=text[start:end],
            after=text[end:window_end],
            length=len(text),
            warnings=tuple(row.warnings),
        )

    def show(self, name: str) -> SourceDetail:
        """Return the source `name` with its headings and its stored text."""
        with self._database.read() as connection:
            source = self._load_sources(connection, sources.c.id == resolve_source_id(connection, name))[0]
            heading_query = select(passages.c.heading).where(passages.c.source == source.id).order_by(passages.c.start)
            headings = tuple(heading for heading in dict.fromkeys(connection.scalars(heading_query)) if heading)
            text = load_source_text(connection, source.id)
        return SourceDetail(**vars(source), headings=headings, text=text)

    def trust(self, name: str, trusted: bool = True) -> str:
        """Label the source, directory or site `name` as `trusted` or not, including what is ingested there later.

        Returns the scope of the rule.
        """
        with self._database.write() as connection:
            scope = _resolve_rule_scope(connection, name)
            set_rule(connection, trust_rules, scope, trusted=trusted)
            if trusted:
                tainted_paths = set(self._file_marks.list_paths_under(scope)) - {scope}
                connection.execute(delete(trust_rules).where(trust_rules.c.scope.in_(tainted_paths)))
            else:
                self._record_signatures(connection, scope)
        if trusted:
            self._file_marks.unmark_scope(scope)
            with self._database.read() as connection:
                self._file_marks.unmark_derived_files(TrustRules(connection, self._file_marks).get_rule)
        return scope

    def rate(self, name: str, level: str) -> str:
        """Set the quality `level` of the source, directory or site `name`, including what is ingested there later.

        Returns the scope of the rule.
        """
        if level not in get_args(Quality):
            raise MisuseError(f"{level} is not a quality level. Choose from {', '.join(get_args(Quality))}.")
        with self._database.write() as connection:
            scope = _resolve_rule_scope(connection, name)
            set_rule(connection, source_ratings, scope, level=level)
            if level == "low":
                self._record_signatures(connection, scope)
        return scope

    def remove(self, *names: str, recursive: bool = True) -> int:
        """Remove the sources, directories or sites `names` from the database. Returns the number of sources removed.

        The files on disk are not changed. With `recursive` false, each of `names` must be one source, and the pages
        under a URL are kept.
        """
        from scholiast.knowledge.source_writer import remove_sources

        source_ids: set[int] = set()
        with self._database.write() as connection:
            for name in names:
                scope = resolve_scope(connection, name)
                condition = create_scope_condition(scope) if recursive else sources.c.location == scope
                matching_ids = connection.scalars(select(sources.c.id).where(condition)).all()
                if not matching_ids:
                    raise MisuseError(f"{name} is a directory or a site. Set `recursive` to remove its sources.")
                source_ids.update(matching_ids)
            remove_sources(connection, list(source_ids))
        return len(source_ids)

    def _record_signatures(self, connection: Connection, scope: str) -> None:
        from scholiast.knowledge.file_discovery import iterate_file_paths

        record_source_signatures(connection, lambda origin: is_within_scope(origin, scope))
        if os.path.isdir(scope):
            home = self._database.directory.parent.parent
            record_file_signatures(connection, islice(iterate_file_paths(Path(scope), home), _MAX_SIGNATURE_FILES))
        elif os.path.isfile(scope):
            record_file_signatures(connection, [scope])

    def _load_sources(self, connection: Connection, condition: ColumnElement[bool]) -> builtins.list[Source]:
        trust_labels = TrustRules(connection, self._file_marks)
        quality_rules = QualityRules(connection)
        query = (
            select(sources, func.count(passages.c.id).label("passages"), func.max(passages.c.page).label("pages"))
            .outerjoin(passages)
            .where(condition)
            .group_by(sources.c.id)
            .order_by(sources.c.location)
        )
        return [
            Source(
                id=row.id,
                source=row.location,
                title=row.title,
                trust=trust_labels.get_label(row.origin),
                quality=quality_rules.get_level(row.origin),
                passages=row.passages,
                pages=row.pages,
                studied=datetime.fromtimestamp(int(row.studied), UTC),
                fetched=get_last_read_time(row) if is_url(row.location) else None,
                warnings=tuple(row.warnings),
            )
            for row in connection.execute(query)
        ]


def normalize_location(source: str) -> str:
    """Return the canonical form of the path, URL or upload name `source`."""
    if source.startswith(UPLOAD_PREFIX):
        return source
    if is_url(source):
        return normalize_url(source)
    return os.path.realpath(os.path.expanduser(source))


def create_scope_condition(scope: str, location_column: ColumnElement[str] = sources.c.location) -> ColumnElement[bool]:
    """Return the SQL equivalent of `is_within_scope(location_column, scope)`.

    It uses a range comparison, because LIKE is case-insensitive in SQLite.
    """
    prefix = to_directory_prefix(scope)
    upper_bound = prefix[:-1] + chr(ord(prefix[-1]) + 1)
    return (location_column == scope) | ((location_column >= prefix) & (location_column < upper_bound))


def resolve_scope(connection: Connection, name: str, table: FromClause = sources) -> str:
    """Return the file, directory or site that `name` identifies. `table` must have the columns `id` and `location`."""
    location = table.c.location
    name = name.encode(errors="replace").decode()
    if name.strip():
        for scope in (os.path.abspath(name), normalize_location(name), f"https://{name}", f"http://{name}"):
            if connection.scalar(select(location).where(create_scope_condition(scope, location)).limit(1)):
                return scope
    if name.isdecimal() and len(name) <= _MAX_ID_DIGITS:
        condition = table.c.id == int(name)
    else:
        location_suffix = func.substr(location, func.length(location) - len(name))  # LIKE ignores case in SQLite
        condition = location_suffix == f"/{name}"
    matches: list[str] = list(connection.scalars(select(location).where(condition).distinct().limit(2)))
    if not matches:
        raise NotFoundError(f"No source is called {name}. `scholiast sources` lists them.")
    if len(matches) > 1:
        raise ScholiastError(f"{name} could be {matches[0]} or {matches[1]}. Give more of the path.")
    return matches[0]


def compute_text_fingerprint(text: str) -> str:
    """Return a hash of `text` that ignores whitespace and case."""
    return hashlib.sha256(re.sub(r"\s+", "", text.casefold()).encode(errors="replace")).hexdigest()


def get_last_read_time(source_row: Row[Any]) -> datetime:
    """Return when a web page was last fetched, which its `stamp` records, or when a file's text last changed."""
    has_fetch_time = is_url(source_row.location) and source_row.stamp
    timestamp = source_row.stamp if has_fetch_time else source_row.studied
    return datetime.fromtimestamp(int(timestamp), UTC)


def mark_files_untrusted(connection: Connection, paths: Sequence[str]) -> None:
    """Store a distrust rule for each of `paths`, because other machines cannot read this machine's taint marks."""
    for path in paths:
        set_inherited_rule(connection, trust_rules, path, trusted=False)


def resolve_source_id(connection: Connection, name: str) -> int:
    scope = resolve_scope(connection, name)
    query = select(sources.c.id, sources.c.location).where(create_scope_condition(scope)).order_by(sources.c.location)
    rows = connection.execute(query).all()
    if len(rows) > 1 and rows[0].location != scope:  # a web page can have other pages under its URL
        raise ScholiastError(f"{name} contains {len(rows)} sources. Name one, such as {rows[0].location}.")
    return int(rows[0].id)


def _resolve_rule_scope(connection: Connection, name: str) -> str:
    """Like `resolve_scope`, but `name` can also be a URL or an existing path where nothing is ingested yet."""
    is_location = is_url(name) or os.path.exists(os.path.expanduser(name))
    scope = normalize_location(name) if is_location else resolve_scope(connection, name)
    # Rules are matched against a source's origin, which differs from its location after a redirect.
    origin: str | None = connection.scalar(select(sources.c.origin).where(sources.c.location == scope))
    if origin and not is_within_scope(origin, scope):
        return origin
    return scope


def load_source_text(connection: Connection, source_id: int) -> str:
    text: str = connection.execute(select(source_texts.c.text).where(source_texts.c.source == source_id)).scalar_one()
    return text


def _compute_window_bounds(text: str, start: int, end: int, context_characters: int) -> tuple[int, int]:
    """Extend the span by `context_characters` on each side, then shrink it to line boundaries where there are any."""
    window_start = max(start - context_characters, 0)
    if window_start > 0:
        newline_offset = text.find("\n", window_start - 1, start)
        if newline_offset >= 0:
            window_start = newline_offset + 1
    window_end = end + context_characters
    if window_end < len(text):
        newline_offset = text.rfind("\n", end, window_end)
        if newline_offset >= 0:
            window_end = newline_offset + 1
    return window_start, window_end
