"""The cache of open conversations, which keeps consent decisions and MCP connections from one turn to the next."""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from scholiast.agent.conversation import INTERRUPTED_REASON
from scholiast.agent.events import Event, Result
from scholiast.agent.permissions import ConsentDecision, ConsentRequest
from scholiast.agent.steering import SteeringQueue
from scholiast.core.cancellation import (
    CancellationToken,
    Cancelled,
    current_token,
    get_cancellation_token,
    wait_for_item,
)
from scholiast.core.errors import NotFoundError, ScholiastError
from scholiast.expert import Expert
from scholiast.learning.checked_conversation import CheckedConversation
from scholiast.learning.checks import Check
from scholiast.learning.undo import UndoneTurn
from scholiast.models.messages import ImagePart, Model, Usage

_MAX_IDLE_SESSIONS = 8
_STOP_TIMEOUT_SECONDS = 5
_DISCONNECT_DELAY_SECONDS = 0.25  # a client's next request can arrive before its disconnection is detected
_NOT_SENT_RESULT = Result("stopped", "", Usage(), "The message was not sent.", 0, "", (), ())


@dataclass(frozen=True)
class Opened:
    """The first event of a turn, with the ids of the conversation and the turn."""

    conversation: str
    turn: str


@dataclass(frozen=True)
class ConsentAsked(ConsentRequest):
    """The turn waits until `SessionManager.answer_consent_request` is called with `id`."""

    id: str


@dataclass(frozen=True)
class SteeringReturned:
    """Steering `messages` that arrived after the turn's last model request. The client sends or shows them again."""

    messages: tuple[str, ...]


type EventCallback = Callable[[Event | Opened | ConsentAsked | SteeringReturned], object]


@dataclass(frozen=True)
class _IdleSession:
    conversation: CheckedConversation
    message_count: int


class SessionManager:
    """Runs turns for concurrent clients, with at most one turn at a time in each conversation."""

    def __init__(self, expert: Expert, workspace: Path) -> None:
        self._expert = expert
        self._workspace = workspace
        self._condition = threading.Condition()  # notified when a conversation leaves `_busy_tokens`
        self._idle_sessions: dict[str, _IdleSession] = {}  # by conversation id, least recently used first
        self._busy_tokens: dict[str, CancellationToken] = {}  # by conversation id
        self._turn_tokens: dict[str, CancellationToken] = {}  # by turn id
        self._steering_queues: dict[str, SteeringQueue] = {}  # by turn id
        self._models: dict[str, Model] = {}  # by conversation id, after `switch_model`
        self._checks: dict[str, list[Check]] = {}  # by conversation id, after `set_checks`
        self._consent_queues: dict[str, SimpleQueue[ConsentDecision]] = {}  # by request id

    def register_turn(self, turn_id: str) -> CancellationToken:
        """Reserve `turn_id` for a call of `run_turn`, and return the token that cancels that turn."""
        token = CancellationToken()
        if self._turn_tokens.setdefault(turn_id, token) is not token:
            raise ScholiastError(f"A turn with the id {turn_id} is running already.")
        self._steering_queues[turn_id] = SteeringQueue()
        return token

    def unregister_turn(self, turn_id: str) -> None:
        """Release `turn_id`, for which `run_turn` will not be called."""
        del self._steering_queues[turn_id]
        del self._turn_tokens[turn_id]

    def run_turn(
        self,
        turn_id: str,
        conversation_id: str | None,
        message: str,
        on_event: EventCallback,
        images: Sequence[ImagePart] = (),
        piped: str = "",
    ) -> None:
        """Send `message` and `images` in the registered turn `turn_id`. Without a `conversation_id`, start a new one.

        This blocks until the turn ends. `on_event` receives each event, and last the `Result`. `piped` is untrusted
        text, such as that of an attached file.
        """
        try:
            with current_token.set(self._turn_tokens[turn_id]):
                result = self._send_message(turn_id, conversation_id, message, images, piped, on_event)
        except Cancelled:
            result = _NOT_SENT_RESULT
        finally:
            with self._condition:
                unread_messages = self._steering_queues.pop(turn_id).pop_messages()
            del self._turn_tokens[turn_id]
            if unread_messages:
                on_event(SteeringReturned(tuple(unread_messages)))
        on_event(result)  # sent only now, when the conversation accepts the next message
        self._expert.reflect_later()

    def stop_turn(self, turn_id: str) -> None:
        token = self._turn_tokens.get(turn_id)
        if token is None:
            raise NotFoundError(f"No turn with the id {turn_id} is running.")
        token.cancel()

    def steer_turn(self, turn_id: str, message: str) -> None:
        """Add the owner's `message` to the next model request of the turn `turn_id`. See `SteeringReturned`."""
        with self._condition:
            steering_queue = self._steering_queues.get(turn_id)
            if steering_queue is None:
                raise NotFoundError(f"No turn with the id {turn_id} is running.")
            steering_queue.add_message(message)

    @contextmanager
    def lock_conversation(self, conversation_id: str) -> Iterator[CheckedConversation]:
        """Give the block exclusive use of the conversation `conversation_id`. Raise if it is running a turn."""
        conversation = self._acquire_conversation(conversation_id)
        try:
            yield conversation
        finally:
            self._release_conversation(conversation)

    def undo_turn(self, conversation_id: str) -> UndoneTurn:
        """Undo the last turn of the conversation `conversation_id`. To retry it, run its `prompt` and `images`."""
        return self.undo_turns(conversation_id)[-1]

    def undo_turns(
        self, conversation_id: str, first_run_id: int | None = None, message_count: int | None = None
    ) -> list[UndoneTurn]:
        """Undo the turns from the run `first_run_id` on, by default only the last. Return them, latest first.

        `message_count` is the conversation's message count as the caller saw it. A stale value is refused.
        """
        with self.lock_conversation(conversation_id) as conversation:
            if message_count not in (None, self._count_messages(conversation.id)):
                raise ScholiastError("Conflict: the conversation has changed since it was shown. Nothing was undone.")
            turn_count = 1
            if first_run_id is not None:
                turns = self._expert.conversations.list_turns(conversation.id)
                run_ids = [turn.run_id for turn in turns if not turn.is_undone]
                if first_run_id not in run_ids:
                    raise NotFoundError(f"The run {first_run_id} is not in this conversation, or is undone already.")
                turn_count = len(run_ids) - run_ids.index(first_run_id)
            return [conversation.undo_turn() for _ in range(turn_count)]

    def switch_model(self, conversation_id: str, model_name: str) -> None:
        """Use `model_name`, as PROVIDER:NAME, for the following turns of the conversation `conversation_id`."""
        model = self._expert.services.open_other_model(model_name)
        with self.lock_conversation(conversation_id) as conversation:
            conversation.switch_model(model)
            self._models[conversation.id] = model

    def get_model_name(self, conversation_id: str) -> str:
        """Return the model that the next turn uses. `conversation_id` is a full id, or "" for a new conversation."""
        model = self._models.get(conversation_id)
        return model.name if model else self._expert.settings.model.name

    def set_checks(self, conversation_id: str, checks: Sequence[Check]) -> None:
        """Run `checks` after each following turn of the conversation `conversation_id`."""
        with self.lock_conversation(conversation_id) as conversation:
            conversation.checks = list(checks)
            self._checks[conversation.id] = list(checks)

    def get_checks(self, conversation_id: str) -> Sequence[Check]:
        """Return the checks from `set_checks`. `conversation_id` is a full id."""
        return self._checks.get(conversation_id, ())

    def record_verdict(self, conversation_id: str, passed: bool) -> str:
        """Record a manual verdict on the last turn of `conversation_id`. Return what can be learned, as a sentence."""
        with self.lock_conversation(conversation_id) as conversation:
            consequence = conversation.record_verdict(passed)
        self._expert.reflect_later()
        return consequence

    @contextmanager
    def evict_conversation(self, conversation_id: str) -> Iterator[None]:
        """Close the conversation with the full id `conversation_id`, and refuse its turns during the block."""
        self._mark_busy(conversation_id)
        try:
            with self._condition:
                session = self._idle_sessions.pop(conversation_id, None)
            if session:
                session.conversation.close()
            yield
        finally:
            self._mark_idle(conversation_id)

    def answer_consent_request(self, request_id: str, decision: ConsentDecision) -> None:
        """Pass `decision` to the turn that sent the `ConsentAsked` event with the id `request_id`."""
        decision_queue = self._consent_queues.pop(request_id, None)
        if decision_queue is None:
            raise NotFoundError(f"The consent request {request_id} is no longer open.")
        decision_queue.put(decision)

    def close(self) -> None:
        """Cancel the running turns, wait for them, and close all conversations."""
        for token in list(self._turn_tokens.values()):
            token.cancel()
        with self._condition:
            self._condition.wait_for(lambda: not self._busy_tokens, _STOP_TIMEOUT_SECONDS)
        self.close_idle_sessions()

    def close_idle_sessions(self) -> None:
        """Close the conversations in which no turn is running. The next turn reopens each with the current settings."""
        with self._condition:
            sessions = list(self._idle_sessions.values())
            self._idle_sessions.clear()
        for session in sessions:
            session.conversation.close()

    def _send_message(
        self,
        turn_id: str,
        conversation_id: str | None,
        message: str,
        images: Sequence[ImagePart],
        piped: str,
        on_event: EventCallback,
    ) -> Result:
        """Raise `Cancelled` only if the turn is cancelled before `message` is stored."""
        conversation = self._acquire_conversation(conversation_id)
        previous_run_id = conversation.budget_tracker.run_id
        try:
            conversation.steering = self._steering_queues[turn_id]
            conversation.permissions.consent_callback = partial(self._request_consent, on_event)
            get_cancellation_token().raise_if_cancelled()
            on_event(Opened(conversation.id, turn_id))
            with closing(conversation.send(message, piped, images=images)) as events:
                for event in events:
                    if isinstance(event, Result):
                        result = event
                    else:
                        on_event(event)
        except Cancelled:
            if conversation.budget_tracker.run_id == previous_run_id:
                raise
            result = conversation.build_result("stopped", INTERRUPTED_REASON)
        finally:
            self._release_conversation(conversation)
        return result

    def _request_consent(self, on_event: EventCallback, request: ConsentRequest) -> ConsentDecision:
        event = ConsentAsked(**vars(request), id=secrets.token_hex(8))
        decision_queue: SimpleQueue[ConsentDecision] = SimpleQueue()
        self._consent_queues[event.id] = decision_queue
        on_event(event)
        try:
            return wait_for_item(decision_queue)
        finally:
            self._consent_queues.pop(event.id, None)

    def _acquire_conversation(self, conversation_id: str | None) -> CheckedConversation:
        """The lock is not held while a conversation opens, since its MCP servers can be slow to start."""
        if not conversation_id:
            conversation = self._expert.converse(self._workspace)
            self._mark_busy(conversation.id)
            return conversation
        full_id = self._expert.conversations.get_summary(conversation_id).id
        self._mark_busy(full_id)
        try:
            with self._condition:
                session = self._idle_sessions.pop(full_id, None)
            if session:
                if session.message_count == self._count_messages(full_id):
                    return session.conversation
                session.conversation.close()  # another process has added messages
            conversation = self._expert.converse(self._workspace, resume=full_id, checks=self.get_checks(full_id))
            if model := self._models.get(full_id):
                conversation.switch_model(model)
            return conversation
        except BaseException:
            self._mark_idle(full_id)
            raise

    def _release_conversation(self, conversation: CheckedConversation) -> None:
        with self._condition:
            self._mark_idle(conversation.id)
            try:
                self._idle_sessions[conversation.id] = _IdleSession(conversation, self._count_messages(conversation.id))
            except NotFoundError:  # it was purged, or its first message was refused
                conversation.close()
            if len(self._idle_sessions) > _MAX_IDLE_SESSIONS:
                oldest_id = next(iter(self._idle_sessions))
                self._idle_sessions.pop(oldest_id).conversation.close()

    def _count_messages(self, conversation_id: str) -> int:
        return self._expert.conversations.get_summary(conversation_id).messages

    def _mark_busy(self, conversation_id: str) -> None:
        """Wait for a cancelled turn of the conversation to end, and raise if another turn is running."""

        def is_idle() -> bool:
            return conversation_id not in self._busy_tokens

        with self._condition:
            if running_token := self._busy_tokens.get(conversation_id):
                self._condition.wait_for(is_idle, _DISCONNECT_DELAY_SECONDS)
                if running_token.is_cancelled:
                    self._condition.wait_for(is_idle, _STOP_TIMEOUT_SECONDS)
            if not is_idle():
                raise ScholiastError("This conversation is still running its last turn. Wait for it, or stop it.")
            self._busy_tokens[conversation_id] = get_cancellation_token()

    def _mark_idle(self, conversation_id: str) -> None:
        with self._condition:
            del self._busy_tokens[conversation_id]
            self._condition.notify_all()
