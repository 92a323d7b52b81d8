"""Responses of the fake model server, for tool calls, reflection and model review."""

import json

from support.fake_model_server import FakeReply, FakeToolCall


def make_tool_call(tool, /, **arguments):
    return FakeReply(calls=[FakeToolCall(tool, arguments)])


def make_skill_text(
    name="publish",
    body="1. Photograph each pot.\n2. Wait for Maren's approval.\n3. Publish.",
    description="Publish pots.",
):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


def make_memory_call(text, **arguments):
    return make_tool_call("memory", action="add", target="user", content=text, **arguments)


def make_skill_patch_call(old, new, name="publish"):
    return make_tool_call("skill_manage", action="patch", name=name, old_string=old, new_string=new)


def make_reflection_response(memories=(), skills=()):
    return json.dumps({"memories": list(memories), "skills": list(skills)})


def get_last_message(model):
    return model.requests[-1]["messages"][-1]["content"]


def get_system_prompt(request):
    return request["messages"][0]["content"]


def is_reflection_request(request):
    return get_system_prompt(request).startswith("You review an agent's")


def default_model_response(request):
    """Reflection proposes nothing, the model review accepts, and any other `request` is answered with "Done"."""
    if "second opinion" in get_system_prompt(request):
        return json.dumps({"verdict": "accept", "reason": "The evidence supports it."})
    return make_reflection_response() if is_reflection_request(request) else "Done."
