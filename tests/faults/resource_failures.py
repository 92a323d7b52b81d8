"""Fault injection: a full disk, a read-only home, a corrupt index, a database restart and model server failures."""

import ctypes
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from functools import partial
from itertools import takewhile
from pathlib import Path
from unittest.mock import patch

from faults.child_processes import KEYWORD_SEARCH_CONFIG, VECTOR_SEARCH_CONFIG, ChildProcess, run_command, write_files
from faults.crash_recovery import (
    assert_consistent,
    assert_instructions_consistent,
    export_transcripts,
    list_passages,
    make_document,
)
from support.fake_model_server import FakeError, FakeModelServer, RawResponse
from support.postgres_server import PostgresServer

from scholiast import Expert
from scholiast.core.errors import ScholiastError

_OUTAGE_MESSAGE = "outage"
_FINAL_PASSAGE_COUNT = 63


def can_mount():
    return subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode == 0


def _enter_mount_namespace():
    """Give this process private mounts, which end with it. Return whether that succeeded."""
    user_id = os.getuid()
    group_id = os.getgid()
    if ctypes.CDLL(None).unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS):
        return False
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user_id} 1"), ("gid_map", f"0 {group_id} 1")):
        Path("/proc/self", name).write_text(text)
    return True


def _run_mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True)


def _create_populated_home(directory, config=KEYWORD_SEARCH_CONFIG):
    """Return a home with a source and a memory, and the arguments of three commands that add more."""
    home = write_files(directory / "populated", {"config.toml": config})
    with Expert.open(home=home) as expert:
        expert.study(write_files(directory / "old", {"old.md": make_document("old", "spring")}))
        expert.memory.add("The kiln runs hot.")
    write_files(directory / "new", {f"{index}.md": make_document(index, "autumn") for index in range(20)})
    messages = [{"role": "user", "content": f"Kiln {index}. " * 50} for index in range(20)]
    write_files(directory, {"past.jsonl": json.dumps({"id": "past", "messages": messages})})
    return home, [
        ("study", directory / "new"),
        ("memory", "add", "Clay comes from Devon."),
        ("import", "conversations", directory / "past.jsonl"),
    ]


def _assert_recovers(home, commands, success_flags):
    """Each of `commands` that succeeded has persisted, and the others succeed when they are run again."""
    with Expert.open(home=home) as expert:
        assert_consistent(expert)
        persisted_flags = [
            len(list_passages(expert)) == _FINAL_PASSAGE_COUNT,
            len(expert.memory.list()) == 2,
            bool(export_transcripts(expert)),
        ]
    for arguments, has_succeeded, is_persisted in zip(commands, success_flags, persisted_flags, strict=True):
        if not is_persisted:
            assert not has_succeeded, f"the acknowledged result of {arguments} is lost"
            assert run_command(home, *arguments).status == 0
    with Expert.open(home=home) as expert:
        assert len(list_passages(expert)) == _FINAL_PASSAGE_COUNT
        assert len(expert.memory.list()) == 2
        assert len(export_transcripts(expert)["past"]) == 20


def _limit_free_space(home, free_bytes):
    """Move `home` to a disk with `free_bytes` of free space, and move it back when the command ends."""
    from scholiast.cli.main import scholiast

    if not _enter_mount_namespace():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        max_file_bytes = free_bytes + 4096
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        return
    mount_point = home.with_name("disk")
    mount_point.mkdir(exist_ok=True)
    _run_mount("-t", "tmpfs", "-o", "size=16m", "tmpfs", mount_point)
    os.environ["SCHOLIAST_HOME"] = str(shutil.copytree(home, mount_point / "home"))
    (mount_point / "padding").write_bytes(bytes(shutil.disk_usage(mount_point).free - free_bytes))
    original_main = scholiast.main

    def run_and_copy_back(*arguments, **options):
        try:
            original_main(*arguments, **options)
        finally:
            shutil.rmtree(home)
            shutil.copytree(mount_point / "home", home)

    scholiast.main = run_and_copy_back


def inject_full_disk(free_kibibyte_counts, directory):
    """Run the commands with each amount of free space. Return the number of commands with each outcome."""
    initial_home, commands = _create_populated_home(directory)
    outcome_counts = Counter()
    for free_kibibytes in free_kibibyte_counts:
        home = shutil.copytree(initial_home, directory / f"home{free_kibibytes}")
        success_flags = []
        for arguments in commands:
            result = run_command(home, *arguments, setup=partial(_limit_free_space, home, free_kibibytes << 10))
            success_flags.append(result.status == 0)
            if result.status == 0:
                outcome_counts["done"] += 1
                continue
            result.assert_failed_with("disk is full", "No space left", "disk I/O error", "File too large")
            last_line = result.stderr.strip().rpartition("\n")[2]
            outcome_counts[last_line.rpartition(" cannot be ")[2]] += 1
        _assert_recovers(home, commands, success_flags)
    return outcome_counts


def _mount_read_only(home):
    assert _enter_mount_namespace()
    _run_mount("--bind", "-o", "ro", home, home)


def inject_read_only_home(directory):
    home, commands = _create_populated_home(directory)
    all_commands = [*commands, ("-e", "new", "memory"), ("search", "kiln")]
    for arguments in all_commands:
        result = run_command(home, *arguments, setup=partial(_mount_read_only, home))
        result.assert_failed_with("Read-only", "read-only", "readonly")
    _assert_recovers(home, commands, [False] * len(commands))
    return {"refused": len(all_commands)}


def _flip_random_bit(path, generator):
    offset = generator.randrange(path.stat().st_size)
    with path.open("r+b") as file:
        byte = file.read()[offset]
        file.seek(offset)
        file.write(bytes([byte ^ 1 << generator.randrange(8)]))


def _fill_with_zeros(path, generator):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


CORRUPTIONS = {
    "file deleted": lambda path, generator: path.unlink(),
    "directory deleted": lambda path, generator: shutil.rmtree(path.parent),
    "truncated": lambda path, generator: os.truncate(path, generator.randrange(path.stat().st_size)),
    "zeroed": _fill_with_zeros,
    "bit flipped": _flip_random_bit,
}


def _get_search_results(expert):
    results = [expert.search(query, 100, rerank=False) for query in ("kiln 7 autumn", "pottery oven")]
    return [(sorted((hit.text, round(hit.score, 3)) for hit in hits), hits.degraded) for hits in results]


def _corrupt_indexes(send, trial_count, seed, directory):
    home, _ = _create_populated_home(directory, VECTOR_SEARCH_CONFIG)
    generator = random.Random(seed)
    with Expert.open(home=home) as open_expert:
        open_expert.study(directory / "new")
        expected = _get_search_results(open_expert)
        for trial in range(trial_count):
            corruption_name = list(CORRUPTIONS)[trial % len(CORRUPTIONS)]
            index_name = ("keywords", "vectors")[trial % 2]
            index_files = home.glob(f"experts/*/index/passages/{index_name}*/*")
            path = generator.choice(sorted(path for path in index_files if path.stat().st_size))
            CORRUPTIONS[corruption_name](path, generator)
            send(f"{index_name}, {corruption_name}")
            if trial // 10 % 2:
                with Expert.open(home=home) as new_expert:
                    new_expert.services.encoders = open_expert.services.encoders
                    assert _get_search_results(new_expert) == expected, (corruption_name, path)
            assert _get_search_results(open_expert) == expected, (corruption_name, path)
        write_files(directory / "new", {"more.md": make_document("more", "winter")})
        assert open_expert.study(directory / "new").passages == _FINAL_PASSAGE_COUNT + 3


def inject_index_corruption(trial_count, seed, directory):
    """Corrupt an index file `trial_count` times, and assert that search results do not change.

    In alternating groups of ten trials, the first search is by an expert that was already open, or by a new one.
    """
    return Counter(ChildProcess(_corrupt_indexes, trial_count, seed, directory).collect_messages())


def _add_memories_until_recovered(send, home):
    with Expert.open(home=home) as expert:
        has_failed = False
        for index in range(1_000_000):
            try:
                send(expert.memory.add(f"Shelf s{index} holds bowls.").id)
                if has_failed:
                    return
            except ScholiastError as error:
                assert "cannot be used" in str(error)
                if not has_failed:
                    send(_OUTAGE_MESSAGE)
                has_failed = True
                time.sleep(0.05)


def inject_postgres_restarts(restart_count, directory):
    """Restart the server while one expert writes and another is open and idle. Both must recover by themselves."""
    home = write_files(directory / "team", {"config.toml": KEYWORD_SEARCH_CONFIG})
    acknowledged_ids = set()
    with (
        PostgresServer() as server,
        patch.dict(os.environ, SCHOLIAST_DATABASE_URL=server.create_database()),
        Expert.open(home=home) as idle_expert,
    ):
        idle_expert.study(write_files(directory / "old", {"old.md": make_document("old", "spring")}))
        for index in range(restart_count):
            writer = ChildProcess(_add_memories_until_recovered, home)
            try:
                acknowledged_ids.add(next(iter(writer)))
                server.stop(("immediate", "fast")[index % 2])
                try:
                    run_command(home, "memory").assert_failed_with("cannot be used")
                    acknowledged_ids.update(takewhile(lambda message: message != _OUTAGE_MESSAGE, writer))
                finally:
                    server.start()
                acknowledged_ids.update(writer.collect_messages())
            finally:
                writer.kill()
            assert acknowledged_ids <= {memory.id for memory in idle_expert.memory.list()}
            assert len(idle_expert.search("kiln")) == 3
            assert_instructions_consistent(idle_expert)
    return {"restarts": restart_count, "acknowledged": len(acknowledged_ids)}


def _make_chunk(finish_reason=None, usage=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}], "usage": usage}


def _make_response_with_usage(**usage):
    return RawResponse([_make_chunk("stop", usage, content="A")])


def _reset_connection(request):
    raise ConnectionResetError


def _create_failing_responses():
    never_set = threading.Event()
    invalid_call = {"id": "\ud83d", "function": {"name": "\ud83d\0"}}
    return {
        "stalls before the reply": RawResponse([never_set]),
        "stalls during the reply": RawResponse([_make_chunk(content="Half"), never_set]),
        "connection reset": _reset_connection,
        "truncated stream": RawResponse([_make_chunk(content="Half")]),
        "truncated event": RawResponse(['data: {"choices": [{"del']),
        "HTML page": RawResponse(["<html>Sign in</html>"], "text/html"),
        "empty body": RawResponse([], "application/json"),
        "JSON array": RawResponse(["data: [1]\n\n"]),
        "deep nesting": RawResponse([f"data: {'[' * 100_000}\n\n"]),
        "deeply nested error": FakeError(400, "[" * 100_000),
        "infinite token count": _make_response_with_usage(prompt_tokens=float("inf")),
        "huge token count": _make_response_with_usage(prompt_tokens=10**30),
        "negative token count": _make_response_with_usage(prompt_tokens=-(10**9), completion_tokens=-5),
        "infinite cost": _make_response_with_usage(prompt_tokens=1, cost=float("inf")),
        "lone surrogate": RawResponse([_make_chunk("stop", content="A\ud83d", reasoning_content="\ud83d")]),
        "invalid tool call": RawResponse([_make_chunk("tool_calls", tool_calls=[invalid_call])]),
        "Retry-After is NaN": FakeError(429, headers={"Retry-After": "nan"}),
    }


def _converse_with_failing_model(send, provider, directory):
    from scholiast.models import retries

    retries.INITIAL_BACKOFF_SECONDS = 0.001
    with FakeModelServer() as server:
        settings = {
            "model.name": f"{provider}:scripted",
            "model.base_url": server.url.removesuffix("/v1") if provider == "anthropic" else server.url,
            "model.api_key": "none",
            "learning.reflect": False,
            "agent.max_steps": 2,
        }
        home = write_files(directory / provider, {"config.toml": KEYWORD_SEARCH_CONFIG})
        with Expert.open(home=home, settings=settings) as expert:
            server.default = "Well."
            conversation_id = expert.run("Hello", directory).conversation
            for name, response in _create_failing_responses().items():
                server.default = response
                timeout = 0.3 if name.startswith(("stalls", "connection reset")) else 30
                with (
                    Expert.open(home=home, settings=settings | {"agent.max_seconds": timeout}) as timed_expert,
                    timed_expert.converse(directory, conversation_id) as conversation,
                ):
                    result = conversation.run("Go on")
                assert result.reason or result.status == "done", name
                assert 0 <= result.usage.input_tokens < 1e9, name
                assert 0 <= (result.usage.cost or 0) < 1e9, name
                server.default = "Well."
                with expert.converse(directory, conversation_id) as conversation:
                    assert conversation.run("And now?").text == "Well.", name
                send((name, (result.status, result.reason)))
            assert expert.usage()
            assert export_transcripts(expert)[conversation_id][-1] == "Well."


def inject_model_failures(provider, directory):
    """Return the status and reason of a turn for each failure. The next turn of the conversation must succeed."""
    return dict(ChildProcess(_converse_with_failing_model, provider, directory).collect_messages())
