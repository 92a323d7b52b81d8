import json

import pytest
from support.fake_model_server import FakeError, FakeReply

from scholiast import Expert

pytestmark = pytest.mark.slow

EMPTY_REPLY = '{"claims": []}'
EMPLOYMENT_CLAIM = {"passage": 1, "quote": "Ana works at Acme", "subject": "Ana", "text": "Ana is employed by Acme."}
LONG_DOCUMENT = "".join(
    f"## Pump {number}\n\n" + f"The pump at station {number} moves water uphill. " * 12 + "\n\n"
    for number in range(100)
)


def make_reply(*claims):
    return json.dumps({"claims": claims})


@pytest.mark.postgres
def test_claim_whose_quote_is_not_in_its_passage_is_dropped_and_counted(model, expert, write_files):
    expert.study(write_files({"a.md": "Since May, Ana works\nat Acme."}))
    valid_claim = {**EMPLOYMENT_CLAIM, "relations": [{"kind": "works at", "target": "Acme"}]}
    invented_quote_claim = {**EMPLOYMENT_CLAIM, "quote": "Ana owns all of Acme"}
    unknown_passage_claim = {**EMPLOYMENT_CLAIM, "passage": 7}
    model.queue_responses(make_reply(valid_claim, invented_quote_claim, unknown_passage_claim))
    report = expert.concepts.read_deeply()
    assert report.status == "done"
    assert (report.claims, report.relations, report.dropped) == (1, 1, 2)
    [relation] = expert.concepts.show("Ana").relations
    assert (relation.kind, relation.target) == ("works at", "Acme")
    assert relation.claim.quote == "Ana works\nat Acme"
    assert relation.claim.text == EMPLOYMENT_CLAIM["text"]
    assert relation.claim.author == "compatible:scripted"


@pytest.mark.parametrize("template", ["```json\n%s\n```", "<think>{hm}</think>%s"])
def test_json_in_a_code_fence_or_after_reasoning_is_parsed(model, expert, write_files, template):
    expert.study(write_files({"a.md": "Ana works at Acme."}))
    model.queue_responses(template % make_reply(EMPLOYMENT_CLAIM))
    assert expert.concepts.read_deeply().claims == 1


@pytest.mark.parametrize(
    "invalid_reply",
    [FakeReply(" "), FakeReply(make_reply(EMPLOYMENT_CLAIM)[:40], finish="length")],
    ids=["empty", "truncated"],
)
def test_invalid_reply_is_retried_then_reported_and_left_for_the_next_run(model, expert, write_files, invalid_reply):
    expert.study(write_files({"a.md": "Ana works at Acme."}))
    model.queue_responses(invalid_reply, invalid_reply, make_reply(EMPLOYMENT_CLAIM))
    report = expert.concepts.read_deeply()
    assert report.status == "failed"
    assert report.calls == 2
    assert report.left == 1
    assert report.failed[0].source.endswith("a.md")
    assert expert.concepts.read_deeply().status == "done"


def test_retry_counts_against_max_calls(model, expert, write_files):
    expert.study(write_files({"a.md": "Ana works at Acme."}))
    model.default = "no"
    assert expert.concepts.read_deeply(max_calls=1).status == "stopped"
    assert len(model.requests) == 1


@pytest.mark.postgres
def test_stopped_extraction_resumes_and_matches_the_estimate(model, expert, write_files):
    expert.study(write_files({"pumps.md": LONG_DOCUMENT}))
    estimate = expert.concepts.estimate_deep()
    assert not model.requests
    model.queue_responses(FakeError(429, headers={"Retry-After": 0}))
    model.default = EMPTY_REPLY
    first_report = expert.concepts.read_deeply(max_calls=2)
    assert first_report.status == "stopped"
    assert first_report.passages + first_report.left == estimate.passages
    assert expert.search("station 99")
    second_report = expert.concepts.read_deeply(max_calls=20)
    assert second_report.status == "done"
    assert first_report.calls + second_report.calls == estimate.calls
    assert sum(model.sizes[1:]) < 1.5 * len(LONG_DOCUMENT)
    assert expert.concepts.read_deeply().calls == 0


def test_budget_or_interrupt_stops_the_extraction_and_keeps_its_results(model, write_files):
    def interrupt_after_first_batch(progress):
        if progress.stage == "Extracting claims" and progress.done:
            raise KeyboardInterrupt

    model.default = EMPTY_REPLY
    for options in ({"settings": {"budget.run_tokens": 5000}}, {"on_progress": interrupt_after_first_batch}):
        with Expert.open(**options) as expert:
            expert.study(write_files({"pumps.md": LONG_DOCUMENT}))
            report = expert.concepts.read_deeply()
        assert report.status == "stopped"
        assert report.calls == 1
    assert model.requests[0]["messages"] != model.requests[1]["messages"]


def test_later_claim_replaces_nothing_and_secrets_are_not_sent(model, expert, write_files):
    secret = "ghp_" + "a1" * 18
    later_claim = {**EMPLOYMENT_CLAIM, "quote": "Ana runs Acme's wiki", "text": "Ana runs the wiki.", "supersedes": 1}
    for file_name, text, claim in (
        ("a.md", "Ana works at Acme.", EMPLOYMENT_CLAIM),
        ("b.md", f"Ana runs Acme’s wiki: {secret}", later_claim),
    ):
        expert.study(write_files({file_name: text}))
        model.queue_responses(make_reply(claim))
        expert.concepts.read_deeply()
    claim_texts = {claim.text for claim in expert.concepts.show("Ana").claims}
    assert claim_texts >= {EMPLOYMENT_CLAIM["text"], later_claim["text"]}
    assert secret not in str(model.requests)


def test_paraphrase_that_its_passage_does_not_entail_is_replaced_by_the_quote(model, expert, write_files):
    expert.study(write_files({"a.md": "Ana works at Acme."}))
    claim = {**EMPLOYMENT_CLAIM, "text": "Ana owns Acme.", "relations": [{"kind": "works at", "target": "Acme"}]}
    model.queue_responses(make_reply(claim))
    expert.concepts.read_deeply()
    [relation] = expert.concepts.show("Ana").relations
    assert relation.claim.text == "Ana works at Acme"
