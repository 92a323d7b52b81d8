"""The current actor: the person whose name and role apply to the running operation."""

import getpass
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, get_args

from scholiast.core.errors import ScholiastError

# In ascending order: each role has all the permissions of the roles before it.
ActorRole = Literal["reader", "proposer", "approver", "owner"]


@dataclass(frozen=True)
class Person:
    name: str
    role: ActorRole

    def has_role(self, role: ActorRole) -> bool:
        """Return whether this person's role is `role` or a higher one."""
        roles = get_args(ActorRole)
        return roles.index(self.role) >= roles.index(role)


# Each entry point sets this. The web server sets it for each request, to the authenticated member.
current_actor: ContextVar[Person | None] = ContextVar("current_actor", default=None)
_explicit_actor_required = threading.Event()


def get_current_actor() -> Person:
    """Return the actor that the entry point set.

    If none is set, as in a program that uses the Python API, return `get_process_actor()`. Inside
    `require_explicit_actor`, raise `ScholiastError` instead.
    """
    if actor := current_actor.get():
        return actor
    if _explicit_actor_required.is_set():
        raise ScholiastError("The operation was refused, because no actor is set for it. Run it inside `act_as`.")
    return get_process_actor()


@contextmanager
def act_as(actor: Person | None) -> Iterator[None]:
    """Make `actor` the current actor for the block. None means that no actor is authenticated."""
    token = current_actor.set(actor)
    try:
        yield
    finally:
        current_actor.reset(token)


@contextmanager
def require_explicit_actor() -> Iterator[None]:
    """Disable the fallback to the process's user in all threads, so that a server never acts as owner by omission."""
    _explicit_actor_required.set()
    try:
        yield
    finally:
        _explicit_actor_required.clear()


def get_process_actor() -> Person:
    """Return the user who started this process, named by `SCHOLIAST_PERSON` or else by the operating system.

    The role is owner, because this user has direct access to the home and the database.
    """
    name = normalize_person_name(os.environ.get("SCHOLIAST_PERSON", ""))
    return Person(name or _get_system_user_name(), "owner")


def normalize_person_name(name: str) -> str:
    """Collapse the whitespace in `name`, and replace characters that cannot be encoded."""
    return " ".join(name.encode(errors="replace").decode().split())


def _get_system_user_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return "owner"
