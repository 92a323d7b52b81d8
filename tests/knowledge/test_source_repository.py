import itertools

import pytest
from support.fake_website import FakeWebsite

from scholiast import Expert, ScholiastError

pytestmark = pytest.mark.slow


@pytest.fixture
def ingested_directory(expert, write_files):
    directory = write_files({"a/kiln.md": "# Kiln\n\n## Heat\n\nHot.", "a/clay.md": "Soft.", "b/clay.md": "Wet."})
    expert.study(directory)
    return directory


@pytest.mark.postgres
def test_source_is_resolved_by_path_id_or_file_name(expert, ingested_directory):
    source = expert.sources.show("kiln.md")
    assert source.title == "Kiln"
    assert source.headings == ("Kiln > Heat",)
    assert source.passages == 1
    assert expert.sources.show(str(source.id)) == source
    assert expert.sources.show(str(ingested_directory / "a/kiln.md")) == source


@pytest.mark.postgres
@pytest.mark.parametrize(("name", "expected_error"), [("clay.md", "could be"), ("%", "No source"), ("", "No source")])
def test_ambiguous_or_unknown_name_removes_nothing(expert, ingested_directory, name, expected_error):
    with pytest.raises(ScholiastError, match=expected_error):
        expert.sources.remove("kiln.md", name)
    assert len(expert.sources.list()) == 3


@pytest.mark.postgres
def test_removing_a_directory_deletes_its_text_and_keeps_its_files(expert, ingested_directory):
    assert expert.sources.remove(str(ingested_directory / "a")) == 2
    assert [hit.text for hit in expert.search("hot soft wet")] == ["Wet."]
    assert (ingested_directory / "a/kiln.md").exists()


def test_narrowest_trust_rule_applies(expert, ingested_directory):
    expert.sources.trust(str(ingested_directory / "a"), trusted=False)
    expert.sources.trust("kiln.md")
    assert [source.trust for source in expert.sources.list()] == ["untrusted", "trusted", "trusted"]


def test_site_trust_covers_later_pages_but_not_redirect_targets(expert, site):
    expert.sources.trust(site.url)
    with FakeWebsite() as other_site:
        redirect_url = site.add_page("/away", status=302, Location=other_site.add_page("/", "<p>Elsewhere.</p>"))
        expert.study(redirect_url, site.add_page("/here", "<p>At home.</p>"))
    assert [source.trust for source in expert.sources.list()] == ["untrusted", "trusted"]


def test_experts_are_isolated(ingested_directory):
    with Expert.open("other") as other_expert:
        assert other_expert.sources.list() == []
        assert other_expert.search("hot") == []


@pytest.mark.postgres
def test_sources_are_counted_and_paginated(expert, ingested_directory):
    sources = expert.sources.list()
    assert expert.sources.count_sources_and_passages() == (3, sum(source.passages for source in sources))
    assert expert.sources.list(limit=1, offset=1) == sources[1:2]
    assert expert.sources.list(offset=2) == sources[2:]


def test_text_window_has_whole_lines_around_a_clamped_span(expert, write_files):
    expert.study(write_files({"log.md": "\n\n".join(f"Entry {number} is naïve." for number in range(200))}))
    text = expert.sources.show("log.md").text
    offset = text.index("100")
    window = expert.sources.get_text_window("log.md", offset, offset + 3, context_characters=50)
    assert window.quote == "100"
    assert window.length == len(text)
    assert window.trust == "trusted"
    assert text[window.start - 1] == "\n"
    assert window.after.endswith("\n")
    assert 25 < len(window.before) <= 50
    for start, end in itertools.product((-5, 0, offset, 10**30), repeat=2):
        window = expert.sources.get_text_window("log.md", start, end, context_characters=50)
        assert text[window.start :].startswith(window.before + window.quote + window.after)
        assert window.quote == text[max(start, 0) : max(end, 0)]
    expert.study(write_files({"log.md": "Rewritten."}))
    assert expert.sources.get_text_window("log.md").after.strip() == "Rewritten."
