"""The record of backups."""

from sqlalchemy import Column, Double, Table, Text

from scholiast.store.schema.common import create_id_column, metadata

# A purge uses this to list the archives that still contain the erased content.
backups = Table(
    "backups",
    metadata,
    create_id_column(),
    Column("time", Double, nullable=False),
    Column("machine", Text, nullable=False),
    Column("path", Text, nullable=False),
)
