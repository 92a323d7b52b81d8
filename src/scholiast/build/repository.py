"""Stores the state of each build."""

import time

from sqlalchemy import delete, insert, select

from scholiast.build.state import Build
from scholiast.store.database import Database
from scholiast.store.schema.build import builds


def save_build(database: Database, build: Build) -> None:
    """Insert `build`, or replace the stored build of the same name."""
    with database.write() as connection:
        connection.execute(delete(builds).where(builds.c.name == build.name))
        connection.execute(insert(builds), {"name": build.name, "updated": time.time(), "state": build.model_dump()})


def list_builds(database: Database) -> list[Build]:
    """Return all builds, most recently updated first."""
    with database.read() as connection:
        states = connection.scalars(select(builds.c.state).order_by(builds.c.updated.desc()))
        return [Build(**state) for state in states]
