"""Messages that the owner sends during a turn, through the session manager."""

import pytest
from support.model_responses import make_tool_call

from scholiast.agent.events import Steered
from scholiast.core.errors import NotFoundError
from scholiast.sessions import SessionManager, SteeringReturned


@pytest.fixture
def sessions(model, expert, directory):
    manager = SessionManager(expert, directory)
    yield manager
    manager.close()


def run_steered_turn(model, sessions, *responses):
    """Run a turn that is steered while the model generates the first of `responses`."""

    def steer_and_respond(request):
        sessions.steer_turn("turn", "Use tabs.")
        return responses[0]

    model.queue_responses(steer_and_respond, *responses[1:])
    events = []
    sessions.register_turn("turn")
    sessions.run_turn("turn", None, "Format it.", events.append)
    return events


def test_a_message_reaches_the_next_request_as_the_owners_text(model, expert, sessions):
    events = run_steered_turn(model, sessions, make_tool_call("read_file", path="."), "Done.")
    *_, tool_result, steering_message = model.requests[-1]["messages"]
    assert (tool_result["role"], steering_message["role"]) == ("tool", "user")
    assert steering_message["content"].endswith("Use tabs.")
    assert Steered("Use tabs.") in events
    conversation_id = events[-1].conversation
    stored_messages = expert.conversations.show(conversation_id).turns
    assert [message.text for message in stored_messages if message.trust == "owner"] == ["Format it.", "Use tabs."]
    assert sessions.undo_turn(conversation_id).prompt == "Format it.\n\nUse tabs."


def test_a_message_after_the_last_request_is_returned(model, sessions):
    events = run_steered_turn(model, sessions, "Done.")
    assert events[-2] == SteeringReturned(("Use tabs.",))
    with pytest.raises(NotFoundError):
        sessions.steer_turn("turn", "Too late.")
