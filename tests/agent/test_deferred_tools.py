import json

import pytest
from support.fake_model_server import FakeReply, FakeToolCall

from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.deferred import ToolGroup
from scholiast.agent.tools.definition import define_tool


@define_tool
def count_words(text: str) -> ToolOutput:
    """Count the words in a text."""
    return ToolOutput(str(len(text.split())))


@pytest.fixture
def run_calls(model, expert):
    """Return a function that runs calls in a conversation with a deferred `count_words`, and returns the outputs."""

    def run_tool_calls(*calls):
        model.queue_responses(*(FakeReply(calls=[call]) for call in calls), "Done.")
        with expert.converse() as conversation:
            conversation.tools.add([count_words], deferred=ToolGroup("words", "count them"))
            conversation.run("Count.")
        return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]

    return run_tool_calls


def test_a_deferred_schema_arrives_as_output_and_the_tool_list_never_changes(run_calls, model):
    schema, word_count = run_calls(
        FakeToolCall("tool_describe", {"name": "words"}),
        FakeToolCall("invoke_loaded_tool", {"name": "count_words", "arguments": {"text": "a b c"}}),
    )
    assert "Count the words in a text." in schema
    assert word_count == "3"
    first_tools = json.dumps(model.requests[0]["tools"])
    assert "words (count them)" in first_tools
    assert "count_words" not in first_tools
    assert all(json.dumps(request["tools"]) == first_tools for request in model.requests)


def test_a_deferred_tool_runs_by_name_and_with_each_encoding_of_its_arguments(run_calls):
    outputs = run_calls(
        FakeToolCall("count_words", {"text": "a"}),
        FakeToolCall("invoke_loaded_tool", {"name": "count_words", "arguments": '{"text": "a b"}'}),
        FakeToolCall("invoke_loaded_tool", {"name": "count_words", "text": "a b c"}),
    )
    assert outputs == ["1", "2", "3"]


def test_an_invalid_call_gets_the_schema_or_the_valid_names(run_calls):
    unknown_parameter, unknown_group, missing_name = run_calls(
        FakeToolCall("count_words", {"sentence": "a"}),
        FakeToolCall("tool_describe", {"name": "numbers"}),
        FakeToolCall("invoke_loaded_tool", {"arguments": {}}),
    )
    assert '"required":["text"]' in unknown_parameter
    assert "words (count them)" in unknown_group
    assert "name" in missing_name
