"""Time `ask` and `search` as new processes, alternating with another installation of Scholiast.

    python benchmarks/startup.py BASELINE_PYTHON SOURCE [--questions 30]

The baseline studies SOURCE, and this version migrates a copy of that home. The questions are about its headings.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from speed import generate_heading_questions
from timing import ProcessMeasurement, format_latencies, measure_process

COMMANDS = (["ask"], ["ask", "--json"], ["search"], ["search", "--quick"])


def measure_command(python: Path, home: Path, *arguments: object) -> ProcessMeasurement:
    """Run the `scholiast` command of the interpreter `python` with `arguments`, in the Scholiast home `home`."""
    return measure_process(python.with_name("scholiast"), *arguments, env={"SCHOLIAST_HOME": str(home)})


def compare_command(installations: dict[str, tuple[Path, Path]], command: list[str], questions: list[str]) -> None:
    """Print the latencies of `command` for each of `installations`, which are pairs of an interpreter and a home."""
    latencies: dict[str, list[float]] = {name: [] for name in installations}
    for python, home in installations.values():
        measure_command(python, home, *command, "A first question, to update the indexes?")
    for question in questions:
        for name, (python, home) in installations.items():
            latencies[name].append(measure_command(python, home, *command, question).seconds)
    summaries = "; ".join(f"{name} {format_latencies(seconds)}" for name, seconds in latencies.items())
    speedup = median(latencies["baseline"]) / median(latencies["current"])
    print(f"{' '.join(command)}: {summaries}; {speedup:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline_python", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--questions", type=int, default=30)
    arguments = parser.parse_args()
    current_python = Path(sys.executable)
    with tempfile.TemporaryDirectory() as directory:
        baseline_home = Path(directory, "baseline")
        current_home = Path(directory, "current")
        measure_command(arguments.baseline_python, baseline_home, "study", arguments.source)
        shutil.copytree(baseline_home, current_home)
        all_questions = generate_heading_questions(current_home)
        stride = max(len(all_questions) // arguments.questions, 1)
        questions = all_questions[::stride][: arguments.questions]
        installations = {
            "baseline": (arguments.baseline_python, baseline_home),
            "current": (current_python, current_home),
        }
        for command in COMMANDS:
            compare_command(installations, command, questions)


if __name__ == "__main__":
    main()
