"""Discord's HTTP API and Gateway (version 10) on a loopback port, written from its developer documentation."""

import json
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp import web
from support.loopback_server import LoopbackServer

BOT_TOKEN = "discord-test"
BOT_USER = "900000000000000001"
GUILD = "800000000000000001"
BOT_ROLE = "800000000000000002"
CHANNEL = "700000000000000001"
THREAD = "700000000000000002"
_EPOCH_MILLISECONDS = 1_420_070_400_000
_MESSAGE_CONTENT_INTENT = 1 << 15
_VIEW_AND_READ_HISTORY = 1 << 10 | 1 << 16
_DISPATCH, _HEARTBEAT, _IDENTIFY, _RESUME, _RECONNECT, _INVALID_SESSION, _HELLO, _HEARTBEAT_ACK = (
    0,
    1,
    2,
    6,
    7,
    9,
    10,
    11,
)


def get_direct_channel(user):
    """Return the id of the direct-message channel of `user`."""
    return str(int(user) + 1000)


class FakeDiscord(LoopbackServer):
    """A guild with a text channel and a thread in it, and a direct-message channel for each user.

    As on Discord, a resumed session gets the events that it missed, and a new session does not.
    """

    def __init__(self):
        super().__init__(
            [
                web.get("/", self._serve_socket),
                web.get("/attachments/{id}", self._download_file),
                web.get("/api/v10/users/@me", self._get_bot_user),
                web.post("/api/v10/users/@me/channels", self._create_direct_channel),
                web.get("/api/v10/oauth2/applications/@me", self._get_application),
                web.get("/api/v10/gateway/bot", self._get_gateway),
                web.get("/api/v10/channels/{channel}/messages", self._list_messages),
                web.post("/api/v10/channels/{channel}/messages", self._create_message),
                web.post("/api/v10/channels/{channel}/typing", self._trigger_typing),
                web.post("/api/v10/webhooks/{application}/{token}", self._create_followup),
                web.post("/api/v10/interactions/{id}/{token}/callback", self._acknowledge_interaction),
            ]
        )
        self.channels = defaultdict(list, {CHANNEL: [], THREAD: []})
        self.posts = []  # the payload of each message that the bot created, with `channel_id`, `id` and `files`
        self.followups = []
        self.acknowledged_ids = []
        self.downloaded_ids = []
        self.handshakes = []  # "identify" or "resume"
        self.failures = []  # the HTTP statuses of the next requests to create a message
        self.loses_next_response = False
        self.has_content_intent = True
        self._files = {}
        self._socket = None
        self._session_events = []
        self._last_id = 0

    def post_message(self, channel, user, content, files=(), **fields):
        """Add a user's message with `files`, which are pairs of name and content. Send its event, and return it."""
        attachments = [self._add_file(*file) for file in files]
        message = self._add_message(channel, user, content=content, attachments=attachments, **fields)
        self.send_event(message)
        return message

    def send_event(self, message):
        self.run_coroutine(self._dispatch_message(message))

    def click_button(self, post, label, user):
        """Click the button with `label` in `post`, which is an item of `posts`. Return the interaction's id."""
        channel = post["channel_id"]
        [button] = [button for row in post["components"] for button in row["components"] if button["label"] == label]
        interaction = {
            "id": self._create_id(),
            "application_id": BOT_USER,
            "type": 3,
            "token": "interaction-token",
            "version": 1,
            "attachment_size_limit": 10 * 1024 * 1024,
            "data": {"custom_id": button["custom_id"], "component_type": 2},
            "channel_id": channel,
            "channel": _build_channel(channel),
            "message": next(message for message in self.channels[channel] if message["id"] == post["id"]),
        }
        if channel in (CHANNEL, THREAD):
            interaction |= {"guild_id": GUILD, "member": _build_member(user)}
        else:
            interaction |= {"user": _build_user(user)}
        self.run_coroutine(self._dispatch_event("INTERACTION_CREATE", interaction))
        return interaction["id"]

    def drop_events(self):
        """Send no events from now on, and return a function that asks the client to resume or to identify."""
        socket, self._socket = self._socket, None

        def request_reconnection(is_resumable):
            frame = {"op": _RECONNECT, "d": None} if is_resumable else {"op": _INVALID_SESSION, "d": False}
            self.run_coroutine(socket.send_json(frame))

        return request_reconnection

    def _create_id(self):
        self._last_id = max(self._last_id + 1, (time.time_ns() // 1_000_000 - _EPOCH_MILLISECONDS) << 22)
        return str(self._last_id)

    def _add_file(self, name, content):
        file_id = self._create_id()
        self._files[file_id] = content
        url = f"{self.origin}/attachments/{file_id}"
        return {"id": file_id, "filename": name, "size": len(content), "url": url, "proxy_url": url}

    def _add_message(self, channel, user, **fields):
        is_mentioned = f"<@{BOT_USER}>" in fields["content"]
        message = {
            "id": self._create_id(),
            "channel_id": channel,
            "author": _build_user(user),
            "type": 0,
            "timestamp": datetime.now(UTC).isoformat(),
            "edited_timestamp": None,
            "tts": False,
            "pinned": False,
            "mention_everyone": "@everyone" in fields["content"],
            "mentions": [_build_user(BOT_USER)] if is_mentioned else [],
            "mention_roles": [BOT_ROLE] if f"<@&{BOT_ROLE}>" in fields["content"] else [],
            "attachments": [],
            "embeds": [],
            **fields,
        }
        self.channels[channel].append(message)
        return message

    async def _dispatch_message(self, message):
        guild_fields = {"guild_id": GUILD} if message["channel_id"] in (CHANNEL, THREAD) else {}
        await self._dispatch_event("MESSAGE_CREATE", message | guild_fields)

    async def _dispatch_event(self, name, data):
        frame = {"op": _DISPATCH, "t": name, "s": len(self._session_events) + 1, "d": data}
        self._session_events.append(frame)
        if self._socket is not None:
            with suppress(ConnectionResetError):
                await self._socket.send_json(frame)

    async def _serve_socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": _HELLO, "d": {"heartbeat_interval": 41250}})
        async for frame in socket:
            payload = json.loads(frame.data)
            if payload["op"] == _HEARTBEAT:
                await socket.send_json({"op": _HEARTBEAT_ACK})
            elif payload["op"] == _IDENTIFY:
                await self._start_session(socket, payload["d"])
            elif payload["op"] == _RESUME:
                for event in self._session_events[payload["d"]["seq"] :]:
                    await socket.send_json(event)
                self._socket = socket
                await self._dispatch_event("RESUMED", {})
                self.handshakes.append("resume")
        return socket

    async def _start_session(self, socket, identity):
        if identity["intents"] & _MESSAGE_CONTENT_INTENT and not self.has_content_intent:
            await socket.close(code=4014)
            return
        self._socket = socket
        self._session_events = []
        ready = {
            "v": 10,
            "user": _build_user(BOT_USER),
            "guilds": [{"id": GUILD, "unavailable": True}],
            "session_id": self._create_id(),
            "resume_gateway_url": self.websocket_origin,
            "application": {"id": BOT_USER, "flags": 0},
        }
        await self._dispatch_event("READY", ready)
        await self._dispatch_event("GUILD_CREATE", self._build_guild())
        self.handshakes.append("identify")

    def _build_guild(self):
        channel, thread = (
            _build_channel(channel_id) | {"last_message_id": messages[-1]["id"] if messages else None}
            for channel_id, messages in ((CHANNEL, self.channels[CHANNEL]), (THREAD, self.channels[THREAD]))
        )
        return {
            "id": GUILD,
            "name": "Team",
            "owner_id": "1",
            "unavailable": False,
            "member_count": 3,
            "roles": [
                {"id": GUILD, "name": "@everyone", "permissions": str(_VIEW_AND_READ_HISTORY)},
                {"id": BOT_ROLE, "name": "Scholiast", "permissions": "0", "tags": {"bot_id": BOT_USER}},
            ],
            "members": [_build_member(BOT_USER) | {"roles": [BOT_ROLE]}],
            "channels": [channel],
            "threads": [thread],
        }

    async def _download_file(self, request):
        self.downloaded_ids.append(request.match_info["id"])
        return web.Response(body=self._files[request.match_info["id"]])

    async def _get_bot_user(self, request):
        if request.headers.get("Authorization") != f"Bot {BOT_TOKEN}":
            return _build_response({"message": "401: Unauthorized", "code": 0}, 401)
        return _build_response(_build_user(BOT_USER))

    async def _get_application(self, request):
        application = {"id": BOT_USER, "name": "Scholiast", "description": "", "icon": None, "verify_key": "key"}
        return _build_response(
            application | {"bot_public": False, "bot_require_code_grant": False, "owner": _build_user("1")}
        )

    async def _get_gateway(self, request):
        limit = {"total": 1000, "remaining": 999, "reset_after": 0, "max_concurrency": 1}
        return _build_response({"url": self.websocket_origin, "shards": 1, "session_start_limit": limit})

    async def _create_direct_channel(self, request):
        return _build_response(_build_channel(get_direct_channel((await request.json())["recipient_id"])))

    async def _list_messages(self, request):
        """Return the first messages after `after`, the newest first."""
        messages = self.channels.get(request.match_info["channel"], [])
        newer_messages = [message for message in messages if int(message["id"]) > int(request.query["after"])]
        return _build_response(newer_messages[: int(request.query["limit"])][::-1])

    async def _trigger_typing(self, request):
        return web.Response(status=204)

    async def _create_message(self, request):
        channel = request.match_info["channel"]
        if channel not in self.channels:
            return _build_response({"message": "Unknown Channel", "code": 10003}, 404)
        if self.failures:
            return _build_response({"message": "Failure", "retry_after": 0.01, "global": False}, self.failures.pop(0))
        payload, files = await _read_message_request(request)
        content = payload.get("content") or ""
        if len(content) > 2000 or len(payload.get("nonce", "")) > 25 or len(files) > 10:
            return _build_response({"message": "Invalid Form Body", "code": 50035}, 400)
        if not content.strip() and not files and not payload.get("components"):
            return _build_response({"message": "Cannot send an empty message", "code": 50006}, 400)
        for message in self.channels[channel]:
            if payload.get("enforce_nonce") and message.get("nonce") == payload["nonce"]:
                return _build_response(message)
        message = self._add_message(channel, BOT_USER, content=content, nonce=payload.get("nonce"))
        self.posts.append({**payload, "channel_id": channel, "id": message["id"], "files": files})
        await self._dispatch_message(message)
        if self.loses_next_response:
            self.loses_next_response = False
            request.transport.abort()
        return _build_response(message)

    async def _create_followup(self, request):
        payload = await request.json()
        self.followups.append(payload)
        return _build_response(self._add_message("0", BOT_USER, content=payload["content"]))

    async def _acknowledge_interaction(self, request):
        self.acknowledged_ids.append(request.match_info["id"])
        response_type = (await request.json())["type"]
        return _build_response(
            {"interaction": {"id": request.match_info["id"], "type": 3}, "resource": {"type": response_type}}
        )


async def _read_message_request(request):
    if request.content_type == "application/json":
        return await request.json(), []
    form = await request.post()
    files = [(field.filename, field.file.read()) for name, field in form.items() if name.startswith("files[")]
    return json.loads(form["payload_json"]), files


def _build_response(data, status=200):
    headers = {"Content-Type": "application/json", "Via": "1.1 google"}  # discord.py takes a 429 without Via for a ban
    return web.Response(body=json.dumps(data).encode(), status=status, headers=headers)


def _build_user(user):
    return {"id": user, "username": f"user{user[-2:]}", "discriminator": "0", "avatar": None, "bot": user == BOT_USER}


def _build_member(user):
    return {"user": _build_user(user), "roles": [], "flags": 0, "joined_at": "2025-01-01T00:00:00+00:00"}


def _build_channel(channel):
    if channel == CHANNEL:
        return {"id": CHANNEL, "type": 0, "guild_id": GUILD, "name": "general", "position": 0}
    if channel == THREAD:
        metadata = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": "2025-01-01T00:00:00+00:00"}
        thread = {"id": THREAD, "type": 11, "guild_id": GUILD, "parent_id": CHANNEL, "owner_id": "1", "name": "topic"}
        return thread | {"message_count": 0, "member_count": 1, "thread_metadata": metadata}
    return {"id": channel, "type": 1, "recipients": [_build_user(str(int(channel) - 1000))]}
