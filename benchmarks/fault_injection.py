"""Run the fault injection tests of `tests/faults/` with many more iterations.

python benchmarks/fault_injection.py [kills] [postgres-kills] [writers] [outages] [limits] [fuzz]
    [--scale X] [--seed N] [--only SCENARIO ...]

A violated invariant stops the run, except that fuzzing lists its failures.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tests_path  # noqa: F401
from faults import concurrent_writes, fuzzing, limits, resource_failures
from faults.child_processes import PRELOADED_MODULES, ChildProcess
from faults.databases import PostgresTrialDatabase, SqliteTrialDatabase
from faults.gateway_recovery import run_gateway_kill_trials
from faults.kill_trials import run_kill_trials
from support.postgres_server import PostgresServer

KILL_COUNTS = {
    "study": 130,
    "study with vectors": 15,
    "chat": 110,
    "approval": 100,
    "import": 110,
    "backup": 35,
    "board": 100,
    "checkpoint creation": 100,
    "checkpoint restore": 100,
}
GATEWAY_KILL_COUNTS = {"telegram": 60, "slack": 30, "discord": 30, "email": 30}

# Maps a name to a function that runs the scenario in a temporary directory and returns a printable result.
Scenarios = dict[str, Callable[[Path], object]]


def scale_count(count: int, scale: float) -> int:
    return max(round(count * scale), 1)


def run_on_sqlite(run_trials: Callable[..., object], *arguments: object) -> object:
    return run_trials(SqliteTrialDatabase(), *arguments)


def run_on_postgres(run_trials: Callable[..., object], *arguments: object) -> object:
    with PostgresServer() as server:
        return run_trials(PostgresTrialDatabase(server), *arguments)


def create_crash_scenarios(run_on_database: Callable[..., object], scale: float, seed: int) -> Scenarios:
    """A kill after the work has ended is counted as late, and is retried."""
    scenarios: Scenarios = {}
    for name, count in KILL_COUNTS.items():
        scenarios[name] = partial(run_on_database, partial(run_kill_trials, name), scale_count(count, scale), seed)
    for name, count in GATEWAY_KILL_COUNTS.items():
        run_trials = partial(run_gateway_kill_trials, name)
        scenarios[name] = partial(run_on_database, run_trials, scale_count(count, scale), seed)
    return scenarios


def create_concurrent_write_scenarios(scale: float, seed: int) -> Scenarios:
    return {"eight processes": partial(concurrent_writes.run_concurrent_writers, 8, scale_count(20, scale))}


def run_model_failures(provider: str, directory: Path) -> dict[str, str]:
    results = resource_failures.inject_model_failures(provider, directory)
    return {failure_name: status for failure_name, (status, _) in results.items()}


def create_outage_scenarios(scale: float, seed: int) -> Scenarios:
    free_space_step = max(240 // scale_count(20, scale), 1)
    scenarios: Scenarios = {"full disk": partial(resource_failures.inject_full_disk, range(0, 240, free_space_step))}
    if resource_failures.can_mount():
        scenarios["read-only home"] = resource_failures.inject_read_only_home
    scenarios["corrupt index"] = partial(resource_failures.inject_index_corruption, scale_count(300, scale), seed)
    scenarios["PostgreSQL"] = partial(resource_failures.inject_postgres_restarts, scale_count(6, scale))
    for provider in ("compatible", "anthropic"):
        scenarios[f"model, {provider}"] = partial(run_model_failures, provider)
    return scenarios


def create_limit_scenarios(scale: float, seed: int) -> Scenarios:
    return {name: partial(limits.run_limit_case, name) for name in limits.LIMIT_CASES}


def run_fuzzer(target: str, scale: float, seed: int, directory: Path) -> str:
    mutation_count = scale_count(500 if "hermes" in target else 3000, scale)
    long_input_count = scale_count(20, scale)
    failures = ChildProcess(
        fuzzing.fuzz_target, target, seed, mutation_count, long_input_count, directory
    ).collect_messages()
    summary = f"{mutation_count:,} mutated inputs, {long_input_count} long inputs, {len(failures)} failures"
    return "\n    ".join([summary, *failures])


def create_fuzz_scenarios(scale: float, seed: int) -> Scenarios:
    return {target: partial(run_fuzzer, target, scale, seed) for target in fuzzing.FUZZ_TARGETS}


SCENARIO_FACTORIES = {
    "kills": partial(create_crash_scenarios, run_on_sqlite),
    "postgres-kills": partial(create_crash_scenarios, run_on_postgres),
    "writers": create_concurrent_write_scenarios,
    "outages": create_outage_scenarios,
    "limits": create_limit_scenarios,
    "fuzz": create_fuzz_scenarios,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SCENARIO_FACTORIES))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="SCENARIO", help="Run only the scenarios with these names.")
    arguments = parser.parse_args()
    # Otherwise each kill could land in an import, and each restart would repeat it.
    adapter_modules = [f"scholiast.gateway.adapters.{name}" for name in GATEWAY_KILL_COUNTS]
    driver_modules = ["scholiast.store.postgres", "sqlalchemy.dialects.postgresql.psycopg"]
    PRELOADED_MODULES[:0] = ["__main__", "scholiast.gateway.service", *adapter_modules, *driver_modules]
    for suite in arguments.suites:
        scenarios = SCENARIO_FACTORIES[suite](arguments.scale, arguments.seed)
        for name, run_scenario in scenarios.items():
            if arguments.only and name not in arguments.only:
                continue
            with TemporaryDirectory() as temp_name:
                start_time = time.monotonic()
                result = run_scenario(Path(temp_name))
            print(f"{suite}, {name} ({time.monotonic() - start_time:.1f} s): {result}", flush=True)


if __name__ == "__main__":
    main()
