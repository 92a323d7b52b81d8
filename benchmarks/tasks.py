"""Run ten small checked tasks with Scholiast and with Hermes, on one real Ollama model. Not part of CI.

Start Ollama and this script in one network namespace that has only loopback; see docs/reference/benchmarks.md.

python benchmarks/tasks.py MODEL --url http://127.0.0.1:11434 --hermes HERMES_VENV [--agent NAME] [--task NAME]
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import httpx2
from environment import require_network_isolation
from hermes_setup import build_hermes_command, create_hermes_home
from task_cases import TASKS, Task
from timing import SCHOLIAST_EXECUTABLE

AGENT_NAMES = ("scholiast", "hermes")
HERMES_CONTEXT_TOKENS = 65_536  # it refuses a window below 64,000 tokens
MODEL_LOAD_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class TaskResult:
    agent: str
    task: str
    outcome: str  # passed, failed or timeout
    seconds: float
    exit_status: int | None  # None after a timeout
    answer: str
    stderr: str


def main() -> None:
    arguments = parse_arguments()
    require_network_isolation()
    tasks = [task for task in TASKS if not arguments.task or task.name in arguments.task]
    results = []
    with tempfile.TemporaryDirectory() as temp_directory:
        for agent in arguments.agent or AGENT_NAMES:
            load_model(arguments.url, arguments.model)
            for task in tasks:
                result = run_task(agent, task, Path(temp_directory, "run"), arguments)
                results.append(result)
                print(f"{agent:10} {task.name:8} {result.outcome:8} {result.seconds:6.1f} s", flush=True)
                if arguments.output:
                    arguments.output.write_text(json.dumps([asdict(result) for result in results], indent=2))
    print_summary(results)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="the model's name in Ollama")
    parser.add_argument("--url", required=True, help="the root URL of the Ollama server")
    parser.add_argument("--hermes", type=Path, metavar="VENV", help="a virtual environment with hermes-agent")
    parser.add_argument("--agent", action="append", choices=AGENT_NAMES, help="repeatable; the default is both")
    parser.add_argument("--task", action="append", choices=[task.name for task in TASKS], help="repeatable")
    parser.add_argument("--timeout", type=float, default=1800, metavar="SECONDS", help="for each task")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write each result, with its answer, as JSON")
    arguments = parser.parse_args()
    if "hermes" in (arguments.agent or AGENT_NAMES) and not arguments.hermes:
        parser.error("--hermes is required, unless --agent is scholiast")
    return arguments


def load_model(url: str, model_name: str) -> None:
    """Reload the model, so that each agent starts with an empty prompt cache and neither waits for the weights."""
    for keep_alive in (0, -1):
        body = {"model": model_name, "keep_alive": keep_alive}
        response = httpx2.post(f"{url}/api/generate", json=body, timeout=MODEL_LOAD_TIMEOUT_SECONDS, trust_env=False)
        if response.is_error:
            raise SystemExit(f"Ollama cannot load {model_name}: {response.text}")


def run_task(agent: str, task: Task, run_directory: Path, arguments: argparse.Namespace) -> TaskResult:
    """Run `task` in a new home and workspace. Their paths repeat, so both agents benefit from the prompt cache."""
    shutil.rmtree(run_directory, ignore_errors=True)
    workspace = run_directory / "workspace"
    workspace.mkdir(parents=True)
    for relative_path, text in task.files.items():
        (workspace / relative_path).parent.mkdir(exist_ok=True)
        (workspace / relative_path).write_text(text)
    command, environment = prepare_agent(agent, task.prompt, run_directory, arguments)
    start_time = time.perf_counter()
    try:
        process = subprocess.run(
            command,
            cwd=workspace,
            env={**os.environ, **environment, "PWD": str(workspace)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=arguments.timeout,
        )
    except subprocess.TimeoutExpired as error:
        stderr = (error.stderr or b"").decode(errors="replace")
        return TaskResult(agent, task.name, "timeout", arguments.timeout, None, "", stderr)
    seconds = time.perf_counter() - start_time
    outcome = "passed" if check_result(task, workspace, process.stdout) else "failed"
    return TaskResult(agent, task.name, outcome, seconds, process.returncode, process.stdout, process.stderr)


def prepare_agent(
    agent: str, prompt: str, run_directory: Path, arguments: argparse.Namespace
) -> tuple[list[str], dict[str, str]]:
    """Return the command and the environment variables with which `agent` runs `prompt`."""
    home = run_directory / "home"
    if agent == "scholiast":
        environment = {
            "SCHOLIAST_HOME": str(home),
            "SCHOLIAST_MODEL": f"ollama:{arguments.model}",
            "SCHOLIAST_BASE_URL": arguments.url,
        }
        return [SCHOLIAST_EXECUTABLE, "run", prompt], environment
    hermes_venv = arguments.hermes.resolve()
    environment = create_hermes_home(home, f"{arguments.url}/v1", arguments.model, HERMES_CONTEXT_TOKENS)
    # Hermes has no sandbox of its own, so bubblewrap limits the model's commands to the run's directory.
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    sandbox += ["--ro-bind", str(hermes_venv), str(hermes_venv), "--bind", str(run_directory), str(run_directory)]
    sandbox += ["--cap-drop", "ALL", "--unshare-pid", "--die-with-parent"]
    return [*sandbox, *build_hermes_command(hermes_venv, prompt)], environment


def check_result(task: Task, workspace: Path, answer: str) -> bool:
    try:
        return task.check(workspace, answer)
    except OSError, ValueError:
        return False


def print_summary(results: list[TaskResult]) -> None:
    print("\n| Agent | Passed | Timeouts | Total time | Median time |\n|---|---|---|---|---|")
    for agent in dict.fromkeys(result.agent for result in results):
        outcomes = [result.outcome for result in results if result.agent == agent]
        durations = [result.seconds for result in results if result.agent == agent]
        print(
            f"| {agent} | {outcomes.count('passed')} of {len(outcomes)} | {outcomes.count('timeout')} "
            f"| {sum(durations):,.0f} s | {median(durations):,.0f} s |"
        )


if __name__ == "__main__":
    main()
