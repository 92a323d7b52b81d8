"""The interactive review, on a pseudo-terminal."""

import pytest
from support.pseudo_terminal import press_key

pytestmark = pytest.mark.slow


def test_a_second_press_does_not_approve_the_next_proposal(expert, spawn_cli):
    expert.teach.learn_from_note("Pots dry for two days")
    expert.teach.learn_from_note("The van leaves on Friday")
    terminal = spawn_cli("review")
    terminal.expect_exact("[a]ccept")
    press_key(terminal, "a")
    terminal.expect_exact("2 of 2")
    press_key(terminal, "a")
    terminal.expect_exact("[a]ccept")
    press_key(terminal, "s")
    terminal.expect_exact("1 proposal waiting")
    assert len(expert.memory.list()) == 1


def test_keeping_only_the_new_memory_fails_if_the_contradicted_one_changed(expert, spawn_cli):
    old_memory = expert.memory.add("Likes green tea")
    expert.teach.learn_from_note("Dislikes green tea")
    terminal = spawn_cli("review")
    terminal.expect_exact("[k]eep only this one")
    expert.memory.edit(old_memory.id, "Likes green tea.")
    press_key(terminal, "k")
    terminal.expect_exact("Conflict")
    assert [memory.text for memory in expert.memory.list()] == ["Likes green tea."]
