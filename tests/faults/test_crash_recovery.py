import pytest
from faults.concurrent_writes import run_concurrent_writers
from faults.databases import PostgresTrialDatabase, SqliteTrialDatabase
from faults.gateway_recovery import run_gateway_kill_trials
from faults.kill_trials import WORKLOADS, run_kill_trials

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("workload_name", [name for name in WORKLOADS if name != "board"])  # see the next test
def test_a_kill_loses_nothing_acknowledged_and_a_rerun_finishes_the_work(workload_name, tmp_path):
    kill_count = 3 if workload_name in ("study", "chat", "approval", "import") else 1
    kill_counts = run_kill_trials(workload_name, SqliteTrialDatabase(), kill_count, 0, tmp_path)
    assert kill_counts.total() - kill_counts["late"] == kill_count


def test_a_kill_loses_no_board_task_on_postgresql(postgres, tmp_path):
    kill_counts = run_kill_trials("board", PostgresTrialDatabase(postgres), 1, 0, tmp_path)
    assert kill_counts.total() - kill_counts["late"] == 1


def test_a_killed_gateway_answers_each_message_once_and_in_order(tmp_path):
    assert run_gateway_kill_trials("slack", SqliteTrialDatabase(), 1, 0, tmp_path)["kills"] == 1


def test_eight_processes_write_to_one_home_and_lose_no_update(tmp_path):
    assert run_concurrent_writers(8, 1, tmp_path)["writes"] == 48
