"""A private PostgreSQL server for the tests, on a socket in a temporary directory."""

import os
import shutil
import subprocess
import tempfile
from glob import glob
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from support.required_programs import require_program

_DEBIAN_BIN_DIRECTORIES = sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)
_NON_DURABLE_OPTIONS = (
    "-c fsync=off -c full_page_writes=off -c wal_recycle=off -c wal_init_zero=off -c shared_buffers=64MB"
)


class PostgresServer:
    def __init__(self, options=_NON_DURABLE_OPTIONS):
        search_path = os.pathsep.join([*_DEBIAN_BIN_DIRECTORIES, *os.get_exec_path()])
        self._bin_directory = Path(require_program("initdb", path=search_path)).parent
        self._options = options
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._database_numbers = count()

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="pg"))
        if self._user:
            shutil.chown(self.directory, self._user)
        self._run_program("initdb", "--no-sync", "--auth=trust", "-U", "scholiast", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        self._run_program(
            "pg_ctl", "start", "-l", "log", "-o", f"-k {self.directory} -c listen_addresses= {self._options}"
        )

    def stop(self, mode="immediate"):
        self._run_program("pg_ctl", "stop", "-m", mode)

    def _get_url(self, name):
        return f"postgresql://scholiast@/{name}?host={self.directory}"

    def create_database(self):
        """Create an empty database, and return its URL."""
        name = f"test{next(self._database_numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self._get_url(name)

    def drop_database(self, url):
        name = urlsplit(url).path.removeprefix("/")
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self._get_url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run_program(self, program, *arguments):
        command = [self._bin_directory / program, "-D", self.directory / "data", *arguments]
        subprocess.run(command, cwd=self.directory, user=self._user, check=True, stdout=subprocess.DEVNULL)
