"""The metadata and column types that all tables share, and the id sequence."""

from sqlalchemy import (
    BigInteger,
    Column,
    Integer,
    MetaData,
    Table,
    Text,
)

# SQLite stores rows by their key only when its type is spelled INTEGER, which is 64 bits wide there.
ID_TYPE = BigInteger().with_variant(Integer, "sqlite")
# Ordered by code point on every database, so that all the paths in a directory are one range.
LOCATION_TYPE = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def create_id_column() -> Column[int]:
    """Return a primary key column whose values come from `allocate_ids`."""
    return Column("id", ID_TYPE, primary_key=True, autoincrement=False)


# One row. `store` is a random id of this database, so that no index outlives the data that it was built from.
# Its SQL names are the same in every schema version, because locks and backups use it before any migration has run.
id_sequence = Table(
    "clock",
    metadata,
    Column("store", Text, primary_key=True),
    Column("tick", BigInteger, key="last_id", nullable=False),
)
