"""The email adapter: it polls an IMAP inbox, and replies through SMTP."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable
from contextlib import closing
from email.parser import BytesHeaderParser
from pathlib import Path

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import EmailSettings
from scholiast.documents.registry import format_mebibytes
from scholiast.gateway.adapter import Adapter, Chat, IncomingMessage, OutgoingMessage, Receiver
from scholiast.gateway.adapters.email_connections import Inbox, MailAccount, MailServer, check_smtp_login, send_mail
from scholiast.gateway.adapters.email_loops import SenderRateLimiter, is_automatic
from scholiast.gateway.adapters.email_messages import (
    ADDRESS_PATTERN,
    add_content,
    add_unreadable_content,
    build_email,
    convert_header,
    format_plain_text,
    has_failed_dmarc,
)

_logger = logging.getLogger(__name__)

_CURSOR_NAME = "inbox"  # "UIDVALIDITY UID TIME": the last message that was handled, and when
_MAX_INCOMING_BYTES = 50 * 1024 * 1024


def create_adapter(settings: EmailSettings) -> Adapter:
    if not ADDRESS_PATTERN.fullmatch(settings.address):
        raise ScholiastError("Set gateway.email.address to the expert's own address, such as expert@example.org.")
    if not settings.password:
        raise ScholiastError("Set gateway.email.password or EMAIL_PASSWORD to the password of the mailbox.")
    if not (settings.username + settings.password).isascii():
        raise ScholiastError("gateway.email.username and gateway.email.password must be ASCII. Use an app password.")
    for user in settings.allowed_users:
        if not ADDRESS_PATTERN.fullmatch(str(user)) or str(user).startswith("*@"):
            raise ScholiastError(f"gateway.email.allowed_users has {user!r}. Use whole addresses: ana@example.org.")
    return EmailAdapter(settings)


class EmailAdapter:
    max_text_length = 500_000
    max_file_bytes = 18 * 1024 * 1024  # 25 MB in base64, a common limit
    authenticates_senders = False
    deduplicates_sends = False
    combines_files = True

    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._imap_server = MailServer.from_url(settings.imap_url, "imap")
        self._smtp_server = MailServer.from_url(settings.smtp_url, "smtp")
        tls_context = _create_tls_context(settings.ca_file)
        self._account = MailAccount(settings.username or settings.address, settings.password, tls_context)
        self._allowed_users = {str(user).lower() for user in settings.allowed_users}
        self._rate_limiter = SenderRateLimiter()

    def format_markdown(self, markdown: str) -> str:
        return format_plain_text(markdown)

    async def receive_updates(self, receiver: Receiver) -> None:
        with closing(await asyncio.to_thread(Inbox, self._imap_server, self._account)) as inbox:
            last_uid = await self._get_start_uid(inbox, receiver)
            await asyncio.to_thread(check_smtp_login, self._smtp_server, self._account)
            receiver.report_connected(self._settings.address)
            while True:
                for uid in await asyncio.to_thread(inbox.list_uids_after, last_uid):
                    if message := await asyncio.to_thread(self._fetch_message, inbox, uid):
                        await receiver.receive_message(message)
                    last_uid = uid
                    _save_cursor(receiver, inbox, last_uid)
                await asyncio.sleep(self._settings.poll_seconds)

    async def send_message(self, message: OutgoingMessage) -> None:
        await self.send_with_callback(message, lambda: None)

    async def send_with_callback(self, message: OutgoingMessage, before_write: Callable[[], None]) -> None:
        if not ADDRESS_PATTERN.fullmatch(message.chat.id):
            raise ScholiastError(f"{message.chat.id!r} is not one email address.")
        sender = self._settings.address
        data = await asyncio.to_thread(build_email, message, sender)
        await asyncio.to_thread(
            send_mail, self._smtp_server, self._account, sender, message.chat.id, data, before_write
        )

    async def show_typing(self, chat: Chat) -> None:
        """Do nothing, because email has no typing indicator."""

    async def close(self) -> None:
        """Do nothing, because `receive_updates` and `send_message` close their own connections."""

    async def _get_start_uid(self, inbox: Inbox, receiver: Receiver) -> int:
        """Return the UID after which messages are new. Mail from before the first start is not."""
        cursor = receiver.get_cursor(_CURSOR_NAME)
        last_uid = await asyncio.to_thread(inbox.get_last_uid)
        if cursor is None:
            _save_cursor(receiver, inbox, last_uid)
            return last_uid
        uid_validity, cursor_uid, cursor_time = cursor.split()
        if int(uid_validity) == inbox.uid_validity:
            return int(cursor_uid)
        # The server renumbered the messages.
        new_uids = await asyncio.to_thread(inbox.list_uids_since, float(cursor_time))
        return new_uids[0] - 1 if new_uids else last_uid

    def _fetch_message(self, inbox: Inbox, uid: int) -> IncomingMessage | None:
        """Return None for a message that must get no reply, without fetching its body."""
        summary = inbox.fetch_summary(uid)
        if summary is None:
            return None
        header = BytesHeaderParser().parsebytes(summary.header)
        message = convert_header(header)
        if message is None or message.sender_id not in self._allowed_users:
            _logger.info("Email %d is ignored, because its sender is not in gateway.email.allowed_users.", uid)
        elif is_automatic(header):
            _logger.info("An email from %s is ignored, because it is marked as automatic.", message.sender_id)
        elif has_failed_dmarc(header):
            _logger.warning("An email from %s is ignored, because it failed DMARC.", message.sender_id)
        elif not self._rate_limiter.admit_message(message.sender_id, message.id, summary.arrival_time):
            _logger.warning("An email from %s is ignored, because its rate suggests a reply loop.", message.sender_id)
        elif summary.size > _MAX_INCOMING_BYTES:
            return add_unreadable_content(message, f"It is over the limit of {format_mebibytes(_MAX_INCOMING_BYTES)}.")
        elif data := inbox.fetch_message(uid):
            try:
                return add_content(message, data)
            except ScholiastError as error:
                return add_unreadable_content(message, str(error))
        return None


def _save_cursor(receiver: Receiver, inbox: Inbox, last_uid: int) -> None:
    receiver.set_cursor(_CURSOR_NAME, f"{inbox.uid_validity} {last_uid} {time.time()}")


def _create_tls_context(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=Path(ca_file).expanduser() if ca_file else None)
    except OSError as error:
        raise ScholiastError(f"gateway.email.ca_file is {ca_file!r}, which cannot be loaded: {error}") from error
