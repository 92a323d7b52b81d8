from support.model_responses import make_tool_call

from scholiast import Expert
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import define_tool


class OriginToolset:
    def create_tools(self, context):
        @define_tool
        def get_origin() -> ToolOutput:
            """Return what opened the conversation."""
            return ToolOutput(context.origin)

        return [get_origin]


def list_tool_names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def test_a_registered_toolset_is_called_with_the_conversation_context(model, expert):
    expert.services.agent.toolsets.register("origin", OriginToolset(), always_enabled=True)
    model.queue_responses(make_tool_call("get_origin"), "Done.")
    expert.run("Go.")
    assert model.requests[-1]["messages"][-1]["content"] == "run"


def test_only_enabled_toolsets_are_offered_in_registration_order(model):
    model.queue_responses("Done.")
    with Expert.open(settings={"agent.tools": ["jobs", "skills", "memory", "terminal"]}) as expert:
        expert.run("Go.")
    expected_names = ["terminal", "skills_list", "skill_view", "read_output", "memory", "skill_manage"]
    assert list_tool_names(model.requests[0]) == [*expected_names, "tool_describe", "invoke_loaded_tool"]
