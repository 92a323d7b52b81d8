"""The history of dispute resolutions and of sources."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")  # the collation that 0009 gave all text columns


def upgrade() -> None:
    _create_resolution_history()
    _create_source_history()


def _create_source_history() -> None:
    op.create_table(
        "removed_texts",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("source", sa.BigInteger, nullable=False),
        sa.Column("location", Text, nullable=False),
        sa.Column("title", Text, nullable=False),
        sa.Column("shingles", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "source_signatures",
        sa.Column("origin", Text, primary_key=True),
        sa.Column("checksum", Text, primary_key=True),
        sa.Column("digest", Text, primary_key=True),
        sa.Column("sample", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "inherited_rules",
        sa.Column("rule_table", Text, primary_key=True),
        sa.Column("scope", Text, primary_key=True),
    )


def _create_resolution_history() -> None:
    """Each existing resolution becomes revision 1 of its dispute."""
    op.create_table(
        "resolution_history",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("dispute", Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("state", Text, nullable=False),
        sa.Column("kept", sa.Integer),
        sa.Column("scope", Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("person", Text, nullable=False),
        sa.UniqueConstraint("dispute", "revision"),
    )
    op.execute(
        "INSERT INTO resolution_history (id, dispute, revision, state, kept, scope, time, person) "
        "SELECT row_number() OVER (ORDER BY time, dispute), dispute, 1, state, kept, scope, time, person FROM rulings"
    )
