"""Time `ask`, `search`, `recall` and `verify` through Python, HTTP, MCP and the command line.

python benchmarks/interfaces.py HOME EXPERT...

The queries are made from each expert's concepts. Each interface gets its own, so none benefits from another's caches.
"""

import argparse
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import tests_path  # noqa: F401
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from support.web_server import start_web_server
from timing import SCHOLIAST_EXECUTABLE, measure_latencies

from scholiast import Expert

CONCEPT_COUNT = 500
SERVER_WARMUP_SECONDS = 5  # the web app fills its caches in the background after it starts


class Operation(NamedTuple):
    name: str
    parameter: str
    template: str  # of the parameter's value
    http_method: str


type OperationRunner = Callable[[Operation, str], object]

OPERATIONS = (
    Operation("ask", "question", "What is {} used for?", "POST"),
    Operation("search", "query", "how to change {}", "GET"),
    Operation("recall", "query", "what did we decide about {}", "GET"),
    Operation("verify", "claim", "{} is enabled by default.", "POST"),
)


@contextmanager
def open_python(expert_name: str) -> Iterator[OperationRunner]:
    with Expert.open(expert_name) as expert:
        yield lambda operation, text: getattr(expert, operation.name)(text)


@contextmanager
def open_http(expert_name: str) -> Iterator[OperationRunner]:
    with start_web_server(expert=expert_name, process_class=subprocess.Popen, stderr=subprocess.DEVNULL) as client:
        time.sleep(SERVER_WARMUP_SECONDS)

        def send_request(operation: Operation, text: str) -> object:
            send = client.get_json if operation.http_method == "GET" else client.post_json
            return send(operation.name, **{operation.parameter: text})

        yield send_request


@contextmanager
def open_mcp(expert_name: str) -> Iterator[OperationRunner]:
    server = StdioServerParameters(command=SCHOLIAST_EXECUTABLE, args=["-e", expert_name, "mcp"], env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def call_tool(operation: Operation, text: str) -> None:
            result = portal.call(client.call_tool, operation.name, {operation.parameter: text})
            if result.is_error:
                raise SystemExit(f"The MCP tool {operation.name} failed: {result.content}")

        yield call_tool


@contextmanager
def open_command_line(expert_name: str) -> Iterator[OperationRunner]:
    yield lambda operation, text: subprocess.run(
        [SCHOLIAST_EXECUTABLE, "-e", expert_name, operation.name, "--", text], check=True, capture_output=True
    )


# The function that opens each interface, and the number of timed calls of each operation.
INTERFACES = {
    "Python": (open_python, 15),
    "HTTP": (open_http, 15),
    "MCP": (open_mcp, 15),
    "Command line": (open_command_line, 5),
}


def measure_expert(expert_name: str) -> None:
    with Expert.open(expert_name, create=False) as expert:
        concept_names = [concept.name for concept in expert.concepts.list(CONCEPT_COUNT)]
    rng = random.Random(0)
    print(f"{expert_name + ', median ms':24}", *(f"{operation.name:>8}" for operation in OPERATIONS))
    for interface_name, (open_interface, call_count) in INTERFACES.items():
        medians = []
        with open_interface(expert_name) as run_operation:
            for operation in OPERATIONS:
                texts = map(operation.template.format, rng.choices(concept_names, k=call_count + 1))
                _, *warm_latencies = measure_latencies(partial(run_operation, operation), texts)
                medians.append(median(warm_latencies) * 1000)
        print(f"{interface_name:24}", *(f"{milliseconds:8.0f}" for milliseconds in medians), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("experts", nargs="+")
    arguments = parser.parse_args()
    os.environ["SCHOLIAST_HOME"] = str(arguments.home)
    for expert_name in arguments.experts:
        measure_expert(expert_name)


if __name__ == "__main__":
    main()
