"""Running the agent for a message, in the conversation of its chat."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from scholiast.agent.conversation import INTERRUPTED_REASON
from scholiast.agent.permissions import ConsentCallback
from scholiast.agent.tools.registry import SHARED_PURPOSE
from scholiast.agent.workspace import Workspace, ensure_default_workspace
from scholiast.core.cancellation import Cancelled
from scholiast.core.errors import NotFoundError
from scholiast.core.formatting import truncate_text
from scholiast.core.identity import Person
from scholiast.core.redaction.redactor import Redactor
from scholiast.expert import Expert
from scholiast.gateway.attachments import attach_files, create_send_file_tool, load_reply_files
from scholiast.gateway.formatting import format_result
from scholiast.gateway.markdown import escape_markdown
from scholiast.gateway.outbox import Reply
from scholiast.gateway.store import GatewayStore, ReceivedMessage
from scholiast.learning.checked_conversation import CheckedConversation
from scholiast.learning.proposal_pipeline import NO_CHECK_REASON

_CONVERSATION_NAMESPACE = "conversation"
_GATEWAY_SPEAKER = "gateway"
_MAX_IDLE_SESSIONS = 128
_MAX_NAME_LENGTH = 60
_VERDICT_HINT = "This work led to a proposal, which needs your verdict first: send /good or /bad."

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """A message, with the expert that it is routed to and the authority of its sender."""

    message: ReceivedMessage
    expert: Expert
    is_from_owner: bool

    @property
    def is_confidential(self) -> bool:
        """Whether only an owner reads the reply."""
        return self.is_from_owner and self.message.is_private

    @property
    def actor(self) -> Person:
        name = f"{self.message.address.service}:{self.message.sender_id}"
        return Person(name, "owner" if self.is_from_owner else "reader")

    @property
    def conversation_key(self) -> str:
        """A chat whose audience changes gets another conversation, since a private one has memories."""
        audience = "private" if self.is_confidential else "shared"
        return f"{self.expert.name} {audience} {self.message.address}"


@dataclass
class _Session:
    conversation: CheckedConversation
    workspace: Workspace
    requested_paths: list[str] = field(default_factory=list)  # from `send_file` in the current turn


class TurnRunner:
    """Thread-safe, if each chat has one call at a time."""

    def __init__(self, store: GatewayStore, directory: Path, redact: Redactor) -> None:
        """`directory` is the workspace of the owners' private chats."""
        self._store = store
        self._directory = directory
        self._redact = redact
        self._lock = threading.Lock()
        self._idle_sessions: dict[str, _Session] = {}  # by conversation key, least recently used first

    def run_turn(self, request: Request, consent_callback: ConsentCallback | None) -> Reply:
        with self._acquire_session(request) as session:
            conversation = session.conversation
            conversation.permissions.consent_callback = consent_callback
            conversation.permissions.add_taint(_list_untrusted_origins(request))
            session.requested_paths.clear()
            message = request.message
            attached = attach_files(
                message.files, conversation, session.workspace, request.expert.services.tainted_files
            )
            quoted_text = f"[Forwarded or quoted text]\n{message.quoted_text}" if message.quoted_text else ""
            untrusted_text = "\n\n".join(filter(None, [quoted_text, *attached.texts]))
            prompt, speaker = _create_prompt(request)
            try:
                result = conversation.run(prompt, untrusted_text, speaker, attached.images)
            except Cancelled:
                result = conversation.build_result("stopped", INTERRUPTED_REASON)
        if result.status == "failed":
            _logger.warning("A turn in %s failed. %s", message.address, result.reason)
        paths = [*session.requested_paths, *result.changed_files]
        files, problems = load_reply_files(paths, conversation, session.workspace, self._redact)
        notes = [*attached.problems, *problems]
        if request.is_confidential and result.steps > 1:  # a proposal needs a tool call
            notes += _describe_unverified_proposals(request.expert, conversation.budget_tracker.run_id)
        blocks = [format_result(result, request.is_confidential), escape_markdown("\n".join(notes))]
        return Reply("\n\n".join(filter(None, blocks)), files)

    def record_verdict(self, request: Request, passed: bool) -> str:
        """Record the owner's verdict on the last run, and return a sentence about its consequence."""
        with self._acquire_session(request) as session:
            return session.conversation.record_verdict(passed)

    def end_conversation(self, request: Request) -> None:
        """Make the chat's next message start a new conversation."""
        self._store.delete_value(_CONVERSATION_NAMESPACE, request.conversation_key)
        with self._lock:
            session = self._idle_sessions.pop(request.conversation_key, None)
        if session:
            session.conversation.close()

    def close(self) -> None:
        with self._lock:
            while self._idle_sessions:
                self._idle_sessions.popitem()[1].conversation.close()

    @contextmanager
    def _acquire_session(self, request: Request) -> Iterator[_Session]:
        with self._lock:
            session = self._idle_sessions.pop(request.conversation_key, None)
        if session and not session.conversation.transcript.is_current():
            session.conversation.close()
            session = None
        session = session or self._open_session(request)
        try:
            yield session
        except BaseException:
            session.conversation.close()
            raise
        with self._lock:
            self._idle_sessions[request.conversation_key] = session
            if len(self._idle_sessions) > _MAX_IDLE_SESSIONS:
                self._idle_sessions.pop(next(iter(self._idle_sessions))).conversation.close()

    def _open_session(self, request: Request) -> _Session:
        expert = request.expert
        key = request.conversation_key
        conversation_id = self._store.get_value(_CONVERSATION_NAMESPACE, key)
        if conversation_id and not _has_conversation(expert, conversation_id):  # it was purged, or never stored
            conversation_id = None
        if request.is_confidential:
            conversation = expert.converse(self._directory, conversation_id, origin=str(request.message.address))
        else:
            digest = hashlib.sha256(f"{expert.home.path} {key}".encode()).hexdigest()[:16]
            directory = ensure_default_workspace(f"{expert.name}.chats/{digest}")
            conversation = expert.converse(directory, conversation_id, origin=SHARED_PURPOSE)
        self._store.set_value(_CONVERSATION_NAMESPACE, key, conversation.id)
        session = _Session(conversation, Workspace(Path(conversation.prompt_context.workspace), expert.home.path))
        if "files" in conversation.tools.toolset_names:
            tool = create_send_file_tool(conversation, session.workspace, self._redact, session.requested_paths)
            conversation.tools.add([tool])
        return session


def _describe_unverified_proposals(expert: Expert, run_id: int | None) -> list[str]:
    """The model can omit or misreport that a proposal of the run `run_id` is unverified, so the gateway states it."""
    reasons = expert.review.list_unverified_reasons(run_id) if run_id else ()
    return [_VERDICT_HINT if reason == NO_CHECK_REASON else f"Nothing was saved. {reason}" for reason in reasons]


def _has_conversation(expert: Expert, conversation_id: str) -> bool:
    try:
        expert.conversations.get_summary(conversation_id)
    except NotFoundError:
        return False
    return True


def _list_untrusted_origins(request: Request) -> list[str]:
    origins = []
    if not request.is_from_owner:
        origins.append(f"a message from {request.actor.name}")
    if request.message.quoted_text:
        origins.append("forwarded or quoted text")
    if request.message.files:
        origins.append("an attached file")
    return origins


def _create_prompt(request: Request) -> tuple[str, str]:
    """Return the prompt and its speaker, which is empty only for words that an owner wrote."""
    message = request.message
    text = message.text.strip() or "[The following was sent with no comment.]"
    if not request.is_from_owner:
        name = truncate_text(message.sender_name, _MAX_NAME_LENGTH)
        return f"[From a user who is not the owner, named {name!r}]\n{text}", request.actor.name
    return text, "" if message.text.strip() else _GATEWAY_SPEAKER
