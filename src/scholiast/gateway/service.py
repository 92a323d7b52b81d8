"""The gateway: it stores each listed user's message, and answers the messages of each chat in order."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from scholiast.core.cancellation import CancellationToken, Cancelled, current_token
from scholiast.core.errors import ScholiastError
from scholiast.core.identity import act_as
from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import resolve_expert_name
from scholiast.core.redaction.redactor import Redactor
from scholiast.expert import Expert
from scholiast.gateway.adapter import ButtonPress, IncomingMessage, TransientError
from scholiast.gateway.attachments import download_files
from scholiast.gateway.channels import Channel, create_channels, iterate_retry_delays, list_secrets
from scholiast.gateway.commands import Responder, parse_command
from scholiast.gateway.decisions import DecisionService
from scholiast.gateway.deliveries import DeliverySender
from scholiast.gateway.log_redaction import redact_log_records
from scholiast.gateway.markdown import escape_markdown
from scholiast.gateway.outbox import Outbox, Reply
from scholiast.gateway.store import Address, GatewayStore, InboxEntry, ReceivedMessage
from scholiast.gateway.turns import Request, TurnRunner

_MAX_THREADS = 256  # a turn keeps its thread while it waits for the model or for consent
_MAX_ATTEMPTS = 5  # a message that crashes the process must not do so after every restart
_MAINTENANCE_SECONDS = 1
_IDLE_SECONDS = 2
_TYPING_DELAY_SECONDS = 1
_TYPING_INTERVAL_SECONDS = 4
_SHUTDOWN_TIMEOUT_SECONDS = 10
_STABLE_CONNECTION_SECONDS = 60  # a connection that lasted this long resets the backoff

_logger = logging.getLogger(__name__)


class Gateway:
    def __init__(self, expert: Expert, workspace: Path = Path()) -> None:
        """Serve the services in the settings of `expert`. `workspace` is that of the owners' private chats."""
        self._expert = expert
        self._workspace = workspace.resolve()
        self._redact = Redactor([*expert.settings.list_secrets(), *list_secrets(expert.settings.gateway)])

    async def serve(self) -> None:
        """Run until cancelled. Unanswered messages and unsent replies stay stored for the next start."""
        with redact_log_records(self._redact):
            try:
                await self._serve_channels()
            except* Exception as group:
                error = group.exceptions[0]
                if not isinstance(error, ScholiastError):
                    _logger.error("The gateway failed.", exc_info=error)
                raise ScholiastError(self._redact(str(error) or type(error).__name__)) from None

    async def _serve_channels(self) -> None:
        directory = self._expert.services.directory
        async with AsyncExitStack() as resources:
            if not resources.enter_context(acquire_file_lock(directory, "gateway")):
                raise ScholiastError(f"A gateway is already running for the expert {self._expert.name}.")
            channels = create_channels(self._expert.settings.gateway)
            for channel in channels.values():
                resources.push_async_callback(channel.adapter.close)
            experts = self._open_experts(channels, resources.enter_context(ExitStack()))
            store = resources.enter_context(closing(GatewayStore(directory / "gateway.db")))
            turns = resources.enter_context(closing(TurnRunner(store, self._workspace, self._redact)))
            for expert in experts.values():
                if expert.settings.model.name:
                    _ = expert.services.agent  # reports an invalid model now, and spares the first message the imports
            dispatcher = _Dispatcher(self._expert, experts, channels, store, turns, self._redact)
            await dispatcher.dispatch_messages()

    def _open_experts(self, channels: dict[str, Channel], resources: ExitStack) -> dict[str, Expert]:
        """Open every expert that a route names, so that a misspelled name is reported at the start."""
        experts = {self._expert.name: self._expert}
        for channel in channels.values():
            names = filter(None, [channel.settings.expert, *channel.settings.routes.values()])
            for name in map(resolve_expert_name, names):
                if name not in experts:
                    experts[name] = resources.enter_context(Expert.open(name, self._expert.home.path, create=False))
        return experts


class _Dispatcher:
    """One run of the gateway. Whatever uses an expert runs in a worker thread, and the rest on the event loop."""

    def __init__(
        self,
        default_expert: Expert,
        experts: dict[str, Expert],
        channels: dict[str, Channel],
        store: GatewayStore,
        turns: TurnRunner,
        redact: Redactor,
    ) -> None:
        self._default_expert = default_expert
        self._experts = experts
        self._channels = channels
        self._store = store
        self._redact = redact
        self._tasks = asyncio.TaskGroup()
        self._executor = ThreadPoolExecutor(_MAX_THREADS, "gateway")
        self._outbox = Outbox(store, channels, redact, self._tasks)
        self._decisions = DecisionService(store, self._outbox, experts, redact)
        self._deliveries = DeliverySender(store, channels, experts, redact)
        self._responder = Responder(store, turns, self._decisions)
        self._active_addresses: set[Address] = set()
        self._running_turns: dict[Address, tuple[str, CancellationToken]] = {}  # with the id of the sender
        self._idle_time = 0.0  # when the work for an idle gateway is next due, on the monotonic clock
        self._is_stopping = False

    async def dispatch_messages(self) -> None:
        try:
            async with self._tasks:
                for channel in self._channels.values():
                    self._tasks.create_task(self._receive_updates(channel))
                    for address in self._store.list_unfinished_addresses(channel.name):
                        self._outbox.wake_sender(address)
                        self._start_consumer(address)
                self._tasks.create_task(self._send_deliveries())
                try:
                    await self._run_maintenance()
                finally:
                    self._is_stopping = True
                    self._deliveries.cancellation_token.cancel()
                    for _, token in self._running_turns.values():
                        token.cancel()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._outbox.stop_sending(), _SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            await asyncio.to_thread(self._executor.shutdown, cancel_futures=True)
            self._outbox.close()

    async def receive_message(self, channel: Channel, incoming: IncomingMessage) -> None:
        address = Address(channel.name, incoming.chat)
        if not incoming.is_addressed:
            return
        if not channel.is_allowed(incoming.sender_id):
            _logger.info("Ignored a message from %s:%s, who is not in allowed_users.", channel.name, incoming.sender_id)
            return
        if incoming.files and self._store.has_message(address, incoming.id):
            return
        message = ReceivedMessage(
            address=address,
            sender_id=incoming.sender_id,
            sender_name=self._redact(incoming.sender_name),
            text=self._redact(incoming.text),
            is_private=incoming.is_private,
            quoted_text=self._redact(incoming.quoted_text),
            reply_context=incoming.reply_context,
            files=await download_files(incoming.files, self._redact) if incoming.files else (),
        )
        if not self._store.add_message(incoming.id, message):
            return
        if parse_command(message.text)[0] == "stop" and address in self._running_turns:
            sender_id, token = self._running_turns[address]
            if message.sender_id == sender_id or channel.is_owner(message.sender_id):
                token.cancel()
        self._start_consumer(address)

    async def receive_button_press(self, channel: Channel, press: ButtonPress) -> str:
        if self._is_stopping:
            return "The gateway is stopping. Try again later."
        return await self._run_in_thread(self._decisions.apply_button_press, channel, press)

    async def _receive_updates(self, channel: Channel) -> None:
        receiver = _ChannelReceiver(self, channel, self._store)
        retry_delays = iterate_retry_delays()
        while True:
            start_time = time.monotonic()
            try:
                await channel.adapter.receive_updates(receiver)
            except TransientError as error:
                if time.monotonic() - start_time > _STABLE_CONNECTION_SECONDS:
                    retry_delays = iterate_retry_delays()
                delay = error.retry_after or next(retry_delays)
                _logger.warning("Connecting to %s again in %g s. %s", channel.name, delay, error)
                await asyncio.sleep(delay)

    def _start_consumer(self, address: Address) -> None:
        if address not in self._active_addresses and not self._is_stopping:
            self._active_addresses.add(address)
            self._tasks.create_task(self._consume_messages(address))

    async def _consume_messages(self, address: Address) -> None:
        while not self._is_stopping and (entry := self._store.get_next_message(address)):
            token = CancellationToken()
            self._running_turns[address] = (entry.message.sender_id, token)
            typing_task = asyncio.create_task(self._show_typing(address))
            try:
                await self._run_in_thread(self._answer_message, entry, token)
            except asyncio.CancelledError:
                self._is_stopping = True
                token.cancel()
                raise
            finally:
                typing_task.cancel()
                del self._running_turns[address]
                self._idle_time = time.monotonic() + _IDLE_SECONDS
        self._active_addresses.remove(address)

    async def _show_typing(self, address: Address) -> None:
        channel = self._channels[address.service]
        await asyncio.sleep(_TYPING_DELAY_SECONDS)
        await channel.connected.wait()
        while True:
            with suppress(ScholiastError):
                await channel.adapter.show_typing(address.chat)
            await asyncio.sleep(_TYPING_INTERVAL_SECONDS)

    def _answer_message(self, entry: InboxEntry, token: CancellationToken) -> None:
        message = entry.message
        channel = self._channels[message.address.service]
        if not channel.is_allowed(message.sender_id):  # the list has changed since the message was stored
            reply = Reply("")
        elif entry.attempt_count >= _MAX_ATTEMPTS:
            reply = Reply(f"The gateway was interrupted {_MAX_ATTEMPTS} times on your message, so it is unanswered.")
        else:
            self._store.set_attempt_count(entry.id, entry.attempt_count + 1)
            expert_name = channel.get_expert_name(message.address.chat) or self._default_expert.name
            request = Request(message, self._experts[expert_name.lower()], channel.is_owner(message.sender_id))
            with act_as(request.actor), current_token.set(token):
                reply = self._create_reply(request)
            if self._is_stopping and token.is_cancelled:
                self._store.set_attempt_count(entry.id, entry.attempt_count)
                return
        self._outbox.enqueue_reply(message.address, reply, message.reply_context, answered_id=entry.id)

    def _create_reply(self, request: Request) -> Reply:
        try:
            return self._responder.create_reply(request)
        except Cancelled:
            return Reply("The turn stopped.")
        except Exception as error:
            is_expected = isinstance(error, ScholiastError | OSError)
            _logger.error("A message in %s failed. %s", request.message.address, error, exc_info=not is_expected)
            detail = str(error) if is_expected and request.is_confidential else "The gateway's log has the cause."
            return Reply(escape_markdown(self._redact(f"That failed. {detail}")))

    async def _send_deliveries(self) -> None:
        while True:
            await asyncio.sleep(_MAINTENANCE_SECONDS)
            await self._run_in_thread(self._deliveries.send_due_deliveries)

    async def _run_maintenance(self) -> None:
        while True:
            await asyncio.sleep(_MAINTENANCE_SECONDS)
            has_become_idle = not self._active_addresses and time.monotonic() >= self._idle_time
            if has_become_idle:
                self._idle_time = math.inf
            await self._run_in_thread(self._maintain_experts, has_become_idle)

    def _maintain_experts(self, has_become_idle: bool) -> None:
        if has_become_idle:
            self._store.erase_expired_data()
        for expert in self._experts.values():
            try:
                self._decisions.announce_proposals(expert, self._channels, self._active_addresses)
                if has_become_idle and expert.can_reflect():
                    expert.reflect_later()
            except Exception as error:  # noqa: BLE001 (one expert must not stop the gateway)
                _logger.warning("The proposals of %s could not be processed. %s", expert.name, error)

    async def _run_in_thread[*Ts, T](self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)


@dataclass(frozen=True)
class _ChannelReceiver:
    """The `Receiver` that the adapter of `channel` calls."""

    dispatcher: _Dispatcher
    channel: Channel
    store: GatewayStore

    async def receive_message(self, message: IncomingMessage) -> None:
        await self.dispatcher.receive_message(self.channel, message)

    async def receive_button_press(self, press: ButtonPress) -> str:
        return await self.dispatcher.receive_button_press(self.channel, press)

    def get_cursor(self, name: str) -> str | None:
        return self.store.get_value(f"cursor {self.channel.name}", name)

    def set_cursor(self, name: str, value: str) -> None:
        self.store.set_value(f"cursor {self.channel.name}", name, value)

    def report_connected(self, account_name: str) -> None:
        _logger.info("Connected to %s as %s.", self.channel.name, account_name)
        self.channel.connected.set()
