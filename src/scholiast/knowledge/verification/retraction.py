"""Retracting a source: removing it with everything that depends on it, and blocking its return."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

from sqlalchemy import Connection

from scholiast.core.errors import ScholiastError
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.source_repository import normalize_location, resolve_scope
from scholiast.knowledge.source_rules import record_source_signatures
from scholiast.knowledge.source_writer import remove_sources
from scholiast.knowledge.verification import repository
from scholiast.store.locations import is_within_scope


class SourceImpactProvider(Protocol):
    """The part of the concept service that retraction needs. That service imports this package."""

    def compute_source_impact(self, source_ids: Sequence[int], /) -> tuple[int, list[str]]:
        """Return the claim count of `source_ids`, and the concepts that no other source supports."""


@dataclass(frozen=True)
class RetractionImpact:
    """What a retraction removes."""

    scope: str
    sources: tuple[str, ...]  # those in the scope, and their exact copies elsewhere
    passages: int
    claims: int
    concepts: tuple[str, ...]  # those that no other source supports
    answers: tuple[str, ...]  # the questions whose answers cited the sources


@dataclass(frozen=True)
class Retraction:
    scope: str
    time: datetime
    reason: str
    sources: tuple[str, ...]


class RetractionService:
    def __init__(self, knowledge_base: KnowledgeBase, concepts: SourceImpactProvider) -> None:
        self._database = knowledge_base.database
        self._redactor = knowledge_base.redactor
        self._concepts = concepts

    def preview(self, name: str) -> RetractionImpact:
        """Return what `retract(name)` would remove, without changing anything."""
        impact, _, _ = self._compute_impact(name)
        return impact

    def retract(self, name: str, reason: str = "") -> RetractionImpact:
        """Remove the file, directory or site `name`, and record `reason`. Ingestion skips it from now on."""
        impact, source_ids, answer_ids = self._compute_impact(name)
        reason = self._redactor(reason.encode(errors="replace").decode())
        with self._database.write() as connection:
            fingerprints = repository.compute_fingerprints(connection, source_ids)
            # The texts that an earlier retraction of this scope blocked stay blocked.
            fingerprints |= repository.delete_retraction(connection, impact.scope)
            repository.insert_retraction(connection, impact.scope, reason, fingerprints)
            repository.set_withdrawn_scope(connection, answer_ids, impact.scope)
            record_source_signatures(connection, lambda location: location in fingerprints)
            remove_sources(connection, source_ids)
        return impact

    def list(self) -> list[Retraction]:
        """Return all retractions, oldest first."""
        with self._database.read() as connection:
            return [
                Retraction(row.scope, datetime.fromtimestamp(int(row.time), UTC), row.reason, tuple(row.fingerprints))
                for row in repository.list_retractions(connection)
            ]

    def reinstate(self, name: str) -> str:
        """Undo the retraction `name`, so that the next ingestion reads its sources. Return its scope."""
        retractions = self.list()
        scope = _find_retracted_scope(name, [retraction.scope for retraction in retractions])
        other_scopes = {
            source: retraction.scope
            for retraction in retractions
            if retraction.scope != scope
            for source in retraction.sources
        }
        with self._database.write() as connection:
            repository.delete_retraction(connection, scope)
            for answer in repository.list_answers(connection, withdrawn_scope=scope):
                # An answer that also cited another retracted source stays withdrawn.
                cited_scopes = (other_scopes.get(citation["source"]) for citation in answer.citations)
                repository.set_withdrawn_scope(connection, [answer.id], next(filter(None, cited_scopes), None))
        return scope

    def _compute_impact(self, name: str) -> tuple[RetractionImpact, Sequence[int], Sequence[int]]:
        """Return the impact, and the ids of the affected sources and answers."""
        with self._database.read() as connection:
            scope = resolve_scope(connection, name)
            ids_by_location = repository.find_sources_and_copies(connection, scope)
            passage_count = repository.count_passages_and_copies(connection, scope)
            questions_by_id = _find_citing_answers(connection, scope, ids_by_location)
        source_ids = list(ids_by_location.values())
        claim_count, concepts = self._concepts.compute_source_impact(source_ids)
        impact = RetractionImpact(
            scope=scope,
            sources=tuple(sorted(ids_by_location)),
            passages=passage_count,
            claims=claim_count,
            concepts=tuple(concepts),
            answers=tuple(dict.fromkeys(questions_by_id.values())),
        )
        return impact, source_ids, list(questions_by_id)


def _find_retracted_scope(name: str, scopes: Sequence[str]) -> str:
    """Return the one scope that `name` identifies: by its location, or else by the end of its path."""
    matches = []
    if name.strip():
        locations = {normalize_location(prefix + name).rstrip("/") for prefix in ("", "https://", "http://")}
        matches = [scope for scope in scopes if scope.rstrip("/") in locations]
    if name and not matches:
        matches = [scope for scope in scopes if scope.endswith(f"/{name}")]
    if len(matches) != 1:
        cause = f"{name} could be {matches[0]} or {matches[1]}" if matches else f"No retraction is called {name}"
        raise ScholiastError(f"{cause}. `scholiast sources retracted` lists them.")
    return matches[0]


def _find_citing_answers(connection: Connection, scope: str, ids_by_location: dict[str, int]) -> dict[int, str]:
    """Return the question, by id, of each answer that cites `scope` or a source in `ids_by_location`."""
    current_locations = repository.list_source_locations(connection)

    def is_retracted(location: str, quote: str) -> bool:
        if location in ids_by_location or is_within_scope(location, scope):
            return True
        if location in current_locations:
            return False
        # The source may have been renamed since it was cited.
        return repository.contains_quote(connection, list(ids_by_location.values()), quote)

    return {
        answer.id: answer.question
        for answer in repository.list_answers(connection, withdrawn_scope=None)
        if any(is_retracted(citation["source"], citation["quote"]) for citation in answer.citations)
    }
