"""Asking the user for consent to a tool call."""

import sys
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import print_message, print_verbatim

if TYPE_CHECKING:
    from scholiast.agent.permissions import ConsentCallback, ConsentDecision, ConsentRequest

CONSENT_QUESTION = "Allow? o, c or n"

_DECISIONS_BY_ANSWER: dict[str, ConsentDecision] = {
    "o": "once",
    "once": "once",
    "y": "once",
    "yes": "once",
    "c": "conversation",
    "conversation": "conversation",
    "n": "no",
    "no": "no",
}


def get_consent_callback() -> ConsentCallback | None:
    """Return `ask_consent`, or None if there is no terminal to ask in."""
    if sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty():
        return ask_consent
    return None


def ask_consent(request: ConsentRequest) -> ConsentDecision:
    """Show `request` and return the user's decision."""
    _discard_pending_input()
    print_consent_request(request)
    try:
        while True:
            if decision := parse_consent_answer(click.prompt(CONSENT_QUESTION, default="n", err=True)):
                return decision
    except click.Abort:
        raise KeyboardInterrupt from None


def parse_consent_answer(answer: str) -> ConsentDecision | None:
    return _DECISIONS_BY_ANSWER.get(answer.strip().lower())


def print_consent_request(request: ConsentRequest) -> None:
    """Print `request` and its answers. Its detail is never truncated, since the user agrees to it."""
    print_message(request.reason, "yellow")
    print_verbatim(f"{request.action}?")
    print_verbatim("\n".join(f"  │ {line}" for line in request.detail.splitlines()))
    print_verbatim("  [o]nce          Only what is shown above.")
    print_verbatim(f"  [c]onversation  {request.conversation_scope}")
    print_verbatim("  [n]o            Refuse it this time. You can be asked again.")


def _discard_pending_input() -> None:
    """Flush standard input, so that keys typed before the question was shown do not answer it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
