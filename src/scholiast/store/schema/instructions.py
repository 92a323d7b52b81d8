"""Instructions, their revisions, the audit log and proposals."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
)

from scholiast.store.schema.common import create_id_column, metadata

# The text of instructions and proposals. A purge sets every column but the hash to null.
revisions = Table(
    "revisions",
    metadata,
    Column("hash", Text, primary_key=True),  # of the salt and the body
    Column("checksum", Text, unique=True),  # of the body alone
    Column("salt", Text),
    Column("body", Text),
)

# Append-only, and written only by the approval service.
audit_log = Table(
    "audit_log",
    metadata,
    create_id_column(),
    Column("decision", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("kind", "name", "action", "author", "approver", "hash")),
    *(Column(name, Text) for name in ("base", "revision", "conversation", "proposal", "contradicts")),
    Column("previous", Text, nullable=False, unique=True),  # so the chain cannot fork
    Index(None, "kind", "name"),
)

# Derived from the audit log: each revision is active from the entry `id` to the entry `until`.
instructions = Table(
    "instructions",
    metadata,
    create_id_column(),
    *(Column(name, Text, nullable=False) for name in ("kind", "name", "revision")),
    Column("until", BigInteger),
    Column("offered", Boolean, nullable=False),  # a core memory, or a skill that the model may select
    Column("contradicts", Text),
    Column("digest", BigInteger, index=True),
    Column("label", Text, nullable=False),
    Column("text", Text, nullable=False),  # a memory's text, or a skill's description
    *(Index(None, "kind", column) for column in ("id", "name", "offered", "contradicts")),
)

proposals = Table(
    "proposals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("number", BigInteger, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("kind", "name", "change_type", "author", "reason")),
    *(Column(name, Text) for name in ("base", "revision", "conversation")),
    Column("state", Text, nullable=False, index=True),
    Column("priority", Integer, nullable=False),
    Column("auto_approvable", Boolean, nullable=False),
    Column("run", BigInteger, index=True),
    Column("time", Double, nullable=False),
    Column("details", JSON, nullable=False),
    *(Column(name, Text, nullable=False, server_default="") for name in ("proposer", "decider")),
)
