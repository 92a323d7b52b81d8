"""This package's queries. All writes go through the packages that own the tables."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, select

from scholiast.instructions.proposals import Proposal, ProposalState, list_proposals
from scholiast.store.schema.conversations import conversations, messages
from scholiast.store.schema.instructions import proposals


def list_proposals_by_author_prefix(
    connection: Connection, author_prefix: str, states: Sequence[ProposalState]
) -> list[Proposal]:
    """Return the proposals in one of `states` whose author starts with `author_prefix`."""
    return list_proposals(connection, proposals.c.author.startswith(author_prefix), proposals.c.state.in_(states))


def list_proposals_by_name(
    connection: Connection, name: str, author: str, states: Sequence[ProposalState]
) -> list[Proposal]:
    """Return the proposals by `author` for the instruction `name` that are in one of `states`."""
    return list_proposals(
        connection, proposals.c.author == author, proposals.c.name == name, proposals.c.state.in_(states)
    )


def list_proposals_by_id(
    connection: Connection, proposal_ids: Iterable[str], states: Sequence[ProposalState]
) -> list[Proposal]:
    """Return the proposals in `proposal_ids` that are in one of `states`."""
    return list_proposals(connection, proposals.c.id.in_(proposal_ids), proposals.c.state.in_(states))


def find_conversation(connection: Connection, name: str) -> Row[Any] | None:
    """Return the conversation whose name is exactly `name`, if there is one."""
    return connection.execute(select(conversations).where(conversations.c.name == name)).first()


def has_message(connection: Connection, conversation_id: int, message_name: str) -> bool:
    """Return whether the conversation `conversation_id` has a message called `message_name`."""
    query = select(messages.c.id).filter_by(conversation=conversation_id, name=message_name)
    return connection.scalar(query) is not None
