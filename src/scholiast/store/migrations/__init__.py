"""Alembic migrations. Each file in `versions/` is one schema version."""
