"""Time `export`, `backup`, `restore` and the purges on large experts, with the first `ask` after each change.

python benchmarks/administration.py --system LABEL EXECUTABLE HOME [--system ...] [--only TEXT] [--repeat N]

Create each HOME with the `large_expert.py` of its release. The systems take turns, each on a copy of its home, and each
command is a new process. A cell has the least wall time, CPU time and peak memory over the repetitions.
"""

import argparse
import json
import os
import re
import resource
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from timing import measure_process

ASK_COMMAND = "ask 'What carries a load in cold weather?' --quotes"
# The commands by their labels, in the groups that `--only` selects. They run in this order.
STEPS_BY_GROUP = {
    "export": {"export": "export book"},
    "backup and restore": {
        "backup": "backup large.zip",
        "restore": "-e copy restore large.zip",
        "ask after restore": f"-e copy {ASK_COMMAND}",
        "restore --replace": "-e copy restore large.zip --replace",
    },
    "memory purge": {"memory purge": "memory purge {memory} --yes", "ask after memory purge": ASK_COMMAND},
    "skills purge": {"skills purge": "skills purge {skill} --yes"},
    "conversations purge": {"conversations purge": "conversations purge {conversation} --yes"},
    "sources purge": {"sources purge": "sources purge volume-7.md --yes", "ask after sources purge": ASK_COMMAND},
}
# By placeholder: the command that lists its values, and the JSON key that has them.
PLACEHOLDER_QUERIES = {"memory": ("memory", "id"), "skill": ("skills", "name"), "conversation": ("conversations", "id")}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_memory_mib: float


@dataclass(frozen=True)
class Installation:
    executable: str
    directory: Path  # the working directory, which contains the copy of the home

    def run_command(self, command: str) -> tuple[Cost, str]:
        """Run `command`, and return its cost and its output."""
        env = {"SCHOLIAST_HOME": str(self.directory / "home"), "SCHOLIAST_EXPERT": "large"}
        start_cpu_seconds = get_child_cpu_seconds()
        result = measure_process(self.executable, *shlex.split(command), env=env, cwd=self.directory)
        return Cost(result.seconds, get_child_cpu_seconds() - start_cpu_seconds, result.peak_memory_mib), result.stdout

    def expand_placeholders(self, command: str) -> str:
        for placeholder, (list_command, key) in PLACEHOLDER_QUERIES.items():
            if f"{{{placeholder}}}" in command:
                _, output = self.run_command(f"{list_command} --json")
                command = command.replace(f"{{{placeholder}}}", json.loads(output)[0][key])
        return command


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_steps(executable: str, home: Path, steps: dict[str, str]) -> dict[str, Cost]:
    """Return the cost of each of `steps` on a copy of `home`, and that of an `ask` before them."""
    with tempfile.TemporaryDirectory() as temp_name:
        installation = Installation(executable, Path(temp_name))
        shutil.copytree(home, installation.directory / "home")
        installation.run_command(ASK_COMMAND)  # applies any migration, and updates the indexes
        os.sync()  # otherwise the first fsync would also wait for the copy
        all_steps = {"ask": ASK_COMMAND} | steps
        return {
            label: installation.run_command(installation.expand_placeholders(command))[0]
            for label, command in all_steps.items()
        }


def format_costs(costs: list[Cost]) -> str:
    least = Cost(*map(min, zip(*costs, strict=True)))
    return f"{least.seconds:.2f} s (CPU {least.cpu_seconds:.2f} s), {least.peak_memory_mib:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", nargs=3, action="append", required=True, metavar=("LABEL", "EXECUTABLE", "HOME"))
    parser.add_argument("--only", default="", help=f"a regular expression for these: {', '.join(STEPS_BY_GROUP)}")
    parser.add_argument("--repeat", type=int, default=1)
    arguments = parser.parse_args()
    steps = {
        label: command
        for group, group_steps in STEPS_BY_GROUP.items()
        if re.search(arguments.only, group)
        for label, command in group_steps.items()
    }
    costs: defaultdict[str, defaultdict[str, list[Cost]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(arguments.repeat):
        for system_label, executable, home in arguments.system:
            for label, cost in measure_steps(str(Path(executable).absolute()), Path(home), steps).items():
                costs[label][system_label].append(cost)
                print(f"{system_label}: {label}: {format_costs([cost])}", file=sys.stderr)
    print(f"| command | {' | '.join(system_label for system_label, _, _ in arguments.system)} |")
    print("|---" * (len(arguments.system) + 1) + "|")
    for label, costs_by_system in costs.items():
        print(f"| {label} | {' | '.join(map(format_costs, costs_by_system.values()))} |")


if __name__ == "__main__":
    main()
