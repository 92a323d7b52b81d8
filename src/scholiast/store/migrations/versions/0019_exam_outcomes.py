"""The outcome of each held-out question in an exam run."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("exam_results", sa.Column("outcomes", sa.JSON(none_as_null=True)))
