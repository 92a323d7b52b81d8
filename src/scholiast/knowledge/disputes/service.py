"""The dispute service: detecting, listing and resolving disputes."""

import builtins
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import get_args

from sqlalchemy import ColumnElement, Connection

from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.core.formatting import format_count
from scholiast.knowledge.answers import Answer
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.disputes import passage_repository, repository, scan_repository
from scholiast.knowledge.disputes.answer_conflicts import apply_disputes, is_between_versions, is_relevant_to_question
from scholiast.knowledge.disputes.detection import ConflictDetector, DetectedConflict
from scholiast.knowledge.disputes.judging import ConflictJudge, ModelAccess
from scholiast.knowledge.disputes.passages import Statement
from scholiast.knowledge.disputes.question_check import find_competing_answers
from scholiast.knowledge.disputes.repository import Dispute, SourceSpan
from scholiast.knowledge.disputes.resolutions import DisputeState, append_resolution
from scholiast.knowledge.disputes.scan import scan_passages
from scholiast.knowledge.disputes.search import StatementSearch
from scholiast.store.trust import TrustRules

type _Detection = Callable[[Connection, ConflictDetector, Sequence[Statement]], Iterable[DetectedConflict]]


class DisputeList(list[Dispute]):
    """Disputes. `not_checked` has a sentence for each reason why the list may be incomplete."""

    not_checked: tuple[str, ...] = ()


class DisputeService:
    """Exposed as `Expert.disputes`.

    The methods that resolve a dispute take the `Dispute.revision` that the caller saw as `revision`. A stale value is
    refused, and replacing a resolution requires one.
    """

    def __init__(self, knowledge_base: KnowledgeBase) -> None:
        self._knowledge_base = knowledge_base
        self._database = knowledge_base.database

    def list(self, state: str | None = "open", compare: bool = True) -> DisputeList:
        """Return the disputes in `state`, or in any state for `None` or "all".

        With `compare`, new passages are compared first, which downloads the entailment model when it is needed.
        """
        if state not in (*get_args(DisputeState), "all", None):
            raise MisuseError(f"A dispute's state is one of {', '.join(get_args(DisputeState))}; not {state!r}.")
        if compare:
            self.compare_new_passages()
        disputes = DisputeList(self._load_disputes(repository.create_state_condition(state)))
        with self._database.read() as connection:
            reason_counts = Counter(item.reason for item in scan_repository.list_unchecked_passages(connection))
        disputes.not_checked = tuple(
            f"{format_count(count, 'passage')} not checked: {reason}." for reason, count in reason_counts.items()
        )
        return disputes

    def count_open_disputes(self) -> int:
        """Count the stored disputes that are open, without comparing new passages."""
        with self._database.read() as connection:
            return repository.count_open_disputes(connection)

    def count_uncompared_passages(self) -> int:
        """Count the passages that `compare_new_passages` would compare."""
        with self._database.read() as connection:
            position = scan_repository.get_scan_position(connection)
            unchecked_count = len(scan_repository.list_unchecked_passages(connection))
            return passage_repository.count_passages_after(connection, position) + unchecked_count

    def show(self, id: str) -> Dispute:
        """Return the stored dispute whose id is, or starts with, `id`."""
        prefix = id.strip().lower()
        if not prefix:
            raise MisuseError("Name a dispute by its id, which `scholiast disputes` shows.")
        matches = self._load_disputes(repository.create_id_prefix_condition(prefix))
        if not matches:
            raise NotFoundError(f"There is no dispute {id}. `scholiast disputes --state all` lists them.")
        if len(matches) > 1:
            raise MisuseError(f"{len(matches)} disputes have ids that start with {id}. Give more of it.")
        return matches[0]

    def keep(self, id: str, side: int, revision: int | None = None) -> Dispute:
        """Resolve the dispute `id` so that answers use only `side`, which is 1 or 2."""
        if side not in (1, 2):
            raise MisuseError(f"The side to keep is 1 or 2, not {side}.")
        return self._resolve_dispute(id, revision, "kept", kept=side)

    def scope(self, id: str, text: str, revision: int | None = None) -> Dispute:
        """Resolve the dispute `id` by keeping both sides. `text` says when each applies."""
        if not text.strip():
            raise MisuseError("The scope is empty. Say when each side holds.")
        return self._resolve_dispute(id, revision, "scoped", scope=text.strip().encode(errors="replace").decode())

    def dismiss(self, id: str, revision: int | None = None) -> Dispute:
        """Record that the sides of the dispute `id` do not conflict."""
        return self._resolve_dispute(id, revision, "dismissed")

    def reopen(self, id: str, revision: int | None = None) -> Dispute:
        """Withdraw the current resolution of the dispute `id`. It stays in the history."""
        return self._resolve_dispute(id, revision, "open")

    def touching(self, source: str, start: int, end: int, compare: bool = True) -> builtins.list[Dispute]:
        """Return the disputes, in any state, with a side between `start` and `end` in `source`.

        With `compare`, that span is compared first. The entailment model is not downloaded.
        """
        spans = [SourceSpan(source, start, end)]
        return self._find_overlapping_disputes(spans, _detect_all_conflicts if compare else None)

    def find_for_query(self, query: str, spans: Sequence[SourceSpan]) -> builtins.list[Dispute]:
        """Return the disputes in `spans`, after comparing their answers to `query` with those of other sources."""
        return self._find_overlapping_disputes(
            spans, lambda connection, detector, cited: find_competing_answers(connection, detector, query, cited)
        )

    def apply_to_answer(self, question: str, answer: Answer) -> Answer:
        """Return `answer`, rewritten if its citations have disputes that are relevant to `question`."""
        spans = [SourceSpan(citation.source, citation.start, citation.end) for citation in answer.citations]
        relevant_disputes = [
            dispute
            for dispute in self.find_for_query(question, spans)
            if dispute.state != "dismissed"
            and not is_between_versions(dispute, answer)
            and is_relevant_to_question(question, answer, dispute, self._knowledge_base.index.keyword_index)
        ]
        return apply_disputes(question, answer, relevant_disputes) if relevant_disputes else answer

    def compare_new_passages(self, use_model: bool = True) -> None:
        """Compare each passage that was added since the last scan with all others. Each batch is committed.

        Without `use_model`, only values are compared, and the next scan does the rest.
        """
        if use_model:  # a passage is compared only once, so its neighbours must be found in a complete index
            self._knowledge_base.index.finish_embedding(self._knowledge_base.on_progress)
        scan_passages(self._knowledge_base, self._create_detector("download" if use_model else "none"))

    def _create_detector(self, model_access: ModelAccess) -> ConflictDetector:
        index = self._knowledge_base.index
        index.keyword_index.synchronize()
        return ConflictDetector(StatementSearch(index), ConflictJudge(self._knowledge_base.entailment, model_access))

    def _find_overlapping_disputes(
        self, spans: Sequence[SourceSpan], detect: _Detection | None
    ) -> builtins.list[Dispute]:
        if not spans:
            return []
        with self._database.read() as connection:
            ids_by_span = {span: passage_repository.find_overlapping_passages(connection, *span) for span in spans}
        if detect:
            self._detect_and_save(ids_by_span, detect)
        with self._database.read() as connection:
            if not repository.has_disputes(connection, list(chain.from_iterable(ids_by_span.values()))):
                return []
        disputes_by_id: dict[str, Dispute] = {}
        for span, passage_ids in ids_by_span.items():
            for dispute in self._load_disputes(repository.create_passage_condition(passage_ids), span):
                if any(side.overlaps_range(*span) for side in (*dispute.sides, *dispute.versions)):
                    disputes_by_id.setdefault(dispute.id, dispute)
        return list(disputes_by_id.values())

    def _detect_and_save(self, ids_by_span: dict[SourceSpan, Sequence[int]], detect: _Detection) -> None:
        """Store what `detect` finds, so that the owner can resolve it. The write lock is taken only if it is new."""
        detector = self._create_detector("cached")
        with self._database.read() as connection:
            statements = [
                statement
                for span, passage_ids in ids_by_span.items()
                for passage in detector.search.load_passages(connection, passage_ids)
                for statement in passage.statements
                if statement.overlaps_range(span.start, span.end)
            ]
            detected = list(detect(connection, detector, statements))
            if not repository.has_unsaved_conflicts(connection, detected):
                return
        with self._database.write() as connection:
            repository.save_conflicts(connection, detected)

    def _load_disputes(
        self, condition: ColumnElement[bool], preferred_span: SourceSpan | None = None
    ) -> builtins.list[Dispute]:
        with self._database.read() as connection:
            trust_rules = TrustRules(connection, self._knowledge_base.file_marks)
            return repository.load_disputes(connection, trust_rules, condition, preferred_span)

    def _resolve_dispute(
        self, id_prefix: str, revision: int | None, state: DisputeState, kept: int | None = None, scope: str = ""
    ) -> Dispute:
        dispute_id = self.show(id_prefix).id
        with self._database.write() as connection:
            append_resolution(connection, dispute_id, revision, state, kept, scope)
        return self.show(dispute_id)


def _detect_all_conflicts(
    connection: Connection, detector: ConflictDetector, statements: Sequence[Statement]
) -> Iterator[DetectedConflict]:
    for statement in statements:
        publication = statement.passage.publication
        excluded = publication if passage_repository.is_large_publication(connection, publication) else None
        yield from detector.find_value_conflicts(connection, statement)
        yield from detector.find_similar_conflicts(connection, statement)
        yield from detector.find_related_conflicts(connection, statement, excluded_publication=excluded)
