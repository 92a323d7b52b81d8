"""SIGKILL during a workload. Acknowledged steps must persist, every step must be atomic, and a rerun must finish."""

import random
import shutil
import signal
import time
from collections import Counter

from faults import crash_recovery
from faults.board_recovery import BoardWorkload
from faults.checkpoint_recovery import CheckpointCreationWorkload, CheckpointRestoreWorkload
from faults.child_processes import VECTOR_SEARCH_CONFIG, ChildProcess, make_model_config, write_files
from support.fake_model_server import FakeModelServer

from scholiast import Expert

WORKLOADS = {
    "study": crash_recovery.IngestionWorkload,
    "study with vectors": crash_recovery.VectorIngestionWorkload,
    "chat": crash_recovery.ChatWorkload,
    "approval": crash_recovery.ApprovalWorkload,
    "import": crash_recovery.ImportWorkload,
    "backup": crash_recovery.BackupWorkload,
    "board": BoardWorkload,
    "checkpoint creation": CheckpointCreationWorkload,
    "checkpoint restore": CheckpointRestoreWorkload,
}


def run_kill_trials(workload_name, database, kill_count, seed, directory):
    """Kill the workload at random times, until `kill_count` kills have interrupted it.

    Return the number of kills by the number of acknowledged steps. "late" counts those after the last step.
    """
    workload = WORKLOADS[workload_name](directory)
    generator = random.Random(f"{workload_name} {seed}")
    kill_counts = Counter()
    snapshot_directory = directory / "snapshot"
    home = workload.mutable_directory / "home"
    with database.patch_environment(), FakeModelServer() as server:
        server.default = workload.create_model_response
        write_files(home, {"config.toml": workload.config + make_model_config(server)})
        with Expert.open(home=home) as expert:
            workload.set_up(expert)
        shutil.copytree(workload.mutable_directory, snapshot_directory, symlinks=True)
        database.save_snapshot()
        final_state, duration = _run_uninterrupted(workload, home)
        while kill_counts.total() - kill_counts["late"] < kill_count:
            shutil.rmtree(workload.mutable_directory)
            shutil.copytree(snapshot_directory, workload.mutable_directory, symlinks=True)
            database.restore_snapshot()
            child = ChildProcess(_run_workload, workload, home)
            assert next(iter(child)) == "started"
            delay = generator.uniform(0, duration)
            time.sleep(delay)
            child.kill()
            acknowledged = list(child)
            status = child.wait()
            database.wait_for_disconnection()
            if "finished" in acknowledged:
                kill_counts["late"] += 1
                duration = (duration + delay) / 2
                continue
            assert status == -signal.SIGKILL
            kill_counts[len(acknowledged)] += 1
            _assert_recovers(workload, home, acknowledged, final_state)
        assert all(map(_has_result_for_every_call, server.requests))
    return kill_counts


def _run_workload(send, workload, home):
    with Expert.open(home=home) as expert:
        if workload.config == VECTOR_SEARCH_CONFIG:
            expert.services.encoders.embedder.embed_texts(["Loading the encoder is start-up."])
        send("started")
        for acknowledgement in workload.run_steps(expert):
            send(acknowledgement)
        send("finished")


def _run_uninterrupted(workload, home):
    """Return the final state of `workload`, and its duration in seconds."""
    child = ChildProcess(_run_workload, workload, home)
    message_times = [time.monotonic() for _ in child]
    assert child.wait() == 0
    with Expert.open(home=home) as expert:
        return workload.get_state(expert), message_times[-1] - message_times[0]


def _assert_recovers(workload, home, acknowledged, final_state):
    with Expert.open(home=home) as expert:
        crash_recovery.assert_consistent(expert)
        workload.assert_valid_after_kill(expert, acknowledged, final_state)
        list(workload.run_steps(expert))
        state = workload.get_state(expert)
        assert state == final_state, (state, final_state)
        crash_recovery.assert_consistent(expert)


def _has_result_for_every_call(request):
    """A provider rejects a history in which a tool call has no result."""
    call_ids = [call["id"] for message in request["messages"] for call in message.get("tool_calls", ())]
    return call_ids == [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"]
