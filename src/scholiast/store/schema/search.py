"""Embeddings, and the deletions that indexes must apply."""

from sqlalchemy import (
    BigInteger,
    Column,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from scholiast.store.schema.common import create_id_column, metadata

# Searchable rows that were deleted, which the indexes must remove when they synchronize.
index_deletions = Table(
    "index_deletions",
    metadata,
    create_id_column(),
    Column("collection", Text, nullable=False),
    Column("item", BigInteger, nullable=False),
)
# Keyed by the text's digest, so that text which moves or is copied is not embedded again.
embeddings = Table(
    "embeddings",
    metadata,
    create_id_column(),
    Column("digest", BigInteger, nullable=False),
    Column("model", Text, nullable=False),
    Column("vector", LargeBinary, nullable=False),
    UniqueConstraint("digest", "model"),
)
