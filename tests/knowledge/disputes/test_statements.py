"""Disputes between single statements: notes beside a manual, versions of a fact, and a missing model."""

import tarfile
from pathlib import Path

import pytest

from scholiast import Expert

pytestmark = pytest.mark.slow

MANUAL = (
    "# Memory settings\n\n## sort_memory (integer)\n\n"
    "Sets the amount of memory that a sort uses before it writes to disk. The default value is 4MB.\n\n"
    "## Backups\n\nThe dump tool does not block other users of the database (readers or writers).\n"
)
DEFAULT_NOTE = "sort_memory is 16MB out of the box."
LOCAL_NOTE = "On our reporting server we set sort_memory to 64MB."
LOCKING_NOTE = "Writers are locked out of the database for as long as the dump tool runs."


@pytest.fixture
def without_model(write_config):
    write_config('[search]\nentailment_model = ""\n')


def list_quotes(disputes):
    return {side.quote for dispute in disputes for side in dispute.sides}


def test_paraphrased_notes_conflict_with_a_later_manual_but_a_local_setting_does_not(expert, write_files):
    expert.study(write_files({"a.txt": DEFAULT_NOTE, "b.txt": LOCAL_NOTE, "c.txt": LOCKING_NOTE}))
    expert.disputes.list()
    filler = "".join(f"## Glaze {index}\n\nStir it.\n\n" for index in range(200))
    expert.study(write_files({"manual.md": MANUAL + filler}))
    assert list_quotes(expert.disputes.list()) & {DEFAULT_NOTE, LOCAL_NOTE, LOCKING_NOTE} == {
        DEFAULT_NOTE,
        LOCKING_NOTE,
    }


def test_cross_references_are_not_values(expert, write_files):
    retention_notes = ["Under Section 2.1, logs are kept for 30 days.", "Under Section 4.3, logs are kept for 14 days."]
    first_text = f"See Section 5.7 for more information about the types of privilege.\n\n{retention_notes[0]}"
    second_text = f"See Section 9.26 for more information.\n\n{retention_notes[1]}"
    expert.study(write_files({"first.txt": first_text, "second.txt": second_text}))
    assert list_quotes(expert.disputes.list()) == set(retention_notes)


def test_differing_values_are_disputed_without_the_model_and_rechecked_with_it(
    without_model, write_files, write_config
):
    with Expert.open() as expert:
        expert.study(write_files({"manual.md": MANUAL, "note.txt": LOCAL_NOTE}))
        answer = expert.ask("default sort_memory")
        assert answer.status == "disputed"
        assert "4MB." in answer.text
        assert "64MB" in answer.text
        assert "disabled" in expert.disputes.list().not_checked[0]
    write_config("")
    with Expert.open() as expert:
        disputes = expert.disputes.list()
        assert (disputes, disputes.not_checked) == ([], ())


def test_command_does_not_report_no_disputes_without_the_model(without_model, write_files, run_cli):
    with Expert.open() as expert:
        expert.study(write_files({"manual.md": MANUAL, "note.txt": LOCKING_NOTE}))
    output = run_cli("disputes").stderr
    assert "not checked" in output
    assert "No open disputes" not in output


@pytest.mark.postgres
def test_versions_of_a_fact_are_one_dispute_with_the_newest_value(without_model, write_files):
    def study_versions(numbers):
        text = "# Limits\n\nAn upload may have {} files. A session lasts {} minutes.\n"
        expert.study(write_files({f"limits-v{number}.md": text.format(number + 10, number + 50) for number in numbers}))

    with Expert.open() as expert:
        for numbers in (range(1, 3), range(3, 13)):
            study_versions(numbers)
            disputes = expert.disputes.list()
        assert [len(dispute.versions) for dispute in disputes] == [10, 10]
        assert {"An upload may have 22 files.", "A session lasts 62 minutes."} < list_quotes(disputes)
        assert "62 minutes" in expert.ask("How long does a session last?").text

        expert.sources.remove("limits-v12.md")
        disputes = expert.disputes.list()
        assert len(disputes) == 2
        assert "A session lasts 61 minutes." in list_quotes(disputes)


def test_resolution_applies_to_its_statement_alone(without_model, write_files):
    text = "The nightly backup is kept for {} days. The support desk opens at {}:00.\n"
    with Expert.open() as expert:
        directory = write_files({"policy.md": text.format(30, 9), "runbook.md": text.format(14, 8)})
        expert.study(directory)
        for dispute in expert.disputes.list():
            [number] = [n for n, side in enumerate(dispute.sides, 1) if side.quote.endswith(("30 days.", "8:00."))]
            expert.disputes.keep(dispute.id, number)
        assert "14" not in expert.ask("How long is the nightly backup kept?").text
        assert "9:00" not in expert.ask("When does the support desk open?").text

        query = "backup and support desk"
        notes = expert.services.knowledge.describe_disputes(query, expert.search(query))
        kept_quotes = {note.text.split('"')[1] for note in notes if note.text.startswith("The owner kept")}
        assert kept_quotes == {"The nightly backup is kept for 30 days.", "The support desk opens at 8:00."}


def test_released_resolution_survives_a_new_scan_and_a_move(without_model, home, write_files):
    with tarfile.open(Path(__file__).parents[2] / "store/homes/0011.tar.xz") as archive:
        archive.extractall(home, filter="tar")
    with Expert.open() as expert:
        [released] = expert.disputes.list("all")
        assert released.state == "scoped"
        files = {f"{index}.md": f"Stack the shelves. {side.quote}" for index, side in enumerate(released.sides)}
        expert.sources.remove(*(side.source for side in released.sides))
        expert.study(write_files(files))
        [moved] = expert.disputes.list("all")
    assert (moved.id, moved.state) == (released.id, "scoped")
    assert [side.quote for side in moved.sides] == [side.quote for side in released.sides]
