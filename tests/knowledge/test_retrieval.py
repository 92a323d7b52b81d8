from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from scholiast import Expert

TEXTS_BY_QUERY = {
    "NOTE: check": "NOTE: check the valve first.",
    ".npmrc": "Put the registry in .npmrc before installing.",
    "src/main.py": "The entry point is src/main.py for now.",
    "it's": "Leave early if it's raining.",
    "40%": "Disk use fell by 40% overnight.",
    "dry-run": "Pass dry-run to rehearse.",
    "C++": "The engine is written in C++ throughout.",
    "AND": "Join two conditions with AND in the filter.",
    "->>": "Use ->> to get a field as text.",
    "服务": "先重启nginx服务再说",
    "nginx": "先重启nginx服务再说",
    "サーバー": "毎晩サーバーを再起動します",
    "서버": "매일 서버를 재시작합니다",
    "ข้าว": "ฉันกินข้าวทุกวัน",
    "сервер": "Перезапустите Сервер вечером.",
    "किताब": "यह किताब नई है",
    "cafe": "Meet at the café.",
}
DISTRACTOR_TEXTS = ["Plan C is to run 40 dry miles.", "The main src of note is a py check.", "Salt and pepper and oil."]


@pytest.fixture(scope="module")
def notes_expert(tmp_path_factory):
    directory = tmp_path_factory.mktemp("notes")
    for index, text in enumerate(sorted({*TEXTS_BY_QUERY.values(), *DISTRACTOR_TEXTS})):
        (directory / f"n{index}.txt").write_text(text, encoding="utf-8")
    with Expert.open("notes", tmp_path_factory.mktemp("home")) as expert:
        expert.study(directory)
        yield expert


def list_file_names(hits):
    return [Path(hit.source).name for hit in hits]


@pytest.mark.parametrize("query", TEXTS_BY_QUERY)
def test_exact_match_ranks_first(notes_expert, query):
    assert notes_expert.search(query)[0].text == TEXTS_BY_QUERY[query]


def test_semantic_match_needs_no_shared_term(notes_expert):
    assert notes_expert.search("wet weather")[0].text == TEXTS_BY_QUERY["it's"]


@pytest.mark.slow
@given(st.text(st.characters(), max_size=40) | st.text("\"'()[]{}:*^~\\/+-!&| ANDOR", max_size=12))
def test_any_text_is_a_valid_query(notes_expert, query):
    scores = [hit.score for hit in notes_expert.search(query, limit=3)]
    assert len(scores) <= 3
    assert scores == sorted(scores, reverse=True)


@pytest.mark.slow
def test_very_long_query_is_accepted(notes_expert):
    assert notes_expert.search("valve " * 100_000)[0].text == TEXTS_BY_QUERY["NOTE: check"]


@pytest.mark.slow
@pytest.mark.postgres
@pytest.mark.parametrize(
    "reference",
    ["Odile Marchetti", "[this person](people/p7.md#bio)", "[[p7|this person]]"],
    ids=["name", "link", "wiki"],
)
def test_reference_expansion_finds_a_passage_that_the_query_does_not_mention(expert, write_files, reference):
    files = {
        f"p{number}.md": f"# Project {number}\n\nThe lead of project {number} lives in town {number}."
        for number in range(10, 40)
    }
    files["heron.md"] = f"# Project Heron\n\nProject Heron is led by {reference}."
    files["people/p7.md"] = "# Odile Marchetti\n\nShe has a flat in Ghent."
    expert.study(write_files(files))
    hits = expert.search("Where does the lead of Project Heron live?", limit=2)
    assert list_file_names(hits) == ["heron.md", "p7.md"]


@pytest.mark.slow
def test_file_is_found_by_its_path(expert, write_files):
    expert.study(write_files({"src/main.py": "def start():\n    pass\n", "src/util.py": "def stop():\n    pass\n"}))
    assert list_file_names(expert.search("src/main.py"))[0] == "main.py"


@pytest.mark.slow
def test_comparison_query_ignores_the_word_difference(expert, write_files):
    relevant_text = "A snapshot shares its blocks with the volume, while a clone copies them all."
    distractor_text = "The difference between two clocks is called the skew."
    expert.study(write_files({"kinds.md": f"# Copies\n\n{relevant_text}", "clocks.md": f"# Time\n\n{distractor_text}"}))
    top_hit, *other_hits = expert.search("difference between snapshot and clone", rerank=False)
    assert top_hit.text == relevant_text
    assert all(hit.score < 0.1 for hit in other_hits)


@pytest.mark.slow
def test_search_without_reranking_equals_search_without_a_reranker(expert, write_files):
    files = {
        "enzymes.md": "# Enzymes\n\nAn enzyme is a protein that acts. It needs the cytosol. See [[Catalysis]].\n",
        "amylase.md": "Amylase is an enzyme found in saliva. Amylase requires a protein.\n",
        "cells.md": "A protein is a chain of amino acids.\n\nThe inner fluid is called the cytosol.\n",
    }
    expert.study(write_files(files))
    with Expert.open(settings={"search.reranker": ""}) as expert_without_reranker:
        expected_hits = expert_without_reranker.search("saliva")
    assert expert.search("saliva", rerank=False) == expected_hits
    assert expert.search("saliva") != expected_hits
