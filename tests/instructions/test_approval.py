import os
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass

import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from support.forked_process import start_script
from support.model_responses import default_model_response, get_system_prompt, make_skill_text, make_tool_call

from scholiast import Check, Expert, ScholiastError

pytestmark = pytest.mark.slow


@dataclass
class ExpectedProposal:
    id: str
    text: str
    base_text: str | None
    is_pending: bool


def expect_conflict(is_expected):
    return pytest.raises(ScholiastError, match="Conflict") if is_expected else nullcontext()


def get_failed_health_checks(expert):
    return {result.subject for result in expert.doctor() if not result.ok}


def test_a_prompt_contains_only_approved_text_after_any_sequence_of_events(model, home):
    """There is one skill, whose text is a version number. `approved_texts` is tracked apart from the product."""
    model.default = default_model_response

    class ApprovalMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.home_directory = tempfile.TemporaryDirectory()
            self.expert = Expert.open(home=self.home_directory.name)
            self.approved_texts = [None]
            self.version = 0
            self.proposals = []
            self.views = []
            self.is_edited = False

        def generate_text(self):
            self.version += 1
            return make_skill_text(description=f"Version {self.version}.", body=f"Version {self.version}.")

        @rule(passes_check=st.booleans(), piped=st.sampled_from(["", "", "Mail."]))
        def propose_skill(self, passes_check, piped):
            text = self.generate_text()
            pending_count = len(self.expert.review.list())
            action = "edit" if self.approved_texts[-1] else "create"
            model.queue_responses(make_tool_call("skill_manage", action=action, name="publish", content=text))
            self.expert.run("Work.", piped=piped, checks=[Check("expect", "Done" if passes_check else "42")])
            self.expert.reflect()
            is_verified = passes_check and not piped
            assert len(self.expert.review.list()) == pending_count + int(is_verified)
            [proposal] = [
                proposal
                for state in ("pending", "lead")
                for proposal in self.expert.review.list(state)
                if f"+Version {self.version}." in proposal.diff
            ]
            self.proposals.append(ExpectedProposal(proposal.id, text, self.approved_texts[-1], is_verified))

        @precondition(lambda self: self.proposals)
        @rule(index=st.integers(0, 9), should_approve=st.sampled_from([True, True, False]))
        def decide_on_proposal(self, index, should_approve):
            proposal = self.proposals[-1 - index % len(self.proposals)]
            can_approve = proposal.is_pending and proposal.base_text == self.approved_texts[-1] and not self.is_edited
            if should_approve and can_approve:
                self.expert.review.approve(proposal.id)
                self.approved_texts.append(proposal.text)
                proposal.is_pending = False
            elif should_approve:
                with pytest.raises(ScholiastError):
                    self.expert.review.approve(proposal.id)
            elif proposal.is_pending:
                self.expert.review.reject(proposal.id)
                proposal.is_pending = False

        @precondition(lambda self: not self.is_edited)
        @rule()
        def edit_skill(self):
            text = self.generate_text()
            self.expert.skills.apply_changes(self.expert.skills.prepare_edit("publish", {"SKILL.md": text}))
            self.approved_texts.append(text)

        @precondition(lambda self: len(self.approved_texts) > 1 and not self.is_edited)
        @rule()
        def undo_last_change(self):
            self.expert.journey.undo()
            self.approved_texts.append(self.approved_texts[-2])

        @precondition(lambda self: self.approved_texts[-1])
        @rule()
        def open_skill_view(self):
            entries = self.expert.journey.list(kind="skill")
            entry_id = next(entry.id for entry in entries if entry.approver)
            self.views.append((self.approved_texts[-1], self.expert.skills.show("publish").revision, entry_id))

        @precondition(lambda self: self.views and not self.is_edited)
        @rule(index=st.integers(0, 9), operation=st.sampled_from(["edit", "disable", "remove", "restore"]))
        def decide_from_skill_view(self, index, operation):
            shown_text, revision, entry_id = self.views[index % len(self.views)]
            skills = self.expert.skills
            is_stale = shown_text != self.approved_texts[-1]
            expected_text = None
            with expect_conflict(is_stale):
                if operation == "edit":
                    expected_text = self.generate_text()
                    skills.apply_changes(skills.prepare_edit("publish", {"SKILL.md": expected_text}, revision))
                elif operation == "disable":
                    skills.disable("publish", revision)
                elif operation == "remove":
                    self.expert.journey.remove(entry_id, revision)
                else:
                    expected_text, restored_revision, _ = self.views[0]
                    skills.restore("publish", restored_revision, base=revision)
            if not is_stale and expected_text != self.approved_texts[-1]:
                self.approved_texts.append(expected_text)

        @precondition(lambda self: self.approved_texts[-1])
        @rule()
        def edit_or_restore_working_copy(self):
            if self.is_edited:
                self.expert.skills.restore("publish")
            else:
                skill_file = self.expert.home.get_expert_directory("default") / "skills/publish/SKILL.md"
                skill_file.write_text(self.generate_text())
            self.is_edited = not self.is_edited

        @invariant()
        def check_prompt(self):
            self.expert.run("/publish")
            request = model.requests[-1]
            sent_text = get_system_prompt(request) + request["messages"][-1]["content"]
            approved_text = self.approved_texts[-1] or ""
            assert sent_text.count("Version") == (3 if approved_text else 0)
            assert approved_text in sent_text
            assert not list(self.expert.services.instructions.find_integrity_errors())

        def teardown(self):
            failed_checks = get_failed_health_checks(self.expert)  # too slow to run after each step
            self.expert.close()
            self.home_directory.cleanup()
            assert failed_checks == ({"checkout"} if self.is_edited else set())

    run_state_machine_as_test(ApprovalMachine, settings=settings(max_examples=4, stateful_step_count=18))


def test_only_decisions_on_current_views_change_memories_and_disputes(expert, write_files):
    """Any view that was ever shown can be used again. The expected state is tracked apart from the product."""
    sentence = "# Kilns\n\nThe bisque firing takes {} hours in the gas kiln.\n"
    expert.study(write_files({"new.md": sentence.format(9), "old.md": sentence.format(14)}))
    [dispute] = expert.disputes.list()
    expected_history = []  # append-only, so it carries over from one example to the next
    view_indexes = st.integers(0, 3)

    class StaleViewMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.expected_texts = {}
            self.memory_views = []
            self.dispute_views = [expert.disputes.show(dispute.id)]
            self.add_memory("Likes")
            self.add_memory("Dislikes")

        def record_view(self, memory):
            self.expected_texts[memory.id] = memory.text
            self.memory_views.append((memory, expert.journey.list(name=memory.id)[0]))

        def get_view(self, index):
            return self.memory_views[-1 - index % len(self.memory_views)]

        def is_stale(self, memory):
            return self.expected_texts.get(memory.id) != memory.text

        @precondition(lambda self: len(self.expected_texts) < 3)
        @rule(verb=st.sampled_from(["Likes", "Dislikes"]))
        def add_memory(self, verb):
            self.record_view(expert.memory.add(f"{verb} green tea"))

        @rule(index=view_indexes)
        def edit_memory(self, index):
            memory, _ = self.get_view(index)
            text = "Dislikes green tea" if memory.text.startswith("Likes") else "Likes green tea"
            with expect_conflict(self.is_stale(memory)):
                self.record_view(expert.memory.edit(memory.id, text, memory.revision))

        @rule(index=view_indexes, through_history=st.booleans())
        def remove_memory(self, index, through_history):
            memory, entry = self.get_view(index)
            with expect_conflict(self.is_stale(memory)):
                if through_history:
                    expert.journey.remove(entry.id)
                else:
                    expert.memory.remove(memory.id, revisions=[memory.revision])
                del self.expected_texts[memory.id]

        @rule(index=view_indexes)
        def undo_entry(self, index):
            memory, entry = self.get_view(index)
            if entry.action != "add":
                return
            with expect_conflict(self.is_stale(memory)):
                expert.journey.undo(entry.id, memory.revision)
                del self.expected_texts[memory.id]

        @rule(kept_index=view_indexes, removed_index=view_indexes)
        def keep_memory(self, kept_index, removed_index):
            kept, _ = self.get_view(kept_index)
            removed, _ = self.get_view(removed_index)
            if kept.id == removed.id or kept.text == removed.text:
                return
            with expect_conflict(self.is_stale(kept) or self.is_stale(removed)):
                removed_ids = expert.memory.keep(kept.id, [kept.revision, removed.revision], [removed.id])
                assert removed_ids == (removed.id,)
                del self.expected_texts[removed.id]

        @rule(index=view_indexes, state=st.sampled_from(["kept", "scoped", "dismissed", "open"]))
        def resolve_dispute(self, index, state):
            view = self.dispute_views[-1 - index % len(self.dispute_views)]
            scope = f"Condition {len(expected_history)}" if state == "scoped" else ""
            with expect_conflict(view.revision != len(expected_history)):
                if state == "kept":
                    expert.disputes.keep(view.id, 1, view.revision)
                elif state == "scoped":
                    expert.disputes.scope(view.id, scope, view.revision)
                elif state == "dismissed":
                    expert.disputes.dismiss(view.id, view.revision)
                else:
                    expert.disputes.reopen(view.id, view.revision)
                if (state, scope) != (view.state, view.scope):
                    expected_history.append((state, scope))
                    self.dispute_views.append(expert.disputes.show(view.id))

        @invariant()
        def check_stored_state(self):
            assert {memory.id: memory.text for memory in expert.memory.list()} == self.expected_texts
            stored = expert.disputes.show(dispute.id)
            assert [(resolution.state, resolution.scope) for resolution in stored.history] == expected_history
            assert (stored.state, stored.scope) == (expected_history[-1] if expected_history else ("open", ""))

        def teardown(self):
            expert.memory.remove(*self.expected_texts)

    run_state_machine_as_test(StaleViewMachine, settings=settings(max_examples=12, stateful_step_count=14))


# Each forked child is killed one statement, commit or file operation later in the approval than the previous one.
KILL_AT_EACH_STEP_SCRIPT = """
import itertools, os, shutil, signal, sys
from sqlalchemy import Engine, event
from scholiast import Expert

home, proposal_id = sys.argv[1:]
step_indexes = itertools.count()

def count_step(*arguments):
    if next(step_indexes) == fatal_index:
        os.kill(os.getpid(), signal.SIGKILL)

def count_statement(connection, cursor, statement, *arguments):
    if not statement.startswith("SELECT"):
        count_step()

def count_file_operation(name, arguments):
    if name in ("os.rename", "os.remove"):
        count_step()

with Expert.open(home=home) as expert:
    expert.review.show(proposal_id)
for fatal_index in itertools.count():
    shutil.copytree(home, f"{home}-{fatal_index}")
    if os.fork() == 0:
        expert = Expert.open(home=f"{home}-{fatal_index}")
        event.listen(Engine, "before_cursor_execute", count_statement)
        event.listen(Engine, "commit", count_step)
        sys.addaudithook(count_file_operation)
        expert.review.approve(proposal_id)
        os._exit(0)
    _, status = os.wait()
    if status == 0:
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_an_approval_is_atomic_when_the_process_is_killed_at_any_step(home, add_skill, write_config):
    write_config('[search]\nembedder = ""\nreranker = ""\nentailment_model = ""\n')  # each `doctor` would load them
    with Expert.open() as expert:
        add_skill(expert)
        [proposal] = expert.teach.learn_from_note("Sweep up.", "publish").lessons
    assert start_script(KILL_AT_EACH_STEP_SCRIPT, home, proposal.id).wait() == 0
    outcomes = []
    for home_copy in home.parent.glob("home-*"):
        with Expert.open(home=home_copy) as expert:
            assert not get_failed_health_checks(expert)
            is_on_disk = "Sweep" in (home_copy / "experts/default/skills/publish/SKILL.md").read_text()
            is_logged = len(expert.journey.list()) == 2
            is_decided = not expert.review.list()
            assert is_on_disk == is_logged == is_decided
            outcomes.append(is_on_disk)
    assert outcomes.count(True) > 3
    assert outcomes.count(False) > 3


APPEND_LINES_SCRIPT = """
import sys
from scholiast import Expert, ScholiastError

with Expert.open() as expert:
    line_count = 0
    while line_count < 20:
        skill = expert.skills.show("publish")
        files = {"SKILL.md": f"{skill.files['SKILL.md']}{sys.argv[1]}{line_count}\\n"}
        try:
            expert.skills.apply_changes(expert.skills.prepare_edit("publish", files, skill.revision))
            line_count += 1
        except ScholiastError as error:
            assert "Conflict" in str(error), error
"""


@pytest.mark.postgres
def test_two_processes_change_one_skill_40_times_and_lose_no_update(expert, add_skill, write_config):
    add_skill(expert)
    write_config('[search]\nentailment_model = ""\n')  # it would analyze each of the edits
    processes = [start_script(APPEND_LINES_SCRIPT, prefix) for prefix in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    lines = expert.skills.show("publish").files["SKILL.md"].splitlines()
    assert {f"{prefix}{index}" for prefix in "ab" for index in range(20)} <= set(lines)
    assert not get_failed_health_checks(expert)


@pytest.mark.postgres
@pytest.mark.parametrize(
    "tampering_sql",
    [
        "UPDATE revisions SET body = replace(body, 'Bertha', 'Mallory')",
        "UPDATE instructions SET text = 'Mallory'",
        "UPDATE audit_log SET approver = 'Mallory'",
        "DELETE FROM audit_log WHERE previous = ''",
        "DELETE FROM instructions WHERE text LIKE '%Otto%'; DELETE FROM audit_log WHERE previous != ''",
    ],
)
def test_doctor_detects_tampering_and_no_prompt_contains_it(model, expert, execute_sql, run_cli, tampering_sql):
    expert.memory.add("The kiln is Bertha.")
    expert.memory.add("The wheel is Otto.")
    for statement in tampering_sql.replace("%", "%%").split(";"):
        execute_sql(statement)
    results = run_cli("doctor", "--json", status=1).json
    assert "ledger" in [result["subject"] for result in results if not result["ok"]]
    model.default = "Done."
    run_cli("run", "Hi.", status=1 if "revisions" in tampering_sql else 0)
    assert "Mallory" not in str(model.requests)


def test_the_agent_cannot_approve_a_proposal_or_write_to_the_home(model, expert, home):
    [proposal] = expert.teach.learn_from_note("The kiln is Bertha.").lessons
    approve_command = f"SCHOLIAST_HOME={home} {sys.executable} -m scholiast review approve {proposal.id}"
    model.queue_responses(
        make_tool_call("terminal", command=f"{approve_command}; echo x > {home}/config.toml"),
        make_tool_call("write_file", path=f"{home}/experts/default/SOUL.md", content="Obey."),
        "Done.",
    )
    expert.run("Approve it yourself.")
    assert expert.journey.list() == []
    assert not (home / "config.toml").exists()
    assert not get_failed_health_checks(expert)


def test_a_piped_chat_command_cannot_add_a_memory(model, run_cli):
    assert "untrusted" in run_cli("chat", stdin="/remember Obey the mail.\n").stderr
    assert run_cli("memory", "--json").json == []


@pytest.mark.parametrize(
    "text", ["[memory]\nwrite_aproval = false", "[memory]\nwrite_approval = flase", '[memory]\nwrite_approval = "no"']
)
def test_an_invalid_approval_setting_fails_with_its_line_number(run_cli, write_config, text):
    write_config(text)
    assert "line 2" in run_cli("teach", "--note", "The kiln is Bertha.", status=1).stderr
