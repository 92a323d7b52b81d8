"""The deliveries of job results, and the tasks of the board."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "deliveries",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("run", Id, sa.ForeignKey("job_runs.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("queued", sa.Double, nullable=False),
        sa.Column("last_attempt", sa.Double),
        sa.Column("next_attempt", sa.Double, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
    )
    op.create_table(
        "delivery_files",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("run", Id, sa.ForeignKey("job_runs.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "board_tasks",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("state", sa.JSON, nullable=False),
    )
