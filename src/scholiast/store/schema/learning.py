"""Which instructions each run used, and workspace snapshots for replays."""

from sqlalchemy import (
    Column,
    Double,
    ForeignKey,
    LargeBinary,
    Table,
    Text,
)

from scholiast.store.schema.common import ID_TYPE, metadata

# The skills that a run loaded, and the memories that were fetched for it.
instruction_uses = Table(
    "instruction_uses",
    metadata,
    Column("run", ID_TYPE, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("revision", Text, nullable=False),
)
# Workspaces as they were before a task that passed its checks, zipped.
snapshots = Table(
    "snapshots",
    metadata,
    Column("key", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("archive", LargeBinary, nullable=False),
)
