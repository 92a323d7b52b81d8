"""Conventions that Slack and Discord share: block quotes, and threads that the bot follows."""

from scholiast.gateway.adapter import Chat, Receiver


def split_block_quotes(text: str) -> tuple[str, str]:
    """Return the sender's own lines of `text`, and those quoted with ">" or following ">>>", outside code blocks."""
    own_lines: list[str] = []
    quoted_lines: list[str] = []
    closed_fence_count = text.count("```") // 2 * 2  # an unclosed fence is displayed as text
    fence_count = 0
    lines = iter(text.split("\n"))
    for line in lines:
        is_in_code = fence_count % 2 == 1 and fence_count < closed_fence_count
        if is_in_code or not line.startswith(">"):
            own_lines.append(line)
            fence_count += line.count("```")
        elif line.startswith(">>>"):
            quoted_lines += [line.removeprefix(">>>").removeprefix(" "), *lines]
        else:
            quoted_lines.append(line.removeprefix(">").removeprefix(" "))
    return "\n".join(own_lines).strip(), "\n".join(quoted_lines).strip()


def follow_thread(receiver: Receiver, chat: Chat, message_time: float) -> None:
    """Record that the messages in the thread `chat` after `message_time` are addressed to the bot."""
    if chat.thread_id and receiver.get_cursor(_get_cursor_name(chat)) is None:
        receiver.set_cursor(_get_cursor_name(chat), repr(message_time))


def is_thread_followed(receiver: Receiver, chat: Chat, message_time: float) -> bool:
    start_time = receiver.get_cursor(_get_cursor_name(chat)) if chat.thread_id else None
    return start_time is not None and message_time >= float(start_time)


def _get_cursor_name(chat: Chat) -> str:
    return f"thread:{chat.id}:{chat.thread_id}"
