"""Content-addressed storage of instruction text, separate from the audit log."""

import hashlib
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from sqlalchemy import Connection, insert, select

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.secret_check import check_for_secrets, flatten_strings
from scholiast.store.schema.instructions import revisions

InstructionKind = Literal["persona", "memory", "skill", "job", "project", "contract", "document"]

SHORT_HASH_LENGTH = 8  # the number of characters of a hash that are displayed


@dataclass(frozen=True)
class Content:
    """The files and metadata of a revision. Bytes that are not UTF-8 are kept as lone surrogates, without loss."""

    files: dict[str, str]
    meta: dict[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "\n".join(self.files.values())

    @classmethod
    def deserialize(cls, body: str) -> Self:
        """Parse `body`, a result of `serialize`."""
        stored = json.loads(body)
        return cls(stored["files"], stored["meta"])

    def serialize(self) -> str:
        """Return the text that is stored and hashed. A change to this format changes every revision hash."""
        return json.dumps({"files": self.files, "meta": self.meta}, sort_keys=True)


@dataclass(frozen=True)
class Change:
    kind: InstructionKind
    name: str
    base: str | None  # the revision that the change was made against; None if the instruction is not active
    content: Content | None  # None removes the instruction
    contradicts: tuple[str, ...] = ()  # ids of the contradicted memories that stay active


def decode_lossless(data: bytes) -> str:
    """Decode `data` as UTF-8, with invalid bytes as lone surrogates."""
    return data.decode(errors="surrogateescape")


def encode_lossless(text: str) -> bytes:
    """Encode `text` to the bytes that `decode_lossless` read."""
    return text.encode(errors="surrogateescape")


def hash_text(text: str) -> str:
    """Return the hexadecimal SHA-256 of `text`."""
    return hashlib.sha256(encode_lossless(text)).hexdigest()


def save_revision(connection: Connection, change: Change, redactor: Redactor) -> str | None:
    """Store `change.content` and return its hash, or raise `SecretError` if `redactor` finds a new secret in it.

    Equal content gets the same hash. The hash is salted, so after a purge it cannot confirm a guess of the content.
    """
    content = change.content
    if content is None:
        return None
    body = content.serialize()
    checksum = hash_text(body)
    existing_hash: str | None = connection.scalar(select(revisions.c.hash).where(revisions.c.checksum == checksum))
    if existing_hash:
        return existing_hash
    base_text = ""
    with suppress(ScholiastError):  # a corrupt base must not prevent its own replacement
        if base := load_revision(connection, change.base):
            base_text = "\n".join(_collect_texts(base).values())
    check_for_secrets(f"{change.kind} {change.name}", _collect_texts(content), base_text, redactor)
    salt = secrets.token_hex(16)
    revision = hash_text(salt + body)
    connection.execute(insert(revisions), {"hash": revision, "checksum": checksum, "salt": salt, "body": body})
    return revision


def load_revision(connection: Connection, revision: str | None) -> Content | None:
    """Return the verified content of `revision`, or None if `revision` is None or was purged."""
    if revision is None:
        return None
    row = connection.execute(select(revisions).where(revisions.c.hash == revision)).first()
    if row is None:
        raise _create_corruption_error(revision)
    if row.checksum is None:
        return None
    return parse_revision(revision, row.salt, row.body)


def parse_revision(revision: str, salt: str | None, body: str | None) -> Content:
    """Return the content in `body`, or raise if `salt` and `body` do not hash to `revision`."""
    if salt is None or body is None or hash_text(salt + body) != revision:
        raise _create_corruption_error(revision)
    return Content.deserialize(body)


def _create_corruption_error(revision: str) -> ScholiastError:
    return ScholiastError(
        f"Revision {revision[:SHORT_HASH_LENGTH]} is missing or does not match its hash. Run: scholiast doctor"
    )


def _collect_texts(content: Content) -> dict[str, str]:
    return content.files | dict(flatten_strings("metadata", content.meta))
