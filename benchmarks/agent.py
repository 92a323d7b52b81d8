"""Compare the agent with Hermes, against one fake model server. See docs/reference/benchmarks.md for the method.

unshare -n sh -c 'ip link set lo up && python benchmarks/agent.py HERMES_VENV DATA_DIRECTORY [--messages N]'
"""

import argparse
import json
import random
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import median

import tests_path  # noqa: F401
from corpora import read_corpus
from environment import KEYWORD_SEARCH_SETTINGS, build_command_environment, require_network_isolation
from hermes_setup import build_hermes_command, create_hermes_home
from support.fake_model_server import FakeModelServer, FakeReply, FakeToolCall
from timing import SCHOLIAST_EXECUTABLE, ProcessMeasurement, format_latencies, measure_latencies, measure_process

from scholiast import Expert

TOOL_CALL_COUNT = 50
MESSAGES_PER_CONVERSATION = 20
# Runs in Hermes's interpreter, so that Hermes's schema, triggers and search method are what is measured.
HERMES_RECALL_SCRIPT = """
import json, sys, time
from pathlib import Path
from hermes_state import SessionDB
messages_path, queries_path, database_path = map(Path, sys.argv[1:])
store = SessionDB(database_path)
store._conn.execute("BEGIN")
for conversation in map(json.loads, messages_path.open()):
    session_id = conversation["id"]
    store._conn.execute("INSERT INTO sessions (id, source, started_at) VALUES (?, 'cli', 1)", (session_id,))
    rows = [(session_id, message["role"], message["content"], message["time"]) for message in conversation["messages"]]
    store._conn.executemany("INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)", rows)
store._conn.execute("COMMIT")
store._conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
latencies = []
for query in json.loads(queries_path.read_text()) * 2:
    start_time = time.perf_counter()
    store.search_messages(query, limit=10)
    latencies.append(time.perf_counter() - start_time)
print(json.dumps(latencies[len(latencies) // 2 :]))
"""

# Runs one turn of an agent as a new process.
TurnRunner = Callable[[], ProcessMeasurement]


def create_hermes_runner(temp_directory: Path, hermes_venv: Path, base_url: str) -> TurnRunner:
    env = create_hermes_home(temp_directory / "hermes", base_url, "scripted", context_tokens=200_000)
    command = build_hermes_command(hermes_venv, "hi")
    return lambda: measure_process(*command, env=env, cwd=temp_directory / "work")


def create_scholiast_runner(
    temp_directory: Path, base_url: str, home_name: str = "ours", prompt: str = "hi"
) -> TurnRunner:
    env = build_command_environment(temp_directory / home_name, base_url)
    return lambda: measure_process(SCHOLIAST_EXECUTABLE, "run", prompt, env=env, cwd=temp_directory / "work")


def measure_single_turns(server: FakeModelServer, runners: dict[str, TurnRunner]) -> None:
    """Print the duration, peak memory and first request size of a turn with no tool calls."""
    for run_turn in runners.values():
        run_turn()  # Warm-up.
    measurements: dict[str, list[ProcessMeasurement]] = {name: [] for name in runners}
    for _ in range(10):
        for name, run_turn in runners.items():
            measurements[name].append(run_turn())
    for name, run_turn in runners.items():
        seconds = median(measurement.seconds for measurement in measurements[name])
        memory_mib = median(measurement.peak_memory_mib for measurement in measurements[name])
        first_request_index = len(server.sizes)
        run_turn()
        request_bytes = server.sizes[first_request_index]
        print(f"{name}: single turn {seconds:.3f} s, {memory_mib:.0f} MiB; first request {request_bytes:,} bytes")


def measure_tool_calls(server: FakeModelServer, runners: dict[str, TurnRunner]) -> None:
    """Print the interval between consecutive model requests when each response calls one tool."""
    for tool_name, parameter, template in (("read_file", "path", "{}.txt"), ("terminal", "command", "echo {}")):
        for name, run_turn in runners.items():
            tool_calls = [
                FakeToolCall(tool_name, {parameter: template.format(index)}) for index in range(TOOL_CALL_COUNT)
            ]
            server.queue_responses(*(FakeReply(calls=[tool_call]) for tool_call in tool_calls))
            first_request_index = len(server.times)
            last_request_index = first_request_index + TOOL_CALL_COUNT
            run_turn()
            assert not server.steps
            last_tool_result = server.requests[last_request_index]["messages"][-1]["content"]
            assert str(TOOL_CALL_COUNT - 1) in last_tool_result
            request_times = server.times[first_request_index : last_request_index + 1]
            intervals = [later - earlier for earlier, later in pairwise(request_times)]
            print(f"{name}: between calls of {tool_name}: {format_latencies(intervals)}")
            time.sleep(3)  # Lets the agent's background work finish.


def read_sentences(data_directory: Path) -> list[str]:
    sentences = []
    for dataset in ("hotpotqa", "scifact", "squad2"):
        for document in read_corpus(data_directory / dataset):
            sentences.extend(sentence for sentence in document["text"].split(". ") if len(sentence) > 30)
    return sentences


def write_conversations(path: Path, sentences: list[str], message_count: int, rng: random.Random) -> None:
    """Write `message_count` messages to `path` in the import format. Each joins two of `sentences`."""
    with path.open("w") as file:
        for conversation_index in range(message_count // MESSAGES_PER_CONVERSATION):
            messages = []
            for message_index in range(MESSAGES_PER_CONVERSATION):
                role = "assistant" if message_index % 2 else "user"
                content = ". ".join(rng.choices(sentences, k=2))
                messages.append({"role": role, "content": content, "time": 17e8 + conversation_index})
            print(json.dumps({"id": f"c{conversation_index}", "messages": messages}), file=file)


def generate_queries(sentences: list[str], rng: random.Random) -> list[str]:
    """Return up to 200 queries of one or two words from `sentences`, from rare to common."""
    queries = []
    for index, sentence in enumerate(rng.sample(sentences, 400)):
        words = re.findall(r"\b[a-z]{4,}\b", sentence)
        if len(words) > 1:
            queries.append(" ".join(rng.sample(words, 1 + index % 2)))
    return queries[:200]


def measure_recall(temp_directory: Path, hermes_venv: Path, data_directory: Path, message_count: int) -> None:
    """Print the keyword search latency and disk usage of each agent with `message_count` stored messages."""
    sentences = read_sentences(data_directory)
    rng = random.Random(1)
    messages_path = temp_directory / "messages.jsonl"
    write_conversations(messages_path, sentences, message_count, rng)
    queries = generate_queries(sentences, rng)
    queries_path = temp_directory / "queries.json"
    queries_path.write_text(json.dumps(queries))

    database_path = temp_directory / "state.db"
    hermes_process = measure_process(
        hermes_venv / "bin/python", "-c", HERMES_RECALL_SCRIPT, messages_path, queries_path, database_path, env={}
    )
    hermes_latencies = json.loads(hermes_process.stdout)
    print(f"Hermes: recall {format_latencies(hermes_latencies)}; {database_path.stat().st_size / 1e6:,.0f} MB")

    home = temp_directory / "archive"
    with Expert.open(home=home, settings=KEYWORD_SEARCH_SETTINGS) as expert:
        import_report = expert.import_conversations(messages_path)
        warm_latencies = measure_latencies(expert.recall, queries * 2)[len(queries) :]
    sizes_mb = Counter[str]()
    for path in filter(Path.is_file, home.rglob("*")):
        category = "index" if "index" in path.parts else "database"
        sizes_mb[category] += round(path.stat().st_size / 1e6)
    print(
        f"Scholiast: recall {format_latencies(warm_latencies)}; {sizes_mb.total():,} MB {dict(sizes_mb)}; "
        f"imported in {import_report.seconds:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hermes", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--messages", type=int, default=1_000_000)
    arguments = parser.parse_args()
    require_network_isolation()
    hermes_venv = arguments.hermes.resolve()
    with tempfile.TemporaryDirectory() as temp_name, FakeModelServer() as server:
        temp_directory = Path(temp_name)
        server.default = "Hello."
        (temp_directory / "work").mkdir()
        for index in range(TOOL_CALL_COUNT):
            (temp_directory / f"work/{index}.txt").write_text(f"This is file {index}.\n" * 10)
        runners = {
            "Hermes": create_hermes_runner(temp_directory, hermes_venv, server.url),
            "Scholiast": create_scholiast_runner(temp_directory, server.url),
        }
        measure_single_turns(server, runners)
        measure_tool_calls(server, runners)
        if arguments.messages:
            measure_recall(temp_directory, hermes_venv, arguments.data, arguments.messages)


if __name__ == "__main__":
    main()
