"""Latency and memory measurement for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SCHOLIAST_EXECUTABLE = str(Path(sys.executable).with_name("scholiast"))


@dataclass(frozen=True)
class ProcessMeasurement:
    seconds: float
    peak_memory_mib: float
    stdout: str


def measure_process(*command: object, env: Mapping[str, str], cwd: Path | None = None) -> ProcessMeasurement:
    """Run `command` with `env` added to the environment, and time it from start to exit.

    GNU time reports the peak memory, because a direct fork of this process would inflate it.
    """
    start_time = time.perf_counter()
    timed_command = ["/usr/bin/time", "-f", "%M", *map(str, command)]
    process = subprocess.run(
        timed_command, env={**os.environ, **env}, cwd=cwd, input="", capture_output=True, text=True
    )
    seconds = time.perf_counter() - start_time
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{process.stdout}{process.stderr}")
    peak_memory_kib = int(process.stderr.split()[-1])
    return ProcessMeasurement(seconds, peak_memory_kib / 1024, process.stdout)


def measure_scholiast(home: Path, *arguments: object) -> ProcessMeasurement:
    """Measure `scholiast ARGUMENTS` as a new process, with `home` as its home directory."""
    return measure_process(SCHOLIAST_EXECUTABLE, *arguments, env={"SCHOLIAST_HOME": str(home)})


def measure_latencies(function: Callable[[Any], object], arguments: Iterable[Any]) -> list[float]:
    """Call `function` on each of `arguments`, and return the duration of each call in seconds."""
    latencies = []
    for argument in arguments:
        start_time = time.perf_counter()
        function(argument)
        latencies.append(time.perf_counter() - start_time)
    return latencies


def format_latencies(latencies: list[float]) -> str:
    """Format the median and 95th percentile of `latencies`, which are in seconds."""
    median_ms, p95_ms = np.percentile(latencies, [50, 95]) * 1000
    return f"median {median_ms:,.1f} ms, p95 {p95_ms:,.1f} ms"
