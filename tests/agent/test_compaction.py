import json

import pytest
from support.fake_model_server import FakeError, FakeReply, FakeToolCall

from scholiast import Expert
from scholiast.agent.events import Compacting

OVERFLOW_MESSAGES = [
    "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens.",
    "the request exceeds the available context size, try increasing it",
    "Your input exceeds the context window of this model. Please adjust your input and try again.",
    "prompt is too long: 9000 tokens > 8192 maximum",
]


def make_file_reading_model(file_count, summary="Notes: files are being read.", overflow_message=None):
    """Return a model that reads `file_count` files. With `overflow_message`, its window is 8,192 tokens."""
    work_requests = []

    def respond(request):
        if overflow_message and len(json.dumps(request)) > 4 * 8192:
            return FakeError(400, overflow_message)
        if not request.get("tools"):
            return summary
        work_requests.append(request)
        if len(work_requests) > file_count:
            return "Finished."
        return FakeReply(calls=[FakeToolCall("read_file", {"path": f"{len(work_requests)}.txt"})])

    return respond


@pytest.fixture(autouse=True)
def marker_files(write_files):
    write_files({f"{number}.txt": f"marker{number}x " + "filler words here. " * 60 for number in range(1, 61)})


@pytest.mark.slow
@pytest.mark.postgres
def test_the_current_request_is_kept_verbatim_and_the_originals_stay_searchable(model):
    model.default = make_file_reading_model(60)
    with Expert.open(settings={"model.context_tokens": 8000}) as expert, expert.converse() as conversation:
        for event in conversation.send("Tidy up. Delete nothing."):
            if isinstance(event, Compacting):
                assert model.requests[-1].get("tools"), "the event comes before the summary is asked for"
        last_request = json.dumps(model.requests[-1])
        assert event.status == "done"
        assert "Tidy up. Delete nothing." in last_request
        assert "Notes: files" in last_request
        assert "marker1x" not in last_request
        assert "marker60x" in last_request
        assert "marker1x" in expert.recall("marker1x")[0].text
        assert expert.converse(resume=conversation.id).transcript.messages == conversation.transcript.messages


@pytest.mark.slow
@pytest.mark.parametrize("overflow_message", OVERFLOW_MESSAGES)
def test_an_overflow_is_compacted_and_retried(model, expert, overflow_message):
    model.default = make_file_reading_model(40, overflow_message=overflow_message)
    assert expert.run("Read them all.").status == "done"


@pytest.mark.slow
def test_an_overflow_that_persists_after_compaction_is_retried_only_once(model, expert):
    model.queue_responses(FakeReply(calls=[FakeToolCall("read_file", {"path": "1.txt"})]))
    model.default = lambda request: FakeError(400, OVERFLOW_MESSAGES[0]) if request.get("tools") else "Notes."
    assert expert.run("Read.").status == "failed"
    assert len(model.requests) == 4


@pytest.mark.slow
@pytest.mark.parametrize("summary", [FakeError(400), "", FakeReply("Half a no", finish="length")])
def test_a_failed_summary_drops_nothing(model, summary):
    model.default = make_file_reading_model(25, summary)
    with Expert.open(settings={"model.context_tokens": 8000}) as expert:
        result = expert.run("Read them all.")
    assert result.status == "done"
    assert "all of it is kept" in result.notices[0]
    assert all(f"marker{number}x" in json.dumps(model.requests[-1]) for number in range(1, 26))
