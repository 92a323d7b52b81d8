"""The only path from a model's proposal to the review queue.

Every proposal starts as unverified. When its run has ended, `evaluate_run_proposals` enqueues it if it is verified.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import Connection

from scholiast.agent.taint_remedies import describe_learning_block
from scholiast.conversations.runs import save_verdict, update_reflection_state
from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import Settings
from scholiast.instructions.audit_log import get_instruction_history
from scholiast.instructions.authors import OWNER
from scholiast.instructions.memories import MemoryNote, MemorySubject, generate_memory_id
from scholiast.instructions.proposal_details import Evidence, ModelReview, ProposalDetails, ReplayResult
from scholiast.instructions.proposals import (
    Proposal,
    can_transition,
    create_proposal,
    delete_unverified_proposal,
    find_proposal,
    list_proposals,
    transition_proposal,
    update_proposal,
)
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change, Content, load_revision
from scholiast.instructions.snapshot import Instruction, InstructionSnapshot
from scholiast.learning.assessment import assess_change, check_word_limits
from scholiast.learning.backlog import archive_stale_proposals
from scholiast.learning.deduplication import find_duplicate_texts, merge_duplicate_proposal, merge_repeated_proposals
from scholiast.learning.memory_relations import find_conflicting_memories, find_related_memories
from scholiast.learning.rebase import rebase_proposals
from scholiast.learning.run_evidence import (
    MANUAL_VERDICT_CHECK,
    MAX_QUOTE_LENGTH,
    RunRecord,
    compute_term_coverage,
    find_evidence,
    load_run_records,
)
from scholiast.learning.screening.permission_analysis import PermissionAnalyzer
from scholiast.learning.skill_edits import SkillEdit
from scholiast.store.schema.conversations import runs
from scholiast.store.schema.instructions import proposals
from scholiast.text.dates import resolve_relative_dates

# This text is compared with stored rows, so it must not change.
NO_CHECK_REASON = "No check has shown that the work was right."

_MIN_TERM_COVERAGE = 0.6  # the fraction of a memory's terms that a text must contain to support it
_PRIORITY_PER_CONCERN = 10


@dataclass(frozen=True)
class MemoryDraft:
    text: str  # empty to remove the memory in `replaces`
    about: MemorySubject
    quote: str = ""
    replaces: Instruction | None = None


class ProposalPipeline:
    """Creates proposals, verifies them against their runs, and submits them for review."""

    def __init__(self, repository: InstructionRepository, settings: Settings) -> None:
        self._repository = repository
        self._database = repository.database
        self._settings = settings

    def propose_memory(
        self, draft: MemoryDraft, records: Sequence[RunRecord], author: str, is_from_owner_text_only: bool = False
    ) -> Proposal:
        """Create an unverified proposal for `draft` by `author`, with the evidence that the runs in `records` have.

        `is_from_owner_text_only` states that `author` read only the owner's messages.
        """
        claim = draft.text
        if not claim and draft.replaces:
            claim = draft.replaces.content.text
        latest_run = records[-1]
        match = find_evidence(claim, draft.quote, records) or find_evidence(claim, "", records)
        evidence, evidence_run = match or (None, latest_run)
        # A proposal from a run in progress depends on that run's outcome, unless its evidence is from a failed run.
        run = latest_run if latest_run.status is None and not evidence_run.has_failed else evidence_run
        details = ProposalDetails(is_from_owner_text_only=is_from_owner_text_only)
        if evidence:
            change = self.create_memory_change(draft, date.fromtimestamp(evidence.time), evidence.quote)
            is_supported = compute_term_coverage(claim, evidence.quote) >= _MIN_TERM_COVERAGE
            details = replace(details, evidence=(evidence,), is_supported_by_quote=is_supported)
        else:
            change = self.create_memory_change(draft, date.fromtimestamp(run.started))
            is_unsupported = compute_term_coverage(claim, run.text) < _MIN_TERM_COVERAGE
            details = replace(details, is_supported_by_quote=False, is_unsupported=is_unsupported)
        return self.create_unverified_proposal(change, author, run, details)

    def create_memory_change(self, draft: MemoryDraft, statement_date: date, quote: str = "") -> Change:
        """Return the change for `draft`. If it duplicates or replaces an active memory, it changes that memory.

        Relative dates in `draft` and in its supporting `quote` are resolved against `statement_date`.
        """
        if draft.replaces and not draft.text:
            return Change("memory", draft.replaces.name, draft.replaces.revision, None)
        note = MemoryNote(_resolve_dates(draft.text, quote, statement_date), draft.about, statement_date.isoformat())
        memories_by_relation: dict[str, Instruction] = {}
        # This runs in a tool call, which must not wait for a download.
        for relation, memory in find_related_memories(self._repository, note, download=False):
            other_note = MemoryNote.from_content(memory.content)
            # A memory that is limited to a project or a period neither absorbs nor is replaced by an unlimited one.
            if not other_note.project and not other_note.expires:
                memories_by_relation.setdefault(relation, memory)
        target = memories_by_relation.get("duplicate") or draft.replaces or memories_by_relation.get("replacement")
        if target is None:
            return Change("memory", generate_memory_id(), None, note.to_content())
        updated_note = replace(MemoryNote.from_content(target.content), text=note.text, date=note.date)
        return Change("memory", target.name, target.revision, updated_note.to_content())

    def propose_skill(self, edit: SkillEdit, run: RunRecord, author: str, rationale: str = "") -> Proposal:
        """Create an unverified proposal for `edit` by `author`, whose own reason for it is `rationale`.

        The edits of one skill in `run` accumulate into one proposal, and all edits in `run` share one word allowance.
        """
        with self._database.read() as connection:
            run_proposals = list_proposals(
                connection, proposals.c.run == run.run_id, proposals.c.kind == "skill", proposals.c.state != "merged"
            )
            superseded = next(
                (other for other in run_proposals if other.name == edit.name and other.state == "lead"), None
            )
            if superseded:
                base = superseded.base
                edited_revision = superseded.revision
            else:
                base = edited_revision = InstructionSnapshot(connection).get_revision("skill", edit.name)
            base_content = load_revision(connection, base)
            content = edit.apply_to(load_revision(connection, edited_revision))
        if content is None and base_content is None:
            raise ScholiastError(f"The skill {edit.name} is only a proposal.")
        limits = self._settings.skills
        word_allowance = limits.change_words if base_content else limits.new_words
        used_fraction = sum(other.details.used_word_allowance for other in run_proposals if other is not superseded)
        max_added_words = int(word_allowance * (1 - used_fraction))
        added_word_count = check_word_limits(base_content, content, max_added_words, limits.total_words)
        rationales = [superseded.details.rationale if superseded else "", rationale]
        details = ProposalDetails(
            used_word_allowance=added_word_count / max(word_allowance, 1),
            rationale=" ".join(rationales).strip()[:MAX_QUOTE_LENGTH],
        )
        change = Change("skill", edit.name, base, content)
        return self.create_unverified_proposal(change, author, run, details, superseded)

    def create_unverified_proposal(
        self,
        change: Change,
        author: str,
        run: RunRecord | None,
        details: ProposalDetails,
        superseded: Proposal | None = None,
    ) -> Proposal:
        """Screen `change` by `author` from `run`, and store it with `details`. It replaces `superseded`."""
        with self._database.read() as connection:
            base_content = load_revision(connection, change.base)
        # This can run in a tool call, which must not wait for a download. `submit_for_review` then analyzes it again.
        analyzer = PermissionAnalyzer(self._repository.entailment, download=False)
        is_analyzed = analyzer.is_available()
        permission_changes = analyzer.compare_contents(change.kind, base_content, change.content)
        assessment = assess_change(change.kind, base_content, change.content, permission_changes)
        details = replace(
            details,
            permission_changes=permission_changes if is_analyzed else None,
            is_low_risk=assessment.is_low_risk,
            has_transient_finding=any(finding.rule == "transient" for finding in assessment.findings),
        )
        with self._database.write() as connection:
            if superseded:
                delete_unverified_proposal(connection, superseded.id)
            return create_proposal(
                connection,
                change,
                state="lead",
                change_type=assessment.change_type,
                priority=assessment.priority,
                author=author,
                conversation=run.conversation if run else None,
                run=run.run_id if run else None,
                reason="The run did not finish.",
                details=details,
            )

    def evaluate_run_proposals(self, run_id: int) -> list[Proposal]:
        """Enqueue the verified proposals of the run `run_id`, and record why each of the others is unverified.

        If the run has failed, its undecided proposals become unverified again. If it has passed, it also verifies the
        memories that quote the owner in earlier attempts at its task.
        """
        unverified_proposals = []
        with self._database.write() as connection:
            records = load_run_records(connection, runs.c.id == run_id)
            if not records:
                return []
            [run] = records
            for proposal in list_proposals(connection, proposals.c.run == run_id):
                if proposal.state == "lead":
                    unverified_proposals.append(proposal)
                elif (
                    run.failure_reason
                    and can_transition(proposal.state, "lead")
                    and not _lacks_only_a_pass(proposal, run)
                ):
                    unverified_proposals.append(transition_proposal(connection, proposal, "lead"))
            earlier_proposals = _list_earlier_attempt_proposals(connection, run) if run.verdict == "passed" else []
        evaluated_proposals = [self.enqueue_verified_proposal(proposal) for proposal in earlier_proposals]
        for proposal in unverified_proposals:
            if reason := _find_unverified_reason(proposal, run):
                if _lacks_only_a_pass(proposal, run):
                    reason += f" It quotes the owner, who can approve it: scholiast review approve {proposal.id}"
                details = replace(proposal.details, task=run.task)
                evaluated_proposals.append(self._repository.update_proposal(proposal, reason=reason, details=details))
            else:
                evaluated_proposals.append(self.enqueue_verified_proposal(proposal, run))
        return evaluated_proposals

    def record_verdict(self, run_id: int, passed: bool) -> list[Proposal]:
        """Store the owner's manual verdict, `passed`, on the run `run_id`, and evaluate its proposals again."""
        verdict_check = {"check": MANUAL_VERDICT_CHECK, "passed": passed, "detail": ""}
        with self._database.write() as connection:
            for run in load_run_records(connection, runs.c.id == run_id):
                other_checks = [check for check in run.checks if check["check"] != MANUAL_VERDICT_CHECK]
                check_results = {**run.check_results, "checks": [*other_checks, verdict_check]}
                save_verdict(connection, run_id, passed, check_results)
            update_reflection_state(connection, "due", old_state="waiting", run_ids=[run_id])
        return self.evaluate_run_proposals(run_id)

    def enqueue_verified_proposal(self, proposal: Proposal, run: RunRecord | None = None) -> Proposal:
        """Submit `proposal` for review, unless it is a duplicate. A skill from a `run` first waits for its replay."""
        details = proposal.details
        if run and (proposal.kind == "skill" or not details.evidence):
            details = _add_run_evidence(details, run)
        duplicate_texts = find_duplicate_texts(self._repository, proposal)
        with self._database.write() as connection:
            if find_proposal(connection, proposal.id).state != "lead":
                return proposal  # another process has already enqueued or rejected it
            proposal = update_proposal(connection, proposal, details=details)
            if merged_proposal := merge_duplicate_proposal(connection, proposal, duplicate_texts):
                return merged_proposal
            if proposal.kind == "skill" and run:
                return transition_proposal(connection, proposal, "checking")
            proposal = transition_proposal(connection, proposal, "pending")
        return self.submit_for_review(proposal)

    def submit_for_review(
        self, proposal: Proposal, replay_results: Sequence[ReplayResult] = (), model_review: ModelReview | None = None
    ) -> Proposal:
        """Make `proposal` pending with its `replay_results` and `model_review`, and apply the auto-approval policy.

        The priority is computed from the change and its concerns, so submitting a proposal again does not raise it.
        """
        with self._database.read() as connection:
            content = proposal.load_change(connection).content
            base_content = load_revision(connection, proposal.base)
        details = _add_validation_results(proposal.details, replay_results, model_review)
        permission_changes = details.permission_changes
        if permission_changes is None:
            analyzer = PermissionAnalyzer(self._repository.entailment)
            permission_changes = analyzer.compare_contents(proposal.kind, base_content, content)
        assessment = assess_change(proposal.kind, base_content, content, permission_changes)
        # A purge of the conversation clears `details.is_low_risk`, and that must still prevent auto-approval.
        is_low_risk = assessment.is_low_risk and (details.is_low_risk or details.permission_changes is None)
        concern_count = self._count_concerns(proposal, content, details)
        with self._database.write() as connection:
            stored = find_proposal(connection, proposal.id)
            if stored.state in ("pending", "checking"):
                stored_details = replace(stored.details, permission_changes=permission_changes)
                transition_proposal(
                    connection,
                    stored,
                    "pending",
                    details=_add_validation_results(stored_details, replay_results, model_review),
                    change_type=assessment.change_type,
                    auto_approvable=is_low_risk and details.is_supported_by_quote and concern_count == 0,
                    priority=assessment.priority + _PRIORITY_PER_CONCERN * concern_count,
                    time=time.time(),
                )
        if self._repository.approval.try_auto_approve(proposal.id):
            merge_repeated_proposals(self._repository, proposal)
        if proposal.kind == "skill":  # it is now the active revision, or another became active during its replay
            with self._database.write() as connection:
                rebase_proposals(connection, proposal.name)
        archive_stale_proposals(self._database, self._settings.learning)
        return self._repository.find_proposal(proposal.id)

    def _count_concerns(self, proposal: Proposal, content: Content | None, details: ProposalDetails) -> int:
        """Count the properties of `proposal` that prevent auto-approval and raise its priority."""
        with self._database.read() as connection:
            history = get_instruction_history(connection, proposal.kind, proposal.name)
        # Without a replay case, the first result only says that a manual verdict cannot be replayed.
        replay_results = details.replay_results if details.replay_case else details.replay_results[1:]
        is_removal = content is None
        has_contradiction = bool(
            find_conflicting_memories(self._repository, proposal.kind, proposal.name, content, include_unchecked=True)
        )
        changes_owner_memory = proposal.kind == "memory" and bool(history) and OWNER in history[-1].author
        has_tampered_files = bool(details.tampered_files)
        has_negative_review = details.model_review is not None and details.model_review.verdict in ("doubt", "reject")
        has_unsuccessful_replay = any(result.after is not True for result in replay_results)
        concerns = [
            is_removal,
            has_contradiction,
            changes_owner_memory,
            has_tampered_files,
            has_negative_review,
            has_unsuccessful_replay,
        ]
        return concerns.count(True)


def _resolve_dates(text: str, quote: str, statement_date: date) -> str:
    """Resolve the relative dates in `text`. If it has no year, append the date that `quote` gives in relative terms."""
    text = resolve_relative_dates(text, statement_date)
    quote_date = re.search(r"\d{4}-\d\d-\d\d", resolve_relative_dates(quote, statement_date))
    if quote_date and quote_date[0] not in quote and not re.search(r"\d{4}", text):
        return f"{text.rstrip('.')} ({quote_date[0]})."
    return text


def _add_run_evidence(details: ProposalDetails, run: RunRecord) -> ProposalDetails:
    evidence = Evidence(run.task[:MAX_QUOTE_LENGTH], "task", run.conversation, run.messages[0].id, run.started)
    return replace(
        details,
        evidence=(evidence, *run.corrections),
        checks=run.checks,
        replay_case=run.replay_case,
        tampered_files=tuple(run.check_results.get("tampered", ())),
    )


def _add_validation_results(
    details: ProposalDetails, replay_results: Sequence[ReplayResult], model_review: ModelReview | None
) -> ProposalDetails:
    return replace(
        details,
        replay_results=tuple(replay_results) or details.replay_results,
        model_review=model_review or details.model_review,
    )


def can_owner_confirm(connection: Connection, proposal: Proposal) -> bool:
    """Return whether `proposal` is an unverified memory of the owner's words, from a run that only failed a check."""
    records = load_run_records(connection, runs.c.id == proposal.run) if proposal.state == "lead" else []
    return any(_lacks_only_a_pass(proposal, run) for run in records)


def _list_earlier_attempt_proposals(connection: Connection, run: RunRecord) -> list[Proposal]:
    is_in_conversation = proposals.c.conversation == run.conversation
    return [
        proposal
        for proposal in list_proposals(connection, is_in_conversation, proposals.c.state == "lead")
        if proposal.details.task == run.task and can_owner_confirm(connection, proposal)
    ]


def _lacks_only_a_pass(proposal: Proposal, run: RunRecord) -> bool:
    """A failed check judges the model's work, and does not invalidate a memory that quotes the owner."""
    details = proposal.details
    sources = {evidence.source for evidence in details.evidence}
    quotes_owner = proposal.kind == "memory" and details.is_supported_by_quote and sources == {OWNER}
    failed_checks = {check["check"] for check in run.checks if not check["passed"]}
    has_only_failed_checks = run.status == "failed" and failed_checks and MANUAL_VERDICT_CHECK not in failed_checks
    return bool(quotes_owner and has_only_failed_checks and (details.is_from_owner_text_only or not run.tainted_by))


def _find_unverified_reason(proposal: Proposal, run: RunRecord) -> str:
    """Return why `run` does not verify `proposal`, or "" if it does."""
    details = proposal.details
    sources = {evidence.source for evidence in details.evidence}
    if run.tainted_by and not (details.is_from_owner_text_only and sources == {OWNER}):
        return describe_learning_block(run.tainted_by)
    if run.failure_reason:
        return run.failure_reason
    if details.has_transient_finding and OWNER not in sources:
        return "It makes a permanent rule of a failure that may be transient."
    if details.is_unsupported:
        return "Neither the owner's messages nor the run support it."
    if not sources and run.verdict != "passed":
        return NO_CHECK_REASON
    return ""
