"""Finds and loads the uploads that a newer reader must parse again."""

from sqlalchemy import select

from scholiast.documents.reader_versions import is_reader_outdated
from scholiast.documents.registry import get_reader_name, get_reader_suffix
from scholiast.knowledge.http_fetch import Download
from scholiast.knowledge.source_repository import create_scope_condition
from scholiast.store.database import Database
from scholiast.store.locations import UPLOAD_PREFIX
from scholiast.store.schema.sources import sources, upload_contents


def list_outdated_uploads(database: Database) -> list[str]:
    """Return the locations of the uploads whose reader has changed since they were stored."""
    query = select(sources.c.location, sources.c.reader_versions).where(create_scope_condition(UPLOAD_PREFIX))
    locations = []
    with database.read() as connection:
        for location, versions in connection.execute(query):
            suffix = get_reader_suffix(location) or ""
            first_release_versions = {get_reader_name(suffix): 1}  # that release recorded none
            if is_reader_outdated(versions or first_release_versions, suffix):
                locations.append(location)
    return locations


def load_upload(database: Database, location: str) -> Download | None:
    """Return the upload at `location`, or None if its bytes are not stored."""
    with database.read() as connection:
        data = connection.scalar(select(upload_contents.c.data).join(sources).where(sources.c.location == location))
    return Download(location, get_reader_suffix(location) or "", data) if data else None
