"""Conversations, their messages and their runs."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
)

from scholiast.store.schema.common import ID_TYPE, create_id_column, metadata

conversations = Table(
    "conversations",
    metadata,
    create_id_column(),
    Column("name", Text, nullable=False, unique=True),  # the id that users see
    Column("origin", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("workspace", Text, nullable=False),
    Column("system", Text, nullable=False),  # the prompt, frozen when the conversation began
    Column("tainted_by", JSON, nullable=False),
    Column("updated", Double, index=True),
    Column("head", BigInteger, nullable=False, server_default="0"),  # the audit log's head, also frozen
    Column("parent", ID_TYPE, index=True),  # of a subagent: the id of the conversation that started it
)

# Append-only, except for a purge.
messages = Table(
    "messages",
    metadata,
    create_id_column(),
    Column("conversation", ID_TYPE, ForeignKey("conversations.id"), nullable=False),
    Column("digest", BigInteger, index=True),  # null for a message that is not indexed
    Column("name", Text),  # the id that an import gave it
    Column("role", Text, nullable=False),
    Column("speaker", Text, nullable=False),
    Column("trust", Text, nullable=False),
    Column("time", Double, index=True),
    Column("extra", JSON(none_as_null=True)),
    Column("text", Text, nullable=False),
    Index(None, "conversation", "id"),
)

# One request and the work done for it. The status is null while it runs, and stays null if it was killed.
runs = Table(
    "runs",
    metadata,
    create_id_column(),
    Column("conversation", ID_TYPE, ForeignKey("conversations.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("status", Text),
    Column("reason", Text, nullable=False),
    Column("steps", Integer, nullable=False),
    Column("verdict", Text),  # passed or failed, by its checks or a manual verdict
    Column("reflection", Text, index=True),  # waiting, due, done or failed; null if it is never reflected on
    Column("check_results", JSON(none_as_null=True)),  # the check results, and the data that a replay needs
    Column("started", Double),
    Column("person", Text, nullable=False, server_default=""),  # who started the run
)
