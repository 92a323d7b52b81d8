"""Erasing the index files that can contain purged text."""

from pathlib import Path

from sqlalchemy import func, select

from scholiast.core.errors import ScholiastError
from scholiast.knowledge.chunking import PASSAGE_COLLECTION
from scholiast.search.index_base import transfer_index
from scholiast.store.database import Database
from scholiast.store.schema.common import id_sequence
from scholiast.store.schema.search import index_deletions


def erase_indexes(database: Database, previous_database_id: str) -> None:
    """Delete the files of the indexes of `database`, whose id before the purge was `previous_database_id`.

    An index of passages is kept if none was deleted since it was built, because it then contains only current text.
    The directories stay, because another process may already be rebuilding the indexes in them.
    """
    index_directory = database.directory / "index"
    kept_directories: list[Path] = []
    try:
        try:
            kept_directories = _transfer_passage_indexes(database, index_directory, previous_database_id)
        finally:
            for path in list(index_directory.glob("*/*/*")):
                if path.parent not in kept_directories and not path.is_dir():
                    path.unlink(missing_ok=True)
    except OSError as error:
        raise ScholiastError(
            f"The index {index_directory} may still contain the purged text: {error.strerror}. Delete it."
        ) from error


def _transfer_passage_indexes(database: Database, index_directory: Path, previous_database_id: str) -> list[Path]:
    collection_name = PASSAGE_COLLECTION.table.name
    last_deletion_query = select(func.max(index_deletions.c.id)).where(index_deletions.c.collection == collection_name)
    with database.read() as connection:
        database_id = connection.execute(select(id_sequence.c.store)).scalar_one()
        last_deletion_id = connection.scalar(last_deletion_query) or 0
    return [
        directory
        for directory in index_directory.glob(f"{collection_name}/*/")
        if transfer_index(directory, previous_database_id, database_id, last_deletion_id)
    ]
