"""The quality of sources, and which are retracted."""

from sqlalchemy import JSON, Column, Double, Table, Text

from scholiast.store.schema.common import metadata

# The owner's rating of a site, a directory or a file.
source_ratings = Table(
    "source_ratings",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("level", Text, nullable=False),
)

# The sources that ingestion must exclude, by location and by content.
retractions = Table(
    "retractions",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("reason", Text, nullable=False),
    Column("fingerprints", JSON, nullable=False),  # of each withdrawn source's words, by its location
)
