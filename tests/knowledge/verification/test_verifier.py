"""Verifying a claim against the sources."""

import pytest

from scholiast import Expert, ScholiastError
from scholiast.cli.output.answers import print_verdict

FUSE_CLAIM = "The printer's fuse is rated at 5 amperes."
FILES = {
    "printer.md": (
        f"# Printer\n\n{FUSE_CLAIM} The scanner does not support duplex copying. Humidity increases paper jams."
    ),
    "settings.md": "# Settings\n\n## spool_size\n\nThe default is 128 megabytes. It must be at least 64 kilobytes.",
    "people.md": "# People\n\nAna works at Acme. Ana manages Bo. The depot opened on 3 March 2011 in Leeds.",
    "plans.md": "# Plans\n\n| Plan | Monthly price |\n|---|---|\n| Basic | £5 |\n| Premium | £20 |",
    "rumours.md": "# Rumours\n\nIf the drum is cracked, replace it. Some have claimed that toner is edible.",
}
EXPECTED_STATUSES = {
    FUSE_CLAIM: "supported",
    "the fuse of the printer is rated at five amperes": "supported",
    "The default spool_size is 128MB.": "supported",
    "The Basic plan costs £5 a month.": "supported",
    "The Basic plan costs £20 a month.": "refuted",
    "The scanner doesn't support duplex copying.": "supported",
    "The printer's fuse is rated at 15 amperes.": "refuted",
    "The scanner supports duplex copying.": "refuted",
    "Humidity reduces paper jams.": "refuted",
    "The default spool_size is 64 megabytes.": "refuted",
    "The depot opened on 3 March 2014 in Leeds.": "refuted",
    "The printer's fuse is not rated at 15 amperes.": "unverified",
    "The printer's fuse is rated at 5 volts.": "unverified",
    "The scanner's fuse is rated at 5 amperes.": "unverified",
    "Ben works at Acme.": "unverified",
    "The drum is cracked.": "unverified",
    "Toner is edible.": "unverified",
    "Penguins migrate in winter.": "unverified",
    "?!": "unverified",
    "5": "unverified",
}


@pytest.mark.slow
def test_claim_gets_a_verdict_only_from_evidence_about_its_subject(expert, write_files):
    expert.study(write_files(FILES))
    assert {claim: expert.verify(claim).status for claim in EXPECTED_STATUSES} == EXPECTED_STATUSES


@pytest.mark.slow
def test_verdict_needs_no_embedder_or_reranker(write_config, write_files):
    write_config('[search]\nembedder = ""\nreranker = ""\n')
    with Expert.open() as expert:
        expert.study(write_files(FILES))
        assert expert.verify("The scanner supports duplex copying.").status == "refuted"


def test_claim_is_not_checked_without_the_entailment_model(model, write_config, write_files, run_cli):
    write_config('[search]\nembedder = ""\nreranker = ""\nentailment_model = ""\n')
    with Expert.open() as expert:
        expert.study(write_files(FILES))
    output = run_cli("verify", FUSE_CLAIM).stdout
    assert "Unverified. Not checked: the entailment model is disabled." in output
    assert "Closest passages" in output
    assert not model.requests


@pytest.mark.slow
def test_evidence_is_quoted_exactly_and_one_ordinary_source_shows_no_confidence(expert, write_files, capsys):
    expert.study(write_files({"printer.md": FILES["printer.md"]}))
    [citation] = expert.verify("The printer's fuse is rated at 15 amperes.").opposing
    assert expert.sources.show(citation.source).text[citation.start : citation.end] == citation.quote == FUSE_CLAIM
    print_verdict(expert.verify(FUSE_CLAIM), FUSE_CLAIM)
    output = capsys.readouterr().out
    assert all(part in output for part in ("Supported.", FUSE_CLAIM, "printer.md"))
    assert "0.60" not in output


def test_empty_claim_is_refused_and_empty_knowledge_base_is_reported(expert):
    with pytest.raises(ScholiastError, match="empty"):
        expert.verify(" ")
    assert expert.verify(FUSE_CLAIM).why == ("Nothing has been studied yet.",)


@pytest.mark.slow
def test_model_classifies_evidence_and_invalid_numbers_are_ignored(model, expert, write_files):
    expert.study(write_files({"printer.md": FUSE_CLAIM}))
    model.queue_responses('{"supporting": [99], "opposing": [1]}', '{"supporting": [1, 99], "opposing": [1]}')
    verdict = expert.verify("The printer's fuse can carry 9,000 watts.")
    assert verdict.status == "refuted"
    assert [citation.quote for citation in verdict.opposing] == [FUSE_CLAIM]
    assert "scripted" in verdict.author
    assert expert.verify(FUSE_CLAIM).status == "unverified"
    local_verdict = expert.verify(FUSE_CLAIM, quotes=True)
    assert local_verdict.status == "supported"
    assert local_verdict.author == ""
    assert len(model.requests) == 2


@pytest.mark.slow
def test_chat_model_cannot_invert_a_verdict(model, expert, write_files):
    expert.study(write_files({"freezer.md": "The freezer is kept at -18 degrees. Do not open the freezer at night."}))
    for claim in ("The freezer is kept at 18 degrees.", "Open the freezer at night."):
        model.queue_responses('{"supporting": [1, 2], "opposing": []}')
        assert expert.verify(claim).status != "supported"
    model.queue_responses('{"supporting": [], "opposing": [1, 2]}')
    assert expert.verify("The freezer is kept at -18 degrees.").status != "refuted"


def test_a_listed_option_does_not_support_a_claim_that_it_is_the_default(expert, write_files):
    text = (
        "# Kiln\n\n## default_firing_program\n\nEach load has a firing program, which can be either fast, standard or "
        "slow. This parameter controls the default firing program of each new load.\n\n"
        "## Standard\n\nStandard is the default firing program.\n"
    )
    expert.study(write_files({"firing.md": text}))
    assert expert.verify("The default firing program is slow.").status != "supported"
    assert expert.verify("The default firing program is standard.").status == "supported"
