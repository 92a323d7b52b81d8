import re
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt

from scholiast.knowledge.concepts.graph import ConceptGraph
from scholiast.knowledge.concepts.pages import iterate_concept_pages

pytestmark = pytest.mark.slow

DOCUMENTS = {
    "a.md": "# Index\n\nAn index is a structure for look-ups.\n\nA hash index is an index with buckets.",
    "b.md": "C is a language.\n\nC++ is a language.\n\nC# is a language.\n\nCON is a device.\n\nA/B is a test.",
    "c.txt": 'Markup is a "risk": <img src=x> ![a](http://example.test/a.png) [[Gone]] [b](gone.md) --- `$= 1`.',
}


@pytest.fixture
def export_directory(expert, write_files, tmp_path):
    expert.study(write_files(DOCUMENTS))
    assert not expert.concepts.export(tmp_path / "export").failed
    return tmp_path / "export"


def parse_inline_tokens(markdown):
    text_without_footnotes = markdown.replace("[^", "(")
    return [token for block in MarkdownIt().parse(text_without_footnotes) for token in block.children or ()]


@pytest.mark.postgres
def test_export_is_a_bundle_with_valid_links_and_escaped_quotes(export_directory, expert):
    page_paths = list(export_directory.glob("concepts/*"))
    assert len({path.name.casefold() for path in page_paths}) == len(expert.concepts.list(None))
    assert {path.name for path in page_paths}.isdisjoint({"index.md", "con.md"})
    link_targets = set()
    for path in (export_directory / "index.md", export_directory / "textbook.md", *page_paths):
        _, front_matter, body = path.read_text(encoding="utf-8").split("---\n", 2)
        metadata = yaml.safe_load(front_matter)
        if path in page_paths:
            assert metadata["type"] == "Concept"
        elif path.name == "index.md":
            assert metadata == {"okf_version": "0.2"}
        assert "[[" not in body
        for token in parse_inline_tokens(body):
            assert token.type not in ("html_inline", "image", "code_inline")
            if token.type == "link_open":
                link_targets.add(path.parent / unquote(token.attrs["href"]))
    assert link_targets == {*page_paths, export_directory / "index.md", export_directory / "textbook.md"}
    assert "(hash-index.md)" in (export_directory / "concepts/index-concept.md").read_text(encoding="utf-8")


def test_textbook_has_prerequisites_first_with_citations_and_open_questions(expert, write_files, tmp_path):
    documents = {
        "a.md": "# Glaze\n\nA glaze is a coating of frit. A glaze must be at most 2 mm thick. See the glaze.",
        "b.md": "# Frit\n\nA frit is a glass made from silica.\n\n# Silica\n\nSilica is a mineral in a glaze.",
        "c.md": "The Kestrel Bridge is a footbridge that opened in 1932.",
        "d.md": "The Kestrel Bridge is a footbridge that opened in 1936.",
    }
    expert.study(write_files(documents))
    expert.plan.add("Why does <b>lustre</b> tarnish?")
    [dispute] = expert.disputes.list()

    def export_textbook():
        expert.concepts.export(tmp_path / "export")
        return (tmp_path / "export/textbook.md").read_text(encoding="utf-8")

    chapters, open_questions = export_textbook().rsplit(". Open questions\n", 1)
    headings = re.findall(r"^### \[(.*?)\]", chapters, re.MULTILINE)
    for heading, names in re.findall(r"### \[(.*?)\][^#]*?\*Builds on:\* (.*?)\.", chapters):
        assert all(headings.index(name) < headings.index(heading) for name in names.split(", "))
    assert chapters.count("*Builds on:*") == 2  # the three definitions form a cycle
    [label] = re.findall(r"at most 2 mm thick.”(\[\^.*?\])", chapters)
    assert re.search(rf"{re.escape(label)}: .*a\.md", open_questions)
    assert "**Disputed:**" in chapters
    assert all(text in open_questions for text in ("1932", "1936", r"Why does \<b>lustre"))

    expert.disputes.keep(dispute.id, 2)
    assert dispute.sides[0].quote not in export_textbook()


@pytest.mark.postgres
def test_batched_pages_equal_single_pages(export_directory, expert):
    with expert.services.database.read() as connection:
        graph = ConceptGraph(connection)
        pages = [page for _, page in iterate_concept_pages(graph, graph.mention_counts)]
    assert pages == [expert.concepts.show(page.name) for page in pages]


def test_second_export_updates_only_unmodified_exported_files(export_directory, expert, directory):
    assert expert.concepts.export(export_directory).written == 0
    edited_path = export_directory / "concepts/c.md"
    edited_path.write_text(edited_path.read_text(encoding="utf-8") + "My remark.\n", encoding="utf-8")
    user_path = export_directory / "concepts/Queue.md"
    user_path.write_text("Mine.")
    (directory / "b.md").write_text("A queue is a line.")
    expert.study()
    report = expert.concepts.export(export_directory)
    assert report.removed == 4
    assert [failure.source for failure in report.failed] == [str(edited_path)]
    assert "My remark." in edited_path.read_text(encoding="utf-8")
    assert user_path.read_text() == "Mine."
    assert len(list(export_directory.glob("concepts/queue-*.md"))) == 1


def test_export_command_does_not_overwrite_a_user_index(export_directory, run_cli):
    index_path = export_directory / "index.md"
    assert run_cli("export", export_directory, "--json").json["written"] == 0
    index_path.write_text("Mine.")
    assert "index.md" in run_cli("export", export_directory, status=1).stderr
    assert index_path.read_text() == "Mine."
    assert "Cannot export" in run_cli("export", index_path / "below", status=1).stderr
