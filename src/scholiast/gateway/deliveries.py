"""Sending the results of jobs to chats. The jobs' own outbox records and retries each delivery."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from scholiast.core.cancellation import CancellationToken, Cancelled
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.expert import Expert
from scholiast.gateway.adapter import Adapter, Chat, OutgoingMessage, TransientError
from scholiast.gateway.attachments import create_outgoing_file
from scholiast.gateway.channels import Channel
from scholiast.gateway.markdown import escape_markdown
from scholiast.gateway.outbox import Reply, create_messages
from scholiast.gateway.store import GatewayStore
from scholiast.store.backends import list_stored_experts

if TYPE_CHECKING:
    from scholiast.jobs.delivery.message import DeliveryMessage

_PROGRESS_NAMESPACE = "delivery"
_OTHER_EXPERTS_INTERVAL_SECONDS = 5
_MAX_RATE_LIMIT_SECONDS = 60  # after a longer delay, the delivery is retried as a failure

_logger = logging.getLogger(__name__)


class DeliverySender:
    """Create it on the event loop, and call `send_due_deliveries` in a worker thread."""

    def __init__(
        self, store: GatewayStore, channels: Mapping[str, Channel], experts: Mapping[str, Expert], redact: Redactor
    ) -> None:
        self.cancellation_token = CancellationToken()
        self._store = store
        self._channels = channels
        self._experts = experts
        self._redact = redact
        self._loop = asyncio.get_running_loop()
        self._start_time = time.time()
        self._next_scan_time = 0.0
        self._completed_keys: list[str] = []
        self._last_errors: dict[str, str] = {}  # by expert name

    def send_due_deliveries(self) -> None:
        """Serve every expert of the home. One that the gateway does not keep open is opened every few seconds."""
        home = next(iter(self._experts.values())).home
        names = set(self._experts)
        if time.monotonic() >= self._next_scan_time:
            self._next_scan_time = time.monotonic() + _OTHER_EXPERTS_INTERVAL_SECONDS
            with suppress(ScholiastError):  # the open experts report a database outage
                names.update(list_stored_experts(home))
        for name in sorted(names):
            try:
                if name in self._experts:
                    self._send_for_expert(self._experts[name])
                else:
                    with Expert.open(name, home.path, create=False) as expert:
                        self._send_for_expert(expert)
            except Cancelled:
                return
            except Exception as error:  # noqa: BLE001 (one expert must not stop the gateway)
                if self._last_errors.get(name) != str(error):
                    _logger.warning("The deliveries of %s cannot be read. %s", name, error)
                self._last_errors[name] = str(error)

    def _send_for_expert(self, expert: Expert) -> None:
        self._completed_keys = []
        senders = {
            name: partial(self._send_delivery, channel.adapter)
            for name, channel in self._channels.items()
            if channel.connected.is_set()
        }
        for delivery in expert.jobs.deliveries.send_pending(senders, self._start_time):
            _logger.info("The delivery to %s is %s. %s", delivery.target, delivery.status, delivery.reason)
        for key in self._completed_keys:
            self._store.delete_value(_PROGRESS_NAMESPACE, key)

    def _send_delivery(self, adapter: Adapter, target: str, delivery: DeliveryMessage) -> None:
        """A retry continues after the last message that the service confirmed."""
        chat_id, _, thread_id = target.partition(":")
        markdown = f"**{escape_markdown(delivery.title)}**\n\n{escape_markdown(delivery.body)}"
        files = tuple(create_outgoing_file(PurePosixPath(file.name).name, file.content) for file in delivery.files)
        messages = create_messages(adapter, Chat(chat_id, thread_id), Reply(self._redact(markdown), files))
        key = _compute_key(f"{delivery.key} {delivery.body}")
        sent_count = int(self._store.get_value(_PROGRESS_NAMESPACE, key) or 0)
        for index, message in enumerate(messages[sent_count:], sent_count):
            self._send_message(adapter, replace(message, key=_compute_key(f"{key} {index}")))
            self._store.set_value(_PROGRESS_NAMESPACE, key, str(index + 1))
        self._completed_keys.append(key)

    def _send_message(self, adapter: Adapter, message: OutgoingMessage) -> None:
        waited_seconds = 0.0
        while True:
            self.cancellation_token.raise_if_cancelled()
            future = asyncio.run_coroutine_threadsafe(adapter.send_message(message), self._loop)
            try:
                return future.result()
            except Exception as error:  # noqa: BLE001 (its text is stored, and can quote a token)
                delay = error.retry_after if isinstance(error, TransientError) else None
                if not delay or waited_seconds + delay > _MAX_RATE_LIMIT_SECONDS:
                    raise ScholiastError(self._redact(str(error))) from None
            waited_seconds += delay
            self.cancellation_token.sleep(delay)


def _compute_key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
