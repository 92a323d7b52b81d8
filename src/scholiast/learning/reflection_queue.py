"""The work that follows runs: reflection on those that are due, then replay and model review of their proposals."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from scholiast.agent.factory import Agent
from scholiast.conversations.runs import ReflectionState, list_due_run_ids, update_reflection_state
from scholiast.core.errors import ItemFailure, ScholiastError
from scholiast.instructions.proposal_details import ModelReview, ReplayResult
from scholiast.instructions.proposals import Proposal, find_proposal, list_proposals, transition_proposal
from scholiast.learning.backlog import list_unvalidated_proposals
from scholiast.learning.model_review import request_model_review
from scholiast.learning.proposal_pipeline import ProposalPipeline
from scholiast.learning.proposal_views import ProposalView, create_proposal_view
from scholiast.learning.reflection import Reflector
from scholiast.learning.replay import Replayer
from scholiast.learning.run_evidence import RunRecord, load_run_records
from scholiast.models.budget import BudgetTracker
from scholiast.models.structured import InvalidOutputError
from scholiast.store.schema.conversations import runs
from scholiast.store.schema.instructions import proposals

_BATCH_SIZE = 10  # runs in one reflection
_MAX_QUOTED_TASK_LENGTH = 100

# Opens the model that reviews proposals. It provides a budget tracker, the reviewer's name and the reviewer's persona.
ReviewerFactory = Callable[[], AbstractContextManager[tuple[BudgetTracker, str, str]]]


@dataclass
class ReflectionReport:
    runs: int = 0
    lessons: list[ProposalView] = field(default_factory=list)  # the resulting proposals, in any state
    dropped: list[str] = field(default_factory=list)  # a message for each invalid proposal
    failed: list[ItemFailure] = field(default_factory=list)


@dataclass(frozen=True)
class ReflectionQueue:
    agent: Agent
    pipeline: ProposalPipeline
    create_author_budget: Callable[[], BudgetTracker]
    open_reviewer: ReviewerFactory

    def process_pending_runs(self, retry: bool = False, teaching_run_ids: Sequence[int] = ()) -> ReflectionReport:
        """Reflect on the runs that are due, and validate the proposals. Only one process does this at a time.

        A run stays due if the model is unavailable. `retry` includes the runs whose reflection had invalid output.
        `teaching_run_ids`, the attempts at one taught task, replaces the runs that are due.
        """
        report = ReflectionReport()
        database = self.agent.database
        reflected_run_ids: list[int] = []
        with database.acquire_lock(".reflection", wait=True):
            if retry:
                with database.write() as connection:
                    update_reflection_state(connection, "due", old_state="failed")
            try:
                while batch := self._load_next_batch(teaching_run_ids):
                    self._reflect_on_batch(batch, report, is_teaching=bool(teaching_run_ids))
                    reflected_run_ids += [run.run_id for run in batch]
                    if teaching_run_ids:
                        break
            except ScholiastError as error:
                report.failed.append(ItemFailure("reflection", str(error)))
            with database.read() as connection:
                unvalidated_proposals = list_unvalidated_proposals(connection)
            for proposal in unvalidated_proposals:
                self._validate_proposal(proposal)
        was_validated = proposals.c.id.in_(proposal.id for proposal in unvalidated_proposals)
        with database.read() as connection:
            affected_proposals = list_proposals(connection, proposals.c.run.in_(reflected_run_ids) | was_validated)
        report.runs = len(reflected_run_ids)
        report.lessons = [create_proposal_view(self.agent.instructions, proposal) for proposal in affected_proposals]
        return report

    def _load_next_batch(self, run_ids: Sequence[int]) -> list[RunRecord]:
        """Load `run_ids`, or else the oldest due runs. Tainted and untainted runs never share a batch."""
        with self.agent.database.read() as connection:
            records = load_run_records(connection, runs.c.id.in_(run_ids or list_due_run_ids(connection, _BATCH_SIZE)))
        return [run for run in records if bool(run.tainted_by) == bool(records[0].tainted_by)]

    def _reflect_on_batch(self, batch: list[RunRecord], report: ReflectionReport, is_teaching: bool) -> None:
        agent = self.agent
        new_state: ReflectionState = "done"
        try:
            budget_tracker = self.create_author_budget()
            reflector = Reflector(agent.instructions, agent.settings, self.pipeline, budget_tracker, agent.redact)
            report.dropped += reflector.reflect_on_runs(batch, is_teaching)
        except InvalidOutputError as error:
            report.failed.append(ItemFailure(f"conversation {batch[-1].conversation}", str(error)))
            new_state = "failed"
        for run in batch:
            self.pipeline.evaluate_run_proposals(run.run_id)
        with agent.database.write() as connection:
            update_reflection_state(connection, new_state, run_ids=[run.run_id for run in batch])

    def _validate_proposal(self, proposal: Proposal) -> None:
        needs_replay = proposal.state == "checking" or proposal.details.rebased_from
        replay_results = Replayer(self.agent).replay_proposal(proposal) if needs_replay else []
        if any(result.is_regression for result in replay_results):
            self._block_proposal(proposal.id, replay_results)
            return
        with self.agent.database.read() as connection:
            run = next(iter(load_run_records(connection, runs.c.id == proposal.run)), None)
        try:
            with self.open_reviewer() as (budget_tracker, reviewer_name, persona):
                view = replace(create_proposal_view(self.agent.instructions, proposal), replay=tuple(replay_results))
                model_review = request_model_review(view, run, budget_tracker, reviewer_name, persona)
        except ScholiastError as error:
            model_review = ModelReview("nobody", "none", str(error))
        self.pipeline.submit_for_review(proposal, replay_results, model_review)

    def _block_proposal(self, id: str, replay_results: Sequence[ReplayResult]) -> None:
        failed_task = next(result.task for result in replay_results if result.is_regression)
        reason = f'A task that passed now fails: "{failed_task[:_MAX_QUOTED_TASK_LENGTH]}"'
        with self.agent.database.write() as connection:
            proposal = find_proposal(connection, id)
            if proposal.state in ("checking", "pending"):
                details = replace(proposal.details, replay_results=tuple(replay_results))
                transition_proposal(connection, proposal, "blocked", reason=reason, details=details)
