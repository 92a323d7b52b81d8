"""The conversation that started a subagent's conversation."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("conversations", sa.Column("parent", Id))
    op.create_index("ix_conversations_parent", "conversations", ["parent"])
