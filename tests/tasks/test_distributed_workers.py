import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest
from procrastinate.schema import SchemaManager
from support.fake_model_server import FakeReply, RawResponse
from support.forked_process import start_scholiast
from support.model_responses import (
    default_model_response,
    is_reflection_request,
    make_reflection_response,
    make_tool_call,
)

from scholiast import Check, Expert, Job
from scholiast.admin.registry import ExpertRegistry
from scholiast.core.paths import Home
from scholiast.jobs import lease
from scholiast.tasks.consumer import create_consumer
from scholiast.tasks.definition import TaskType

CONFIG_WITHOUT_ENCODERS = '[search]\nembedder = ""\nreranker = ""\n'
WORDS = ["kiln", "glaze", "clay", "wheel", "slip", "cone", "ash", "iron", "copper", "salt", "fire", "cool"]
TASKS_TABLE = "scholiast_queue.procrastinate_jobs"


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def make_notes(section_count, word_count):
    generator = random.Random(9)
    sections = [
        f"## Note {index}\n\nThe {' '.join(generator.choices(WORDS, k=word_count))}.\n\n"
        for index in range(section_count)
    ]
    return {"notes.md": "".join(sections)}


def make_extraction_response(request):
    """Return one claim that quotes the first passage, and one that does not."""
    valid_quote = re.search(r"\[1\] (.{30})", request["messages"][-1]["content"])[1]
    claims = [{"passage": 1, "quote": quote, "subject": "Kiln"} for quote in (valid_quote, "never written")]
    return json.dumps({"claims": claims})


def list_worker_keys(model):
    """Return the API key of each request that a worker sent. A key ends with the worker's index."""
    keys = [headers.get("Authorization", "") for headers in model.headers]
    return [key for key in keys if "worker" in key]


def list_job_statuses(expert):
    return [job_run.status for job_run in expert.jobs.list_runs("hourly")]


def add_due_job(expert):
    past_time = time.time() - 3660
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: past_time)
        expert.jobs.add("hourly", Job("Publish.", "1h"))


@pytest.fixture
def fetch_rows(database_url):
    def fetch_rows(query):
        with suppress(psycopg.errors.UndefinedTable), psycopg.connect(database_url) as connection:
            return connection.execute(query).fetchall()
        return []

    return fetch_rows


@pytest.fixture
def start_workers(database_url, model, fetch_rows, tmp_path, monkeypatch):
    """Start workers with separate homes and API keys, as on other machines, and wait until they accept tasks."""
    workers = []
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", database_url)
    model.default = default_model_response
    Expert.open().close()  # a worker does not create the expert

    def start_worker(config):
        worker_home = tmp_path / f"worker{len(workers)}"
        worker_home.mkdir()
        (worker_home / "config.toml").write_text(config)
        with monkeypatch.context() as patch, open(worker_home / "log", "w") as log:
            patch.setenv("SCHOLIAST_HOME", str(worker_home))
            patch.setenv("SCHOLIAST_API_KEY", f"key-of-{worker_home.name}")
            workers.append(start_scholiast("-e", "default", "worker", stdout=log, stderr=log))
        return workers[-1]

    def start_workers(count=1, config=CONFIG_WITHOUT_ENCODERS):
        new_workers = [start_worker(config) for _ in range(count)]
        query = "SELECT worker_id FROM scholiast_queue.worker_queues WHERE queues IS NOT NULL"
        wait_until(lambda: len(fetch_rows(query)) == len(workers) or any(worker.poll() for worker in new_workers))
        return new_workers

    yield start_workers
    for worker in workers:
        worker.kill()
        worker.wait()
    for log_path in tmp_path.glob("worker*/log"):
        log_text = log_path.read_text()
        assert "Traceback" not in log_text, log_text


@pytest.fixture
def expert(start_workers, write_config):
    """An expert that leaves all dispatched tasks to the workers."""
    write_config(CONFIG_WITHOUT_ENCODERS)
    with Expert.open() as expert:
        expert.takes_part = False
        yield expert


def test_ingestion_gives_the_same_vectors_and_results_after_a_worker_is_killed(start_workers, fetch_rows, write_files):
    def search_passages(expert):
        return [(hit.text, hit.score) for hit in expert.search("copper ash", rerank=False)]

    directory = write_files(make_notes(96, 30))
    progress_events = []
    [first_worker] = start_workers(config="")
    start_workers(config="")
    with (
        Expert.open(on_progress=progress_events.append) as distributed_expert,
        Expert.open("local") as local_expert,
        ThreadPoolExecutor() as pool,
    ):
        distributed_expert.takes_part = False
        ingestion = pool.submit(distributed_expert.study, directory)
        wait_until(lambda: fetch_rows(f"SELECT id FROM {TASKS_TABLE} WHERE status = 'doing' AND worker_id = 1"))
        first_worker.kill()
        assert local_expert.study(directory).embedded == 96
        assert ingestion.result().passages == 96
        expected_hits = search_passages(local_expert)
        assert expected_hits
        assert search_passages(distributed_expert) == expected_hits
    expected_vectors = fetch_rows("SELECT digest, vector FROM expert_local.embeddings ORDER BY 1")
    assert len(expected_vectors) == 96
    assert fetch_rows("SELECT digest, vector FROM expert_default.embeddings ORDER BY 1") == expected_vectors
    assert {progress.stage for progress in progress_events} == {"Reading", "Embedding with workers"}
    assert fetch_rows(f"SELECT id FROM {TASKS_TABLE}") == []
    assert fetch_rows("SELECT task_id FROM scholiast_queue.task_results") == []


def test_ingestion_embeds_locally_if_no_worker_has_its_embedder(start_workers, run_cli, write_files):
    start_workers()
    process = run_cli("study", write_files(make_notes(3, 10)), "--leave-to-workers", "--json")
    assert process.json["embedded"] == 3
    assert "1 of 1 workers cannot help with embedding" in process.stderr


def test_extraction_finishes_locally_when_the_last_worker_dies(start_workers, expert, model, write_files, fetch_rows):
    expert.study(write_files(make_notes(60, 100)))
    [worker] = start_workers()
    reply_allowed = threading.Event()
    model.queue_responses(RawResponse([reply_allowed]))
    model.default = make_extraction_response
    with ThreadPoolExecutor() as pool:
        extraction = pool.submit(expert.concepts.read_deeply)
        wait_until(lambda: model.requests)
        query = f"SELECT args, queue_name, task_name, lock, queueing_lock FROM {TASKS_TABLE}"
        queue_content = json.dumps(fetch_rows(query))
        worker.kill()
    reply_allowed.set()
    assert '"ids"' in queue_content
    for private_word in (*WORDS, "notes", "default"):
        assert private_word not in queue_content
    assert extraction.result().status == "done"
    assert extraction.result().passages == 60
    assert len(list_worker_keys(model)) == 1


def test_two_workers_share_an_extraction_within_its_limits(start_workers, expert, model, write_files):
    expert.study(write_files(make_notes(260, 100)))
    start_workers(2)
    model.default = lambda request: FakeReply(make_extraction_response(request), delay=0.4)
    report = expert.concepts.read_deeply(max_calls=3)
    assert (report.status, report.calls, report.claims, report.dropped) == ("stopped", 3, 3, 3)
    assert len(model.requests) == len(list_worker_keys(model)) == 3
    assert len(set(list_worker_keys(model))) == 2

    for setting in ("budget.run_tokens", "budget.day_tokens"):  # each allows one more call, which both workers request
        token_limit = 5000
        if setting == "budget.day_tokens":
            token_limit += sum(usage.input_tokens + usage.output_tokens for usage in expert.usage())
        previous_request_count = len(model.requests)
        with Expert.open(settings={setting: token_limit}) as limited_expert:
            limited_expert.takes_part = False
            report = limited_expert.concepts.read_deeply()
        assert report.status == "stopped"
        assert setting in report.reason
        assert 0 < report.usage.tokens <= 5000
        assert len(list_worker_keys(model)) == len(model.requests) == previous_request_count + 1

    previous_request_count = len(model.requests)
    expert.takes_part = True
    final_report = expert.concepts.read_deeply()
    assert (final_report.status, final_report.left, final_report.passages) == ("done", 0, report.left)
    assert previous_request_count < len(list_worker_keys(model)) < len(model.requests)


def test_a_job_occupies_one_worker_and_is_not_repeated_if_that_worker_dies(
    start_workers, expert, model, write_files, monkeypatch
):
    expert.study(write_files(make_notes(3, 10)))
    workers = start_workers(2)
    reply_allowed = threading.Event()
    model.queue_responses(RawResponse([reply_allowed]), make_extraction_response)
    add_due_job(expert)
    wait_until(lambda: model.requests)
    assert expert.concepts.read_deeply().passages == 3
    job_worker_key, extraction_worker_key = list_worker_keys(model)
    assert job_worker_key != extraction_worker_key
    assert list_job_statuses(expert) == ["running"]

    workers[int(job_worker_key[-1])].kill()
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1)
    wait_until(lambda: list_job_statuses(expert) == ["unknown"])
    reply_allowed.set()
    assert len(model.requests) == 2


def test_a_single_poll_reflects_and_replays(expert, model, run_cli):
    write_call = make_tool_call("write_file", path="total", content="12")

    def respond(request):
        if is_reflection_request(request):
            skill = {"name": "totals", "description": "Write totals.", "instructions": "Add up."}
            return make_reflection_response(skills=[skill])
        response = default_model_response(request)
        is_first_agent_step = response == "Done." and request["messages"][-1]["role"] != "tool"
        return write_call if is_first_agent_step else response

    model.queue_responses(*(make_tool_call("read_file", path=".", offset=offset) for offset in range(5)), write_call)
    model.default = respond
    assert expert.run("Write the total.", checks=[Check("expect", "Done")]).status == "done"
    assert expert.has_pending_reflection()
    run_cli("worker", "--once")
    [proposal] = expert.review.list()
    assert proposal.replay[0].after
    assert proposal.opinion
    assert not expert.has_pending_reflection()


def test_a_worker_survives_a_server_restart(start_workers, expert, model, postgres, tmp_path, write_files):
    expert.study(write_files(make_notes(3, 10)))
    [worker] = start_workers()
    postgres.stop()
    try:
        wait_until(lambda: "Trying again" in (tmp_path / "worker0/log").read_text())
    finally:
        postgres.start()
    add_due_job(expert)
    wait_until(lambda: list_job_statuses(expert) == ["ran"])
    model.queue_responses(make_extraction_response)
    assert expert.concepts.read_deeply().claims == 1
    assert len(list_worker_keys(model)) == 2
    assert worker.poll() is None


def test_an_idle_worker_neither_blocks_a_removal_nor_recreates_the_expert(start_workers, tmp_path):
    [worker] = start_workers()
    registry = ExpertRegistry(Home.locate())
    registry.remove_expert("default")
    wait_until(lambda: "There is no expert default" in (tmp_path / "worker0/log").read_text())
    assert registry.list_names() == []
    assert worker.poll() is None


def test_a_worker_runs_the_tasks_in_a_queue_of_the_released_version(database_url, fetch_rows, monkeypatch):
    handled_ids = []
    errors = []
    task_type = TaskType("default", "embedding", "key", lambda ids: handled_ids.extend(ids))
    with psycopg.connect(database_url) as connection:
        connection.execute("CREATE SCHEMA scholiast_queue; SET search_path = scholiast_queue")
        connection.execute(SchemaManager.get_schema())
        connection.execute("ALTER TABLE procrastinate_workers ADD queues text[]")
        connection.execute("INSERT INTO procrastinate_workers (last_heartbeat) VALUES (now() - interval '1 minute')")
        connection.cursor().executemany(
            "INSERT INTO procrastinate_jobs (queue_name, task_name, args, status, worker_id) "
            "VALUES (%s, 'embedding', %s, %s, %s)",
            [
                (task_type.queue_name, '{"ids": [1]}', "todo", None),
                (task_type.queue_name, '{"ids": [2], "result": {"embedded": 1}}', "doing", 1),  # its worker died
            ],
        )
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", database_url)
    with closing(create_consumer(Home.locate(), errors.append)) as consumer:
        consumer.connect()
        consumer.add_task_type(task_type)
        consumer.run_tasks(until_idle=True)
    assert handled_ids == [1, 2]
    assert errors == []
    assert fetch_rows(f"SELECT id FROM {TASKS_TABLE}") == []
