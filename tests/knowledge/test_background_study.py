import json
from contextlib import contextmanager, suppress

import pytest
from support.polling import wait_until

from scholiast import Expert
from scholiast.core.errors import MisuseError
from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import Home
from scholiast.store.expert_lock import ExpertInUseError, acquire_exclusive_lock

FILES = {
    "firing.md": "The kiln is fired to 1,240 degrees.",
    "cooling.md": "The kiln cools for twelve hours before it is opened.",
    "cleaning.md": "The kiln shelves are scraped after each firing.",
    "glaze.md": "Glaze is stirred for five minutes.",
}
ANSWERABLE_QUESTION = "How long does the kiln cool?"
UNANSWERABLE_QUESTION = "What is the price of porcelain?"


def store_without_embedding(*sources, name=None):
    def interrupt_embedding(progress):
        if progress.stage == "Embedding":
            raise KeyboardInterrupt

    with Expert.open(name, on_progress=interrupt_embedding) as expert, pytest.raises(KeyboardInterrupt):
        expert.study(*sources)


@contextmanager
def hold_embedding_lock(home):
    """Keep a background process from embedding, as another embedding process would."""
    with acquire_file_lock(Home(home).get_expert_directory("default"), ".embedding", wait=True):
        yield


@pytest.fixture
def unembedded_expert(expert, write_files):
    store_without_embedding(write_files(FILES))
    return expert


@pytest.mark.postgres
def test_queries_are_marked_as_degraded_and_store_no_vector(unembedded_expert):
    expert = unembedded_expert
    answer = expert.ask(ANSWERABLE_QUESTION)
    assert "twelve hours" in answer.citations[0].quote
    for result in (answer, expert.search("kiln"), expert.search("kiln", rerank=False), expert.verify("Glaze is red.")):
        [warning] = result.degraded
        assert "4 of 4 passages are not embedded yet (0% done). Embedding has stopped." in warning
    assert expert.get_embedding_status().pending == 4
    assert any("4 of 4" in result.detail and not result.ok for result in expert.doctor())
    assert expert.study().embedded == 4
    assert expert.ask(ANSWERABLE_QUESTION).degraded == ()


def test_ranking_does_not_depend_on_which_passages_are_embedded(write_files):
    directory = write_files(FILES)
    rankings = []
    for name in ("firing", "cooling"):
        with Expert.open(name) as expert:
            expert.study(directory / f"{name}.md")
            store_without_embedding(directory, name=name)
            hits = expert.search("kiln temperature")
            rankings.append({hit.source: hit.score for hit in hits})
    assert len(rankings[0]) == 3
    assert rankings[0] == pytest.approx(rankings[1], abs=0.001)


def test_new_passage_is_found_in_a_mostly_embedded_index(expert, write_files):
    expert.study(write_files(FILES | {f"{number}.md": f"Shelf {number} holds the bowls." for number in range(8)}))
    store_without_embedding(write_files({"new.md": "The kiln is inspected in March."}))
    assert "March" in expert.search("When is the kiln inspected?")[0].text
    assert any("1,240" in hit.text for hit in expert.search("oven temperature", limit=3))


def test_degraded_unknown_is_not_firm_and_is_no_gap(unembedded_expert):
    expert = unembedded_expert
    answer = expert.ask(UNANSWERABLE_QUESTION)
    assert answer.status == "unknown"
    assert "the sources may still have one" in answer.text
    assert expert.answer_thread.add_entry(UNANSWERABLE_QUESTION, answer).outcome == "unsure"
    assert expert.plan.show(revise=False).gaps == ()
    expert.study()
    expert.ask(UNANSWERABLE_QUESTION)
    assert [gap.text for gap in expert.plan.show(revise=False).gaps] == [UNANSWERABLE_QUESTION]


def test_degraded_unknown_does_not_close_a_gap(expert, write_files):
    expert.study(write_files(FILES))
    expert.ask(UNANSWERABLE_QUESTION)
    expert.plan.show(revise=False)
    store_without_embedding(write_files({"new.md": "Oil the hinge."}))
    expert.ask(UNANSWERABLE_QUESTION)
    assert [gap.text for gap in expert.plan.show(revise=False).gaps] == [UNANSWERABLE_QUESTION]


def test_exam_embeds_the_backlog_first(unembedded_expert, tmp_path):
    exam_path = tmp_path / "exam.jsonl"
    exam_path.write_text(json.dumps({"question": ANSWERABLE_QUESTION, "answer": "twelve hours"}))
    assert unembedded_expert.exam.run_exam(exam_path).score == 1
    assert unembedded_expert.get_embedding_status().pending == 0


def test_small_backlog_is_embedded_before_returning(expert, write_files):
    report = expert.study(write_files(FILES), background="auto")
    assert (report.embedded, report.pending, report.is_embedding) == (4, 0, False)
    with pytest.raises(MisuseError, match="background"):
        expert.study(background="later")


def test_one_background_process_embeds_the_text_of_two_studies(expert, write_files, home):
    with hold_embedding_lock(home):
        report = expert.study(write_files(FILES), background=True)
        assert (report.embedded, report.pending, report.is_embedding) == (0, 4, True)
        assert expert.study_upload("new.md", b"Oil the hinge.", background=True).pending == 5
        assert "continues in the background" in expert.ask(ANSWERABLE_QUESTION).degraded[0]
    wait_until(lambda: not expert.services.passage_index.embedding_log.is_process_running())
    assert expert.find_unfinished_study() is None
    assert expert.search("kiln").degraded == ()


def test_removal_ends_the_background_process_and_a_study_resumes(home, run_cli):
    def is_expert_open():
        with suppress(ExpertInUseError), acquire_exclusive_lock(Home(home), "default", timeout=0):
            return False
        return True

    with hold_embedding_lock(home):
        with Expert.open() as expert:
            expert.study_upload("new.md", b"Oil the hinge.", background=True)
        wait_until(is_expert_open)
        with acquire_exclusive_lock(Home(home), "default", timeout=60):
            pass
    with Expert.open() as expert:
        wait_until(lambda: not expert.get_embedding_status().is_running)
        assert "Embedding has stopped: A command to remove" in run_cli("sources").stderr
        assert expert.study().embedded == 1
        assert expert.find_unfinished_study() is None
