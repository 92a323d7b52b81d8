"""Claims, concepts and their relations.

A concept has no row: it is the set of mentions that share a key, so it is deleted with its last passage.
"""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, Table, Text

from scholiast.store.schema.common import ID_TYPE, LOCATION_TYPE, create_id_column, metadata

claims = Table(
    "claims",
    metadata,
    create_id_column(),
    Column("passage", ID_TYPE, ForeignKey("passages.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("start", Integer, nullable=False),  # within the passage, which can move in its source
    Column("stop", Integer, nullable=False),
    Column("key", Text, nullable=False, index=True),  # the normalized subject
    Column("subject", Text, nullable=False),
    Column("defines", Integer, nullable=False),  # its score as a definition of its subject; 0 if it is not one
    Column("date", Text),  # ISO 8601, to the year, the month or the day
    Column("text", Text),  # for LLM extraction: the model's wording, and in `author` the model's name
    Column("author", Text),
)

mentions = Table(
    "mentions",
    metadata,
    Column("passage", ID_TYPE, ForeignKey("passages.id", ondelete="CASCADE"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("role", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Index(None, "key", "role"),
)

# Each relation is from the subject of `claim` to the concept `key`.
relations = Table(
    "relations",
    metadata,
    Column("claim", ID_TYPE, ForeignKey("claims.id", ondelete="CASCADE"), primary_key=True),
    Column("kind", Text, primary_key=True, index=True),
    Column("key", Text, primary_key=True, index=True),
    Column("name", Text, nullable=False),
)

# The owner's synonyms. A key that is merged into itself is kept separate from the term that it abbreviates.
concept_merges = Table(
    "concept_merges",
    metadata,
    Column("key", Text, primary_key=True),
    Column("target", Text, nullable=False),
)

# The log of the owner's splits. Until `undone`, `key` means another concept in the source with this id or location.
concept_splits = Table(
    "concept_splits",
    metadata,
    create_id_column(),
    Column("key", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("qualifier", Text, nullable=False),
    Column("source", BigInteger, nullable=False),  # not a foreign key, as the row outlives the source
    Column("location", LOCATION_TYPE, nullable=False),
    Column("section", Text, nullable=False),  # a heading; empty for the whole source
    Column("person", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("undone_by", Text),
    Column("undone", Double),
)

# The passages that LLM extraction has processed.
llm_extractions = Table(
    "llm_extractions",
    metadata,
    Column("passage", ID_TYPE, ForeignKey("passages.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
)

# At most one row: the last passage that rule extraction processed, and the algorithm version.
claim_extraction_state = Table(
    "claim_extraction_state",
    metadata,
    Column("algorithm_version", Integer, primary_key=True, autoincrement=False),
    Column("passage", BigInteger, nullable=False),
)
