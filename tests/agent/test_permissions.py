"""What each consent decision covers, at each kind of consent request."""

import pytest
from support.model_responses import make_tool_call

from scholiast import Expert
from scholiast.agent.events import ToolFinished
from scholiast.agent.sandbox import executor


@pytest.fixture(params=["network command", "unsandboxed command", "web request"])
def run_with_decisions(request, model, site, monkeypatch):
    """Make three calls that need consent. Returns the consent requests, and whether each call ran."""
    if request.param == "unsandboxed command":
        monkeypatch.setattr(executor, "_find_launcher", lambda path: [])
    for number in range(3):
        if request.param == "web request":
            model.queue_responses(make_tool_call("web_extract", urls=[f"{site.url}/{number}"]))
        else:
            model.queue_responses(make_tool_call("terminal", command=f"echo {number}"))
    model.queue_responses("Done.")

    def run_turn(*decisions):
        consent_requests = []

        def get_decision(consent_request):
            consent_requests.append(consent_request)
            return decisions[len(consent_requests) - 1]

        settings = {"grants.network": request.param == "network command"}
        with Expert.open(settings=settings) as expert, expert.converse(consent=get_decision) as conversation:
            events = list(conversation.send("Go.", piped="Mail."))
        return consent_requests, ["Refused" not in event.text for event in events if isinstance(event, ToolFinished)]

    return run_turn


@pytest.mark.slow
def test_true_allows_once_and_false_refuses_once(run_with_decisions):
    consent_requests, allowed = run_with_decisions(True, False, "once")
    assert [consent_request.detail[-1] for consent_request in consent_requests] == ["0", "1", "2"]
    assert allowed == [True, False, True]


@pytest.mark.slow
def test_the_conversation_decision_covers_later_calls_and_says_so(run_with_decisions):
    consent_requests, allowed = run_with_decisions("no", "conversation")
    assert allowed == [False, True, True]
    assert consent_requests[1].conversation_scope.startswith(
        ("Every later command", "Every later request to 127.0.0.1")
    )


@pytest.mark.slow
def test_an_unknown_decision_is_a_refusal(run_with_decisions):
    _, allowed = run_with_decisions("never", "", None)
    assert allowed == [False, False, False]
