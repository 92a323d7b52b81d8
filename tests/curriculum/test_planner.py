import pytest

pytestmark = pytest.mark.slow

CONFLICTING_DOCUMENTS = {
    "a.md": "The Kestrel Bridge is a footbridge that opened in 1932.\n",
    "b.md": "The Kestrel Bridge is a footbridge that opened in 1936.\n",
}
COMPARISON_LIMIT_ATTRIBUTE = "scholiast.curriculum.planner._MAX_INLINE_COMPARISON_PASSAGES"


@pytest.mark.postgres
def test_owner_edits_the_plan_and_a_dropped_gap_is_not_added_again(expert, run_cli):
    expert.ask("What is raku?")
    run_cli("plan", "add", "Glaze chemistry", "--topic")
    plan = run_cli("plan", "--json").json
    assert [item["text"] for item in plan["syllabus"]] == ["Glaze chemistry"]
    assert plan["gaps"][0]["kind"] == "unanswered"
    run_cli("plan", "drop", plan["gaps"][0]["id"])
    assert [gap.kind for gap in expert.plan.show().gaps] == ["thin topic"]


@pytest.mark.postgres
def test_plan_without_revision_adds_unanswered_questions_and_then_needs_no_write_lock(expert, write_files):
    expert.study(write_files(CONFLICTING_DOCUMENTS))
    expert.ask("Who painted the Zanzibar lighthouse?")
    assert [gap.kind for gap in expert.plan.show(revise=False).gaps] == ["unanswered"]
    with expert.services.database.write():  # a second writer would block here
        assert len(expert.plan.show(revise=False).gaps) == 1
    assert "dispute" in [gap.kind for gap in expert.plan.show().gaps]


def test_plan_skips_dispute_detection_above_the_passage_limit(expert, write_files, monkeypatch):
    expert.study(write_files(CONFLICTING_DOCUMENTS))
    monkeypatch.setattr(COMPARISON_LIMIT_ATTRIBUTE, 1)
    plan = expert.plan.show()
    assert (plan.uncompared, plan.gaps) == (2, ())
    monkeypatch.setattr(COMPARISON_LIMIT_ATTRIBUTE, 2)
    assert [gap.kind for gap in expert.plan.show().gaps] == ["dispute"]


def test_plan_closes_a_question_that_a_new_source_answers_and_ranks_repeated_ones_first(expert, write_files):
    for question in ["When did the Kestrel Bridge open?", "What is raku?", "What is celadon?", "What is celadon?"]:
        expert.ask(question)
    assert len(expert.plan.show().gaps) == 3
    expert.study(write_files({"a.md": CONFLICTING_DOCUMENTS["a.md"]}))
    gaps = expert.plan.show().gaps
    assert [gap.text for gap in gaps] == ["What is celadon?", "What is raku?"]
    assert gaps[0].note == "No source mentions celadon."


@pytest.mark.postgres
def test_thin_topics_and_unread_references_are_gaps_until_they_are_studied(expert, write_files):
    text = (
        "# Studio\n\n## Kiln\n\nThe kiln is electric. See the Firing Guide for each program.\n\n"
        "## Cleaning\n\nClean the kiln weekly, as described in the [dust rules](dust.md). See also Studio Hours.\n\n"
        "## Studio hours\n\nWe open at nine. We thank [Maren](https://example.org/maren) for the shelves.\n"
    )
    expert.study(directory := write_files({"studio.md": text}))
    expert.plan.add("kiln", topic=True)
    expert.plan.add("glaze chemistry", topic=True)
    assert [(gap.kind, gap.text) for gap in expert.plan.show().gaps] == [
        ("thin topic", "glaze chemistry"),
        ("reference", f"Studio > Cleaning: {directory / 'dust.md'}"),
        ("reference", "Studio > Kiln: Firing Guide"),
    ]
    documents = {
        "dust.md": "# Dust\n\nGlaze chemistry makes fine dust.",
        "firing.md": "# Firing guide\n\nGlaze chemistry decides the program.",
    }
    expert.study(write_files(documents))
    assert expert.plan.show().gaps == ()
