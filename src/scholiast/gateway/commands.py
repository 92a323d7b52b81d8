"""Choosing the reply to one message: a command's output, quotes, or a turn of the agent."""

import re
from dataclasses import dataclass, replace
from functools import partial

from scholiast.gateway.decisions import DecisionService, Recipient
from scholiast.gateway.formatting import format_answer
from scholiast.gateway.markdown import escape_markdown
from scholiast.gateway.outbox import Reply
from scholiast.gateway.store import GatewayStore
from scholiast.gateway.turns import Request, TurnRunner

# Slack and Discord reserve "/" for commands that an app has registered.
_COMMAND_PATTERN = re.compile(r"[/!](start|help|ask|new|stop|resend|review|good|bad)(?:\s+(.*))?", re.DOTALL)
_QUESTION_MARK = re.compile("[?？؟]")
_HELP_TEXT = """Send a question or a task. Commands start with / or !:

- /ask QUESTION: answer with quotes only
- /new: start a new conversation
- /stop: stop the running turn
- /resend: repeat a message that was interrupted
- /review, /review ID: decide on proposals (owners, in a private chat)
- /good, /bad: give a verdict on the last work (owners, in a private chat)"""
_NO_MODEL_NOTE = "No chat model is set, so files are not read. Send a question as text."


def parse_command(text: str) -> tuple[str, str]:
    """Return the name and the argument of the command in `text`, or two empty strings if it has none."""
    match = _COMMAND_PATTERN.fullmatch(text.strip())
    return (match[1], match[2] or "") if match else ("", "")


@dataclass(frozen=True)
class Responder:
    store: GatewayStore
    turns: TurnRunner
    decisions: DecisionService

    def create_reply(self, request: Request) -> Reply:
        """Return the reply to `request`. It is empty if a command has sent its own messages."""
        message = request.message
        if request.is_confidential:
            self.decisions.register_owner_chat(request.expert, Recipient.from_message(message))
        command, argument = parse_command(message.text)
        if command:
            return Reply(self._run_command(request, command, argument))
        if not (message.text.strip() or message.quoted_text or message.files):
            return Reply("Send text, a file or an image. /help lists the commands.")
        if not request.expert.settings.model.name:
            question = message.text.strip() or message.quoted_text
            blocks = [
                _answer_with_quotes(request, question) if question else "",
                _NO_MODEL_NOTE if message.files else "",
            ]
            return Reply("\n\n".join(filter(None, blocks)))
        consent_callback = partial(self.decisions.request_consent, message) if request.is_from_owner else None
        reply = self.turns.run_turn(request, consent_callback)
        return reply if reply.markdown.strip() or reply.files else replace(reply, markdown="The model gave no reply.")

    def _run_command(self, request: Request, command: str, argument: str) -> str:
        address = request.message.address
        match command:
            case "ask":
                question = argument or request.message.quoted_text
                return _answer_with_quotes(request, question) if question else "Send /ask with a question."
            case "new":
                self.turns.end_conversation(request)
                return "The next message starts a new conversation."
            case "stop":  # a running turn was cancelled when this message arrived
                return "Nothing is running now."
            case "resend":
                return "" if self.store.requeue_unconfirmed_parts(address) else "No message was interrupted."
            case "review" | "good" | "bad" if not request.is_confidential:
                return f"Only an owner can use /{command}, in a private chat."
            case "review":
                return self._send_pending_proposals(request, argument)
            case "good" | "bad":
                consequence = self.turns.record_verdict(request, passed=command == "good")
                return escape_markdown(f"Verdict recorded. {consequence}")
        return f"{_HELP_TEXT}\n\nThe id of this chat is `{address}`."

    def _send_pending_proposals(self, request: Request, proposal_id: str) -> str:
        expert = request.expert
        proposal_ids = [proposal_id] if proposal_id else [summary.id for summary in expert.review.list_summaries()]
        self.decisions.send_proposals(expert, Recipient.from_message(request.message), proposal_ids)
        return "" if proposal_ids else "No proposal is waiting."


def _answer_with_quotes(request: Request, text: str) -> str:
    """If `text` as a whole has no answer, try its questions without other paragraphs, such as an email's greeting."""
    answer = request.expert.ask(text, quotes=True)
    question = " ".join(paragraph.strip() for paragraph in text.split("\n\n") if _QUESTION_MARK.search(paragraph))
    if answer.status == "unknown" and question and question.split() != text.split():
        narrowed_answer = request.expert.ask(question, quotes=True)
        if narrowed_answer.status != "unknown":
            heading = escape_markdown(f'For "{question}" alone:')
            return f"{heading}\n\n{format_answer(narrowed_answer)}"
    return format_answer(answer)
