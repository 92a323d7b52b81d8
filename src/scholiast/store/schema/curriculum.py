"""The study plan and exams."""

from sqlalchemy import JSON, Column, Double, Integer, Table, Text

from scholiast.store.schema.common import create_id_column, metadata

# The goal, the topics of the syllabus, and the gaps.
plan_items = Table(
    "plan_items",
    metadata,
    create_id_column(),
    Column("key", Text, nullable=False, unique=True),  # prevents re-adding an item that was closed or dropped
    *(Column(name, Text, nullable=False) for name in ("kind", "text", "state", "note")),
    Column("value", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("expected", JSON, nullable=False),  # the answers of a practice question
)

# Excluded from ingestion and from the plan: exam files by their path, and held-out questions by their hash.
held_out_items = Table("held_out_items", metadata, Column("key", Text, primary_key=True))

# Only scores and hashes. No question is stored here.
exam_results = Table(
    "exam_results",
    metadata,
    create_id_column(),
    Column("time", Double, nullable=False),
    Column("exam", Text, nullable=False),
    Column("passages", Integer, nullable=False),
    Column("scores", JSON, nullable=False),
    Column("outcomes", JSON(none_as_null=True)),  # the answering model, the grader, and each held-out question's grade
)
