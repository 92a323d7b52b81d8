"""Versions of a disputed fact, unchecked passages, and the ids of existing disputes."""

import hashlib
import re

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")  # the collation that 0009 gave all text columns

_KEY_WORD = re.compile(r"(?<!\w)-?\d+(?:,\d{3})*(?![\w./:])|(?<!\w)-?\w+(?:[./:]\w+)*|[$€£¥%]")


def upgrade() -> None:
    op.add_column("conflicts", sa.Column("is_confirmed", sa.Boolean, nullable=False, server_default=sa.true()))
    op.create_table(
        "conflict_versions",
        sa.Column("dispute", Text, primary_key=True),
        sa.Column("passage", Id, sa.ForeignKey("passages.id", ondelete="CASCADE"), primary_key=True, index=True),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("end", sa.Integer, nullable=False),
        sa.Column("rank", sa.Integer, nullable=False),
    )
    op.create_table(
        "unchecked_passages",
        sa.Column(
            "passage", Id, sa.ForeignKey("passages.id", ondelete="CASCADE"), primary_key=True, autoincrement=False
        ),
        sa.Column("is_semantic", sa.Boolean, nullable=False),
        sa.Column("reason", Text, nullable=False),
    )
    _create_legacy_disputes()


def _create_legacy_disputes() -> None:
    """Record the statement keys of each stored dispute, so that it keeps its id when it is detected again."""
    legacy_disputes = op.create_table(
        "legacy_disputes",
        sa.Column("dispute", Text, primary_key=True),
        sa.Column("first_key", Text, nullable=False, index=True),
        sa.Column("second_key", Text, nullable=False),
        sa.Column("heading_digest", Text, nullable=False),
    )
    query = sa.text(
        "SELECT c.dispute, c.first_start, c.first_end, c.second_start, c.second_end, a.context, "
        "a.text AS first_text, b.text AS second_text "
        'FROM conflicts c JOIN passages a ON a.id = c."first" JOIN passages b ON b.id = c."second"'
    )
    rows = {
        row.dispute: {
            "dispute": row.dispute,
            "first_key": _compute_key(row.first_text[row.first_start : row.first_end]),
            "second_key": _compute_key(row.second_text[row.second_start : row.second_end]),
            "heading_digest": hashlib.sha256(row.context.rpartition(" > ")[2].encode()).hexdigest(),
        }
        for row in op.get_bind().execute(query)
    }
    op.bulk_insert(legacy_disputes, list(rows.values()))


def _compute_key(quote: str) -> str:
    """A copy of `Statement.key` at this schema version."""
    return hashlib.sha256(" ".join(["", *_KEY_WORD.findall(quote.casefold())]).encode()).hexdigest()
