"""The Slack adapter: Socket Mode for events, and the Web API for history and replies, on slack-sdk."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from io import BytesIO
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import SlackSettings
from scholiast.gateway.adapter import (
    Adapter,
    ButtonPress,
    Chat,
    IncomingFile,
    IncomingMessage,
    OutgoingFile,
    OutgoingMessage,
    Receiver,
    TransientError,
)
from scholiast.gateway.adapters.group_chat import follow_thread, is_thread_followed, split_block_quotes
from scholiast.gateway.adapters.message_feed import MessageFeed, log_history_refusal
from scholiast.gateway.adapters.slack_messages import JsonObject, build_blocks, escape_text, unescape_text

_USER_ID_PATTERN = re.compile(r"[UW][A-Z0-9]+")
_USER_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")
_RETRYABLE_ERRORS = (
    "ratelimited",
    "rate_limited",
    "service_unavailable",
    "request_timeout",
    "internal_error",
    "fatal_error",
)
# The history lists a thread at the time of its first message, so new replies are searched in threads up to this age.
_MAX_THREAD_AGE_SECONDS = 30 * 24 * 3600
_PAGE_SIZE = 500
_MAX_RECORDED_KEYS = 8  # for each chat
_CONNECT_TIMEOUT_SECONDS = 30
_HTTP_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=30, sock_read=60)


def create_adapter(settings: SlackSettings) -> Adapter:
    if not settings.token:
        raise ScholiastError("Set gateway.slack.token or SLACK_BOT_TOKEN to the bot token, which starts with xoxb-.")
    if not settings.app_token:
        raise ScholiastError(
            "Set gateway.slack.app_token or SLACK_APP_TOKEN to an app-level token, which starts with xapp-."
        )
    for user in settings.allowed_users:
        if not _USER_ID_PATTERN.fullmatch(str(user).upper()):
            raise ScholiastError(f"gateway.slack.allowed_users has {user!r}. Use a member id, such as U012AB3CD.")
    return SlackAdapter(settings)


class SlackAdapter:
    max_text_length = 3500
    max_file_bytes = 100 * 1024 * 1024
    authenticates_senders = True
    deduplicates_sends = True  # by a search of the history, since Slack has no idempotency key
    combines_files = False

    _receiver: Receiver
    _bot_user_id: str

    def __init__(self, settings: SlackSettings) -> None:
        self._settings = settings
        self._origin = settings.base_url.rstrip("/") or "https://slack.com"
        self._allowed_users = {str(user).upper() for user in settings.allowed_users}

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(timeout=_HTTP_TIMEOUT)

    @cached_property
    def _send_client(self) -> AsyncWebClient:
        """The client for sends, which the core retries. The library's default retry could post a message twice."""
        return AsyncWebClient(self._settings.token, f"{self._origin}/api/", session=self._session, retry_handlers=[])

    @cached_property
    def _read_client(self) -> AsyncWebClient:
        handler = AsyncRateLimitErrorRetryHandler(max_retry_count=10)
        return AsyncWebClient(
            self._settings.token, f"{self._origin}/api/", session=self._session, retry_handlers=[handler]
        )

    def format_markdown(self, markdown: str) -> str:
        return markdown  # `send_message` converts it to blocks

    async def receive_updates(self, receiver: Receiver) -> None:
        with _translate_errors("gateway.slack.token"):
            identity = await self._read_client.auth_test()
        self._receiver = receiver
        self._bot_user_id = identity["user_id"]
        feed = MessageFeed(receiver, self._handle_message, self._fetch_history)
        socket = SocketModeClient(self._settings.app_token, web_client=self._read_client)
        socket.message_listeners.append(partial(self._handle_envelope, feed))
        try:
            with _translate_errors("gateway.slack.app_token"):
                socket.wss_uri = await socket.issue_new_wss_url()  # `connect` would retry a rejected token forever
                async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
                    await socket.connect()  # type: ignore[no-untyped-call]
            receiver.report_connected(identity.get("user", self._bot_user_id))
            await feed.process_messages(_wait_until_disconnected(socket))
        finally:
            await socket.close()  # type: ignore[no-untyped-call]

    async def send_message(self, message: OutgoingMessage) -> None:
        channel_id = message.chat.id
        thread_ts = message.chat.thread_id or None
        if _USER_ID_PATTERN.fullmatch(channel_id):
            with _translate_errors(f"a direct message to {channel_id}"):
                channel_id = (await self._send_client.conversations_open(users=channel_id))["channel"]["id"]
        if self._record_attempt(message) and await self._is_posted(message, channel_id):
            return
        for file in message.files:
            file_id = await self._upload_file(file)
            with _translate_errors(f"the file {file.name}"):
                await self._send_client.files_completeUploadExternal(
                    files=[{"id": file_id, "title": file.name}], channel_id=channel_id, thread_ts=thread_ts
                )
        if message.text:
            with _translate_errors(f"a message to {channel_id}"):
                await self._send_client.chat_postMessage(
                    channel=channel_id,
                    thread_ts=thread_ts,
                    text=escape_text(message.text),  # for notifications and screen readers
                    blocks=build_blocks(message.text, message.buttons, message.key),
                    mrkdwn=False,
                    parse="none",
                    unfurl_links=False,
                    unfurl_media=False,
                )

    async def show_typing(self, chat: Chat) -> None:
        """Do nothing, because the Web API has no typing indicator."""

    async def close(self) -> None:
        await self._session.close()

    def _record_attempt(self, message: OutgoingMessage) -> bool:
        """Record that `message` is being sent, and return whether it was before, also before a restart."""
        cursor_name = f"sent:{message.chat.id}:{message.chat.thread_id}"
        keys = (self._receiver.get_cursor(cursor_name) or "").split()
        if message.key in keys:
            return True
        self._receiver.set_cursor(cursor_name, " ".join([*keys, message.key][-_MAX_RECORDED_KEYS:]))
        return False

    async def _is_posted(self, message: OutgoingMessage, channel_id: str) -> bool:
        """Return false also if Slack refuses the history, so that the message is not lost."""
        subject = f"the history of {channel_id}"
        if thread_ts := message.chat.thread_id:
            request = self._read_client.conversations_replies(channel=channel_id, ts=thread_ts, limit=_PAGE_SIZE)
            posts = await _list_items(request, "messages", subject)
        else:
            request = self._read_client.conversations_history(channel=channel_id, limit=_PAGE_SIZE)
            posts = (await _list_items(request, "messages", subject, max_count=_PAGE_SIZE))[::-1]
        own_posts = [post for post in posts if post.get("user") == self._bot_user_id]
        if message.files:  # a file cannot carry the key, but the sends to a chat are in order
            last_files = [
                (file.get("title"), file.get("size")) for post in own_posts[-1:] for file in post.get("files", [])
            ]
            return last_files == [(file.name, len(file.data)) for file in message.files]
        return any(block.get("block_id") == message.key for post in own_posts for block in post.get("blocks", []))

    async def _handle_envelope(
        self, feed: MessageFeed[JsonObject], socket: AsyncBaseSocketModeClient, envelope: JsonObject, _: str | None
    ) -> None:
        payload = envelope.get("payload", {})
        if envelope.get("type") == "hello":
            feed.request_history()
        elif payload.get("event", {}).get("type") == "message":
            feed.add_message(payload["event"])
        # Slack allows three seconds. If the process ends before a message is stored, the history still has it.
        if "envelope_id" in envelope:
            await socket.send_socket_mode_response({"envelope_id": envelope["envelope_id"]})
        if payload.get("type") == "block_actions":
            await self._handle_button_press(payload)

    async def _handle_button_press(self, payload: JsonObject) -> None:
        press = ButtonPress(
            chat_id=payload["channel"]["id"], sender_id=payload["user"]["id"], data=payload["actions"][0]["value"]
        )
        if result := await self._receiver.receive_button_press(press):
            await self._read_client.chat_postEphemeral(
                channel=press.chat_id,
                user=press.sender_id,
                thread_ts=payload.get("message", {}).get("thread_ts"),
                text=escape_text(result),
            )

    async def _handle_message(self, event: JsonObject) -> float:
        is_from_user = event.get("subtype") in _USER_SUBTYPES and "user" in event and not event.get("bot_id")
        if is_from_user and event["user"] != self._bot_user_id:
            await self._receiver.receive_message(self._convert_message(event))
        return float(event["ts"])

    def _convert_message(self, event: JsonObject) -> IncomingMessage:
        is_private = event.get("channel_type") == "im"
        thread_ts: str = event.get("thread_ts") or event["ts"]
        chat = Chat(event["channel"], "" if is_private and thread_ts == event["ts"] else thread_ts)
        raw_text, mention_count = re.subn(rf"<@{self._bot_user_id}(?:\|[^<>]*)?> ?", "", event.get("text", ""))
        if mention_count and not is_private and event["user"] in self._allowed_users:
            follow_thread(self._receiver, chat, float(event["ts"]))
        is_reply_to_bot = not raw_text.startswith("<@") and (
            event.get("parent_user_id") == self._bot_user_id
            or is_thread_followed(self._receiver, chat, float(event["ts"]))
        )
        text, block_quotes = split_block_quotes(unescape_text(raw_text))
        shares = [item for item in event.get("attachments", []) if item.get("is_share") or item.get("is_msg_unfurl")]
        shared_texts = [unescape_text(share.get("text") or share.get("fallback") or "(no text)") for share in shares]
        files = [file for container in (event, *shares) for file in container.get("files", [])]
        return IncomingMessage(
            id=event["ts"],
            chat=chat,
            sender_id=event["user"],
            sender_name=event.get("user_profile", {}).get("real_name") or event["user"],
            text=text,
            is_private=is_private,
            is_addressed=is_private or mention_count > 0 or is_reply_to_bot,
            quoted_text="\n\n".join(filter(None, [block_quotes, *shared_texts])),
            files=tuple(
                IncomingFile(file.get("name") or file["id"], file.get("size", 0), partial(self._download_file, file))
                for file in files
            ),
        )

    async def _fetch_history(self, start_time: float) -> AsyncIterator[JsonObject]:
        request = self._read_client.users_conversations(types="public_channel,private_channel,mpim,im", limit=200)
        for channel in await _list_items(request, "channels", "the list of the bot's channels"):
            is_private = channel.get("is_im", False)
            if is_private and channel["user"] not in self._allowed_users:
                continue
            for message in await self._list_channel_messages(channel["id"], start_time):
                yield message | {"channel": channel["id"], "channel_type": "im" if is_private else "channel"}

    async def _list_channel_messages(self, channel_id: str, start_time: float) -> list[JsonObject]:
        oldest = f"{start_time - _MAX_THREAD_AGE_SECONDS:.6f}"
        request = self._read_client.conversations_history(channel=channel_id, oldest=oldest, limit=_PAGE_SIZE)
        parents = await _list_items(request, "messages", f"the history of {channel_id}")
        messages = {parent["ts"]: parent for parent in parents}
        for parent in parents:
            if float(parent.get("latest_reply", 0)) > start_time:
                request = self._read_client.conversations_replies(
                    channel=channel_id, ts=parent["ts"], oldest=f"{start_time:.6f}", limit=_PAGE_SIZE
                )
                replies = await _list_items(request, "messages", f"a thread in {channel_id}")
                messages |= {reply["ts"]: reply for reply in replies}
        return [messages[ts] for ts in sorted(messages, key=float) if float(ts) > start_time]

    async def _download_file(self, file: JsonObject) -> bytes:
        url = file.get("url_private_download") or file.get("url_private") or ""
        # The request carries the bot token, and the URL of an external file can name any host.
        parts, origin = urlsplit(url), urlsplit(self._origin)
        if parts.scheme != origin.scheme or not f".{parts.netloc}".endswith(f".{origin.netloc}"):
            raise ScholiastError("Slack does not host the file. Upload the file itself.")
        with _translate_errors("a file download"):
            headers = {"Authorization": f"Bearer {self._settings.token}"}
            async with self._session.get(url, headers=headers, proxy=self._read_client.proxy) as response:
                response.raise_for_status()
                if response.history and response.content_type == "text/html":
                    raise ScholiastError("Slack sent its sign-in page instead. Give the app the scope files:read.")
                return await response.read()

    async def _upload_file(self, file: OutgoingFile) -> str:
        """Upload `file` without sharing it, which is safe to repeat, and return its id."""
        with _translate_errors(f"the file {file.name}"):
            upload = await self._send_client.files_getUploadURLExternal(filename=file.name, length=len(file.data))
            url, content = upload["upload_url"], BytesIO(file.data)
            async with self._session.post(url, data=content, proxy=self._send_client.proxy) as response:
                response.raise_for_status()
        return str(upload["file_id"])


async def _wait_until_disconnected(socket: SocketModeClient) -> None:
    """Return once `socket` has failed to reconnect, because the library retries an expired URL forever."""
    failed_check_count = 0
    while failed_check_count < 2:
        await asyncio.sleep(_CONNECT_TIMEOUT_SECONDS)
        failed_check_count = 0 if await socket.is_connected() else failed_check_count + 1


async def _list_items(
    request: Awaitable[AsyncSlackResponse], key: str, subject: str, max_count: float = math.inf
) -> list[JsonObject]:
    """Return the items under `key` of the pages that reach `max_count`. A refusal is logged, and yields no items."""
    items: list[JsonObject] = []
    with log_history_refusal(), _translate_errors(subject):
        async for page in await request:
            items += page[key]
            if len(items) >= max_count:
                break
    return items


@contextmanager
def _translate_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        response = error.response
        if not isinstance(response, AsyncSlackResponse):
            raise TransientError(f"Slack's response for {subject} is not valid JSON.") from error
        body = response.data if isinstance(response.data, dict) else {}
        code = body.get("error") or f"HTTP {response.status_code}"
        if code in _RETRYABLE_ERRORS or response.status_code == 429 or response.status_code >= 500:
            retry_after = float(response.headers.get("Retry-After", 0)) or None
            raise TransientError(f"Slack deferred {subject}: {code}.", retry_after) from error
        next_step = f" Give the app the scope {body['needed']}." if "needed" in body else ""
        raise ScholiastError(f"Slack refused {subject}: {code}.{next_step}") from error
    except aiohttp.ClientResponseError as error:
        error_type = TransientError if error.status == 429 or error.status >= 500 else ScholiastError
        raise error_type(f"Slack answered {subject} with HTTP {error.status}.") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise TransientError(f"The connection to Slack failed: {str(error) or type(error).__name__}") from error
