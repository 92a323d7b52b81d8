"""The members who share an expert, and the rules of their team."""

from sqlalchemy import Boolean, Column, Double, Table, Text

from scholiast.store.schema.common import create_id_column, metadata

members = Table(
    "members",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("token", Text, nullable=False, unique=True),  # the token's hash
)

# Append-only. The latest row applies on every machine, regardless of its local settings.
team_rules = Table(
    "team_rules",
    metadata,
    create_id_column(),
    Column("time", Double, nullable=False),
    Column("person", Text, nullable=False),
    Column("second_person", Boolean, nullable=False),  # whether two-person approval is required
)
