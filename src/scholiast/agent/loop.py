"""The agent loop: request a completion and run its tool calls, until the model answers or a limit is reached."""

import re
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Protocol

from scholiast.agent.events import Event, Status
from scholiast.agent.tool_output import ToolOutput
from scholiast.core.prompts import create_prompt_loader
from scholiast.models.budget import BudgetError
from scholiast.models.messages import ModelError, Notice, Reply, ToolCall

_load_prompt = create_prompt_loader(__file__)

_MAX_EMPTY_REPLY_RETRIES = 2
_MAX_CYCLE_LENGTH = 3
_MAX_CYCLE_REPEATS = 4
_UNPARSED_TOOL_CALL = re.compile(r"\s*<(tool_call|function[=_ ])")


class TurnExecutor(Protocol):
    """The loop's view of a conversation. Each method stores its result before it returns."""

    def request_completion(self, retry_prompt: str) -> Generator[Event, None, Reply]: ...

    def execute_tool_call(self, call: ToolCall, skip_reason: str) -> Generator[Event, None, ToolOutput]: ...


@dataclass
class Turn:
    max_steps: int
    deadline: float  # on the monotonic clock
    steps: int = 0
    text: str = ""  # the model's latest non-empty text


def run_turn(executor: TurnExecutor, turn: Turn) -> Generator[Event, None, tuple[Status, str]]:
    """Run `turn` and yield its events. Return its status, and the reason if that is not "done"."""
    step_signatures: list[object] = []
    empty_reply_count = 0
    retry_prompt = ""
    while not (stop_reason := _check_limits(turn, step_signatures)):
        try:
            reply = yield from executor.request_completion(retry_prompt)
        except BudgetError as error:
            return "stopped", str(error)
        except ModelError as error:
            if stop_reason := _check_limits(turn, step_signatures):
                return "stopped", stop_reason
            return "failed", str(error)
        turn.steps += 1
        message = reply.message
        turn.text = message.text or turn.text

        if reply.finish_reason == "refused":
            return "failed", "The model refused to answer."
        if message.calls:
            empty_reply_count = 0
            retry_prompt = ""
            signature = []
            outputs = []
            for call in message.calls:
                output = yield from executor.execute_tool_call(call, _get_skip_reason(reply, turn))
                signature.append((call.name, call.arguments, hash(output.text)))
                outputs.append(output)
            if any(output.ends_turn for output in outputs) and not any(output.failed for output in outputs):
                return "done", ""
            step_signatures.append(signature)
            continue
        if reply.finish_reason == "cut off":
            return "stopped", "The reply was cut off at the limit on its length (model.max_output_tokens, or a budget)."
        is_invalid = reply.finish_reason == "invalid" or _UNPARSED_TOOL_CALL.match(message.text)
        if message.text.strip() and not is_invalid:
            return "done", ""
        empty_reply_count += 1
        if empty_reply_count > _MAX_EMPTY_REPLY_RETRIES:
            return "failed", (
                f"The model gave neither an answer nor a tool call, {empty_reply_count} times in a row. If it writes "
                'its calls as text or in its reasoning, set its server\'s tool parser, or model.tool_calls = "schema".'
            )
        retry_prompt = _load_prompt("invalid_reply" if is_invalid else "empty_reply")
        yield Notice(f"The model's reply was {'invalid' if is_invalid else 'empty'}. Asking again.")
    return "stopped", stop_reason


def _get_skip_reason(reply: Reply, turn: Turn) -> str:
    if reply.finish_reason == "cut off":
        return "Not run: your reply was cut off, so the call may be incomplete. Work in smaller pieces."
    if time.monotonic() >= turn.deadline:
        return "Not run: the time is up."
    return ""


def _check_limits(turn: Turn, step_signatures: Sequence[object]) -> str:
    """Return the reason to stop, or an empty string."""
    if turn.steps >= turn.max_steps:
        return f"It reached the limit of {turn.max_steps} steps (agent.max_steps)."
    if time.monotonic() >= turn.deadline:
        return "It reached the limit of time (agent.max_seconds)."
    for cycle_length in range(1, _MAX_CYCLE_LENGTH + 1):
        step_count = cycle_length * _MAX_CYCLE_REPEATS
        recent = list(step_signatures[-step_count:])
        if len(recent) == step_count and recent == recent[:cycle_length] * _MAX_CYCLE_REPEATS:
            return f"It was repeating itself: the same calls gave the same results {_MAX_CYCLE_REPEATS} times."
    return ""
