"""Outstanding learning work and the limits of the review queue. Both are in the database, so they survive a crash."""

import time
from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import Connection, func, select

from scholiast.conversations.runs import list_due_run_ids
from scholiast.core.settings.schema import LearningSettings
from scholiast.instructions.proposals import Proposal, list_proposals, transition_proposal
from scholiast.store.database import Database
from scholiast.store.schema.instructions import proposals

_SECONDS_PER_DAY = 86400


def count_proposals_by_state(
    database: Database, conversation: str | None, settings: LearningSettings
) -> dict[str, int]:
    """Count the proposals from `conversation`, or all if it is None. Those stale under `settings` count as archived."""
    query = select(proposals.c.state, func.count()).group_by(proposals.c.state)
    if conversation:
        query = query.where(proposals.c.conversation == conversation)
    with database.read() as connection:
        counts: dict[str, int] = dict(connection.execute(query).all())
        stale_proposals = list_stale_proposals(connection, settings) if "pending" in counts else []
    for proposal in stale_proposals:
        if not conversation or proposal.conversation == conversation:
            counts["pending"] -= 1
            counts["archived"] = counts.get("archived", 0) + 1
    return {state: count for state, count in counts.items() if count}


def has_pending_work(database: Database) -> bool:
    """Return whether a run is due for reflection or a proposal is waiting for validation."""
    with database.read() as connection:
        return bool(list_due_run_ids(connection, 1) or list_unvalidated_proposals(connection))


def list_unvalidated_proposals(connection: Connection) -> list[Proposal]:
    """Return the proposals that lack a replay or a model review.

    A skill is not pending until it has both. A memory is pending at once, and gets its model review afterwards.
    """
    return [
        proposal
        for proposal in list_proposals(connection, proposals.c.state.in_(["checking", "pending"]))
        if proposal.state == "checking" or (proposal.run and not proposal.details.model_review)
    ]


def get_queue_sort_key(proposal: Proposal) -> tuple[int, int, int]:
    """Sort by highest priority, then by most evidence, then by age."""
    return -proposal.priority, -len(proposal.details.evidence), proposal.number


def is_subject_to_queue_limits(proposal: Proposal) -> bool:
    """Return whether `proposal` can become stale. An import batch and a request for a second approver cannot."""
    details = proposal.details
    return proposal.state == "pending" and not (details.import_batch or details.needs_second_approver)


def select_stale_proposals(candidates: Iterable[Proposal], settings: LearningSettings) -> list[Proposal]:
    """Return archived copies of those `candidates` that exceed the age limit or the queue limit in `settings`."""
    oldest_time = time.time() - settings.stale_days * _SECONDS_PER_DAY
    queue_length = 0
    stale_proposals = []
    for proposal in sorted(filter(is_subject_to_queue_limits, candidates), key=get_queue_sort_key):
        if proposal.time <= oldest_time:
            reason = f"It waited {settings.stale_days} days."
        elif queue_length >= settings.queue_limit:
            reason = "The queue was full."
        else:
            queue_length += 1
            continue
        stale_proposals.append(replace(proposal, state="archived", reason=reason))
    return stale_proposals


def list_stale_proposals(connection: Connection, settings: LearningSettings) -> list[Proposal]:
    """Return archived copies of the stored pending proposals that are stale under `settings`, without writing."""
    return select_stale_proposals(list_proposals(connection, proposals.c.state == "pending"), settings)


def archive_stale_proposals(database: Database, settings: LearningSettings) -> None:
    """Archive the proposals that are stale under `settings`. They can still be approved."""
    with database.read() as connection:
        if not list_stale_proposals(connection, settings):
            return  # avoids waiting for the write lock
    with database.write() as connection:
        for proposal in list_stale_proposals(connection, settings):
            transition_proposal(connection, proposal, "archived", reason=proposal.reason)
