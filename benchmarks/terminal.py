"""The latency of a `terminal` call in a large repository, beside that of another installation of Scholiast.

python benchmarks/terminal.py BASELINE_PYTHON [--files N] [--files-per-directory N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import tests_path  # noqa: F401
from support.fake_model_server import FakeModelServer, FakeReply, FakeToolCall

from scholiast import Expert
from scholiast.agent.events import ToolFinished, ToolStarted

TURN_COUNT = 10
CALLS_PER_TURN = 4
PROCESS_COUNT = 4


def create_workspace(workspace: Path, file_count: int, files_per_directory: int) -> None:
    for index in range(file_count):
        directory_index = index // files_per_directory
        path = workspace / f"package{directory_index // 50}" / f"module{directory_index}" / f"file{index}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {index}\n" * 20)
    git = "git -c user.name=A -c user.email=a@example.org -c gc.auto=0 -c core.bigFileThreshold=1"
    subprocess.run(f"git init -q && {git} add . && {git} commit -qm One && git gc -q", shell=True, cwd=workspace)


def measure_conversation() -> list[list[float]]:
    """Return the seconds of each call, by turn. Every command changes a file."""
    turns = []
    with FakeModelServer() as server:
        os.environ.update(SCHOLIAST_MODEL="compatible:scripted", SCHOLIAST_BASE_URL=server.url)
        settings = {"search.embedder": "", "search.reranker": "", "learning.reflect": False}
        with Expert.open(settings=settings) as expert, expert.converse() as conversation:
            for _ in range(TURN_COUNT):
                for index in range(CALLS_PER_TURN):
                    server.queue_responses(
                        FakeReply(calls=[FakeToolCall("terminal", {"command": f"echo {index} >> output.txt"})])
                    )
                server.queue_responses("Done.")
                durations = []
                for event in conversation.send("Go."):
                    if isinstance(event, ToolStarted):
                        start_time = time.perf_counter()
                    elif isinstance(event, ToolFinished):
                        assert not event.failed, event.text
                        durations.append(time.perf_counter() - start_time)
                turns.append(durations)
    return turns


def summarize_processes(processes: list[list[list[float]]]) -> dict[str, float]:
    turns = [turn for process in processes for turn in process[1:]]
    return {
        "later call of a turn": median(seconds for turn in turns for seconds in turn[1:]),
        "first call of a turn": median(turn[0] for turn in turns),
        "first call of a process": median(process[0][0] for process in processes[1:]),
        "first call in the workspace": processes[0][0][0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline_python")
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--files-per-directory", type=int, default=20)
    arguments = parser.parse_args()
    interpreters = {"baseline": os.path.abspath(arguments.baseline_python), "current": sys.executable}
    results: dict[str, list[list[list[float]]]] = {name: [] for name in interpreters}
    with tempfile.TemporaryDirectory() as directory:
        workspace = Path(directory, "workspace")
        create_workspace(workspace, arguments.files, arguments.files_per_directory)
        for _ in range(PROCESS_COUNT):
            for name, interpreter in interpreters.items():
                environment = {**os.environ, "SCHOLIAST_HOME": f"{directory}/{name}"}
                command = [interpreter, os.path.abspath(__file__), "--measure"]
                results[name].append(json.loads(subprocess.check_output(command, cwd=workspace, env=environment)))
    baseline, current = (summarize_processes(results[name]) for name in interpreters)
    print(f"{'median, ms':28} {'baseline':>9} {'current':>9}")
    for label in baseline:
        print(f"{label:28} {baseline[label] * 1000:9,.1f} {current[label] * 1000:9,.1f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--measure"]:
        print(json.dumps(measure_conversation()))
    else:
        main()
