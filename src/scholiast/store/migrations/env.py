"""The script that Alembic runs for each command."""

from alembic import context

from scholiast.store.schema.common import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
