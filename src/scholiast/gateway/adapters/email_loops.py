"""Keep the gateway from exchanging mail with another program forever (RFC 3834)."""

from collections import defaultdict
from email.message import Message

_AUTOMATIC_PRECEDENCES = ("bulk", "junk", "list", "auto_reply")
_AUTOMATIC_HEADERS = ("List-Id", "X-Autoreply", "X-Autorespond", "X-Failed-Recipients")
_DAY_SECONDS = 24 * 3600
_MAX_MESSAGE_COUNTS = {3600: 30, _DAY_SECONDS: 100}  # for each sender, by the length of the window in seconds


def is_automatic(header: Message) -> bool:
    """Return whether `header` marks an automatic reply, a bounce or list mail."""

    def get_keyword(name: str, default: str) -> str:
        return str(header.get(name, default)).partition(";")[0].strip().lower()

    return (
        get_keyword("Auto-Submitted", "no") != "no"
        or get_keyword("Precedence", "") in _AUTOMATIC_PRECEDENCES
        or get_keyword("Return-Path", "") == "<>"
        or header.get_content_type() == "multipart/report"
        or any(name in header for name in _AUTOMATIC_HEADERS)
    )


class SenderRateLimiter:
    """Ends a loop with a responder that does not mark its mail: once one message gets no reply, it sends no more."""

    def __init__(self) -> None:
        self._arrival_times: defaultdict[str, dict[str, float]] = defaultdict(dict)

    def admit_message(self, sender: str, message_id: str, arrival_time: float) -> bool:
        """Return whether the message is within the limits, and count it if so. A repeated id counts once."""
        recent_times = {
            other_id: other_time
            for other_id, other_time in self._arrival_times[sender].items()
            if other_id != message_id and arrival_time - other_time < _DAY_SECONDS
        }
        for window_seconds, max_count in _MAX_MESSAGE_COUNTS.items():
            if sum(arrival_time - other_time < window_seconds for other_time in recent_times.values()) >= max_count:
                return False
        self._arrival_times[sender] = recent_times | {message_id: arrival_time}
        return True
