"""The state of each build."""

from sqlalchemy import JSON, Column, Double, Table, Text

from scholiast.store.schema.common import metadata

# The files in the git repository are a human-readable copy. The agent can write those files, but not this table.
builds = Table(
    "builds",
    metadata,
    Column("name", Text, primary_key=True),
    Column("updated", Double, nullable=False),
    Column("state", JSON, nullable=False),
)
