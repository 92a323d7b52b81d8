import json

import pytest
from hypothesis import given, strategies as st
from support.model_responses import make_tool_call

from scholiast.agent.citation_hints import may_cite
from scholiast.jobs.definition import Job
from scholiast.knowledge.citations.cited_sentences import find_cited_sentences

GUIDE = "# Printer\n\nThe fuse is rated at 5 amperes. Do not open the rear door while printing.\n"
INVENTED_QUOTE = '"The toner lasts for ten years" (ghost.md).'
CITATION_FORMS = [
    "The fuse is red (guide.md).",
    "The fuse is red. [docs/guide.md, page 2]",
    "The fuse is red ([the guide](guide.md)).",
    "According to `guide.md`, the fuse is red.",
    "guide.md states that the fuse is red.",
    "The fuse is red, see guide.md.",
    "The fuse is red [1].\n\n[1] guide.md",
    "The fuse is red.\n\n**Source:** guide.md",
    "The fuse is red.\n\nSources:\n- guide.md",
    "From guide.md:\n\n> The fuse is red.",
    "> The fuse is red.\n> — guide.md",
    "| Part | Color | Source |\n|---|---|---|\n| fuse | red | guide.md |",
]


@pytest.mark.parametrize("text", CITATION_FORMS)
def test_each_form_of_citation_is_recognized(text):
    [cited] = find_cited_sentences(text, "")
    assert may_cite(text)
    assert "red" in cited.claim
    assert "guide" not in cited.claim
    assert cited.names[0].endswith("guide.md")


@pytest.mark.parametrize(
    "text",
    ["Done.", "I wrote report.md, and it's fine.", 'Set it to "on" (the default).', '["a list of four words"]'],
)
def test_text_without_a_citation_skips_the_check(text):
    assert not may_cite(text)


@given(st.lists(st.sampled_from([*CITATION_FORMS, *'\n\r\xa0 "“”`|>[]()-#', "9\xa0A. "])).map("".join))
def test_cited_sentences_are_ordered_spans_of_the_text(text):
    ends = [cited.sentence.end for cited in find_cited_sentences(text, "[guide.md]")]
    assert ends == sorted(ends)
    assert all(0 < end <= len(text) for end in ends)


def test_a_run_is_checked_against_studied_sources_and_what_it_read(model, expert, write_files):
    directory = write_files({"guide.md": GUIDE, "notes.txt": "The shop opens on Monday.", "unread.md": "Text."})
    expert.study(directory / "guide.md")
    expected_markers = {
        '"The fuse is rated at 5 amperes." (guide.md)': "",
        "The shop opens on Monday (notes.txt).": "",
        "Wrote the summary (summary.md).": "",
        "The fuse is rated at 50 amperes (guide.md).": " [unsupported]",
        '"Open the rear door while printing" (guide.md).': " [unsupported]",
        '"The shop opens on Monday" (guide.md).': " [unsupported]",
        'The manual says "printers never need any maintenance".': " [unsupported]",
        INVENTED_QUOTE: " [unsupported]",
        "The shop is closed (unread.md).": " [not checked]",
    }
    model.queue_responses(
        make_tool_call("read_file", path="notes.txt"),
        make_tool_call("write_file", path="summary.md", content="printers never need any maintenance"),
        "\n\n".join(expected_markers),
    )
    result = expert.run("Summarize.")
    assert result.text.split("\n\n") == [sentence + marker for sentence, marker in expected_markers.items()]
    assert result.citation_checks[0].sources == (str(directory / "guide.md"),)
    assert expert.conversations.show(result.conversation).turns[-1].citation_checks == result.citation_checks


def test_drafts_and_json_are_left_unchanged(model, expert):
    for text in ('Subject: "Your order has been shipped"', json.dumps({"answer": INVENTED_QUOTE})):
        model.queue_responses(text)
        result = expert.run("Draft it.")
        assert (result.text, result.citation_checks) == (text, ())


def test_the_run_command_marks_an_invented_source_and_gives_the_reason(model, run_cli):
    model.queue_responses(INVENTED_QUOTE)
    process = run_cli("run", "How long does the toner last?", "--json")
    assert process.json["text"] == f"{INVENTED_QUOTE} [unsupported]"
    assert process.json["citation_checks"][0]["verdict"] == "unsupported"
    assert "ghost.md is neither a studied source nor a file" in process.stderr


def test_the_text_of_a_job_run_has_the_markers(model, expert):
    expert.jobs.add("report", Job("Write the report.", "1h"))
    model.queue_responses(INVENTED_QUOTE)
    assert expert.jobs.run("report").text == f"{INVENTED_QUOTE} [unsupported]"
