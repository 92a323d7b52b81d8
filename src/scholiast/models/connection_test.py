"""Testing that a model responds and can call a tool."""

from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import Message, Request, ToolSpec

_CLOCK_TOOL = ToolSpec("clock", "Tell the time.", {"type": "object", "properties": {}, "required": []})


def check_model_connection(budget_tracker: BudgetTracker) -> str:
    """Send one request through `budget_tracker`. Return a warning if the model calls no tool, and raise if it fails."""
    request = Request(
        "Use a tool whenever one fits.", [Message("user", "What time is it? Use the clock.")], [_CLOCK_TOOL]
    )
    if budget_tracker.request_reply(request, "setup").message.calls:
        return ""
    return 'It answered, but did not call the tool. If it never does, set model.tool_calls = "schema".'
