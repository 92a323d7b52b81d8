import pytest
from support.document_factories import make_pdf
from support.model_responses import make_tool_call

from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.knowledge.sections import PAGE_CHARACTERS

BACKUP_SECTION = (
    "## 2.1. Backup\n\nStop the pump.\n\n### Notes\n\nKeep two copies.\n\n### retry_count (integer)\n\nIt is 3."
)
MANUAL = f"# 2. Operation\n\nIntroduction.\n\n{BACKUP_SECTION}\n\n## 2.10. Restore\n\n### Notes\n\nStart the pump.\n"
GUIDE = "# Guide\n\nSee Section 2.1 and [retry_count](manual.md#OPTION-RETRY-COUNT).\n\n## Safety\n\nWear gloves.\n"


@pytest.fixture(autouse=True)
def disable_encoders(write_config):
    write_config('[search]\nembedder = ""\nreranker = ""')


@pytest.fixture
def ingested_expert(model, expert, write_files):
    expert.study(write_files({"manual.md": MANUAL, "guide.md": GUIDE}))
    return expert


def test_section_includes_its_subsections_and_is_exact_stored_text(ingested_expert):
    stored_text = ingested_expert.sources.show("manual.md").text
    for reference in ("BACKUP", "2.1", "Section 2.1", "operation > backup", "2. Operation > 2.1. Backup", "#backup"):
        section = ingested_expert.read_section("manual.md", reference)
        assert section.text == stored_text[section.start : section.end] == BACKUP_SECTION
        assert (section.heading, section.trust, section.next_offset) == ("2. Operation > 2.1. Backup", "trusted", None)


def test_cross_reference_opens_another_source(ingested_expert):
    for source in ("guide.md", None):
        assert ingested_expert.read_section(source, "Section 2.1").text == BACKUP_SECTION
        assert ingested_expert.read_section(source, "manual.md").text == MANUAL.strip()
        for reference in ("manual.md#OPTION-RETRY-COUNT", "retry_count"):
            assert ingested_expert.read_section(source, reference).text == "### retry_count (integer)\n\nIt is 3."


def test_ambiguous_or_unknown_heading_lists_candidates(ingested_expert):
    with pytest.raises(NotFoundError, match=r"(?s)matches 2 sections.*Backup > Notes.*Restore > Notes"):
        ingested_expert.read_section("manual.md", "notes")
    assert ingested_expert.read_section("manual.md", "notes", MANUAL.index("Start")).text == "Start the pump."
    with pytest.raises(NotFoundError, match=r"manual.md\n  2. Operation > 2.10. Restore \("):
        ingested_expert.read_section("manual.md", "restor")
    with pytest.raises(NotFoundError, match="No section matches"):
        ingested_expert.read_section("manual.md", "Safety")  # a heading of a source that it does not link to


def test_invalid_arguments_are_refused(ingested_expert):
    for arguments in ((), ("manual.md", None, -1), ("manual.md", None, 10**6), ("manual.md", "2.1", 10**30), ("\0",)):
        with pytest.raises(MisuseError):
            ingested_expert.read_section(*arguments)


def test_pages_are_bounded_and_cover_the_section(expert, write_files):
    steps = [f"Step {number} turns valve {number} by a quarter." for number in range(400)]
    expert.study(write_files({"long.md": "\n\n".join(["# Steps", *steps, "# Index", "Valves."])}))
    pages = [expert.read_section("long.md", "steps")]
    while pages[-1].next_offset is not None:
        pages.append(expert.read_section("long.md", "steps", pages[-1].next_offset))
    assert max(len(page.text) for page in pages) <= PAGE_CHARACTERS
    assert "\n\n".join(page.text for page in pages) == "\n\n".join(["# Steps", *steps])


def test_text_after_a_hit_has_its_page_number(expert, write_files):
    expert.study(write_files({"book.pdf": make_pdf(["Ink is black.", "Paper is white."])}))
    hit = expert.search("ink")[0]
    following = expert.read_section(hit.source, after=hit.end)
    assert (following.text, following.page) == ("Paper is white.", 2)
    assert expert.read_section(hit.source, after=following.end).text == ""


def test_read_command_prints_text_and_json(ingested_expert, run_cli):
    assert BACKUP_SECTION in run_cli("read", "--section", "Section 2.1").stdout
    assert run_cli("read", "guide.md", "--after", GUIDE.index("Wear"), "--json").json["text"] == "Wear gloves."


def test_agent_tool_continues_from_a_search_result(model, ingested_expert):
    end = MANUAL.index("\n\n### Notes")
    model.queue_responses(
        make_tool_call("knowledge_search", query="stop the pump"),
        make_tool_call("knowledge_read", source="manual.md", after=end),
        "Done.",
    )
    assert ingested_expert.run("Look it up.").tainted_by == ()
    assert f"2.1. Backup, end={end}]" in model.requests[1]["messages"][-1]["content"]
    assert "Keep two copies." in model.requests[2]["messages"][-1]["content"]


@pytest.mark.parametrize("heading", ["Backup", "misspelled"])
def test_untrusted_text_or_candidate_heading_taints_the_conversation(model, ingested_expert, heading):
    location = ingested_expert.sources.trust("manual.md", trusted=False)
    model.queue_responses(make_tool_call("knowledge_read", source="manual.md", section=heading), "Done.")
    assert ingested_expert.run("Read it.").tainted_by == (location,)


def test_appendix_letter_does_not_match_an_option_heading(expert, write_files):
    expert.study(write_files({"tool.md": "# -a\n\nList all.\n\n# Appendix A. Codes\n\nZero is success."}))
    assert expert.read_section("tool.md", "Appendix A").heading == "Appendix A. Codes"
