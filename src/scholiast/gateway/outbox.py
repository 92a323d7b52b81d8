"""Sending replies in order, with retries, and never twice."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.gateway.adapter import (
    Adapter,
    Button,
    Chat,
    OutgoingFile,
    OutgoingMessage,
    TransientError,
    UnconfirmedSendError,
    WriteReporter,
)
from scholiast.gateway.channels import Channel, iterate_retry_delays
from scholiast.gateway.markdown import escape_markdown
from scholiast.gateway.send_journal import SendJournal, read_interrupted_ids
from scholiast.gateway.splitting import split_markdown
from scholiast.gateway.store import Address, GatewayStore, OutboxEntry, OutboxPart

_MAX_CONCURRENT_SENDS = 8  # for each service; it also limits how many sends a crash can leave unconfirmed
_UNCONFIRMED_NOTICE = "A message to this chat was interrupted while it was being sent. If it is missing, send /resend."

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reply:
    markdown: str
    files: tuple[OutgoingFile, ...] = ()
    buttons: tuple[Button, ...] = ()  # shown after all of `markdown`


def create_messages(adapter: Adapter, chat: Chat, reply: Reply, reply_context: str = "") -> list[OutgoingMessage]:
    """Convert `reply` to messages within the limits of `adapter`. A file that is too large is named instead."""
    files = []
    blocks = [reply.markdown]
    for file in reply.files:
        if len(file.data) <= adapter.max_file_bytes:
            files.append(file)
        else:
            blocks.append(escape_markdown(f"{file.name} was not sent: it is over {adapter.max_file_bytes:,} bytes."))
    template = OutgoingMessage(key="", chat=chat, reply_context=reply_context)
    texts = split_markdown("\n\n".join(blocks), adapter.format_markdown, adapter.max_text_length)
    messages = [replace(template, text=text) for text in texts]
    if messages:
        messages[-1] = replace(messages[-1], buttons=reply.buttons)
    if messages and adapter.combines_files:
        messages[-1] = replace(messages[-1], files=tuple(files))
    else:
        messages += [replace(template, files=(file,)) for file in files]
    return [replace(message, key=secrets.token_hex(12)) for message in messages]


class Outbox:
    """Create it on the event loop. `enqueue_reply` and `wake_sender` can be called from any thread."""

    def __init__(
        self, store: GatewayStore, channels: Mapping[str, Channel], redact: Redactor, tasks: asyncio.TaskGroup
    ) -> None:
        self._store = store
        self._channels = channels
        self._redact = redact
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._active_addresses: set[Address] = set()
        self._send_slots = {name: asyncio.Semaphore(_MAX_CONCURRENT_SENDS) for name in channels}
        self._is_stopping = False
        journal_path = store.path.with_suffix(".sends")
        store.mark_interrupted(read_interrupted_ids(journal_path))
        self._journal = SendJournal(journal_path, _MAX_CONCURRENT_SENDS * len(channels))

    def close(self) -> None:
        self._journal.close()

    def enqueue_reply(
        self, address: Address, reply: Reply, reply_context: str = "", answered_id: int | None = None
    ) -> None:
        """Store `reply` for sending. In the same transaction, mark the inbox entry `answered_id` as answered."""
        reply = replace(reply, markdown=self._redact(reply.markdown))
        messages = create_messages(self._channels[address.service].adapter, address.chat, reply, reply_context)
        self._store.add_parts(address, [OutboxPart(message) for message in messages], answered_id)
        self.wake_sender(address)

    def wake_sender(self, address: Address) -> None:
        self._loop.call_soon_threadsafe(self._start_sender, address)

    async def stop_sending(self) -> None:
        """Start no further request, and wait for those in progress. The rest stays stored."""
        self._is_stopping = True
        for slots in self._send_slots.values():
            for _ in range(_MAX_CONCURRENT_SENDS):
                await slots.acquire()

    def _start_sender(self, address: Address) -> None:
        if address not in self._active_addresses and not self._is_stopping:
            self._active_addresses.add(address)
            self._tasks.create_task(self._send_stored_parts(address))

    async def _send_stored_parts(self, address: Address) -> None:
        channel = self._channels[address.service]
        await channel.connected.wait()
        while not self._is_stopping and (entry := self._store.get_next_part(address)):
            if entry.state == "interrupted" and not channel.adapter.deduplicates_sends:
                self._record_unconfirmed_send(address, entry)
            else:
                await self._send_part(address, entry)
        self._active_addresses.remove(address)

    async def _send_part(self, address: Address, entry: OutboxEntry) -> None:
        for default_delay in iterate_retry_delays():
            async with self._send_slots[address.service]:
                if self._is_stopping:
                    return
                with self._journal.reserve_slot(entry.id) as record_send:
                    delay = await self._attempt_send(address, entry, record_send)
            if delay is None:
                return
            await asyncio.sleep(delay or default_delay)

    async def _attempt_send(
        self, address: Address, entry: OutboxEntry, record_send: Callable[[], None]
    ) -> float | None:
        """Return None if the outcome is stored, and otherwise the seconds until the retry, or 0 for the default."""
        adapter = self._channels[address.service].adapter
        try:
            if isinstance(adapter, WriteReporter):
                await adapter.send_with_callback(entry.part.message, record_send)
            else:
                record_send()
                await adapter.send_message(entry.part.message)
        except TransientError as error:
            _logger.warning("A message to %s will be sent again. %s", address, error)
            return error.retry_after or 0
        except UnconfirmedSendError as error:
            _logger.warning("A message to %s is unconfirmed. %s", address, error)
            if adapter.deduplicates_sends:
                return 0
            self._record_unconfirmed_send(address, entry)
        except Exception as error:
            is_expected = isinstance(error, ScholiastError)
            _logger.error("A message to %s failed. %s", address, error, exc_info=not is_expected)
            self._record_failed_send(address, entry, error)
        else:
            self._store.delete_part(entry.id)
        return None

    def _record_unconfirmed_send(self, address: Address, entry: OutboxEntry) -> None:
        """The service can neither deduplicate a send nor report it, so only the user knows whether it arrived."""
        if entry.part.is_notice:
            self._store.delete_part(entry.id)
            return
        self._store.withhold_buttons(entry.id)
        self._enqueue_notice(address, entry, _UNCONFIRMED_NOTICE)
        self._store.mark_unconfirmed(entry.id)

    def _record_failed_send(self, address: Address, entry: OutboxEntry, error: Exception) -> None:
        self._store.delete_buttons(entry.id)
        if not entry.part.is_notice:
            subject = ", ".join(file.name for file in entry.part.message.files) or "A message"
            self._enqueue_notice(address, entry, f"{subject} could not be sent. {error}")
        self._store.delete_part(entry.id)

    def _enqueue_notice(self, address: Address, entry: OutboxEntry, text: str) -> None:
        reply = Reply(escape_markdown(self._redact(text)))
        adapter = self._channels[address.service].adapter
        messages = create_messages(adapter, address.chat, reply, entry.part.message.reply_context)
        self._store.add_parts(address, [OutboxPart(message, is_notice=True) for message in messages])
