"""The database, which is the source of truth for an expert: its schema, transactions, migrations and backups."""
