"""Data that outlives a source's text: hashes for a later purge, and signatures that recognize its copies."""

from sqlalchemy import BigInteger, Column, LargeBinary, Table, Text

from scholiast.store.schema.common import LOCATION_TYPE, create_id_column, metadata

# One row for each removal, edit or rename of a source. It holds no text.
removed_texts = Table(
    "removed_texts",
    metadata,
    create_id_column(),
    Column("source", BigInteger, nullable=False),  # not a foreign key, as the row outlives the source
    Column("location", LOCATION_TYPE, nullable=False),
    Column("title", Text, nullable=False),
    Column("shingles", LargeBinary, nullable=False),  # 64-bit hashes of the word sequences that were removed
)

# The content of files that are untrusted, rated low or retracted.
source_signatures = Table(
    "source_signatures",
    metadata,
    Column("origin", LOCATION_TYPE, primary_key=True),
    Column("checksum", LOCATION_TYPE, primary_key=True),  # of the source; empty for a file that was not ingested
    Column("digest", LOCATION_TYPE, primary_key=True),
    Column("sample", LargeBinary, nullable=False),
)

# The rows of `trust_rules` and `source_ratings` that code derived from another file's label.
inherited_rules = Table(
    "inherited_rules",
    metadata,
    Column("rule_table", LOCATION_TYPE, primary_key=True),
    Column("scope", LOCATION_TYPE, primary_key=True),
)
