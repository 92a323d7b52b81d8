"""Consent requests and proposals with buttons. A button's token is valid for one user, one chat and one text."""

import hashlib
import json
import secrets
import threading
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass
from queue import SimpleQueue
from typing import cast

from scholiast.agent.permissions import ConsentDecision, ConsentRequest
from scholiast.core.cancellation import wait_for_item
from scholiast.core.errors import ScholiastError
from scholiast.core.identity import Person, act_as
from scholiast.core.redaction.redactor import Redactor
from scholiast.expert import Expert
from scholiast.gateway.adapter import Button, ButtonPress, Chat
from scholiast.gateway.channels import Channel
from scholiast.gateway.formatting import format_consent_request, format_proposal
from scholiast.gateway.markdown import escape_markdown
from scholiast.gateway.outbox import Outbox, Reply
from scholiast.gateway.store import Address, GatewayStore, ReceivedMessage
from scholiast.instructions.proposals import ProposalState, can_transition
from scholiast.learning.proposal_views import ProposalView

_CONSENT_TIMEOUT_SECONDS = 900
_MAX_DIFF_LENGTH = 30_000
_MAX_PROPOSALS_PER_BATCH = 3
_OFFER_NAMESPACE = "offer"
_CONSENT_LABELS: dict[ConsentDecision, str] = {
    "once": "Allow once",
    "conversation": "Allow for this conversation",
    "no": "Deny",
}
_PROPOSAL_LABELS = {"approve": "Approve", "reject": "Reject"}
_EXPIRED_MESSAGE = "This request is no longer open."
_WRONG_USER_MESSAGE = "Only the owner who was asked can decide this."


@dataclass(frozen=True)
class Recipient:
    """The owner who is asked, and where."""

    service: str
    chat_id: str
    thread_id: str
    user_id: str

    @classmethod
    def from_message(cls, message: ReceivedMessage) -> Recipient:
        return cls(*message.address.columns, message.sender_id)

    @property
    def address(self) -> Address:
        return Address(self.service, Chat(self.chat_id, self.thread_id))

    def is_author(self, channel: Channel, press: ButtonPress) -> bool:
        """Return whether this recipient made `press`, and is still an owner."""
        is_same_user = (channel.name, press.chat_id, press.sender_id) == (self.service, self.chat_id, self.user_id)
        return is_same_user and channel.is_owner(press.sender_id)


class DecisionService:
    """The methods block, so call them in a worker thread."""

    def __init__(self, store: GatewayStore, outbox: Outbox, experts: Mapping[str, Expert], redact: Redactor) -> None:
        self._store = store
        self._outbox = outbox
        self._experts = experts
        self._redact = redact
        self._consent_requests: dict[str, tuple[Recipient, SimpleQueue[ConsentDecision | None]]] = {}  # by token

    def request_consent(self, message: ReceivedMessage, request: ConsentRequest) -> ConsentDecision:
        """Ask the sender of `message`, and wait for the decision. A timeout is a refusal.

        A group gets no consent for the whole conversation, which would also cover the requests of other users.
        """
        token = secrets.token_hex(12)
        decisions: SimpleQueue[ConsentDecision | None] = SimpleQueue()
        self._consent_requests[token] = (Recipient.from_message(message), decisions)
        timer = threading.Timer(_CONSENT_TIMEOUT_SECONDS, decisions.put, [None])
        timer.daemon = True
        timer.start()
        try:
            buttons = tuple(
                Button(label, f"{token}:{action}")
                for action, label in _CONSENT_LABELS.items()
                if message.is_private or action != "conversation"
            )
            reply = Reply(format_consent_request(request, offers_conversation=message.is_private), buttons=buttons)
            self._outbox.enqueue_reply(message.address, reply, message.reply_context)
            decision = wait_for_item(decisions)
        finally:
            timer.cancel()
            self._consent_requests.pop(token, None)
        if decision is None:
            self._outbox.enqueue_reply(message.address, Reply("The request timed out, so it is denied."))
        if decision == "conversation" and not message.is_private:
            return "once"
        return decision or "no"

    def send_proposal(self, expert: Expert, recipient: Recipient, proposal_id: str) -> None:
        """Send the proposal `proposal_id` with its diff. It has buttons only if the diff is shown unchanged."""
        proposal = expert.review.show(proposal_id)
        buttons: tuple[Button, ...] = ()
        markdown = format_proposal(proposal, expert.name, list(expert.jobs.find_jobs_stopped_by(proposal)))
        if len(proposal.diff) > _MAX_DIFF_LENGTH or self._redact.find_secrets(proposal.diff):
            markdown = escape_markdown(
                f"The proposal {proposal.id} is too long for a chat, or contains a secret. "
                f"Read it with: scholiast -e {expert.name} review show {proposal.id}"
            )
        elif _is_approvable(proposal):
            token = secrets.token_hex(12)
            offer = [asdict(recipient), expert.name, proposal.id, _compute_digest(proposal)]
            self._store.set_value(_OFFER_NAMESPACE, token, json.dumps(offer))
            buttons = tuple(Button(label, f"{token}:{action}") for action, label in _PROPOSAL_LABELS.items())
        self._outbox.enqueue_reply(recipient.address, Reply(markdown, buttons=buttons))
        if proposal.state == "pending":
            self._mark_announced(expert, recipient, proposal.id)

    def send_proposals(self, expert: Expert, recipient: Recipient, proposal_ids: list[str]) -> None:
        """Send the first few of `proposal_ids`, each with its own buttons, and the count of the rest."""
        for proposal_id in proposal_ids[:_MAX_PROPOSALS_PER_BATCH]:
            self.send_proposal(expert, recipient, proposal_id)
        if remaining_ids := proposal_ids[_MAX_PROPOSALS_PER_BATCH:]:
            for proposal_id in remaining_ids:
                self._mark_announced(expert, recipient, proposal_id)
            text = f"Also waiting: {len(remaining_ids):,}. Decide these, then send /review."
            self._outbox.enqueue_reply(recipient.address, Reply(text))

    def register_owner_chat(self, expert: Expert, recipient: Recipient) -> None:
        """Make the private chat of `recipient` the one where new proposals of `expert` are announced to that owner."""
        key = f"{recipient.service}:{recipient.user_id}"
        self._store.set_value(f"owner chat {expert.name}", key, json.dumps(asdict(recipient)))

    def announce_proposals(self, expert: Expert, channels: Mapping[str, Channel], busy: Container[Address]) -> None:
        """Send each owner the new pending proposals of `expert`. A chat in `busy` gets its reply first."""
        owner_chats = self._store.list_values(f"owner chat {expert.name}")
        if not (owner_chats and expert.count_proposals().get("pending")):
            return
        pending_ids = [summary.id for summary in expert.review.list_summaries()]
        for fields in owner_chats.values():
            recipient = Recipient(**json.loads(fields))
            channel = channels.get(recipient.service)
            if not (channel and channel.is_owner(recipient.user_id)) or recipient.address in busy:
                continue
            namespace = _get_announcement_namespace(expert, recipient)
            new_ids = [id for id in pending_ids if self._store.get_value(namespace, id) is None]
            self.send_proposals(expert, recipient, new_ids)

    def apply_button_press(self, channel: Channel, press: ButtonPress) -> str:
        """Return the outcome of `press`, as one line for the user who made it."""
        token, _, action = press.data.partition(":")
        for decision in _CONSENT_LABELS:
            if action == decision:
                return self._decide_consent(channel, press, token, decision)
        stored_offer = self._store.get_value(_OFFER_NAMESPACE, token)
        if not stored_offer or action not in _PROPOSAL_LABELS:
            return _EXPIRED_MESSAGE
        fields, expert_name, proposal_id, digest = json.loads(stored_offer)
        recipient = Recipient(**fields)
        if not recipient.is_author(channel, press):
            return _WRONG_USER_MESSAGE
        if expert_name not in self._experts or not self._store.delete_value(_OFFER_NAMESPACE, token):
            return _EXPIRED_MESSAGE
        try:
            with act_as(Person(f"{channel.name}:{press.sender_id}", "owner")):
                outcome = _decide_proposal(self._experts[expert_name], proposal_id, digest, action)
        except ScholiastError as error:
            outcome = self._redact(f"Nothing was changed. {error}")
        self._outbox.enqueue_reply(recipient.address, Reply(escape_markdown(outcome)))
        return outcome

    def _mark_announced(self, expert: Expert, recipient: Recipient, proposal_id: str) -> None:
        self._store.set_value(_get_announcement_namespace(expert, recipient), proposal_id, "")

    def _decide_consent(self, channel: Channel, press: ButtonPress, token: str, decision: ConsentDecision) -> str:
        open_request = self._consent_requests.get(token)
        if not open_request:
            return _EXPIRED_MESSAGE
        recipient, decisions = open_request
        if not recipient.is_author(channel, press):
            return _WRONG_USER_MESSAGE
        if not self._consent_requests.pop(token, None):
            return _EXPIRED_MESSAGE
        decisions.put(decision)
        return "Denied." if decision == "no" else "Allowed."


def _get_announcement_namespace(expert: Expert, recipient: Recipient) -> str:
    return f"announced {expert.name} {recipient.service}:{recipient.user_id}"


def _is_approvable(proposal: ProposalView) -> bool:
    return proposal.is_confirmable or can_transition(cast(ProposalState, proposal.state), "approved")


def _decide_proposal(expert: Expert, proposal_id: str, shown_digest: str, action: str) -> str:
    proposal = expert.review.show(proposal_id)
    if not _is_approvable(proposal):
        raise ScholiastError(f"{proposal_id} is no longer pending. Send /review {proposal_id} to see it.")
    if action == "reject":
        expert.review.reject(proposal_id, state=proposal.state)
        return f"Rejected {proposal_id}."
    if _compute_digest(proposal) != shown_digest:
        raise ScholiastError(f"{proposal_id} no longer matches what was shown. Send /review {proposal_id}.")
    rules = expert.team.show().rules
    if rules and rules[-1].second_person:
        raise ScholiastError("The team requires a second person, whom a chat cannot identify. Use the web app.")
    active_memories = [memory for memory in proposal.contradicts if not memory.pending]
    entries = expert.review.approve(
        proposal_id,
        shown=[memory.memory for memory in active_memories],
        revisions=[memory.revision for memory in active_memories],
    )
    undo_hint = f" To undo: scholiast -e {expert.name} undo {entries[0].hash[:8]}" if entries else ""
    return f"Approved {proposal_id}. Send /new to start a conversation that has the change.{undo_hint}"


def _compute_digest(proposal: ProposalView) -> str:
    """Return the hash of the diff, the change type and the contradicted memories of `proposal`."""
    contradicted = [(memory.memory, memory.revision) for memory in proposal.contradicts if not memory.pending]
    return hashlib.sha256(json.dumps([proposal.diff, proposal.nature, contradicted]).encode()).hexdigest()
