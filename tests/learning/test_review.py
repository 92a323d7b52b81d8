import pytest
from support.model_responses import make_memory_call

pytestmark = pytest.mark.slow

SUMMARY_FIELDS = ("id", "kind", "name", "nature", "summary", "state", "reason", "conflict")


@pytest.mark.postgres
def test_the_summaries_agree_with_the_full_views(model, expert):
    for message in ("I live in Oslo.", "My cat is called Miso."):
        model.queue_responses(make_memory_call(message), "Noted.")
        expert.run(message)
    first, second = expert.review.list()
    expected = [{field: getattr(proposal, field) for field in SUMMARY_FIELDS} for proposal in (first, second)]
    assert [vars(summary) for summary in expert.review.list_summaries()] == expected
    expert.review.approve(first.id)
    assert [proposal.id for proposal in expert.review.list()] == [second.id]
    assert [summary.id for summary in expert.review.list_summaries()] == [second.id]


def test_a_listed_proposal_shows_a_contradiction_that_came_later(model, expert):
    model.queue_responses(make_memory_call("I live in Oslo."), "Noted.")
    expert.run("I live in Oslo.")
    assert not expert.review.list()[0].contradicts
    expert.memory.add("I live in Bergen.", "user")
    assert expert.review.list()[0].contradicts


def test_the_queue_marks_a_conflict_with_a_later_change(expert, add_skill, run_cli):
    expert.teach.learn_from_note("Wait a day.", skill="publish")
    assert not expert.review.list_summaries()[0].conflict
    add_skill(expert)
    assert expert.review.list_summaries()[0].conflict
    assert "it conflicts with a later change" in run_cli("review", "list").stdout


@pytest.mark.postgres
def test_reads_show_a_stale_proposal_as_archived_without_writing(expert, execute_sql):
    [proposal] = expert.teach.learn_from_note("Pots dry slowly").lessons
    execute_sql("UPDATE proposals SET time = time - 31 * 86400")
    assert expert.review.list() == []
    [summary] = expert.review.list_summaries("archived")
    assert summary.reason == "It waited 30 days."
    assert expert.review.show(proposal.id).state == "archived"
    assert expert.count_proposals() == {"archived": 1}
    assert expert.services.instructions.find_proposal(proposal.id).state == "pending"
    expert.review.reject(proposal.id, state="archived")
    assert expert.count_proposals() == {"rejected": 1}
