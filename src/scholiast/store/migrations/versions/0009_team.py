"""People and their rules, who did what, and the record of backups."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    for table, column in (
        ("runs", "person"),
        ("proposals", "proposer"),
        ("proposals", "decider"),
        ("rulings", "person"),
    ):
        op.add_column(table, sa.Column(column, sa.Text, nullable=False, server_default=""))
    op.create_table(
        "members",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("token", sa.Text, nullable=False, unique=True),
    )
    op.create_table(
        "team_rules",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("person", sa.Text, nullable=False),
        sa.Column("second_person", sa.Boolean, nullable=False),
    )
    op.create_table(
        "backups",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("machine", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
    )
    if op.get_context().dialect.name == "postgresql":
        _order_text_as_sqlite_does()


def _order_text_as_sqlite_does() -> None:
    """By code point, whatever the server's locale, so that both databases give the same results in the same order."""
    found = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = current_schema()"
    tables: dict[str, list[str]] = {}
    for table, column in op.get_bind().exec_driver_sql(f"{found} AND data_type = 'text'"):
        tables.setdefault(table, []).append(f'ALTER "{column}" TYPE text COLLATE "C"')
    for table, changes in tables.items():
        op.execute(f'ALTER TABLE "{table}" {", ".join(changes)}')
