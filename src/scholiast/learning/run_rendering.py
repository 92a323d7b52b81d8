"""Rendering a run as text of bounded size, for the reflection prompt."""

from datetime import date

from scholiast.agent.context_window import get_tool_calls
from scholiast.conversations.messages import StoredMessage
from scholiast.learning.run_evidence import RunRecord

_MIN_TOOL_CALL_BYTES = 90
_TOOL_CALL_OVERHEAD_BYTES = 25  # the tool's name and the separators
_MAX_CHECKS_BYTES = 400
_MAX_TOOL_OUTPUT_LENGTH = 20_000


def render_run(run: RunRecord, turn_number: int, max_bytes: int) -> str:
    """Render `run` as turn `turn_number` in about `max_bytes`.

    The request has priority, then the failed tool calls, then the latest ones.
    """
    request = "\n".join(
        f"{'owner' if message.trust == 'owner' else message.speaker}: {message.text}"
        for message in run.messages
        if message.role == "user"
    )
    if run.first_run_id != run.run_id:
        request = f"{_render_corrected_task(run, max_bytes // 4)}\n{request}"
    answer = next((message.text for message in reversed(run.messages) if message.role == "assistant"), "")
    checks = "".join(f"\ncheck {'passed' if check['passed'] else 'FAILED'}: {check['check']}" for check in run.checks)
    tool_results = [message for message in run.messages if message.role == "tool"]
    max_request_bytes = max_bytes // 2 if tool_results else max_bytes * 3 // 4
    header = f"{_format_title(run, turn_number)}\n{truncate_middle(request, max_request_bytes)}"
    answer = truncate_middle(answer, max_bytes // 8)
    footer = f"answer: {answer}{truncate_middle(checks, _MAX_CHECKS_BYTES)}\n{run.failure_reason}".strip()
    remaining_bytes = max(max_bytes - len(f"{header}{footer}".encode()), 0)
    return "\n".join([header, *_render_tool_calls(run, tool_results, remaining_bytes), footer])


def render_owner_messages(run: RunRecord, turn_number: int, max_bytes: int) -> str:
    """Render only the owner's messages in `run` as turn `turn_number` in about `max_bytes`, or "" if it has none."""
    text = "\n".join(message.text for message in run.messages if message.trust == "owner")
    if not text:
        return ""
    return f"{_format_title(run, turn_number)}\nowner: {truncate_middle(text, max_bytes)}"


def truncate_middle(text: str, max_bytes: int) -> str:
    """Shorten `text` to about `max_bytes` of UTF-8: two thirds from its start, and one third from its end."""
    data = text.encode(errors="replace")
    if len(data) <= max_bytes:
        return data.decode()
    start = data[: max_bytes * 2 // 3].decode(errors="ignore")
    end = data[len(data) - max_bytes // 3 :].decode(errors="ignore")
    return f"{start} … {end}"


def _render_corrected_task(run: RunRecord, max_bytes: int) -> str:
    """An earlier reflection may have taken the turns that `run` corrects, so their owner's messages are repeated."""
    own_message_ids = {message.id for message in run.messages}
    lines = [f"It corrects the work on this request: {run.task}"]
    lines += [f"earlier correction: {item.quote}" for item in run.corrections if item.message not in own_message_ids]
    return truncate_middle("\n".join(lines), max_bytes)


def _format_title(run: RunRecord, turn_number: int) -> str:
    return f"Turn {turn_number}, on {date.fromtimestamp(run.started):%A %Y-%m-%d}"


def _render_tool_calls(run: RunRecord, tool_results: list[StoredMessage], max_bytes: int) -> list[str]:
    calls_by_id = {call.id: call for message in run.messages for call in get_tool_calls(message)}
    ranked_results = sorted(tool_results, key=lambda result: (not result.extra["failed"], -result.id))
    selected_results = ranked_results[: max_bytes // _MIN_TOOL_CALL_BYTES]
    lines = []
    for result in sorted(selected_results, key=lambda result: result.id):
        call = calls_by_id[result.extra["call"]]
        line_bytes = max_bytes // len(selected_results) - _TOOL_CALL_OVERHEAD_BYTES
        arguments = truncate_middle(call.arguments, line_bytes // 2)
        output = truncate_middle(" ".join(result.text[:_MAX_TOOL_OUTPUT_LENGTH].split()), line_bytes - len(arguments))
        lines.append(f"{call.name} {arguments} {'FAILED' if result.extra['failed'] else '->'} {output}")
    return lines
