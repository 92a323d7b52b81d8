"""Sources and their passages."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from scholiast.store.schema.common import ID_TYPE, LOCATION_TYPE, create_id_column, metadata

sources = Table(
    "sources",
    metadata,
    create_id_column(),
    Column("location", LOCATION_TYPE, nullable=False, unique=True),  # an absolute path, or a URL
    Column("origin", Text, nullable=False),  # where the bytes came from, after redirects
    Column("root", Text, nullable=False),  # what was given to `study`
    Column("title", Text, nullable=False),
    Column("stamp", Text, nullable=False),  # changes whenever the file may have changed
    Column("checksum", Text, nullable=False, index=True),
    Column("studied", Double, nullable=False),  # the time of the last ingestion
    Column("warnings", JSON, nullable=False, server_default="[]"),  # the parts that were not read
    Column("reader_versions", JSON, nullable=False, server_default="{}"),  # by the name of each reader that was used
)

# The bytes of each upload in which no secret was found, so that a newer reader can parse it again.
upload_contents = Table(
    "upload_contents",
    metadata,
    Column("source", ID_TYPE, ForeignKey("sources.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

# Separate from `sources`, so that listing the sources does not read their texts.
source_texts = Table(
    "source_texts",
    metadata,
    Column("source", ID_TYPE, ForeignKey("sources.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    Column("text", Text, nullable=False),
)

# The names by which other text may refer to a source: its normalized title and file name.
source_names = Table(
    "source_names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("source", ID_TYPE, ForeignKey("sources.id", ondelete="CASCADE"), primary_key=True, index=True),
)

# The indexed columns (context, alias and text) never change for one id.
passages = Table(
    "passages",
    metadata,
    create_id_column(),
    Column("source", ID_TYPE, ForeignKey("sources.id"), nullable=False),
    Column("digest", BigInteger, nullable=False, index=True),
    Column("start", Integer, nullable=False),
    Column("page", Integer),
    Column("opens", Boolean, nullable=False),  # whether it is the first passage under its heading
    Column("context", Text, nullable=False),  # embedded before the text: title, headings and columns
    Column("alias", Text, nullable=False),  # the file's name, if it has no title; never embedded
    Column("heading", Text, nullable=False),
    Column("columns", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("blocks", JSON, nullable=False),
    Column("links", JSON, nullable=False),
    Column("locators", JSON, nullable=False, server_default="[]"),
    Index(None, "source", "start"),
)

# The owner's trust decision for a site, a directory or a file.
trust_rules = Table(
    "trust_rules",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("trusted", Boolean, nullable=False),
)


# Each question given to `ask`, with the citations of its answer.
asked_questions = Table(
    "asked_questions",
    metadata,
    create_id_column(),
    Column("time", Double, nullable=False),
    Column("question", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("citations", JSON, nullable=False),  # each one's source, quote and, in newer rows, start
    Column("withdrawn", Text),  # the source whose retraction withdrew the answer
)

# The owner's feedback on answers. An entry is deleted only by a purge.
answer_feedback = Table(
    "answer_feedback",
    metadata,
    create_id_column(),
    Column("name", Text, nullable=False, unique=True),  # the public id
    *(Column(name, Text, nullable=False) for name in ("kind", "question", "state")),
    Column("confirmed", JSON, nullable=False),  # anchors of the text that answers the question
    Column("rejected", JSON, nullable=False),  # anchors of the text that does not
    Column("history", JSON, nullable=False),  # the time, the person and the new state of each change
)
