"""Resolving a dispute: the revision check, the append-only history and the current resolution."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, delete, func, insert, select

from scholiast.core.errors import ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.store.database import split_into_batches
from scholiast.store.schema.disputes import resolution_history, resolutions

DisputeState = Literal["open", "kept", "scoped", "dismissed"]


@dataclass(frozen=True)
class Resolution:
    """One decision on a dispute. Reopening is recorded with the state "open"."""

    revision: int  # counts from 1 in each dispute
    state: DisputeState
    kept: int | None
    scope: str
    person: str
    time: datetime

    def format_summary(self) -> str:
        actions = {
            "open": "reopened",
            "kept": f"side {self.kept} kept",
            "scoped": f'scoped as "{self.scope}"',
            "dismissed": "dismissed",
        }
        person = f" by {self.person}" if self.person else ""
        return f"{actions[self.state]}{person} at {self.time:%Y-%m-%d %H:%M}"


def load_histories(connection: Connection, dispute_ids: Sequence[str]) -> dict[str, list[Resolution]]:
    """Return the resolutions of each dispute in `dispute_ids`, oldest first."""
    histories: dict[str, list[Resolution]] = {dispute_id: [] for dispute_id in dispute_ids}
    for batch in split_into_batches(dispute_ids):
        query = select(resolution_history).where(resolution_history.c.dispute.in_(batch))
        for row in connection.execute(query.order_by(resolution_history.c.revision)):
            local_time = datetime.fromtimestamp(row.time).astimezone()
            histories[row.dispute].append(
                Resolution(row.revision, row.state, row.kept, row.scope, row.person, local_time)
            )
    return histories


def append_resolution(
    connection: Connection,
    dispute_id: str,
    expected_revision: int | None,
    state: DisputeState,
    kept: int | None,
    scope: str,
) -> None:
    """Record a decision in the caller's write transaction, unless `expected_revision` is stale.

    A decision that equals the current resolution records nothing.
    """
    history = load_histories(connection, [dispute_id])[dispute_id]
    revision = len(history)
    current = (history[-1].state, history[-1].kept, history[-1].scope) if history else ("open", None, "")
    if expected_revision not in (None, revision):
        raise _create_conflict_error(dispute_id, history, f"The request is for revision {expected_revision}")
    if current == (state, kept, scope):
        return
    # A caller that reopens has seen a resolution, and at revision 1 there has been only one.
    reopens_only_resolution = state == "open" and revision == 1
    if expected_revision is None and current[0] != "open" and not reopens_only_resolution:
        raise _create_conflict_error(dispute_id, history, "The request gives no revision")

    values = {
        "dispute": dispute_id,
        "state": state,
        "kept": kept,
        "scope": scope,
        "time": time.time(),
        "person": get_current_actor().name,
    }
    last_id = connection.scalar(select(func.max(resolution_history.c.id))) or 0
    connection.execute(insert(resolution_history).values(id=last_id + 1, revision=revision + 1, **values))
    connection.execute(delete(resolutions).where(resolutions.c.dispute == dispute_id))
    if state != "open":
        connection.execute(insert(resolutions).values(**values))


def _create_conflict_error(dispute_id: str, history: Sequence[Resolution], request: str) -> ScholiastError:
    last_change = history[-1].format_summary() if history else "never resolved"
    return ScholiastError(
        f"Conflict: the dispute {dispute_id} is at revision {len(history)}: {last_change}. {request}, "
        f"so nothing was changed. Reload the page, or review the dispute and retry with revision {len(history)}."
    )
