"""The Ask page's thread is stored for each person."""

import pytest

from scholiast import Expert
from scholiast.core.identity import Person, act_as

NO_ENCODERS = {"search.embedder": "", "search.reranker": ""}
SECRET = "ghp_" + "a1B2c3" * 6


@pytest.mark.postgres
def test_a_thread_is_paged_redacted_private_and_kept_after_reopening(write_files):
    questions = ["What is celadon?", f"Who uses {SECRET}?", "Is password=hunter2Xq9z valid?", "Why \0 and \ud800?"]
    with Expert.open(settings=NO_ENCODERS) as expert:
        expert.study(write_files({"glazes.md": "Celadon is a green glaze."}))
        entries = [expert.answer_thread.add_entry(question, expert.ask(question)) for question in questions]
    with Expert.open(settings=NO_ENCODERS) as expert:
        assert expert.answer_thread.list_entries(2, before=entries[2].id) == entries[:2]
        assert entries[0].answer == expert.ask(questions[0])
        assert SECRET not in str(entries)
        assert "hunter2Xq9z" not in str(entries)
        with act_as(Person("Maren", "reader")):
            assert expert.answer_thread.list_entries() == []
            expert.answer_thread.clear_entries()
        assert len(expert.answer_thread.list_entries()) == 4
