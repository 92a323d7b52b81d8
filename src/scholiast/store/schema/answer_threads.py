"""The questions and answers that the web app's Ask page shows to each person."""

from sqlalchemy import JSON, Column, Double, Index, Table, Text

from scholiast.store.schema.common import create_id_column, metadata

thread_entries = Table(
    "thread_entries",
    metadata,
    create_id_column(),
    Column("time", Double, nullable=False),
    Column("person", Text, nullable=False),  # a team member's name, or empty for the owner
    Column("question", Text, nullable=False),
    Column("answer", JSON, nullable=False),  # the fields of an `Answer`
    Index(None, "person", "id"),
)
