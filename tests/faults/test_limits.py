import pytest
from faults.limits import LIMIT_CASES, run_limit_case


@pytest.mark.slow
@pytest.mark.parametrize("case_name", LIMIT_CASES)
def test_input_over_a_limit_is_rejected_within_bounded_memory_and_time(case_name, tmp_path):
    _, _, expected_message = LIMIT_CASES[case_name]
    assert run_limit_case(case_name, tmp_path) == expected_message
