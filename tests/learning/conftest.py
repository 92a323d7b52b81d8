import pytest
from support.model_responses import default_model_response

from scholiast import Expert


@pytest.fixture
def expert(model):
    model.default = default_model_response
    with Expert.open() as expert:
        yield expert


@pytest.fixture
def capture_prompt(model):
    """A function that runs `message` in a new conversation, and returns all text that the model received."""

    def run_and_capture(expert, message="Hello.", **run_options):
        expert.run(message, **run_options)
        return "\n".join(sent_message["content"] for sent_message in model.requests[-1]["messages"])

    return run_and_capture
