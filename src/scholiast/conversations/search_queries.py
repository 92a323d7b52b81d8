"""The database queries of message search. The statements are built once, because that takes longer than running one."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, ScalarSelect, bindparam, func, select

from scholiast.store.array_parameters import create_membership_condition
from scholiast.store.schema.conversations import conversations, messages
from scholiast.text.dates import TimeRange

_NEIGHBOR_OFFSETS = (-2, -1, 1, 2)
_PREFIX_LENGTH = 600


class MessageContext(NamedTuple):
    """The ids of the indexed messages around a message in its conversation, by their offset from it."""

    neighbor_ids: dict[int, int]

    @property
    def previous_id(self) -> int | None:
        return self.neighbor_ids.get(-1)

    @property
    def next_id(self) -> int | None:
        return self.neighbor_ids.get(1)


class MessageSummary(NamedTuple):
    """The columns of a message that ranking uses."""

    id: int
    conversation_id: int
    role: str
    speaker: str
    trust: str
    time: float | None
    prefix: str  # the first `_PREFIX_LENGTH` characters of the text


def list_ids_in_range(connection: Connection, time_range: TimeRange, limit: int) -> Sequence[int]:
    """Return the ids of the newest `limit` messages in `time_range`, newest first."""
    parameters = {"start": time_range.start, "end": time_range.end, "limit": limit}
    return connection.scalars(_TIME_RANGE_QUERY, parameters).all()


def load_contexts(connection: Connection, ids: Collection[int]) -> dict[int, MessageContext]:
    """Return the context of each message in `ids`, with up to two neighbors on each side."""
    if not ids:
        return {}
    contexts = {}
    for message_id, *neighbor_ids in connection.execute(_CONTEXT_QUERY, {"ids": ids}).all():
        pairs = zip(_NEIGHBOR_OFFSETS, neighbor_ids, strict=True)
        contexts[message_id] = MessageContext({offset: neighbor_id for offset, neighbor_id in pairs if neighbor_id})
    return contexts


def load_summaries(connection: Connection, ids: Iterable[int]) -> dict[int, MessageSummary]:
    """Return the summary of each message in `ids`."""
    summaries = map(MessageSummary._make, connection.execute(_SUMMARY_QUERY, {"ids": ids}).all())
    return {summary.id: summary for summary in summaries}


def load_message_rows(connection: Connection, ids: Iterable[int]) -> dict[int, Row[Any]]:
    """Return the full row, with its `conversation_name`, of each message in `ids`."""
    return {row.id: row for row in connection.execute(_MESSAGE_QUERY, {"ids": ids}).all()}


def _select_neighbor_id(offset: int) -> ScalarSelect[Any]:
    neighbor = messages.alias()
    query = select(neighbor.c.id).where(
        neighbor.c.conversation == messages.c.conversation, neighbor.c.digest.is_not(None)
    )
    if offset > 0:
        query = query.where(neighbor.c.id > messages.c.id).order_by(neighbor.c.id)
    else:
        query = query.where(neighbor.c.id < messages.c.id).order_by(neighbor.c.id.desc())
    return query.offset(abs(offset) - 1).limit(1).scalar_subquery()


_HAS_LISTED_ID = create_membership_condition(messages.c.id, "ids")
_CONTEXT_QUERY = select(messages.c.id, *map(_select_neighbor_id, _NEIGHBOR_OFFSETS)).where(_HAS_LISTED_ID)
_SUMMARY_QUERY = select(
    *messages.c["id", "conversation", "role", "speaker", "trust", "time"],
    func.substr(messages.c.text, 1, _PREFIX_LENGTH),
).where(_HAS_LISTED_ID)
_MESSAGE_QUERY = (
    select(messages, conversations.c.name.label("conversation_name")).join(conversations).where(_HAS_LISTED_ID)
)
_TIME_RANGE_QUERY = (
    select(messages.c.id)
    .where(messages.c.time >= bindparam("start"), messages.c.time < bindparam("end"))
    .order_by(messages.c.time.desc())
    .limit(bindparam("limit"))
)
