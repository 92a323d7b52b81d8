"""Reads from a long-lived `Expert` while other threads and processes write."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from scholiast import Expert

pytestmark = pytest.mark.slow

ENZYME_DOCUMENTS = {
    "enzymes.md": "# Enzymes\n\nAn enzyme is a protein that acts. It needs the cytosol. See [[Catalysis]].\n",
    "amylase.md": "Amylase is an enzyme found in saliva. Amylase requires a protein.\n",
    "cells.md": "A protein is a chain of amino acids.\n\nThe inner fluid is called the cytosol.\n",
}
CONFLICTING_DOCUMENTS = {
    "a.md": "The Kestrel Bridge is a footbridge that opened in 1932.\n",
    "b.md": "The Kestrel Bridge is a footbridge that opened in 1936.\n",
}


@contextmanager
def pause_ingestion(directory):
    """Ingest `directory` in another thread, paused after the text is stored and before the concepts are extracted."""
    paused_event = threading.Event()
    resume_event = threading.Event()

    def pause_at_embedding(progress):
        if progress.stage == "Embedding":
            paused_event.set()
            resume_event.wait(60)

    with Expert.open(on_progress=pause_at_embedding) as other_expert, ThreadPoolExecutor() as pool:
        ingestion = pool.submit(other_expert.study, directory)
        try:
            assert paused_event.wait(60)
            yield
        finally:
            resume_event.set()
        ingestion.result()


def test_cached_concept_graph_reflects_changes_by_another_process(expert, write_files, run_cli):
    def list_concept_names():
        return {concept.name.lower() for concept in expert.concepts.list()}

    expert.study(write_files(ENZYME_DOCUMENTS))
    assert {"amylase", "cytosol"} <= list_concept_names()
    run_cli("concepts", "merge", "cytosol", "protein")
    assert "cytosol" not in list_concept_names()
    run_cli("study", write_files({"lipase.md": "Lipase is an enzyme.\n"}))
    assert "lipase" in list_concept_names()
    with Expert.open() as other_expert:
        other_expert.sources.remove("amylase.md")
    assert "amylase" not in list_concept_names()


@pytest.mark.postgres
def test_readers_leave_concept_extraction_to_a_running_ingestion(expert, write_files, directory):
    expert.study(write_files(ENZYME_DOCUMENTS))
    initial_map = expert.concepts.map("enzyme")
    (directory / "amylase.md").unlink()
    write_files({"lipase.md": "Lipase is an enzyme.\n"})
    with pause_ingestion(directory):
        assert expert.concepts.map("enzyme").centre == initial_map.centre
        assert expert.concepts.show("enzyme").narrower == []
        assert expert.concepts.list(search="lipase") == []
        assert expert.search("lipase", rerank=False)[0].source.endswith("lipase.md")
    assert [relation.subject for relation in expert.concepts.show("enzyme").narrower] == ["Lipase"]


@pytest.mark.parametrize("writer", ["thread", "process"])
def test_many_threads_read_one_expert_during_an_ingestion(expert, write_files, run_cli, writer):
    expert.study(write_files(ENZYME_DOCUMENTS | CONFLICTING_DOCUMENTS))
    expert.memory.add("The owner likes tea.")
    [dispute] = expert.disputes.list()
    stop_event = threading.Event()
    with Expert.open() as shared_expert, ThreadPoolExecutor(20) as pool:
        checks = [
            lambda: shared_expert.search("amylase in saliva")[0].source.endswith("amylase.md"),
            lambda: shared_expert.search("amylase in saliva", rerank=False)[0].source.endswith("amylase.md"),
            lambda: "saliva" in shared_expert.ask("Where is amylase found?").text,
            lambda: "Amylase" in [node.name for node in shared_expert.concepts.map("enzyme").nodes],
            lambda: "protein" in shared_expert.concepts.show("enzyme").definition.quote,
            lambda: dispute in shared_expert.disputes.list(),
            lambda: len(shared_expert.journey.list(search="tea")) == 1,
        ]

        def repeat_check(check):
            assert check()
            while not stop_event.wait(0.1):
                assert check()

        readers = [pool.submit(repeat_check, checks[index % len(checks)]) for index in range(20)]
        try:
            for color in ("red", "green"):
                files = {f"{number}.md": f"Gadget{number} is a {color} tool.\n" for number in range(10)}
                directory = write_files(files)
                if writer == "thread":
                    shared_expert.study(directory)
                else:
                    run_cli("study", directory)
        finally:
            stop_event.set()
        for reader in readers:
            reader.result()
        assert "green" in shared_expert.concepts.show("Gadget3").definition.quote
        assert "green" in shared_expert.search("Gadget3")[0].text
