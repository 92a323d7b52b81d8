import gc
import json
import os
import signal
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings
from support.fake_model_server import FakeModelServer
from support.fake_website import FakeWebsite
from support.forked_process import run_scholiast
from support.model_responses import make_skill_text
from support.postgres_server import PostgresServer

from scholiast import Expert
from scholiast.core.paths import Home
from scholiast.core.progress import ignore_progress
from scholiast.core.settings.schema import SearchSettings
from scholiast.search.encoder_cache import prepare_encoder
from scholiast.store.backends import open_database

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

gc.set_threshold(20_000)  # ten times the default, since imports and fixtures create little garbage

# A shell's background job ignores Ctrl-C, and so would every command that the tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


# A test that uses one of these starts a process or a server.
SLOW_FIXTURES = {"run_cli", "postgres"}


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Run the tests marked `postgres`, on PostgreSQL.")
    parser.addoption("--fast", action="store_true", help="Skip the tests marked `slow`.")


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, which would otherwise traverse them repeatedly."""
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    if config.getoption("--postgres"):
        items[:] = [item for item in items if item.get_closest_marker("postgres")]
    if config.getoption("--fast"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session", autouse=True)
def entailment_model():
    """Cache the model first, because a command that does not download it would otherwise depend on the test order."""
    prepare_encoder(SearchSettings().entailment_model, "entailment model", ignore_progress)


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    """The URL of an empty PostgreSQL database."""
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, request):
    for name in [name for name in os.environ if name.startswith("SCHOLIAST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SCHOLIAST_HOME", str(tmp_path / "home"))
    if request.config.getoption("--postgres"):
        monkeypatch.setenv("SCHOLIAST_DATABASE_URL", request.getfixturevalue("database_url"))
    return tmp_path / "home"


@pytest.fixture
def write_config(home):
    """Return a function that writes the home's `config.toml`."""

    def write_home_config(text):
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text(text, encoding="utf-8")

    return write_home_config


@pytest.fixture
def expert():
    with Expert.open() as expert:
        yield expert


@pytest.fixture
def execute_sql(home):
    """Return a function that runs a statement directly on the default expert's database."""

    def execute_statement(statement):
        with closing(open_database(Home(home), "default")) as database, database.write() as connection:
            connection.exec_driver_sql(statement)

    return execute_statement


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "library").mkdir()
    return tmp_path / "library"


@pytest.fixture
def write_files(directory):
    """Return a function that writes files into `directory`, and returns `directory`."""

    def write_files(files):
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return directory

    return write_files


@pytest.fixture
def site():
    with FakeWebsite() as site:
        yield site


@pytest.fixture
def model(monkeypatch, directory):
    """A fake server as the chat model, with `directory` as the workspace. List this fixture before `expert`."""
    with FakeModelServer() as server:
        monkeypatch.setenv("SCHOLIAST_MODEL", "compatible:scripted")
        monkeypatch.setenv("SCHOLIAST_BASE_URL", server.url)
        monkeypatch.chdir(directory)
        yield server


@pytest.fixture
def run_cli(directory):
    """Return a function that runs the command line in a new process in `directory`, and checks its exit status.

    Its `options` are those of `run_scholiast`.
    """

    def run_command(*arguments, status=0, **options):
        process = run_scholiast(*arguments, cwd=directory, **options)
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == status, process.stdout + process.stderr
        process.json = json.loads(process.stdout) if "--json" in arguments and process.stdout else None
        return process

    return run_command


@pytest.fixture
def add_skill(tmp_path):
    """Return a function that adds an active skill to an expert, as its owner."""

    def add_active_skill(expert, text=None, **files):
        skill_directory = tmp_path / "skills" / str(len(list(tmp_path.glob("skills/*"))))
        skill_directory.mkdir(parents=True)
        for name, content in {"SKILL.md": text or make_skill_text(), **files}.items():
            (skill_directory / name).parent.mkdir(exist_ok=True)
            (skill_directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        assert not expert.skills.add(skill_directory).failed

    return add_active_skill
