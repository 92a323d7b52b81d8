import re

import pytest
from support.document_factories import make_pdf
from support.fake_model_server import FakeError

from scholiast import ScholiastError

pytestmark = pytest.mark.slow

FUSE_SENTENCE = "The printer's fuse is rated at 5 amperes."
QUESTION = "What is the printer's fuse rated at?"


@pytest.fixture(autouse=True)
def ingest_manual(model, expert, write_files):
    pages = [f"{topic} is covered here." for topic in ("Ink", "Paper", "Glue", "Wire", "Felt", "Tape")]
    pages.append(f"{FUSE_SENTENCE} It is blue.")
    reset_guide = "# Reset\n\nTo reset the scanner, run:\n\n```sh\nscanctl reset argv[1]\n```\n"
    expert.study(write_files({"manual.pdf": make_pdf(pages), "reset.md": reset_guide}))


def test_page_number_comes_from_the_database_and_unknown_evidence_number_is_unsupported(model, expert):
    model.queue_responses("The fuse is rated at 5 amperes (page 2) [1]. It was made in Ulm [99].")
    answer = expert.ask(QUESTION)
    assert answer.text == "The fuse is rated at 5 amperes. [1] It was made in Ulm. [unsupported]"
    assert [(citation.page, citation.quote) for citation in answer.citations] == [(7, FUSE_SENTENCE)]
    assert answer.status == "answered"
    assert answer.unsupported == ("It was made in Ulm.",)


@pytest.mark.parametrize(
    "reply_text",
    [
        "The fuse is rated at 15 amperes [1].",
        "The fuse is not rated at 5 amperes [1].",
        "Penguins migrate across glaciers in winter. [1]",
        "The fuse is rated at 5 amperes.",
        "The fuse is rated at 5 amperes [2].",
    ],
)
def test_reply_without_a_supported_sentence_is_unknown(model, expert, reply_text):
    model.queue_responses(reply_text)
    answer = expert.ask(QUESTION)
    assert answer.status == "unknown"
    assert answer.citations == ()
    assert answer.text.endswith("[unsupported]")


def test_code_block_shares_the_citation_marker_of_its_introduction(model, expert):
    model.queue_responses("To reset the scanner, run this [1]:\n\n```sh\nscanctl reset argv[1]\n```")
    answer = expert.ask("How do I reset the scanner?")
    assert answer.unsupported == ()
    assert "argv[1]\n```" in answer.text
    assert any("scanctl reset" in citation.quote for citation in answer.citations)


def test_follow_up_searches_add_evidence_and_are_limited(model, expert):
    model.queue_responses("SEARCH: scanner reset", "UNKNOWN")
    assert expert.ask("Ink, paper, glue, wire, felt, tape?").status == "unknown"
    assert ["scanctl" in request["messages"][-1]["content"] for request in model.requests] == [False, True]
    model.default = "SEARCH: more"
    assert expert.ask(QUESTION).status == "unknown"
    assert len(model.requests) == 5


def test_model_failure_raises_and_quotes_flag_needs_no_model(model, expert, run_cli):
    model.default = FakeError(401)
    with pytest.raises(ScholiastError):
        expert.ask(QUESTION)
    assert FUSE_SENTENCE in run_cli("ask", QUESTION, "--quotes").stdout
    assert len(model.requests) == 1


def get_user_prompt(request):
    return request["messages"][-1]["content"]


def find_evidence_number(request, text):
    return re.findall(r"(?m)^\[(\d+)\] ", get_user_prompt(request).partition(text)[0])[-1]


def test_one_reply_runs_several_searches(model, expert):
    model.queue_responses("SEARCH: scanner reset\n- SEARCH: fuse amperes", "UNKNOWN")
    expert.ask("Ink, paper, glue, wire, felt, tape?")
    assert get_user_prompt(model.requests[1]).count("Already searched: ") == 2
    assert "scanctl" in get_user_prompt(model.requests[1])


@pytest.mark.parametrize("directive", ["READ: {}", "NEXT: [{}]", 'READ: {} "Section 7.2"', "READ: Section 7.2"])
def test_model_reads_a_section_and_cites_it(model, expert, write_files, directive):
    guide = "# 7. Upkeep\n\nInk, paper, glue, wire, felt and tape wear out.\n\n## 7.2. Otters\n\nOtters eat urchins.\n"
    expert.study(write_files({"upkeep.md": guide}))
    model.queue_responses(
        lambda request: directive.format(find_evidence_number(request, "wear out")) + "\nREAD: 99\nREAD: 1 Nowhere",
        lambda request: f"Otters eat urchins [{find_evidence_number(request, 'Otters eat')}].",
    )
    answer = expert.ask("Ink, paper, glue, wire, felt, tape?")
    assert ["urchins" in get_user_prompt(request) for request in model.requests] == [False, True]
    assert get_user_prompt(model.requests[1]).count("gave nothing") == 2
    assert [citation.quote for citation in answer.citations] == ["Otters eat urchins."]


@pytest.mark.parametrize("separator", ["\n", " "])
def test_partial_answer_names_the_unanswered_part(model, expert, separator):
    model.queue_responses(f"The fuse is rated at 5 amperes [1].{separator}MISSING: Who sells the scanner?")
    answer = expert.ask(f"{QUESTION} Who sells the scanner?")
    assert "scanctl" in get_user_prompt(model.requests[0])
    assert (answer.status, answer.unsupported, answer.unanswered_parts) == ("answered", (), ("Who sells the scanner?",))
    assert answer.notes == ("I don't know the answer to this part: Who sells the scanner?",)
    assert answer.text.endswith(answer.notes[0])


def test_unknown_answer_names_the_missing_terms(model, expert):
    model.queue_responses("UNKNOWN")
    answer = expert.ask("What is the printer's toner_level?")
    assert (answer.status, answer.missing_terms) == ("unknown", ("toner_level",))
    assert answer.text.endswith('No source mentions "toner_level".')
