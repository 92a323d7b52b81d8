"""Propagates distrust, low ratings and retractions to a file that is a rename, move or copy of a labeled one."""

import os

from sqlalchemy import Connection

from scholiast.knowledge.source_repository import QualityRules
from scholiast.knowledge.source_rules import record_source_signatures, set_inherited_rule
from scholiast.store.database import Database
from scholiast.store.locations import is_url
from scholiast.store.schema.sources import trust_rules
from scholiast.store.schema.verification import source_ratings
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import TrustRules, load_signatures
from scholiast.text.signatures import FileContent


class LabelInheritance:
    """Computes the labels that the documents of one ingestion inherit from earlier files with the same content."""

    def __init__(self, database: Database, file_marks: TaintedFiles) -> None:
        self._database = database
        self._file_marks = file_marks
        self._pending_trust_rules: dict[str, bool] = {}
        self._pending_ratings: dict[str, str] = {}
        self.record_signatures()
        with database.read() as connection:
            self._signatures = load_signatures(connection)

    def record_signatures(self) -> None:
        """Reload the rules, and record the current content of each source that is untrusted or rated low."""
        with self._database.read() as connection:
            self._trust_rules = TrustRules(connection, self._file_marks)
            self._quality_rules = QualityRules(connection)
        if self._trust_rules.by_scope or self._quality_rules.by_scope or not self._file_marks.is_empty():
            with self._database.write() as connection:
                record_source_signatures(
                    connection, lambda origin: self._is_untrusted(origin) or self._is_rated_low(origin)
                )

    def find_ancestors(self, origin: str, data: bytes, texts: set[str], is_new: bool) -> set[str]:
        """Return the origins, other than `origin`, whose recorded signatures match `data` or one of `texts`.

        If `is_new`, the file can also be the result of a rename with edits.
        """
        if not self._signatures or is_url(origin):
            return set()
        signatures = []
        for content in {FileContent.from_bytes(data), *map(FileContent.from_text, texts)}:
            signatures += self._signatures.find_copies(content)
            if is_new:
                signatures += self._signatures.find_renamed(content)
        return {signature.origin for signature in signatures} - {origin}

    def inherit_labels(self, origin: str, data: bytes, ancestors: set[str], renamed_from: str) -> None:
        """Queue the rules that `origin` inherits from `ancestors`, or from a tainted file with the same `data`.

        A rule on `origin` takes precedence, then a rule on `renamed_from`, which is its previous origin or empty.
        """
        has_marked_content = False
        if os.path.isabs(origin):
            self._file_marks.check_file(origin)
        elif not is_url(origin) and not self._file_marks.is_empty():
            has_marked_content = self._file_marks.has_content(FileContent.from_bytes(data))
        inherits_distrust = has_marked_content or any(map(self._is_untrusted, ancestors))
        if inherits_distrust and origin not in self._trust_rules.by_scope and not self._is_untrusted(origin):
            was_trusted = self._trust_rules.by_scope.get(renamed_from, False) and renamed_from not in self._file_marks
            self._pending_trust_rules[origin] = was_trusted
        inherits_low_rating = any(map(self._is_rated_low, ancestors))
        if inherits_low_rating and origin not in self._quality_rules.by_scope and not self._is_rated_low(origin):
            self._pending_ratings[origin] = self._quality_rules.by_scope.get(renamed_from, "low")

    def save_rules(self, connection: Connection) -> None:
        """Write the queued rules in the transaction that stores the documents, so none is visible without its label."""
        for origin, is_trusted in self._pending_trust_rules.items():
            set_inherited_rule(connection, trust_rules, origin, trusted=is_trusted)
        for origin, level in self._pending_ratings.items():
            set_inherited_rule(connection, source_ratings, origin, level=level)
        self._pending_trust_rules.clear()
        self._pending_ratings.clear()

    def _is_untrusted(self, origin: str) -> bool:
        return self._trust_rules.is_revoked(origin) or origin in self._file_marks

    def _is_rated_low(self, origin: str) -> bool:
        return self._quality_rules.get_level(origin) == "low"
