"""The database schema. A change here needs a migration, and must work on both SQLite and PostgreSQL.

All modules are imported here so that `common.metadata` is always complete.
"""

from scholiast.store.schema import (
    answer_threads as answer_threads,
    backups as backups,
    build as build,
    common as common,
    concepts as concepts,
    conversations as conversations,
    curriculum as curriculum,
    disputes as disputes,
    instructions as instructions,
    jobs as jobs,
    learning as learning,
    search as search,
    source_history as source_history,
    sources as sources,
    team as team,
    usage as usage,
    verification as verification,
)
