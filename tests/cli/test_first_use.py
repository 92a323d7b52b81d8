"""What a new user is told after a mistyped name."""

import pytest


@pytest.mark.parametrize("command", ["ask", "search"])
def test_an_empty_expert_is_named_with_the_next_step(run_cli, command):
    message = run_cli("-e", "postgers", command, "port").stderr
    assert "The expert postgers has no sources. Add some with: scholiast -e postgers study" in message
