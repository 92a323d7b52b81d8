"""A study's first phase: synchronizes the stored sources with their files, directories and web pages."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Row, select

from scholiast.core.errors import ItemFailure, MisuseError, ScholiastError
from scholiast.core.progress import Progress
from scholiast.documents.document import Document
from scholiast.documents.reader_versions import get_reader_versions, is_reader_outdated
from scholiast.documents.registry import (
    MAX_DOCUMENT_BYTES,
    detect_and_read_document,
    get_reader_suffix,
    is_code_suffix,
    is_image_suffix,
)
from scholiast.knowledge.chunking import PASSAGE_COLLECTION
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.file_discovery import (
    BROKEN_LINK_REASON,
    KEY_FILE_REASON,
    DiscoveredFile,
    DiscoveryResult,
    SkippedSource,
    contains_private_key,
    describe_error,
    discover_files,
    is_key_file_name,
)
from scholiast.knowledge.http_fetch import TOO_LARGE_MESSAGE, Download, fetch_url
from scholiast.knowledge.label_inheritance import LabelInheritance
from scholiast.knowledge.moves import MoveDetector
from scholiast.knowledge.passage_index import STORAGE_LOCK_NAME
from scholiast.knowledge.redaction import redact_document
from scholiast.knowledge.source_repository import (
    RetractionFilter,
    create_scope_condition,
    load_source_text,
    mark_files_untrusted,
    normalize_location,
)
from scholiast.knowledge.source_writer import (
    ParsedSource,
    SourceVersion,
    remove_sources,
    save_documents,
    update_source_stamps,
)
from scholiast.knowledge.stored_uploads import list_outdated_uploads, load_upload
from scholiast.store.database import Database
from scholiast.store.locations import UPLOAD_PREFIX, is_url, is_within_scope
from scholiast.store.schema.curriculum import held_out_items
from scholiast.store.schema.sources import sources

_CHECKSUM_PREFIX = b"1"  # part of every stored checksum, so it must not change
_MAX_FILES_PER_COMMIT = 200
_MAX_CHARACTERS_PER_COMMIT = 2_000_000
_MAX_CHARACTERS_PER_DISPATCH = 50_000  # smaller, so that workers start to embed while the other files are parsed
_MTIME_RESOLUTION_SECONDS = 2  # on FAT; a file modified more recently can change again without a new mtime
_OUTDATED_UPLOAD_WARNING = "An earlier reader parsed this upload, and its file is not stored. Upload it again."


class UploadConflictError(ScholiastError):
    """An upload with different content has the same name."""


@dataclass(frozen=True)
class SourceWarning:
    """A part of a stored source that was not read."""

    source: str
    reason: str


@dataclass
class StudyReport:
    """The result of an ingestion. The first four fields count sources."""

    added: int = 0
    updated: int = 0  # edited or renamed
    unchanged: int = 0
    removed: int = 0
    passages: int = 0  # the total in the knowledge base afterwards
    embedded: int = 0  # passages that this ingestion embedded
    seconds: float = 0
    failed: list[ItemFailure] = field(default_factory=list)
    skipped: list[SkippedSource] = field(default_factory=list)
    warnings: list[SourceWarning] = field(default_factory=list)
    pending: int = 0  # passages that have no vector yet
    is_embedding: bool = False  # whether a background process is embedding those


def store_sources(
    knowledge_base: KnowledgeBase,
    home: Path,
    locations: Sequence[str],
    downloads: dict[str, Download],
    replace_uploads: bool = False,
    on_stored: Callable[[], None] | None = None,
) -> StudyReport:
    """Store the text of the files, directories and URLs in `locations`, or, if it is empty, of all earlier ones.

    Args:
        knowledge_base: Where the sources are stored.
        home: Scholiast's home directory, which is never ingested.
        locations: Paths, URLs and upload names.
        downloads: The content of those `locations` that are uploads, or URLs that are already fetched.
        replace_uploads: Whether an upload may replace a different one with the same name.
        on_stored: Called after each commit, to dispatch the new passages to workers.
    """
    database = knowledge_base.database
    if not all(location.strip() for location in locations):
        raise MisuseError("A source name is empty. Name a file, a directory or a URL.")
    arguments = locations or [*list_ingested_roots(database), *list_outdated_uploads(database)]
    arguments_by_root = {normalize_location(argument): argument for argument in arguments}
    if not arguments_by_root and not _has_sources(database):  # uploads have no root, but may be left to embed
        raise MisuseError("Nothing has been studied yet. Name a file, a directory or a URL.")
    with ExitStack() as locks:
        if not locks.enter_context(database.acquire_lock(STORAGE_LOCK_NAME)):
            locks.close()
            knowledge_base.on_progress(Progress("Waiting for another study", 0, 0, "files"))
            locks.enter_context(database.acquire_lock(STORAGE_LOCK_NAME, wait=True))
        if not replace_uploads:
            for download in downloads.values():
                check_upload_conflict(database, download)
        return _SourceSynchronizer(knowledge_base, home, on_stored).synchronize_roots(arguments_by_root, downloads)


def _has_sources(database: Database) -> bool:
    with database.read() as connection:
        return connection.scalar(select(sources.c.id).limit(1)) is not None


def list_ingested_roots(database: Database) -> list[str]:
    """Return the paths and URLs that earlier ingestions were given, except uploads."""
    query = select(sources.c.root).where(~create_scope_condition(UPLOAD_PREFIX)).distinct()
    with database.read() as connection:
        return sorted(connection.scalars(query))


def check_upload_conflict(database: Database, download: Download) -> None:
    """Raise `UploadConflictError` if `download` is an upload that would replace one with different content."""
    if not download.url.startswith(UPLOAD_PREFIX):
        return
    with database.read() as connection:
        checksum = connection.scalar(select(sources.c.checksum).where(sources.c.location == download.url))
    if checksum and checksum != compute_checksum(download.data):
        name = download.url.removeprefix(UPLOAD_PREFIX)
        raise UploadConflictError(f"A different upload is called {name}. Replace it, or give this one another name.")


class _SourceSynchronizer:
    """The state of one ingestion: compares sources with the database, and commits the changes in batches."""

    def __init__(self, knowledge_base: KnowledgeBase, home: Path, on_stored: Callable[[], None] | None) -> None:
        self._database = knowledge_base.database
        self._file_marks = knowledge_base.file_marks
        self._redactor = knowledge_base.redactor
        self._on_progress = knowledge_base.on_progress
        self._home = home
        self._on_stored = on_stored
        self._report = StudyReport()
        self._stored_rows: dict[str, Row[Any]] = {}  # rows of `sources` by location, as is `_rows_to_remove`
        self._rows_to_remove: dict[str, Row[Any]] = {}
        self._moved_rows: dict[str, Row[Any]] = {}  # by new location
        self._pending_sources: list[ParsedSource] = []
        self._pending_stamps: dict[int, str] = {}
        self._deleted_digests: list[int] = []
        self._label_inheritance = LabelInheritance(self._database, self._file_marks)
        with self._database.read() as connection:
            self._retraction_filter = RetractionFilter(connection)
            self._held_out_keys = set(connection.scalars(select(held_out_items.c.key)))

    def synchronize_roots(self, arguments_by_root: dict[str, str], downloads: dict[str, Download]) -> StudyReport:
        """Ingest each normalized root. Its original argument is the URL to fetch, or a key of `downloads`."""
        targets: dict[str, tuple[str, DiscoveredFile | None]] = {}
        for root in arguments_by_root:
            for location, file in self._scan_root(root).items():
                targets[location] = (root, file)
        for location in targets:
            self._rows_to_remove.pop(location, None)
        self._detect_moves(
            {file: root for location, (root, file) in targets.items() if file and location not in self._stored_rows}
        )
        for done_count, (location, (root, file)) in enumerate(targets.items()):
            self._on_progress(Progress("Reading", done_count, len(targets), "files", _replace_surrogates(location)))
            try:
                if self._retraction_filter.matches_location(location):
                    self._skip_retracted_source(location)
                elif location in self._held_out_keys:
                    self._report.skipped.append(SkippedSource(location, "exam"))
                elif file:
                    self._ingest_file(root, file)
                elif location.startswith(UPLOAD_PREFIX) and location not in downloads:
                    self._ingest_stored_upload(location)
                else:
                    url = arguments_by_root[root]
                    self._ingest_download(location, root, downloads.get(url) or fetch_url(url))
            except (OSError, ScholiastError) as error:
                self._report.failed.append(ItemFailure(_replace_surrogates(location), describe_error(error)))
        self._commit_pending_changes()
        self._delete_obsolete_rows()  # last, so that text that moved between sources reuses its embeddings
        self._label_inheritance.record_signatures()
        self._report.removed = len(self._rows_to_remove)
        if targets:  # a total of 0 means that the total is unknown
            self._on_progress(Progress("Reading", len(targets), len(targets), "files"))
        return self._report

    def _scan_root(self, root: str) -> dict[str, DiscoveredFile | None]:
        """Return the sources under `root` by location, with None for a URL or an upload.

        Stored sources that are no longer there are scheduled for removal.
        """
        query = select(sources).where(create_scope_condition(_replace_surrogates(root)))
        with self._database.read() as connection:
            stored_rows = {row.location: row for row in connection.execute(query)}
        self._stored_rows |= stored_rows
        if is_url(root) or root.startswith(UPLOAD_PREFIX):
            return {root: None}
        try:
            results = self._discover_root(Path(root), stored_rows)
        except (OSError, ScholiastError) as error:
            reason = describe_error(error)
            if stored_rows:
                reason += "; its stored sources are kept"
                if isinstance(error, FileNotFoundError):
                    reason += ". If it has moved, study its new path; otherwise use `scholiast sources remove`"
            self._report.failed.append(ItemFailure(_replace_surrogates(root), reason))
            return {}
        files: dict[str, DiscoveredFile | None] = {
            result.path: result for result in results if isinstance(result, DiscoveredFile)
        }
        failures = self._report_unreadable_entries(results, stored_rows)
        for location, row in stored_rows.items():
            if location in files or any(is_within_scope(location, failure.source) for failure in failures):
                continue
            # A source that was given explicitly is kept while it exists, even if a walk of its parent skips it.
            if is_within_scope(root, row.root) or not os.path.exists(location):
                self._rows_to_remove[location] = row
        return files

    def _detect_moves(self, roots_by_new_file: dict[DiscoveredFile, str]) -> None:
        if not roots_by_new_file:
            return
        moves = MoveDetector(self._database, self._rows_to_remove, compute_checksum).find_moves(roots_by_new_file)
        self._moved_rows = moves.rows_by_new_path
        self._rows_to_remove |= {row.location: row for row in moves.deleted_rows}
        if self._moved_rows:
            with self._database.write() as connection:
                moves.save_rules(connection)
            self._label_inheritance.record_signatures()

    def _discover_root(self, root: Path, stored_rows: dict[str, Row[Any]]) -> list[DiscoveryResult]:
        stat_result = root.stat()
        if root.is_relative_to(self._home):
            raise ScholiastError("this is in Scholiast's home, which is never studied")
        if root.is_file():
            if is_key_file_name(root.name):
                raise ScholiastError("this is a key file, and those are never studied")
            return [DiscoveredFile(str(root), get_reader_suffix(root.name) or root.suffix, stat_result)]
        results = list(discover_files(root, self._home))
        stored_device_ids = {row.stamp.partition(" ")[0] for row in stored_rows.values()}
        if stored_rows and not results and str(stat_result.st_dev) not in stored_device_ids:
            raise ScholiastError("the directory is empty, and its drive seems not to be mounted")
        return results

    def _report_unreadable_entries(
        self, results: list[DiscoveryResult], stored_rows: dict[str, Row[Any]]
    ) -> list[ItemFailure]:
        """Add the skipped and the failed `results` to the report. Return the failures."""
        failures = [
            ItemFailure(_replace_surrogates(result.source), result.reason)
            for result in results
            if isinstance(result, ItemFailure)
        ]
        for result in results:
            if not isinstance(result, SkippedSource):
                continue
            is_broken_link = result.reason == BROKEN_LINK_REASON
            if is_broken_link and any(is_within_scope(location, result.source) for location in stored_rows):
                failures.append(ItemFailure(result.source, "its target is missing; its stored sources are kept"))
            else:
                self._report.skipped.append(SkippedSource(_replace_surrogates(result.source), result.reason))
        self._report.failed += failures
        return failures

    def _ingest_file(self, root: str, file: DiscoveredFile) -> None:
        stat = file.stat_result
        stamp = f"{stat.st_dev} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        stored_row = self._stored_rows.get(file.path)
        if stored_row and stored_row.stamp == stamp and not is_reader_outdated(stored_row.reader_versions, file.suffix):
            self._report_unchanged_source(stored_row)
            return
        if _replace_surrogates(file.path) != file.path:
            raise ScholiastError("its name is not valid Unicode; rename it")
        if stat.st_size > MAX_DOCUMENT_BYTES:
            raise ScholiastError(TOO_LARGE_MESSAGE)
        if abs(time.time() - stat.st_mtime) < _MTIME_RESOLUTION_SECONDS:
            stamp += " young"  # never equals a computed stamp, so the next ingestion compares the checksum
        data = Path(file.path).read_bytes()
        version = SourceVersion(file.path, file.path, root, stamp, compute_checksum(data))
        self._ingest_content(version, file.suffix, data)

    def _ingest_download(self, location: str, root: str, download: Download) -> None:
        fetch_time = str(int(time.time()))
        version = SourceVersion(location, download.url, root, fetch_time, compute_checksum(download.data))
        self._ingest_content(version, download.suffix, download.data, download.charset)

    def _ingest_stored_upload(self, location: str) -> None:
        if location not in self._stored_rows:
            raise ScholiastError("there is no upload with this name")
        if upload := load_upload(self._database, location):
            self._ingest_download(location, location, upload)
        else:
            self._report_unchanged_source(self._stored_rows[location])
            self._report_warnings(location, [_OUTDATED_UPLOAD_WARNING])

    def _ingest_content(self, version: SourceVersion, suffix: str, data: bytes, charset: str | None = None) -> None:
        stored_row = self._stored_rows.get(version.location)
        is_unchanged = stored_row and stored_row.checksum == version.checksum and stored_row.origin == version.origin
        if stored_row and is_unchanged and not is_reader_outdated(stored_row.reader_versions, suffix):
            self._pending_stamps[stored_row.id] = version.stamp
            self._report_unchanged_source(stored_row)
            return
        if contains_private_key(data):
            self._reject_content(version, data, "it contains a private key", skip_reason=KEY_FILE_REASON)
            return
        original_document, detected_suffix = detect_and_read_document(data, suffix, charset)
        document = redact_document(original_document, self._redactor)
        if not document.text.strip():
            self._reject_blank_document(version, data, suffix, document)
            return
        texts = {original_document.text, document.text}  # earlier releases stored and fingerprinted unredacted text
        ancestors = self._label_inheritance.find_ancestors(version.origin, data, texts, is_new=not stored_row)
        if self._is_retracted({version.origin, *ancestors}, texts):
            self._skip_retracted_source(version.location)
            return
        moved_row = self._moved_rows.get(version.location)
        self._label_inheritance.inherit_labels(version.origin, data, ancestors, moved_row.origin if moved_row else "")
        self._report_warnings(version.location, document.warnings)
        can_store_data = version.location.startswith(UPLOAD_PREFIX) and document == original_document  # no secret
        parsed_source = ParsedSource(
            version,
            document,
            replaced_source_id=None,
            reader_versions=get_reader_versions(document, suffix, detected_suffix),
            upload_data=data if can_store_data else None,
        )
        if replaced_row := stored_row or moved_row:
            self._replace_source(replaced_row, parsed_source)
        else:
            self._report.added += 1
            self._add_pending_source(parsed_source)

    def _replace_source(self, row: Row[Any], parsed_source: ParsedSource) -> None:
        """Store `parsed_source` as an edit, a move or a new reading of the source `row`."""
        self._rows_to_remove.pop(row.location, None)
        version = parsed_source.version
        if row.location == version.location and is_within_scope(row.root, version.root):
            version = replace(version, root=row.root)  # keep the narrower root
        has_same_content = row.checksum == version.checksum
        if has_same_content and row.origin == version.origin and self._load_text(row) == parsed_source.document.text:
            self._report.unchanged += 1
        else:
            self._report.updated += 1
        studied_time = row.studied if has_same_content else parsed_source.studied_time
        self._add_pending_source(
            replace(parsed_source, version=version, replaced_source_id=row.id, studied_time=studied_time)
        )

    def _load_text(self, row: Row[Any]) -> str:
        with self._database.read() as connection:
            return load_source_text(connection, row.id)

    def _report_unchanged_source(self, row: Row[Any]) -> None:
        self._report.unchanged += 1
        self._report_warnings(row.location, row.warnings)

    def _report_warnings(self, location: str, warnings: Sequence[str]) -> None:
        self._report.warnings += [SourceWarning(location, warning) for warning in warnings]

    def _reject_blank_document(self, version: SourceVersion, data: bytes, suffix: str, document: Document) -> None:
        """Empty code files and images without text are normal in a directory, so they are skipped and do not fail."""
        failure_reason = " ".join(document.warnings) or "it contains no text"
        skip_reason = None
        if is_code_suffix(suffix):
            skip_reason = "empty"
        elif is_image_suffix(suffix):
            skip_reason = failure_reason
        self._reject_content(version, data, failure_reason, skip_reason)

    def _reject_content(
        self, version: SourceVersion, data: bytes, failure_reason: str, skip_reason: str | None
    ) -> None:
        """Handle `data` that has no usable text.

        It is skipped if there is a `skip_reason` and it was found by walking a directory. Otherwise it is a failure.
        """
        if stored_row := self._stored_rows.get(version.location):
            # Only a blank local file proves that the text was deleted. Anything else can be a failed export or fetch.
            is_blank_file = os.path.isabs(version.location) and not data.strip()
            if not is_blank_file:
                raise ScholiastError(f"{failure_reason}; its earlier text is kept")
            self._rows_to_remove[version.location] = stored_row
        if skip_reason is None or version.location == version.root:
            raise ScholiastError(failure_reason)
        self._report.skipped.append(SkippedSource(version.location, skip_reason))

    def _is_retracted(self, origins: set[str], texts: set[str]) -> bool:
        if any(self._retraction_filter.matches_location(origin) for origin in origins):
            return True
        return any(self._retraction_filter.matches_text(text) for text in texts)

    def _skip_retracted_source(self, location: str) -> None:
        self._report.skipped.append(SkippedSource(_replace_surrogates(location), "retracted"))
        is_upload = location.startswith(UPLOAD_PREFIX)  # a rejected upload leaves the stored one in place
        if location in self._stored_rows and not is_upload:
            self._rows_to_remove[location] = self._stored_rows[location]

    def _add_pending_source(self, parsed_source: ParsedSource) -> None:
        self._pending_sources.append(parsed_source)
        character_count = sum(len(source.document.text) for source in self._pending_sources)
        max_characters = _MAX_CHARACTERS_PER_DISPATCH if self._on_stored else _MAX_CHARACTERS_PER_COMMIT
        if len(self._pending_sources) >= _MAX_FILES_PER_COMMIT or character_count >= max_characters:
            self._commit_pending_changes()

    def _commit_pending_changes(self) -> None:
        if self._pending_sources or self._pending_stamps:
            with self._database.write() as connection:
                self._deleted_digests += save_documents(connection, self._pending_sources)
                self._label_inheritance.save_rules(connection)
                if self._database.is_shared:
                    origins = [source.version.origin for source in self._pending_sources]
                    mark_files_untrusted(connection, [origin for origin in origins if origin in self._file_marks])
                update_source_stamps(connection, self._pending_stamps)
        self._pending_sources = []
        self._pending_stamps = {}
        if self._on_stored:
            self._on_stored()

    def _delete_obsolete_rows(self) -> None:
        if self._rows_to_remove or self._deleted_digests:
            with self._database.write() as connection:
                remove_sources(connection, [row.id for row in self._rows_to_remove.values()])
                PASSAGE_COLLECTION.delete_unused_embeddings(connection, self._deleted_digests)


def compute_checksum(data: bytes) -> str:
    return hashlib.sha256(_CHECKSUM_PREFIX + hashlib.sha256(data).digest()).hexdigest()


def _replace_surrogates(path: str) -> str:
    """Replace the surrogates that represent undecodable bytes in `path`, so that it can be stored and printed."""
    return path.encode(errors="replace").decode()
