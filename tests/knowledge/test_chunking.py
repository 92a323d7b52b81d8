from hypothesis import given, strategies as st

from scholiast.documents.registry import read_document
from scholiast.knowledge.chunking import split_into_passages

MARKDOWN_FRAGMENTS = [
    "# Head\n",
    "## Sub\n",
    "\n",
    "- item\n",
    "```\n",
    "| a | b |\n|---|---|\n",
    "文字。" * 300,
    "x" * 3000,
    "A sentence goes here. " * 60,
    "Ends so:\n",
    "> quoted\n",
]


def split_markdown(markdown):
    return list(split_into_passages(read_document(markdown.encode(), ".md")))


def test_passages_have_their_heading_path():
    passages = split_markdown("# Guide\n\nHello.\n\n## Setup\n\n### Linux\n\nUse apt.\n\n## Use\n\nRun it.\n")
    assert [(passage.heading, passage.text) for passage in passages] == [
        ("Guide", "Hello."),
        ("Guide > Setup > Linux", "Use apt."),
        ("Guide > Use", "Run it."),
    ]


def test_heading_without_a_body_becomes_a_passage():
    passages = split_markdown("# Call the plumber\n# Pay rent\n\nBy Friday.")
    assert [passage.text for passage in passages] == ["# Call the plumber", "By Friday."]


def test_code_block_stays_whole_and_with_its_introduction():
    code_with_introduction = "Run this:\n\n```sh\n" + "make all\n\n" * 50 + "```"
    paragraphs = ["Some background here. " * 40, code_with_introduction, "An afterword follows. " * 40]
    passages = split_markdown("\n\n".join(paragraphs))
    assert len(passages) > 1
    assert any(code_with_introduction in passage.text for passage in passages)


def test_long_table_is_split_between_rows_and_later_passages_have_the_header():
    rows = [f"| glaze {number} | cone {number} |" for number in range(300)]
    passages = split_markdown("\n".join(["| name | heat |", "|---|---|", *rows]))
    lines = [line for passage in passages for line in passage.text.splitlines()]
    assert lines[2:] == rows
    assert passages[0].columns == ""
    assert {passage.columns for passage in passages[1:]} == {"| name | heat |"}


@given(st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=14))
def test_passages_are_exact_ordered_bounded_and_cover_all_text(fragments):
    document = read_document("".join(fragments).encode(), ".md")
    covered_offsets = set()
    previous_end = 0
    for passage in split_into_passages(document):
        end = passage.start + len(passage.text)
        assert previous_end <= passage.start
        assert 0 < len(passage.text) <= 2000
        assert document.text[passage.start : end] == passage.text
        covered_offsets.update(range(passage.start, end))
        previous_end = end
    for block in document.blocks:
        if block.kind != "heading":
            missing_offsets = set(range(block.start, block.end)) - covered_offsets
            assert all(document.text[offset].isspace() for offset in missing_offsets)
