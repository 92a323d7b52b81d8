"""Time every command and MCP tool on several experts, such as a small one and one a hundred times larger.

python benchmarks/commands.py HOME... [--only TEXT] [--repeat N]

Create each HOME with `large_expert.py`. The benchmark runs on a copy, with a fake model server that responds at once.
Each command is a new process. Its result is the minimum over the repetitions, each with different names and ids.
"""

import argparse
import asyncio
import json
import math
import os
import random
import re
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path

import tests_path  # noqa: F401
from environment import build_command_environment
from mcp import Client, StdioServerParameters
from support.fake_model_server import FakeModelServer
from support.model_responses import default_model_response, make_skill_text
from timing import SCHOLIAST_EXECUTABLE, measure_process

from scholiast import Expert

# Later commands use what earlier ones create. {index} is the index of the repetition.
COMMAND_TEMPLATES = """
    --help
    study note{index}.md
    study note{index}.md --json
    ask "What does the {concept} use?" --quotes
    feedback right
    feedback passage "What does the {concept} use?" --source {source}
    feedback
    read {source}
    search {concept}
    verify "The {concept} carries a load." --quotes
    sources
    sources show {source}
    sources trust {source}
    sources quality {source} high
    sources due
    sources retract note{index}.md --yes
    sources reinstate note{index}.md
    concepts
    concepts show {concept}
    disputes
    disputes show {dispute}
    disputes dismiss {dispute}
    plan
    plan add "What is a {concept} for?"
    exam exam.csv --quotes
    exam drill 3 --quotes
    exam history
    export book
    run "Service the {concept}."
    checkpoints
    chat
    recall {concept}
    conversations
    conversations show {conversation}
    conversations export -o conversations{index}.jsonl
    import conversations conversations.jsonl
    jobs add job{index} "Check the {concept}." --every 1d
    jobs
    jobs run job{index}
    jobs history job{index}
    board add "Inspect the {concept}."
    board
    worker --once
    usage
    progress
    review list
    review show {proposal}
    review approve {proposal}
    teach --note "The {concept} is oiled weekly."
    memory
    memory add "The {concept} is painted in year {index}."
    memory search {concept}
    memory show {memory}
    memory edit {memory} "The {concept} has moved."
    skills
    skills add skill{index} --yes
    skills show {skill}
    skills history {skill}
    skills stats
    skills disable new{index} --yes
    skills export skills{index}
    journey
    journey --search {concept}
    journey show {history_entry}
    journey blame {skill}
    journey prune
    undo
    audit skill{index}
    experts
    team
    doctor
    backup backup{index}.zip
    -e copy{index} restore backup{index}.zip
    memory purge {memory} --yes
    skills purge {skill} --yes
    conversations purge {conversation} --yes
    sources purge note{index}.md --yes
"""


def load_placeholder_values(home: Path) -> dict[str, list[str]]:
    """Return, for each placeholder of `COMMAND_TEMPLATES`, shuffled names or ids from the expert in `home`."""
    with Expert.open("large", home) as expert:
        placeholder_values = {
            "concept": [concept.name for concept in expert.concepts.list(200)],
            "source": [source.source for source in expert.sources.list(limit=200)],
            "dispute": [dispute.id for dispute in expert.disputes.list(compare=False)],
            "conversation": [conversation.id for conversation in expert.conversations.list(50)],
            "proposal": [
                proposal.id
                for proposal in expert.review.list_summaries()
                if not expert.review.show(proposal.id).conflict
            ],
            "memory": [memory.id for memory in expert.memory.list()],
            "skill": [skill.name for skill in expert.skills.list()],
            "history_entry": [entry.id for entry in expert.journey.list()],
        }
    for values in placeholder_values.values():
        random.shuffle(values)
    return placeholder_values


def write_input_files(workspace: Path, repeat_count: int) -> None:
    for index in range(repeat_count):
        (workspace / f"note{index}.md").write_text(f"# Note {index}\n\nThe harbour closes at {index + 5} o'clock.\n")
        (workspace / f"skill{index}").mkdir()
        (workspace / f"skill{index}/SKILL.md").write_text(make_skill_text(f"new{index}"))
    (workspace / "exam.csv").write_text("question,answer\nWhat is measured daily?,output\nWho inspects it?,engineers\n")
    conversation = {"id": "old", "messages": [{"role": "user", "content": "Hello."}]}
    (workspace / "conversations.jsonl").write_text(json.dumps(conversation))


def expand_template(template: str, placeholder_values: dict[str, list[str]], index: int) -> list[str]:
    """Return the command-line arguments for repetition `index` of `template`."""
    substitutions = {name: values[index % len(values)] for name, values in placeholder_values.items()}
    return shlex.split(template.format(index=index, **substitutions))


async def measure_mcp_tools(env: dict[str, str], concepts: list[str]) -> dict[str, float]:
    """Call each MCP tool on the first four `concepts`, and return the duration of its last call in seconds."""
    server_parameters = StdioServerParameters(command=SCHOLIAST_EXECUTABLE, args=["mcp"], env={**os.environ, **env})
    durations = {}
    async with Client(server_parameters) as client:
        for tool in (await client.list_tools()).tools:
            required_parameters = tool.input_schema.get("required", ())
            for concept in concepts[:4]:
                start_time = time.perf_counter()
                await client.call_tool(tool.name, dict.fromkeys(required_parameters, f"What does the {concept} use?"))
                durations[f"MCP {tool.name}, warm"] = time.perf_counter() - start_time
    return durations


def measure_commands(original_home: Path, filter_pattern: str, repeat_count: int) -> dict[str, float]:
    """Return the duration in seconds of each command that matches `filter_pattern`, or NaN if it fails."""
    with tempfile.TemporaryDirectory() as temp_name, FakeModelServer() as server:
        server.default = default_model_response
        home = shutil.copytree(original_home, Path(temp_name, "home"))
        workspace = Path(temp_name, "work")
        workspace.mkdir()
        write_input_files(workspace, repeat_count)
        placeholder_values = load_placeholder_values(home)
        env = build_command_environment(home, server.url) | {"SCHOLIAST_EXPERT": "large"}
        templates = [line.strip() for line in COMMAND_TEMPLATES.strip().splitlines() if re.search(filter_pattern, line)]
        durations = {}
        for template in templates:
            latencies = []
            try:
                for index in range(repeat_count):
                    arguments = expand_template(template, placeholder_values, index)
                    latencies.append(measure_process(SCHOLIAST_EXECUTABLE, *arguments, env=env, cwd=workspace).seconds)
            except SystemExit as error:
                latencies = [math.nan]
                print(error, file=sys.stderr)
            durations[template] = min(latencies)
            print(f"{durations[template]:6.2f} {template}", file=sys.stderr)
        if re.search(filter_pattern, "MCP"):
            durations |= asyncio.run(measure_mcp_tools(env, placeholder_values["concept"]))
        return durations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path, nargs="+")
    parser.add_argument("--only", default="", help="a regular expression for the commands to time")
    parser.add_argument("--repeat", type=int, default=2)
    arguments = parser.parse_args()
    columns = [measure_commands(home, arguments.only, arguments.repeat) for home in arguments.homes]
    for command in columns[0]:
        cells = " | ".join(f"{column[command]:.2f}" for column in columns)
        print(f"| {command} | {cells} |")


if __name__ == "__main__":
    main()
