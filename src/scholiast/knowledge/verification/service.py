"""The verification service: statement confidence, claim verification and source retraction."""

from datetime import UTC, datetime, timedelta

from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.disputes.service import DisputeService
from scholiast.knowledge.source_repository import Source, SourceRepository
from scholiast.knowledge.verification.retraction import RetractionService, SourceImpactProvider
from scholiast.knowledge.verification.statement_status import StatementAssessment, assess_statement
from scholiast.knowledge.verification.verifier import ClaimVerdict, verify_claim

_REFETCH_INTERVAL = timedelta(days=90)


class VerificationService:
    """Exposed as `Expert.credence`."""

    def __init__(self, knowledge_base: KnowledgeBase, disputes: DisputeService, concepts: SourceImpactProvider) -> None:
        self._knowledge_base = knowledge_base
        self._disputes = disputes
        self.retractions = RetractionService(knowledge_base, concepts)

    def of(self, source: str, start: int, end: int, quote: str) -> StatementAssessment:
        """Return the status and confidence of `quote`, which spans `start` to `end` in `source`.

        This calls no chat model, and does not download the entailment model.
        """
        return assess_statement(self._knowledge_base, self._disputes, source, start, end, quote)

    def verify(self, claim: str, quotes: bool = False) -> ClaimVerdict:
        """Return the evidence for and against `claim`. With `quotes`, the chat model is not called."""
        return verify_claim(self._knowledge_base, self._disputes, claim, quotes)

    def aged(self) -> list[Source]:
        """Return the web pages that are due to be fetched again, least recently fetched first."""
        sources = SourceRepository(self._knowledge_base.database, self._knowledge_base.file_marks)
        return sources.list_fetched_before(datetime.now(UTC) - _REFETCH_INTERVAL)
