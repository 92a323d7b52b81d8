"""The state of one interactive chat, and the rendering of its turns."""

import sys
from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from typing import Any

from rich.console import Console

from scholiast.agent.attachments import ATTACHMENT_SPEAKER
from scholiast.agent.events import Event, FileAttached, Result, ToolStarted
from scholiast.agent.permissions import ConsentDecision, ConsentRequest
from scholiast.cli.chat.input_parsing import find_dragged_images
from scholiast.cli.chat.turn_input import TurnInput
from scholiast.cli.consent import ask_consent, print_consent_request
from scholiast.cli.output.checkpoints import print_changed_files
from scholiast.cli.output.citation_checks import print_citation_checks
from scholiast.cli.output.console import print_message, print_text, print_verbatim, shorten_path
from scholiast.cli.output.events import print_event, print_run_failure
from scholiast.cli.output.markdown_stream import MarkdownStream
from scholiast.cli.output.proposals import print_learning_model_warning, print_proposal_notice
from scholiast.conversations.citation_checks import CitationCheck
from scholiast.conversations.repository import create_title
from scholiast.core.formatting import format_dollars
from scholiast.expert import Expert
from scholiast.learning.checks import Check
from scholiast.models.messages import ImagePart, ReasoningDelta, TextDelta

_RECENT_MESSAGE_COUNT = 2
_MAX_RECENT_MESSAGE_LENGTH = 1000


class ChatSession:
    """A chat with `expert`. It resumes the conversation `resume_id` or starts one, and runs `checks` on each turn."""

    def __init__(self, expert: Expert, resume_id: str | None, checks: Sequence[Check]) -> None:
        self.expert = expert
        self.is_interactive = sys.stdin.isatty()
        # The run that /good and /bad apply to. None means the latest run.
        self.verdict_run_id: int | None = None
        # What /feedback applies to. The checks are None if /ask gave the answer, since it records its citations.
        self.latest_question = ""
        self.latest_citation_checks: Sequence[CitationCheck] | None = None
        self._announced_proposal_states: set[tuple[str, str]] = set()
        self._announced_run_ids: set[int] = set()
        console = Console()
        self._reads_keys_during_turns = self.is_interactive and console.is_interactive
        self._turn_input = TurnInput(lambda: self._stream.redraw())
        self._stream: MarkdownStream = MarkdownStream(console, self._turn_input.render_lines)
        self._consent_callback = self._ask_consent if self.is_interactive else None
        self.conversation = expert.converse(resume=resume_id, consent=self._consent_callback, checks=checks)

    def switch_conversation(self, resume_id: str | None) -> None:
        """Close the current conversation, and resume `resume_id` or, if it is None, start a new one."""
        previous_conversation = self.conversation
        self.conversation = self.expert.converse(resume=resume_id, consent=self._consent_callback)
        self.conversation.switch_model(previous_conversation.budget_tracker.model)
        previous_conversation.close()
        self.latest_question = ""
        self.print_banner()

    def send_line(self, line: str) -> None:
        """Run one turn for `line`, which is untrusted unless it was typed in a terminal."""
        if not self.is_interactive:
            self.run_turn("", line, ())
            return
        images = [self.conversation.load_image(path) for path in find_dragged_images(line)]
        for image in images:
            print_event(FileAttached(image.name))
        self.run_turn(line, "", images)

    def run_turn(self, prompt: str, piped: str, images: Sequence[ImagePart]) -> None:
        """Run and show one turn. `Conversation.send` describes the parameters."""
        self.verdict_run_id = None
        self.latest_question = prompt
        self.latest_citation_checks = ()
        self.render_events(self.conversation.send(prompt, piped, images=images))
        print_message("")
        self.expert.reflect_later()

    def render_events(self, events: Generator[Event, None, Any]) -> None:
        """Show `events` as they arrive, and read the keyboard meanwhile. Ctrl-C closes the generator and returns."""
        steering = self.conversation.steering
        has_succeeded = False
        try:
            with self._turn_input.read_keys(steering) if self._reads_keys_during_turns else nullcontext():
                has_succeeded = self._render_until_end(events)
        except KeyboardInterrupt:
            print_message("Stopped. The conversation is kept.", "yellow")
        finally:
            self._turn_input.requeue_lines(should_send=has_succeeded)

    def pop_queued_line(self) -> str:
        """Print and return the next line that was entered during a turn and not yet handled, or ""."""
        if not self._turn_input.deferred_lines:
            return ""
        line = self._turn_input.deferred_lines.pop(0)
        print_verbatim(f"› {line}")
        return line

    def pop_draft(self) -> str:
        """Return the text that was typed during a turn and not sent, for the line editor to continue."""
        text = self._turn_input.draft.text
        self._turn_input.draft.reset()
        return text

    def announce_proposals(self) -> None:
        """Print each proposal once for each state, and ask once for the verdict on each unverified run."""
        conversation_id = self.conversation.id
        if not self.expert.count_proposals(conversation_id):
            return
        for proposal in self.expert.review.list_conversation_proposals(conversation_id):
            if (proposal.id, proposal.state) not in self._announced_proposal_states:
                self._announced_proposal_states.add((proposal.id, proposal.state))
                print_proposal_notice(proposal)
        unverified_run = self.expert.review.find_unverified_run(conversation_id)
        if unverified_run and unverified_run.run not in self._announced_run_ids:
            self._announced_run_ids.add(unverified_run.run)
            self.verdict_run_id = unverified_run.run
            title = create_title(unverified_run.task)
            print_text(f'Was "{title}" done right? Type /good or /bad, or just continue.', dim=True, err=True)

    def print_banner(self) -> None:
        """Print the expert, the workspace, any warnings, and the last messages of a resumed conversation."""
        transcript = self.conversation.transcript
        print_message(f"Scholiast, expert {self.expert.name}, in {shorten_path(transcript.workspace)}", "cyan")
        for notice in self.conversation.tools.pop_notices():
            print_message(notice, "yellow")
        print_learning_model_warning(self.expert)
        if pending_count := self.expert.count_proposals().get("pending"):
            print_message(f"{pending_count} to /review.", "cyan")
        messages = [
            message
            for message in transcript.messages
            if message.role in ("user", "assistant") and message.text and message.speaker != ATTACHMENT_SPEAKER
        ]
        for message in messages[-_RECENT_MESSAGE_COUNT:]:
            prefix = "› " if message.role == "user" else ""
            print_verbatim(prefix + message.text[:_MAX_RECENT_MESSAGE_LENGTH])
            print_citation_checks(
                [CitationCheck.from_json(check) for check in message.extra.get("citation_checks", ())]
            )
        print_message("/help lists commands. @ attaches a file, Alt-Enter adds a line, and Ctrl-D exits.\n")

    def format_status_line(self) -> str:
        """Return the text of the toolbar below the prompt."""
        conversation = self.conversation
        parts = [conversation.budget_tracker.model.name, f"{conversation.usage.tokens:,} tokens"]
        if conversation.usage.cost:
            parts.append(format_dollars(conversation.usage.cost))
        if pending_count := self.expert.count_proposals().get("pending"):
            parts.append(f"{pending_count} to /review")
        if not self.verdict_run_id and self._has_new_unverified_proposal():
            parts.append("a new proposal: press Enter")
        if conversation.permissions.tainted_by:
            parts.append("tainted")
        return " · ".join(parts)

    def _has_new_unverified_proposal(self) -> bool:
        # "lead" is the stored state of an unverified proposal.
        announced_count = sum(state == "lead" for _, state in self._announced_proposal_states)
        return self.expert.count_proposals(self.conversation.id).get("lead", 0) > announced_count

    def _render_until_end(self, events: Generator[Event, None, Any]) -> bool:
        """Return False if `events` ends with the result of a turn that failed or was stopped."""
        has_succeeded = True
        try:
            with closing(events):
                self._stream.show_spinner("Waiting for the model")
                for event in events:
                    self._render_event(event)
                    if isinstance(event, Result):
                        has_succeeded = event.status == "done"
        finally:
            self._stream.flush()
        return has_succeeded

    def _render_event(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._stream.write(event.text)
        elif isinstance(event, ReasoningDelta):
            self._stream.show_spinner("Thinking")
        elif isinstance(event, Result):
            self._stream.flush()
            print_event(event)
            self.latest_citation_checks = event.citation_checks
            print_changed_files(event.changed_files)
            if event.status != "done":
                print_run_failure(event)
        else:
            self._stream.flush()
            print_event(event)
            self._stream.show_spinner("Working" if isinstance(event, ToolStarted) else "Waiting for the model")

    def _ask_consent(self, request: ConsentRequest) -> ConsentDecision:
        self._stream.flush()
        if not self._reads_keys_during_turns:
            return ask_consent(request)
        print_consent_request(request)
        self._stream.show_spinner("Waiting for your answer")
        decision = self._turn_input.wait_for_consent()
        self._stream.flush()
        print_verbatim(f"  Answer: {decision}")
        self._stream.show_spinner("Working")
        return decision
