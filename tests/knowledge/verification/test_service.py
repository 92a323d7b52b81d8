"""Statement confidence, source quality and retraction."""

import time

import pytest

from scholiast import ScholiastError

pytestmark = pytest.mark.slow

FUSE_CLAIM = "The printer's fuse is rated at 5 amperes."
CONFLICTING_CLAIM = "The printer's fuse is rated at 13 amperes."
MANUAL = (
    f"# Printer manual\n\n{FUSE_CLAIM} It sits behind the paper tray, under a grey cover that slides to the left.\n"
)
NOTES = f"# Workshop notes\n\nOrder spares on Mondays. {FUSE_CLAIM}\n"


def assess_quote(expert, name, quote=FUSE_CLAIM):
    source = expert.sources.show(str(name))
    start = source.text.index(quote)
    return expert.credence.of(source.source, start, start + len(quote), quote)


def test_most_specific_quality_rule_applies_and_is_listed(expert, write_files, run_cli):
    expert.study(write_files({"old/a.md": MANUAL, "old/b.md": NOTES, "c.md": "Ink is blue."}))
    run_cli("sources", "quality", "old/b.md", "high")
    run_cli("sources", "quality", "old", "low")
    assert [source["quality"] for source in run_cli("sources", "--json").json] == ["normal", "low", "high"]
    assert "high" in run_cli("sources").stdout
    with pytest.raises(ScholiastError, match="low, normal, high"):
        expert.sources.rate("c.md", "superb")


@pytest.mark.postgres
def test_confidence_depends_on_independent_support_and_quality(expert, write_files):
    expert.study(write_files({"manual.md": MANUAL}))
    single_source = assess_quote(expert, "manual.md")
    assert single_source.status == "unverified"
    assert single_source.confidence == 0.6
    expert.study(write_files({"notes.md": NOTES}))
    corroborated = assess_quote(expert, "manual.md")
    assert corroborated.status == "supported"
    assert corroborated.confidence == 0.84
    assert any("notes.md weighs 0.60" in line for line in corroborated.why)
    expert.sources.rate("notes.md", "low")
    assert assess_quote(expert, "manual.md").confidence == 0.7


def test_copies_and_near_copies_add_no_confidence(expert, write_files):
    expert.study(write_files({"manual.md": MANUAL, "copy.md": MANUAL, "mirror.txt": f"{MANUAL}\nMirrored by a fan."}))
    assert assess_quote(expert, "manual.md").confidence == expert.verify(FUSE_CLAIM).confidence == 0.6


def test_pages_of_one_site_count_as_one_source(expert, site):
    pages = [site.add_page(f"/{word}", f"<h1>{word}</h1><p>{FUSE_CLAIM}</p>") for word in ("manual", "notes")]
    expert.study(*pages)
    assert assess_quote(expert, pages[0]).confidence == 0.6
    expert.sources.rate(site.url, "high")
    assert assess_quote(expert, pages[0]).confidence == 0.9


def test_old_source_has_less_weight(expert, write_files):
    expert.study(write_files({"manual.md": f"Published: 3 March 1995\n\n{FUSE_CLAIM}"}))
    assert 0.3 <= assess_quote(expert, "manual.md").confidence < 0.35


def test_statement_is_disputed_until_the_owner_keeps_a_side(expert, write_files):
    expert.study(write_files({"manual.md": MANUAL, "wiki.md": CONFLICTING_CLAIM}))
    assert assess_quote(expert, "manual.md").status == expert.verify(FUSE_CLAIM).status == "disputed"
    [dispute] = expert.disputes.list()
    expert.disputes.keep(dispute.id, 1 + [side.quote for side in dispute.sides].index(FUSE_CLAIM))
    assert assess_quote(expert, "manual.md").status == expert.verify(FUSE_CLAIM).status == "supported"
    assert (
        assess_quote(expert, "wiki.md", CONFLICTING_CLAIM).status
        == expert.verify(CONFLICTING_CLAIM).status
        == "refuted"
    )
    expert.disputes.scope(dispute.id, "by model", revision=1)
    assert expert.verify(FUSE_CLAIM).status == expert.verify(CONFLICTING_CLAIM).status == "supported"


def test_later_source_supersedes_unless_its_quality_is_lower(expert, write_files):
    expert.study(
        write_files(
            {"old.md": f"Date: 2019-05-01\n\n{FUSE_CLAIM}", "new.md": f"Updated June 2024\n\n{CONFLICTING_CLAIM}"}
        )
    )
    assert assess_quote(expert, "old.md").status == expert.verify(FUSE_CLAIM).status == "superseded"
    assert (
        assess_quote(expert, "new.md", CONFLICTING_CLAIM).status
        == expert.verify(CONFLICTING_CLAIM).status
        == "supported"
    )
    expert.sources.rate("new.md", "low")
    assert assess_quote(expert, "old.md").status == "disputed"


@pytest.mark.postgres
def test_retraction_previews_and_removes_dependent_content(expert, write_files, run_cli):
    glossary = f"# Platen\n\nA platen is a roller that holds the paper. {FUSE_CLAIM}\n"
    expert.study(write_files({"manual.md": glossary, "copy.md": glossary, "ink.md": "The ink is blue."}))
    question = "What is the printer's fuse rated at?"
    assert expert.ask(question).status == "answered"
    assert question in run_cli("sources", "retract", "manual.md", status=2).stderr
    assert len(expert.sources.list()) == 3
    impact = run_cli("sources", "retract", "manual.md", "--reason", "forged", "--yes", "--json").json
    assert len(impact["sources"]) == 2
    assert impact["answers"] == [question]
    assert impact["claims"]
    assert "platen" in map(str.lower, impact["concepts"])
    assert expert.ask(question).status == "unknown"
    assert expert.verify(FUSE_CLAIM).status == "unverified"
    assert "forged" in run_cli("sources", "retracted").stdout


def test_retracted_source_is_skipped_under_any_name_until_reinstated(expert, write_files, directory, run_cli):
    expert.study(write_files({"manual.md": MANUAL, "ink.md": "The ink is blue."}))
    expert.credence.retractions.retract("manual.md")
    assert [skipped.reason for skipped in expert.study().skipped] == ["retracted"]
    (directory / "manual.md").rename(directory / "renamed.md")
    report = expert.study(write_files({"manual.md": "Edited since."}))
    assert report.added == 0
    assert len(report.skipped) == 2
    run_cli("sources", "reinstate", "manual.md")
    run_cli("sources", "reinstate", "manual.md", status=1)
    assert expert.study().added == 2


@pytest.mark.postgres
def test_answer_is_withdrawn_after_its_source_was_renamed(expert, write_files, directory):
    expert.study(write_files({"manual.md": MANUAL}))
    expert.ask("What is the printer's fuse rated at?")
    (directory / "manual.md").rename(directory / "renamed.md")
    expert.study()
    assert len(expert.credence.retractions.retract("renamed.md").answers) == 1
    expert.credence.retractions.reinstate("renamed.md")
    expert.study(directory)
    assert len(expert.credence.retractions.preview("renamed.md").answers) == 1


def test_retracted_site_is_not_fetched(expert, site):
    expert.study(site.add_page("/a", f"<p>{FUSE_CLAIM}</p>"))
    expert.credence.retractions.retract(site.url)
    assert expert.study(site.add_page("/b", "<p>More.</p>")).skipped
    assert "/b" not in site.requested_paths


def test_page_becomes_due_and_refetching_resets_its_age(expert, site, write_files, run_cli, monkeypatch):
    page = site.add_page("/a", f"<p>{FUSE_CLAIM}</p>")
    old_timestamp = time.time() - 100 * 86_400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: old_timestamp)
        expert.study(page, write_files({"manual.md": MANUAL}))
    assert [source["source"] for source in run_cli("sources", "due", "--json").json] == [page]
    assert expert.study(page).unchanged == 1
    assert expert.credence.aged() == []
