"""The state of the incremental scan: its position, and the passages that it must compare again."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from scholiast.knowledge.disputes.passage_repository import filter_existing_ids
from scholiast.store.schema.disputes import conflict_versions, conflicts, dispute_scan_state, unchecked_passages

_ALGORITHM_VERSION = 3  # increment it when detection changes, so that every passage is compared again
_IS_ORPHANED = conflict_versions.c.dispute.not_in(select(conflicts.c.dispute))


class UncheckedPassage(NamedTuple):
    passage: int
    is_semantic: bool
    reason: str


def get_scan_position(connection: Connection) -> int:
    """Return the id of the last passage that this algorithm version compared, or 0."""
    query = select(dispute_scan_state.c.passage).where(dispute_scan_state.c.algorithm_version == _ALGORITHM_VERSION)
    return connection.scalar(query) or 0


def list_unchecked_passages(connection: Connection) -> list[UncheckedPassage]:
    """Return the passages with a statement that the entailment model did not check."""
    return [UncheckedPassage(*row) for row in connection.execute(select(unchecked_passages))]


def list_orphaned_versions(connection: Connection) -> Sequence[int]:
    """Return the passages with older values of a dispute that has lost a side. They may still conflict."""
    return connection.scalars(select(conflict_versions.c.passage).where(_IS_ORPHANED)).all()


def record_batch(connection: Connection, passage_ids: Sequence[int], unchecked: Sequence[UncheckedPassage]) -> None:
    """Record that `passage_ids` were scanned, and that `unchecked` among them need the model."""
    existing_ids = filter_existing_ids(connection, passage_ids)
    connection.execute(delete(unchecked_passages).where(unchecked_passages.c.passage.in_(passage_ids)))
    if rows := [item._asdict() for item in unchecked if item.passage in existing_ids]:
        connection.execute(insert(unchecked_passages), rows)
    connection.execute(delete(conflict_versions).where(conflict_versions.c.passage.in_(passage_ids), _IS_ORPHANED))
    position = max(*passage_ids, get_scan_position(connection))  # another process may have advanced it further
    connection.execute(delete(dispute_scan_state))
    connection.execute(insert(dispute_scan_state).values(algorithm_version=_ALGORITHM_VERSION, passage=position))
