"""The team members who may use an expert's web app, and the two-person approval rule."""

import secrets
import time
from dataclasses import dataclass
from typing import get_args

from sqlalchemy import Connection, delete, insert, select

from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.core.http_server import generate_token
from scholiast.core.identity import ActorRole, Person, get_current_actor, normalize_person_name
from scholiast.instructions.proposals import Proposal
from scholiast.instructions.revisions import hash_text
from scholiast.store.database import Database, allocate_ids
from scholiast.store.schema.conversations import conversations, runs
from scholiast.store.schema.team import members, team_rules

# The owner's token is stored in a file, and is never issued to a member.
MEMBER_ROLES = tuple(role for role in get_args(ActorRole) if role != "owner")
_MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class ApprovalRule:
    """One change of the two-person approval setting."""

    second_person: bool  # whether two-person approval is required
    set_by: str
    time: float


@dataclass(frozen=True)
class TeamOverview:
    members: list[Person]
    rules: list[ApprovalRule]  # oldest first


class TeamService:
    """Manages members, their tokens and the two-person approval rule."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def show(self) -> TeamOverview:
        """Return the members and the history of the two-person approval rule."""
        with self._database.read() as connection:
            member_rows = connection.execute(select(members).order_by(members.c.name)).all()
            rule_rows = connection.execute(select(team_rules).order_by(team_rules.c.id)).all()
        return TeamOverview(
            members=[Person(row.name, row.role) for row in member_rows],
            rules=[ApprovalRule(row.second_person, row.person, row.time) for row in rule_rows],
        )

    def add(self, name: str, role: str) -> str:
        """Add the member `name` with `role`, and return a token that replaces any earlier one.

        Only a hash of the token is stored.
        """
        name = normalize_person_name(name)
        if not name or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
            raise MisuseError(f"The name {name!r} is invalid. Use 1 to {_MAX_NAME_LENGTH} printable characters.")
        if role not in MEMBER_ROLES:
            raise MisuseError(f"The role {role!r} is invalid. Use one of {', '.join(MEMBER_ROLES)}.")
        token = generate_token()
        with self._database.write() as connection:
            _delete_member(connection, name)
            connection.execute(insert(members), {"name": name, "role": role, "token": hash_text(token)})
        return token

    def remove(self, name: str) -> None:
        """Remove the member `name`, which revokes their token."""
        with self._database.write() as connection:
            if not _delete_member(connection, name):
                raise NotFoundError(f"The team has no member named {name}. `scholiast team` lists the members.")

    def find_member_by_token(self, token: str) -> Person | None:
        """Return the member to whom `token` was issued, or None."""
        token_hash = hash_text(token.encode(errors="replace").decode())
        with self._database.read() as connection:
            rows = connection.execute(select(members)).all()
        for row in rows:
            if secrets.compare_digest(row.token, token_hash):
                return Person(row.name, row.role)
        return None

    def require_second_person(self, required: bool = True) -> None:
        """Enable two-person approval, or disable it if `required` is false."""
        with self._database.write() as connection:
            row = {
                "id": allocate_ids(connection, 1)[0],
                "time": time.time(),
                "person": get_current_actor().name,
                "second_person": required,
            }
            connection.execute(insert(team_rules), row)


def is_two_person_approval_required(connection: Connection) -> bool:
    """Return the latest value of the two-person approval rule."""
    return bool(connection.scalar(select(team_rules.c.second_person).order_by(team_rules.c.id.desc()).limit(1)))


def is_proposal_contributor(connection: Connection, proposal: Proposal, person: str) -> bool:
    """Return whether `person` submitted `proposal` or took part in the conversation that produced it."""
    participants = select(runs.c.person).join(conversations).where(conversations.c.name == proposal.conversation)
    contributors = [proposal.proposer, *connection.scalars(participants)]
    return any(is_same_person(person, contributor) for contributor in contributors)


def is_same_person(first_name: str, second_name: str) -> bool:
    """Return whether the two names are equal, ignoring case and spacing."""
    return normalize_person_name(first_name).casefold() == normalize_person_name(second_name).casefold()


def _delete_member(connection: Connection, name: str) -> bool:
    """Delete the member `name`, ignoring case and spacing, and return whether there was one."""
    stored_names = connection.scalars(select(members.c.name))
    matching_names = [stored_name for stored_name in stored_names if is_same_person(name, stored_name)]
    connection.execute(delete(members).where(members.c.name.in_(matching_names)))
    return bool(matching_names)
