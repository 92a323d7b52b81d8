"""Responses of the fake model server that call the browser tools."""

import re

from support.model_responses import make_tool_call


def find_ref(texts, label):
    """Return the ref of the element named `label`, from the last of `texts` that contains it."""
    pattern = rf'"{re.escape(label)}"[^\n]*?\[ref=(\w+)\]'
    return next(match[1] for text in reversed(texts) if (match := re.search(pattern, text)))


def list_tool_outputs(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def make_browser_call(action, label=None, **arguments):
    """Return a response that calls `browser_ACTION`. Like a model, it finds the ref of `label` in a snapshot."""

    def respond_with_call(request):
        ref_argument = {"ref": find_ref(list_tool_outputs(request), label)} if label else {}
        return make_tool_call("invoke_loaded_tool", name=f"browser_{action}", arguments={**arguments, **ref_argument})

    return respond_with_call
