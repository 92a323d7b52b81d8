"""A decision that was made on a stale view is refused, in Python and on the command line."""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import pexpect
import pytest
from support.model_responses import make_skill_text

from scholiast import Expert, ScholiastError

pytestmark = pytest.mark.slow


@pytest.fixture
def as_other_person(monkeypatch):
    @contextmanager
    def switch_person():
        with monkeypatch.context() as patch:
            patch.setenv("SCHOLIAST_PERSON", "Otto")
            yield

    return switch_person


def list_texts(expert):
    return [memory.text for memory in expert.memory.list()]


@pytest.mark.postgres
def test_keeping_both_sides_concurrently_leaves_one_memory(expert):
    memories = [expert.memory.add("Likes green tea"), expert.memory.add("Dislikes green tea")]
    barrier = Barrier(2)

    def keep_memory(memory):
        with Expert.open() as own_expert:
            barrier.wait()
            try:
                own_expert.memory.keep(memory.id, [side.revision for side in memories])
            except ScholiastError:
                return None
            return memory.text

    with ThreadPoolExecutor(2) as pool:
        kept_texts = [text for text in pool.map(keep_memory, memories) if text]
    assert len(kept_texts) == 1
    assert list_texts(expert) == kept_texts


def test_a_refusal_names_the_change_the_person_and_the_current_revision(expert, as_other_person, run_cli):
    shown = expert.memory.add("Pots dry for two days")
    assert shown.revision in run_cli("memory").stdout
    with as_other_person():
        current = expert.memory.edit(shown.id, "Pots dry for a week", shown.revision)
    error = run_cli("memory", "remove", shown.id, "--revision", shown.revision, status=1).stderr
    for expected in ("Pots dry for a week", "by Otto", f"retry with revision {current.revision}"):
        assert expected in error
    run_cli("memory", "remove", shown.id, "--revision", current.revision)
    assert list_texts(expert) == []


@pytest.mark.postgres
def test_a_call_without_a_revision_does_not_overwrite_another_persons_change(
    expert, add_skill, as_other_person, write_files
):
    memory = expert.memory.add("Likes green tea")
    contradicting_memory = expert.memory.add("Dislikes green tea")
    add_skill(expert)
    first_revision = expert.skills.show("publish").revision
    with as_other_person():
        expert.memory.edit(memory.id, "Likes green tea.")
        add_skill(expert, make_skill_text(body="Otto's steps."))
    files = {"SKILL.md": make_skill_text(body="Stale steps.")}
    history = expert.journey.list()
    for apply_change in (
        lambda: expert.memory.edit(memory.id, "Likes coffee"),
        lambda: expert.memory.remove(memory.id),
        lambda: expert.memory.keep(contradicting_memory.id),
        lambda: expert.skills.prepare_edit("publish", files),
        lambda: expert.skills.restore("publish", first_revision),
        expert.journey.undo,
    ):
        with pytest.raises(ScholiastError, match=r"Conflict.*by Otto"):
            apply_change()
    assert "by Otto" in expert.skills.add(write_files(files)).failed[0].reason
    assert expert.journey.list() == history


def test_a_call_without_a_revision_may_follow_the_callers_own_change(expert, as_other_person):
    with as_other_person():
        memory = expert.memory.add("Pots dry for two days")
    expert.memory.edit(memory.id, "Pots dry for a week")
    expert.memory.edit(memory.id, "Pots dry for a month")
    expert.memory.remove(memory.id)
    expert.journey.undo()
    assert list_texts(expert) == ["Pots dry for a month"]


@pytest.mark.parametrize("change", ["removed", "edited", "added"])
def test_keeping_only_the_new_memory_requires_the_contradictions_that_were_shown(expert, change):
    old = expert.memory.add("Likes green tea")
    [proposal] = expert.teach.learn_from_note("Dislikes green tea").lessons
    [contradicted] = proposal.contradicts
    if change == "removed":
        expert.memory.remove(old.id)
    elif change == "edited":
        expert.memory.edit(old.id, "Likes green tea.")
    else:
        expert.memory.add("Likes green tea")
    expected = list_texts(expert)
    with pytest.raises(ScholiastError, match="Conflict"):
        expert.review.approve(proposal.id, keep="new", shown=[contradicted.memory], revisions=[contradicted.revision])
    assert list_texts(expert) == expected
    assert expert.review.show(proposal.id).state == "pending"


@pytest.mark.postgres
def test_a_rejection_requires_the_state_that_was_shown(expert):
    [proposal] = expert.teach.learn_from_note("Pots dry for two days").lessons
    with pytest.raises(ScholiastError, match="from lead to pending"):
        expert.review.reject(proposal.id, state="lead")
    expert.review.approve(proposal.id)
    with pytest.raises(ScholiastError, match="approved already"):
        expert.review.reject(proposal.id, state="pending")


def test_an_old_history_entry_does_not_discard_later_edits(expert, run_cli):
    memory = expert.memory.add("Pots dry for two days")
    [entry] = expert.journey.list()
    current = expert.memory.edit(memory.id, "Pots dry for a week")
    for arguments in (["undo", entry.id], ["journey", "remove", entry.id], ["journey", "edit", entry.id, "Stale"]):
        assert "Pots dry for a week" in run_cli(*arguments, status=1).stderr
    assert f"current revision is {current.revision}" in run_cli("journey", "show", entry.id).stdout
    run_cli("journey", "remove", entry.id, "--revision", current.revision)
    assert list_texts(expert) == []


def test_a_stale_edit_does_not_enable_a_disabled_skill(expert, add_skill, run_cli):
    add_skill(expert)
    shown = expert.skills.show("publish")
    expert.skills.disable("publish", shown.revision)
    with pytest.raises(ScholiastError, match="no longer active"):
        expert.skills.prepare_edit("publish", {"SKILL.md": make_skill_text(body="Stale.")}, shown.revision)
    assert "already disabled" in run_cli("skills", "disable", "publish").stdout


def test_the_editor_passes_on_the_revision_that_it_showed(expert, tmp_path, monkeypatch):
    memory = expert.memory.add("Pots dry for two days")
    editor = tmp_path / "editor.py"
    editor.write_text("import sys\ninput('Editing')\nopen(sys.argv[1], 'w').write('Pots dry overnight')\n")
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, str(editor)]))
    with pexpect.spawn(sys.executable, ["-m", "scholiast", "memory", "edit", memory.id], encoding="utf-8") as terminal:
        terminal.expect_exact("Editing")
        expert.memory.edit(memory.id, "Pots dry for a week")
        terminal.sendline()
        terminal.expect_exact("Pots dry overnight")
        terminal.expect_exact("Conflict")
    assert list_texts(expert) == ["Pots dry for a week"]
