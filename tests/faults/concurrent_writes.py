"""Many processes that create one SQLite home and write to it concurrently."""

from contextlib import suppress

from faults.child_processes import KEYWORD_SEARCH_CONFIG, ChildProcess, make_model_config, write_files
from faults.crash_recovery import assert_consistent, export_transcripts, list_passages, make_document
from support.fake_model_server import FakeModelServer
from support.model_responses import make_skill_text

from scholiast import Expert
from scholiast.instructions.errors import ConflictError

_WRITES_PER_ROUND = 6


def run_concurrent_writers(writer_count, round_count, directory):
    """Return the number of writes, and the number of edits that were rejected as conflicts and retried."""
    write_files(directory, {"shared/SKILL.md": make_skill_text("shared", "Steps:")})
    with FakeModelServer() as server:
        server.default = "Done."
        write_files(directory, {"shared-home/config.toml": KEYWORD_SEARCH_CONFIG + make_model_config(server)})
        children = [ChildProcess(_run_writer, directory, index, round_count) for index in range(writer_count)]
        try:
            conflict_counts = dict(message for child in children for message in child.collect_messages())
        finally:
            for child in children:
                child.kill()
    names = sorted(conflict_counts)
    with Expert.open(home=directory / "shared-home") as expert:
        _assert_no_write_lost(expert, names)
    return {"writes": _WRITES_PER_ROUND * len(names), "conflicts": sum(conflict_counts.values())}


def _run_writer(send, directory, writer_index, round_count):
    with Expert.open(home=directory / "shared-home") as expert:
        addition = expert.skills.prepare_add(directory / "shared")
        if addition.changes and addition.changes[0].base is None:
            with suppress(ConflictError):
                expert.skills.apply_changes(addition)
        for round_index in range(round_count):
            name = f"w{writer_index}r{round_index}"
            expert.memory.add(f"Shelf {name} holds bowls.")
            skill_files = {f"skills/{name}/SKILL.md": make_skill_text(name, f"Do {name}.")}
            hermes_home = write_files(directory / f"hermes-{name}", skill_files)
            [proposal] = expert.import_agent("hermes", hermes_home).experts[0].proposals
            expert.review.approve(proposal.id)
            conflict_count = _append_to_shared_skill(expert, f"Step {name}.")
            assert expert.run(f"Turn {name}", directory / "shared").status == "done"
            source_directory = write_files(directory / name, {f"{name}.md": make_document(name, "spring", 1)})
            assert not expert.study(source_directory).failed
            assert len(expert.search(name)) == 1
            send((name, conflict_count))


def _append_to_shared_skill(expert, line):
    """Append `line`, retrying after each conflict. Return the number of conflicts."""
    conflict_count = 0
    while True:
        with suppress(ConflictError):
            skill = expert.skills.show("shared")
            files = {"SKILL.md": f"{skill.files['SKILL.md']}{line}\n"}
            expert.skills.apply_changes(expert.skills.prepare_edit("shared", files, skill.revision), "edit")
            return conflict_count
        conflict_count += 1


def _assert_no_write_lost(expert, names):
    assert_consistent(expert)
    assert sorted(memory.text.split()[1] for memory in expert.memory.list()) == names
    assert sorted(skill.name for skill in expert.skills.list()) == ["shared", *names]
    steps = expert.skills.show("shared").files["SKILL.md"].partition("Steps:\n")[2]
    assert sorted(steps.splitlines()) == sorted(f"Step {name}." for name in names)
    first_and_last_messages = sorted((texts[0], texts[-1]) for texts in export_transcripts(expert).values())
    assert first_and_last_messages == [(f"Turn {name}", "Done.") for name in names]
    assert sorted(file_name.removesuffix(".md") for file_name, _, _ in list_passages(expert)) == names
