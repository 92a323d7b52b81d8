"""The redaction boundary for model requests."""

import json
from collections.abc import Sequence
from dataclasses import replace

from scholiast.core.redaction.redactor import Redactor
from scholiast.models.messages import Message, Request, ToolCall, ToolSpec, parse_json_object


def redact_tool_call(call: ToolCall, redactor: Redactor) -> ToolCall:
    """Redact the decoded values, since JSON escapes can hide a secret. Valid JSON stays valid."""
    arguments = parse_json_object(call.arguments)
    if arguments is None:
        return replace(call, arguments=redactor(call.arguments))
    redacted_arguments = redactor.redact_json(arguments)
    if redacted_arguments == arguments:
        return call
    return replace(call, arguments=json.dumps(redacted_arguments, ensure_ascii=False))


class RequestRedactor:
    """Redacts successive requests, and scans only the parts that the previous request did not contain.

    `Message.provider_data` is sent unchanged: the provider signed it, and the model wrote it from redacted input.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._previous_system = ("", "")  # each pair is the original and its redacted version
        self._previous_messages: list[tuple[Message, Message]] = []
        self._previous_tools: tuple[list[ToolSpec], list[ToolSpec]] = ([], [])

    def redact_request(self, request: Request) -> Request:
        system = self._redact_system(request.system)
        messages = self._redact_messages(request.messages)
        return replace(request, system=system, messages=messages, tools=self._redact_tools(list(request.tools)))

    def _redact_system(self, system: str) -> str:
        original, redacted = self._previous_system
        if system != original:
            redacted = self._redactor(system)
            self._previous_system = (system, redacted)
        return redacted

    def _redact_messages(self, messages: Sequence[Message]) -> list[Message]:
        """A message is compared with the previous request's message at the same index."""
        previous_pairs = self._previous_messages
        pairs = []
        for index, message in enumerate(messages):
            if index < len(previous_pairs) and previous_pairs[index][0] == message:
                pairs.append(previous_pairs[index])
            else:
                pairs.append((message, self._redact_message(message)))
        self._previous_messages = pairs
        return [redacted for _, redacted in pairs]

    def _redact_message(self, message: Message) -> Message:
        calls = tuple(redact_tool_call(call, self._redactor) for call in message.calls)
        return replace(message, text=self._redactor(message.text), calls=calls)

    def _redact_tools(self, tools: list[ToolSpec]) -> list[ToolSpec]:
        original_tools, redacted_tools = self._previous_tools
        if tools != original_tools:
            redacted_tools = [
                ToolSpec(tool.name, self._redactor(tool.description), self._redactor.redact_json(tool.parameters))
                for tool in tools
            ]
            self._previous_tools = (tools, redacted_tools)
        return redacted_tools
