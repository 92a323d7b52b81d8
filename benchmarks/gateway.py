"""The latency that `scholiast gateway` adds to an instant model, with many concurrent Telegram chats.

The gateway runs as its own process, against loopback servers for Telegram and the model. A latency is the time from
queuing an update until the server receives the reply, so it includes the agent's turn and both client libraries.

    python benchmarks/gateway.py [--chats 50] [--messages 6] [--pauses 5 2]
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import tests_path  # noqa: F401
from support.fake_model_server import FakeModelServer
from support.fake_telegram import FakeTelegram

from scholiast import Expert

PROMPT = "Is the kiln ready?"
REPLY_TEXT = "The kiln is ready."
REPLY_TIMEOUT_SECONDS = 120


def measure_reply(telegram, reply_queues, chat_id):
    """Return the milliseconds until one message in `chat_id` is answered."""
    start_time = time.perf_counter()
    telegram.post_message(chat_id, PROMPT)
    reply = reply_queues[chat_id].get(timeout=REPLY_TIMEOUT_SECONDS)
    assert reply.text.startswith(REPLY_TEXT), reply.text
    return (reply.time - start_time) * 1000


def run_chat(measure, message_count, mean_pause, chat_id):
    generator = random.Random(chat_id)
    latencies = []
    for _ in range(message_count):
        time.sleep(generator.uniform(0, 2 * mean_pause))
        latencies.append(measure(chat_id))
    return latencies


def print_latencies(label, latencies):
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    print(f"{label:44} n={len(latencies):<5} p50 {percentiles[49]:6.0f} ms   p95 {percentiles[94]:6.0f} ms", flush=True)


def measure_workloads(telegram, chat_ids, arguments):
    reply_queues = {chat_id: SimpleQueue() for chat_id in chat_ids}
    telegram.on_send = lambda message: reply_queues[message.chat_id].put(message)
    measure = partial(measure_reply, telegram, reply_queues)
    measure(chat_ids[0])  # waits for the start
    print_latencies("First message of a chat, one at a time", list(map(measure, chat_ids[1:])))
    print_latencies("Later message, one at a time", list(map(measure, chat_ids)))
    with ThreadPoolExecutor(len(chat_ids)) as executor:
        for pause in arguments.pauses:
            chats = executor.map(partial(run_chat, measure, arguments.messages, pause), chat_ids)
            label = f"{len(chat_ids)} chats, {pause:g} s between messages"
            print_latencies(label, [latency for latencies in chats for latency in latencies])
        bursts = [latency for _ in range(3) for latency in executor.map(measure, chat_ids)]
        print_latencies(f"{len(chat_ids)} messages in the same instant", bursts)


def measure_direct_turns(home, workspace, conversation_count):
    """Return the milliseconds of the second turn of each conversation, through the Python API."""
    latencies = []
    with Expert.open(home=home) as expert:
        for _ in range(conversation_count):
            with expert.converse(workspace) as conversation:
                conversation.run(PROMPT)
                start_time = time.perf_counter()
                conversation.run(PROMPT)
                latencies.append((time.perf_counter() - start_time) * 1000)
    return latencies


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chats", type=int, default=50)
    parser.add_argument("--messages", type=int, default=6, help="for each chat")
    parser.add_argument("--pauses", type=float, nargs="*", default=[5, 2], help="mean seconds between messages")
    arguments = parser.parse_args()
    chat_ids = list(range(1, arguments.chats + 1))
    with tempfile.TemporaryDirectory() as directory, FakeTelegram() as telegram, FakeModelServer() as model:
        model.default = REPLY_TEXT
        home, workspace = Path(directory, "home"), Path(directory, "workspace")
        home.mkdir()
        workspace.mkdir()
        model_config = f'[model]\nname = "compatible:scripted"\nbase_url = "{model.url}"\n[learning]\nreflect = false\n'
        (home / "config.toml").write_text(model_config + telegram.format_config(chat_ids, f"owners = {chat_ids}"))
        for name in [name for name in os.environ if name.startswith("SCHOLIAST_")]:
            del os.environ[name]
        print_latencies("A turn with no gateway", measure_direct_turns(home, workspace, arguments.chats))
        command = [sys.executable, "-m", "scholiast", "gateway"]
        with subprocess.Popen(command, cwd=workspace, env=os.environ | {"SCHOLIAST_HOME": str(home)}) as process:
            try:
                measure_workloads(telegram, chat_ids, arguments)
            finally:
                process.terminate()
        times = os.times()
        cpu_milliseconds = (times.children_user + times.children_system) * 1000
        print(f"CPU time per message, with the start: {cpu_milliseconds / len(telegram.sent):.1f} ms")


if __name__ == "__main__":
    main()
