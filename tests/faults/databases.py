"""The databases of the kill trials. Each has a context manager, `select`, in which new experts use it."""

import os
from contextlib import contextmanager
from unittest.mock import patch

from support.polling import wait_until

_DATABASE_NAME = "kill_trial"
_TEMPLATE_NAME = "kill_trial_template"


class SqliteTrialDatabase:
    """The file is in the home, so the copy of the home is its snapshot."""

    def patch_environment(self):
        return patch.dict(os.environ, SCHOLIAST_DATABASE_URL="")

    def save_snapshot(self):
        pass

    def restore_snapshot(self):
        pass

    def wait_for_disconnection(self):
        pass


class PostgresTrialDatabase:
    """A database on the `PostgresServer` `server`."""

    def __init__(self, server):
        self._server = server

    @contextmanager
    def patch_environment(self):
        self._server.execute(f"CREATE DATABASE {_DATABASE_NAME}")
        try:
            with patch.dict(os.environ, SCHOLIAST_DATABASE_URL=self._get_url(_DATABASE_NAME)):
                yield
        finally:
            self._drop_database(_DATABASE_NAME)
            self._drop_database(_TEMPLATE_NAME)

    def save_snapshot(self):
        self._copy_database(_DATABASE_NAME, _TEMPLATE_NAME)

    def restore_snapshot(self):
        self._drop_database(_DATABASE_NAME)
        self._copy_database(_TEMPLATE_NAME, _DATABASE_NAME)

    def wait_for_disconnection(self):
        """Wait until the server has ended the sessions of a killed client, and so released their locks."""
        import psycopg

        query = "SELECT 1 FROM pg_stat_activity WHERE datname = %s AND backend_type = 'client backend'"
        with psycopg.connect(self._get_url("postgres"), autocommit=True) as connection:
            wait_until(lambda: not connection.execute(query, [_DATABASE_NAME]).fetchone())

    def _get_url(self, name):
        return f"postgresql://scholiast@/{name}?host={self._server.directory}"

    def _copy_database(self, source_name, target_name):
        self._server.execute(f"CREATE DATABASE {target_name} TEMPLATE {source_name}")

    def _drop_database(self, name):
        self._server.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
