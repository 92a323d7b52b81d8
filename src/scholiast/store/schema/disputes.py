"""Conflicts between sources, and the owner's decisions on them."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Table, Text, UniqueConstraint, true

from scholiast.store.schema.common import ID_TYPE, metadata

# Two statements that conflict. Copies add rows to the same dispute, whose id is a digest of both statements.
# Spans are within the passage, as a passage keeps its id when it moves.
conflicts = Table(
    "conflicts",
    metadata,
    Column("dispute", Text, primary_key=True),
    Column("first", ID_TYPE, ForeignKey("passages.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("second", ID_TYPE, ForeignKey("passages.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("kind", Text, nullable=False),
    Column("first_start", Integer, nullable=False),
    Column("first_end", Integer, nullable=False),
    Column("second_start", Integer, nullable=False),
    Column("second_end", Integer, nullable=False),
    Column("is_confirmed", Boolean, nullable=False, server_default=true()),  # false until the model has checked it
)

# The older values of a fact whose two newest values are the sides of `dispute`.
conflict_versions = Table(
    "conflict_versions",
    metadata,
    Column("dispute", Text, primary_key=True),
    Column("passage", ID_TYPE, ForeignKey("passages.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("start", Integer, nullable=False),
    Column("end", Integer, nullable=False),
    Column("rank", Integer, nullable=False),  # 0 for the newest
)

# The disputes that existed at schema version 11, whose ids were computed differently, by the keys of their sides.
legacy_disputes = Table(
    "legacy_disputes",
    metadata,
    Column("dispute", Text, primary_key=True),
    Column("first_key", Text, nullable=False, index=True),
    Column("second_key", Text, nullable=False),
    Column("heading_digest", Text, nullable=False),  # of the last heading of the first side
)

# The scanned passages with a statement that the entailment model did not check. The next scan retries them.
unchecked_passages = Table(
    "unchecked_passages",
    metadata,
    Column("passage", ID_TYPE, ForeignKey("passages.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    Column("is_semantic", Boolean, nullable=False),
    Column("reason", Text, nullable=False),
)

# Refers to no passage, so that a resolution survives every edit that leaves both sentences unchanged.
resolutions = Table(
    "resolutions",
    metadata,
    Column("dispute", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("kept", Integer),
    Column("scope", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("person", Text, nullable=False, server_default=""),
)

# Append-only: every resolution and reopening. `resolutions` holds the last row of each dispute that is not open.
resolution_history = Table(
    "resolution_history",
    metadata,
    Column("id", ID_TYPE, primary_key=True, autoincrement=False),
    Column("dispute", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("kept", Integer),
    Column("scope", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("person", Text, nullable=False),
    UniqueConstraint("dispute", "revision"),
)

# The last passage that each algorithm version of the detector has compared with the other passages.
dispute_scan_state = Table(
    "dispute_scan_state",
    metadata,
    Column("algorithm_version", Integer, primary_key=True, autoincrement=False),
    Column("passage", BigInteger, nullable=False),
)
