"""Telegram, through python-telegram-bot and long polling."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from html import escape
from typing import Any

from telegram import (
    Bot,
    CallbackQuery,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    Message,
    ReplyParameters,
    Update,
)
from telegram.constants import ChatAction, ChatType, FileSizeLimit, MessageLimit, ParseMode
from telegram.error import BadRequest, Conflict, InvalidToken, NetworkError, RetryAfter, TelegramError

from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import truncate_text
from scholiast.core.settings.schema import BotSettings
from scholiast.gateway.adapter import (
    ButtonPress,
    Chat,
    IncomingFile,
    IncomingMessage,
    OutgoingFile,
    OutgoingMessage,
    Receiver,
    TransientError,
    UnconfirmedSendError,
)
from scholiast.gateway.adapters.styled_text import Span, parse_styled_blocks
from scholiast.gateway.adapters.telegram_transport import AiohttpRequest, ResponseLostError, write_callback

_DEFAULT_ORIGIN = "https://api.telegram.org"
_POLL_TIMEOUT = timedelta(seconds=30)
_OFFSET_LIFETIME_SECONDS = 86400  # after a week with no update, Telegram restarts its ids at a random number
_MAX_CALLBACK_ANSWER_LENGTH = 200
_BLOCK_TEMPLATES = {"text": "{}", "quote": "<blockquote>{}</blockquote>", "code": "<pre>{}</pre>"}
_STYLE_TAGS = {"bold": "b", "italic": "i"}

_logger = logging.getLogger(__name__)


def create_adapter(settings: BotSettings) -> TelegramAdapter:
    if not settings.token:
        raise ScholiastError("gateway.telegram.token is missing. Set it, or TELEGRAM_BOT_TOKEN, to the bot's token.")
    for user_id in settings.allowed_users:
        if not str(user_id).strip().isdecimal():
            raise ScholiastError(
                f"gateway.telegram.allowed_users has {user_id!r}. Give numeric ids, since a username can be reassigned."
            )
    os.environ.setdefault("PTB_TIMEDELTA", "1")  # the library's only opt-in; without it, a rate limit emits a warning
    return TelegramAdapter(settings)


class TelegramAdapter:
    max_text_length = int(MessageLimit.MAX_TEXT_LENGTH)
    max_file_bytes = int(FileSizeLimit.FILESIZE_UPLOAD)
    authenticates_senders = True
    deduplicates_sends = False
    combines_files = False

    def __init__(self, settings: BotSettings) -> None:
        origin = settings.base_url.rstrip("/") or _DEFAULT_ORIGIN
        self._request = AiohttpRequest(uses_proxy=origin.startswith("https:"))  # a proxy must not read the token
        self._bot = Bot(
            settings.token,
            base_url=f"{origin}/bot",
            base_file_url=f"{origin}/file/bot",
            request=self._request,
            get_updates_request=self._request,
        )

    def format_markdown(self, markdown: str) -> str:
        blocks = []
        for block in parse_styled_blocks(markdown):
            if block.text.strip():
                blocks.append(_BLOCK_TEMPLATES[block.kind].format("".join(map(_format_span, block.spans))))
        return "\n\n".join(blocks)

    async def receive_updates(self, receiver: Receiver) -> None:
        callback_tasks: set[asyncio.Task[None]] = set()
        with _translate_errors():
            user = await self._bot.get_me()
            receiver.report_connected(f"@{user.username}")
            offset = None
            offset_expiry_time = 0.0
            while True:
                updates = await self._bot.get_updates(
                    offset, timeout=_POLL_TIMEOUT, allowed_updates=[Update.MESSAGE, Update.CALLBACK_QUERY]
                )
                for update in updates:
                    if update.callback_query:
                        task = asyncio.create_task(self._answer_callback(update.callback_query, receiver))
                        callback_tasks.add(task)
                        task.add_done_callback(callback_tasks.discard)
                    elif update.message and (message := self._convert_message(update.message)):
                        await receiver.receive_message(message)
                if updates:
                    offset = max(update.update_id for update in updates) + 1  # the next request confirms them
                    offset_expiry_time = time.time() + _OFFSET_LIFETIME_SECONDS
                elif time.time() > offset_expiry_time:
                    offset = None

    async def send_message(self, message: OutgoingMessage) -> None:
        destination = _create_destination(message.chat)
        if message.reply_context:
            message_id = int(message.reply_context)
            destination["reply_parameters"] = ReplyParameters(message_id, allow_sending_without_reply=True)
        with _translate_errors(is_send=True):
            if message.files:
                await self._send_file(message.files[0], destination)
                return
            rows = [[InlineKeyboardButton(button.label, callback_data=button.data)] for button in message.buttons]
            await self._bot.send_message(
                text=message.text,
                parse_mode=ParseMode.HTML,
                reply_markup=InlineKeyboardMarkup(rows) if rows else None,
                link_preview_options=LinkPreviewOptions(is_disabled=True),  # a preview would fetch the model's URL
                **destination,
            )

    async def send_with_callback(self, message: OutgoingMessage, before_write: Callable[[], None]) -> None:
        with write_callback.set(before_write):
            await self.send_message(message)

    async def show_typing(self, chat: Chat) -> None:
        with _translate_errors():
            await self._bot.send_chat_action(action=ChatAction.TYPING, **_create_destination(chat))

    async def close(self) -> None:
        await self._request.shutdown()

    async def _send_file(self, file: OutgoingFile, destination: dict[str, Any]) -> None:
        if file.is_image and len(file.data) <= FileSizeLimit.PHOTOSIZE_UPLOAD:
            try:
                await self._bot.send_photo(photo=file.data, filename=file.name, **destination)
            except BadRequest as error:  # a photo has limits on its dimensions, and a document has none
                _logger.debug("Sending %s as a document. %s", file.name, error)
            else:
                return
        await self._bot.send_document(document=file.data, filename=file.name, **destination)

    async def _answer_callback(self, query: CallbackQuery, receiver: Receiver) -> None:
        if not (query.message and query.data):
            return
        press = ButtonPress(chat_id=str(query.message.chat.id), sender_id=str(query.from_user.id), data=query.data)
        try:
            outcome = await receiver.receive_button_press(press)
            await query.answer(truncate_text(outcome, _MAX_CALLBACK_ANSWER_LENGTH))
        except (ScholiastError, TelegramError) as error:
            _logger.warning("A button press in telegram:%s was not answered. %s", press.chat_id, error)

    def _convert_message(self, message: Message) -> IncomingMessage | None:
        """Return None for a service message, and for one that a bot or a channel sent."""
        sender = message.from_user
        text = message.text or message.caption or ""
        if not sender or sender.is_bot or message.sender_chat or not (text or message.effective_attachment):
            return None
        is_private = message.chat.type == ChatType.PRIVATE
        replied_message = message.reply_to_message
        if replied_message and replied_message.forum_topic_created:  # every message in a topic replies to this one
            replied_message = None
        is_reply_to_bot = bool(replied_message and replied_message.from_user == self._bot.bot)
        quoted_texts = []
        if message.quote:
            quoted_texts.append(message.quote.text)
        elif replied_message and (is_private or not is_reply_to_bot):
            quoted_texts.append(replied_message.text or replied_message.caption or "")
        if message.forward_origin or message.via_bot:
            quoted_texts.append(text)
            text = ""
        text, mention_count = re.subn(rf"@{re.escape(self._bot.username)}\b", "", text, flags=re.IGNORECASE)
        is_command = bool(re.match(r"/\w+(?:\s|$)", text))
        return IncomingMessage(
            id=f"{self._bot.id}:{message.message_id}",  # each bot numbers the messages of a chat separately
            chat=Chat(str(message.chat_id), str(message.message_thread_id) if message.is_topic_message else ""),
            sender_id=str(sender.id),
            sender_name=sender.full_name,
            text=text.strip(),
            is_private=is_private,
            is_addressed=is_private or is_reply_to_bot or is_command or mention_count > 0,
            quoted_text="\n\n".join(filter(None, quoted_texts)),
            files=tuple(self._iterate_files(message)),
            reply_context="" if is_private else str(message.message_id),
        )

    def _iterate_files(self, message: Message) -> Iterator[IncomingFile]:
        largest_photo = max(message.photo, key=lambda photo: photo.width * photo.height, default=None)
        files_by_default_name = {
            "photo.jpg": largest_photo,
            "document": message.document,
            "audio": message.audio,
            "video.mp4": message.video or message.video_note,
            "voice.ogg": message.voice,
        }
        for default_name, file in files_by_default_name.items():
            if file:
                name = getattr(file, "file_name", None) or default_name
                yield IncomingFile(name, file.file_size or 0, partial(self._download_file, file.file_id))

    async def _download_file(self, file_id: str) -> bytes:
        with _translate_errors():
            file = await self._bot.get_file(file_id)
            return bytes(await file.download_as_bytearray())


def _format_span(span: Span) -> str:
    text = escape(span.text, quote=False)
    if "code" in span.styles:  # Telegram combines it with no other style
        return f"<code>{text}</code>"
    for style, tag in _STYLE_TAGS.items():
        if style in span.styles:
            text = f"<{tag}>{text}</{tag}>"
    return text


def _create_destination(chat: Chat) -> dict[str, Any]:
    if chat.thread_id and not chat.thread_id.isdecimal():
        raise ScholiastError(f"The thread id {chat.thread_id!r} is not a number.")
    return {"chat_id": chat.id, "message_thread_id": int(chat.thread_id) if chat.thread_id else None}


@contextmanager
def _translate_errors(is_send: bool = False) -> Iterator[None]:
    """Convert the library's errors. They are not chained, because they can quote a URL with the token."""
    try:
        yield
    except RetryAfter as error:
        delay = error.retry_after
        seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
        raise TransientError("Telegram's rate limit was reached.", seconds) from None
    except InvalidToken:
        raise ScholiastError("Telegram rejected the bot's token. Check gateway.telegram.token.") from None
    except Conflict as error:
        raise TransientError(f"Another program uses this bot, by polling or by a webhook: {error}") from None
    except TelegramError as error:
        if isinstance(error, BadRequest) or (is_send and not isinstance(error, NetworkError)):
            raise ScholiastError(f"Telegram refused the request: {error}") from None
        if is_send and isinstance(error, ResponseLostError):
            raise UnconfirmedSendError(f"The connection to Telegram failed: {error}") from None
        raise TransientError(f"The request to Telegram failed: {error}") from None
