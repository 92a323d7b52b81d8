"""The consent prompt, on a pseudo-terminal."""

import pytest
from support.model_responses import make_tool_call

pytestmark = pytest.mark.slow


def test_the_prompt_offers_three_decisions_and_ignores_earlier_keys(model, spawn_cli, write_config, directory):
    write_config("[grants]\nnetwork = true\n")
    tool_calls = [make_tool_call("terminal", command=f"touch {name}") for name in ("a", "b", "c", "d", "e")]
    model.queue_responses(*tool_calls, "Done.")
    terminal = spawn_cli("run", "Go.")
    terminal.sendline("c")
    for file_name, answer in (("b", "y"), ("c", ""), ("d", "c")):
        terminal.expect_exact(f"│ touch {file_name}")
        terminal.expect_exact("Every later command in this conversation")
        terminal.expect_exact("Allow?")
        terminal.sendline(answer)
    terminal.expect_exact("Done.")
    assert sorted(path.name for path in directory.iterdir()) == ["a", "b", "d", "e"]
