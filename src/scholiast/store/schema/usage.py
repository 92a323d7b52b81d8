"""The tokens and cost of each model call."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Table,
    Text,
)

from scholiast.store.schema.common import create_id_column, metadata

# One call to a chat model. It holds no text, and so outlives a purge.
model_usage = Table(
    "model_usage",
    metadata,
    create_id_column(),
    Column("day", Text, nullable=False, index=True),  # by the local calendar
    Column("purpose", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("run", BigInteger, index=True),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("cost", Double),  # null when the price is unknown
)
