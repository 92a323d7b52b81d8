"""Summarizing the older messages of a conversation, so that it fits the context window."""

from collections.abc import Sequence
from dataclasses import dataclass

from scholiast.agent.context_window import get_images, get_tool_calls, render_message
from scholiast.conversations.messages import StoredMessage
from scholiast.core.prompts import create_prompt_loader
from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import ContextOverflowError, Message, ModelError, Request, estimate_image_tokens

_load_prompt = create_prompt_loader(__file__)

_BYTES_PER_TOKEN = 3  # a low estimate, since code and numbers take more tokens than prose
_RECENT_WINDOW_FRACTION = 0.2  # for the latest messages, which are kept verbatim
_CHUNK_WINDOW_FRACTION = 0.5  # for the input of one summary request
_MIN_CHUNK_BYTES = 400
_MAX_CHUNK_HALVINGS = 3
_MAX_OUTPUT_CHARACTERS = 2000  # of each tool output in a summary request
_MAX_SUMMARY_WORDS = 700


@dataclass(frozen=True)
class CompactionPlan:
    messages: Sequence[StoredMessage]  # the input of the summary
    last_removed_id: int  # messages up to this id leave the context, except the current request


def plan_compaction(
    messages: Sequence[StoredMessage], current_request_id: int, window_tokens: int
) -> CompactionPlan | None:
    """Choose the `messages` to summarize, or return None if there are none. A call stays with its results."""
    split_index = len(messages)
    recent_bytes = 0
    for index in reversed(range(len(messages))):
        recent_bytes += len(_format_for_summary(messages[index], None).encode())
        recent_bytes += estimate_image_tokens(get_images(messages[index])) * _BYTES_PER_TOKEN
        if recent_bytes > window_tokens * _RECENT_WINDOW_FRACTION * _BYTES_PER_TOKEN:
            break
        if messages[index].role != "tool":
            split_index = index
    # If the older part has nothing to remove, the recent messages are summarized too.
    for candidates in (messages[:split_index], messages):
        removable_ids = [
            message.id for message in candidates if message.role != "summary" and message.id != current_request_id
        ]
        if removable_ids:
            return CompactionPlan(candidates, max(removable_ids))
    return None


def summarize_messages(
    budget_tracker: BudgetTracker, messages: Sequence[StoredMessage], window_tokens: int, deadline: float | None
) -> str:
    """Summarize `messages` in chunks that fit `window_tokens`. Raise `ModelError` if any chunk fails."""
    remaining_text = "\n\n".join(_format_for_summary(message, _MAX_OUTPUT_CHARACTERS) for message in messages)
    system_prompt = _load_prompt("summary").format(words=min(_MAX_SUMMARY_WORDS, window_tokens // 12))
    summary = ""
    chunk_bytes = int(window_tokens * _CHUNK_WINDOW_FRACTION * _BYTES_PER_TOKEN)
    halving_count = 0
    while remaining_text:
        chunk = remaining_text.encode()[: max(chunk_bytes, _MIN_CHUNK_BYTES)].decode(errors="ignore")
        prompt = Message("user", f"Notes so far:\n{summary or '(none)'}\n\nThe conversation goes on:\n{chunk}")
        try:
            reply = budget_tracker.request_reply(Request(system_prompt, [prompt], deadline=deadline), "compaction")
        except ContextOverflowError:
            if halving_count == _MAX_CHUNK_HALVINGS:
                raise
            chunk_bytes //= 2
            halving_count += 1
            continue
        summary = reply.message.text.strip()
        if reply.finish_reason != "complete" or not summary:
            raise ModelError("The model's summary was empty or incomplete.")
        remaining_text = remaining_text[len(chunk) :]
    return summary


def _format_for_summary(message: StoredMessage, max_output_characters: int | None) -> str:
    text = render_message(message)
    speaker = message.speaker
    if message.role == "tool":
        speaker = f"output of {speaker}"
        if max_output_characters and len(text) > max_output_characters:
            half = max_output_characters // 2
            text = f"{text[:half]}\n[…]\n{text[-half:]}"
    calls = [f"calls {call.name} {call.arguments[:max_output_characters]}" for call in get_tool_calls(message)]
    return "\n".join([f"{speaker}: {text}", *calls])
