"""The locators of passages, the warnings and reader versions of sources, and the content of uploads."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("passages", sa.Column("locators", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("sources", sa.Column("warnings", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("sources", sa.Column("reader_versions", sa.JSON, nullable=False, server_default="{}"))
    op.create_table(
        "upload_contents",
        sa.Column("source", Id, sa.ForeignKey("sources.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
