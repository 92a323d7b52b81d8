import pytest
from faults import resource_failures

pytestmark = pytest.mark.slow


def test_a_full_disk_is_reported_and_work_resumes_once_space_is_free(tmp_path):
    outcome_counts = resource_failures.inject_full_disk([80], tmp_path)
    assert outcome_counts.total() == 3
    assert outcome_counts["done"] < 3


def test_a_read_only_home_is_reported_and_stays_consistent(tmp_path):
    if not resource_failures.can_mount():
        pytest.skip("there are no user namespaces to mount in")
    assert resource_failures.inject_read_only_home(tmp_path) == {"refused": 5}


def test_a_corrupt_index_is_rebuilt_and_changes_no_result(tmp_path):
    corruption_counts = resource_failures.inject_index_corruption(20, 0, tmp_path)
    assert len(corruption_counts) == 2 * len(resource_failures.CORRUPTIONS)


def test_open_experts_survive_a_postgresql_restart(tmp_path):
    assert resource_failures.inject_postgres_restarts(1, tmp_path)["acknowledged"] >= 2


def test_a_model_server_failure_affects_only_one_turn(tmp_path):
    outcomes = resource_failures.inject_model_failures("compatible", tmp_path)
    for name in ("stalls before the reply", "stalls during the reply"):
        _, reason = outcomes[name]
        assert "limit of time" in reason
    for name in ("truncated stream", "HTML page", "deep nesting", "huge token count"):
        status, _ = outcomes[name]
        assert status == "failed", name
