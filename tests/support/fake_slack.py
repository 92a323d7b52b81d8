"""Slack's Web API and Socket Mode on a loopback port, written from the documentation at docs.slack.dev."""

import json
import time
from collections import defaultdict
from contextlib import suppress
from itertools import count

from aiohttp import web
from support.loopback_server import LoopbackServer

BOT_TOKEN = "xoxb-test"
APP_TOKEN = "xapp-test"
BOT_USER = "UBOT"
_PAGE_SIZE = 2  # Slack may return fewer items than the request's `limit`
_CHANNEL_TYPES = {"D": "im", "C": "channel"}


class ApiError(Exception):
    """A response with `"ok": false`."""


class FakeSlack(LoopbackServer):
    """A workspace. The id of a channel starts with C. That of a direct message is its user's id with D for U.

    As on Slack, an event is lost if no socket is open, and its message remains in the history.
    """

    def __init__(self):
        super().__init__(
            [
                web.route("*", "/api/{method}", self._call_method),
                web.get("/link", self._serve_socket),
                web.get("/files-pri/{id}", self._download_file),
                web.get("/sign-in", self._get_sign_in_page),
                web.post("/upload/{id}", self._upload_file),
            ]
        )
        self.channels = defaultdict(list)
        self.posts = []  # the arguments of each successful chat.postMessage
        self.ephemeral_posts = []
        self.shared_files = []  # (channel, thread_ts, filename, content)
        self.acknowledged_ids = []
        self.downloaded_ids = []
        self.connection_count = 0
        self.failures = defaultdict(list)  # the errors of a method's next calls, such as "ratelimited"
        self.loses_next_response = False
        self.has_file_scope = True
        self._files = {}
        self._socket = None
        self._ids = count(1)
        self._last_microseconds = 0

    def post_message(self, channel, user, text, files=(), **fields):
        """Add a user's message with `files`, which are pairs of name and content. Send its event, and return it."""
        message = {"type": "message", "user": user, "text": text, "ts": self._create_timestamp(), **fields}
        if files:
            message |= {"subtype": "file_share", "files": [self._add_file(*file) for file in files]}
        self.channels[channel].append(message)
        self.send_event(channel, message)
        return message

    def send_event(self, channel, message, retry_attempt=0):
        """Send the event of `message`, and return the id of its envelope."""
        envelope = self._build_event_envelope(channel, message) | {"retry_attempt": retry_attempt}
        self.run_coroutine(self._send_frame(envelope))
        return envelope["envelope_id"]

    def click_button(self, post, label, user):
        """Click the button with `label` in `post`, which is an item of `posts`."""
        [block] = [block for block in post["blocks"] if block["type"] == "actions"]
        [button] = [button for button in block["elements"] if button["text"]["text"] == label]
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": user.lower(), "team_id": "T1"},
            "container": {"type": "message", "message_ts": post["ts"], "channel_id": post["channel"]},
            "channel": {"id": post["channel"], "name": "name"},
            "message": next(message for message in self.channels[post["channel"]] if message["ts"] == post["ts"]),
            "actions": [{**button, "block_id": "b1", "action_ts": self._create_timestamp()}],
        }
        envelope = {"type": "interactive", "envelope_id": f"envelope-{next(self._ids)}", "payload": payload}
        self.run_coroutine(self._send_frame(envelope))
        return envelope["envelope_id"]

    def request_refresh(self):
        """Ask the client to reconnect, as Slack does every few hours. Events are lost until it has done so."""
        socket, self._socket = self._socket, None
        self.run_coroutine(socket.send_json({"type": "disconnect", "reason": "refresh_requested"}))

    def drop_events(self):
        """Lose the events from now on, and return a function that closes the socket."""
        socket, self._socket = self._socket, None
        return lambda: self.run_coroutine(socket.close())

    def _create_timestamp(self):
        self._last_microseconds = max(self._last_microseconds + 1, time.time_ns() // 1000)
        seconds, microseconds = divmod(self._last_microseconds, 1_000_000)
        return f"{seconds}.{microseconds:06}"

    def _add_file(self, name, content):
        file_id = f"F{next(self._ids)}"
        self._files[file_id] = (name, content)
        url = f"{self.origin}/files-pri/{file_id}"
        return {
            "id": file_id,
            "name": name,
            "mimetype": "application/octet-stream",
            "size": len(content),
            "mode": "hosted",
            "is_external": False,
            "url_private": url,
            "url_private_download": url,
        }

    def _build_event_envelope(self, channel, message):
        event = {**message, "channel": channel, "channel_type": _CHANNEL_TYPES[channel[0]], "event_ts": message["ts"]}
        payload = {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{message['ts']}", "event": event}
        return {"type": "events_api", "envelope_id": f"envelope-{next(self._ids)}", "payload": payload}

    async def _send_frame(self, frame):
        if self._socket is not None:
            with suppress(ConnectionResetError):
                await self._socket.send_json(frame)

    async def _serve_socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self._socket = socket
        await socket.send_json({"type": "hello", "num_connections": 1, "connection_info": {"app_id": "A1"}})
        self.connection_count += 1
        async for frame in socket:
            self.acknowledged_ids.append(json.loads(frame.data)["envelope_id"])
        return socket

    async def _download_file(self, request):
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or not self.has_file_scope:
            raise web.HTTPFound(f"{self.origin}/sign-in")
        self.downloaded_ids.append(request.match_info["id"])
        return web.Response(body=self._files[request.match_info["id"]][1])

    async def _get_sign_in_page(self, request):
        return web.Response(text="<title>Sign in</title>", content_type="text/html")

    async def _upload_file(self, request):
        name, _ = self._files[request.match_info["id"]]
        self._files[request.match_info["id"]] = (name, await request.read())
        return web.Response(text="OK")

    async def _call_method(self, request):
        method = request.match_info["method"]
        body = await request.json() if request.content_type == "application/json" else await request.post()
        expected_token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        try:
            if request.headers.get("Authorization") != f"Bearer {expected_token}":
                raise ApiError("invalid_auth")
            if self.failures[method]:
                raise ApiError(self.failures[method].pop(0))
            result = await self._get_method_result(method, {**request.query, **body})
        except ApiError as error:
            if str(error) == "ratelimited":
                return web.json_response({"ok": False, "error": str(error)}, status=429, headers={"Retry-After": "1"})
            return web.json_response({"ok": False, "error": str(error)})
        if self.loses_next_response and method in ("chat.postMessage", "files.completeUploadExternal"):
            self.loses_next_response = False
            request.transport.abort()
        return web.json_response({"ok": True, **result})

    async def _get_method_result(self, method, arguments):
        match method:
            case "auth.test":
                return {"team_id": "T1", "user": "scholiast", "user_id": BOT_USER, "bot_id": "B1"}
            case "apps.connections.open":
                return {"url": f"{self.websocket_origin}/link?ticket={next(self._ids)}"}
            case "users.conversations":
                channels = [{"id": key, "is_im": key[0] == "D", "user": f"U{key[1:]}"} for key in self.channels]
                return _get_page("channels", channels, arguments)
            case "conversations.history":
                return _get_page("messages", self._list_history(arguments), arguments)
            case "conversations.replies":
                return _get_page("messages", self._list_replies(arguments), arguments)
            case "conversations.open":
                channel = f"D{arguments['users'][1:]}"
                self.channels.setdefault(channel, [])
                return {"channel": {"id": channel}}
            case "chat.postEphemeral":
                self.ephemeral_posts.append(arguments)
                return {"message_ts": self._create_timestamp()}
            case "chat.postMessage":
                return await self._add_post(arguments)
            case "files.getUploadURLExternal":
                if int(arguments["length"]) == 0:
                    raise ApiError("missing_argument")
                file_id = self._add_file(arguments["filename"], b"")["id"]
                return {"file_id": file_id, "upload_url": f"{self.origin}/upload/{file_id}"}
            case "files.completeUploadExternal":
                return self._share_file(arguments)
        raise ApiError("unknown_method")

    def _list_history(self, arguments):
        """Return the messages outside threads and the parents of threads, the newest first."""
        messages = self.channels[arguments["channel"]]
        latest_replies = {message["thread_ts"]: message["ts"] for message in messages if "thread_ts" in message}
        history = []
        for message in reversed(messages):
            if "thread_ts" in message or float(message["ts"]) <= float(arguments.get("oldest", 0)):
                continue
            latest_reply = latest_replies.get(message["ts"])
            history.append(
                message | ({"thread_ts": message["ts"], "latest_reply": latest_reply} if latest_reply else {})
            )
        return history

    def _list_replies(self, arguments):
        """Return the parent, whatever `oldest` is, and then its replies, the oldest first."""
        messages = self.channels[arguments["channel"]]
        parents = [message | {"thread_ts": message["ts"]} for message in messages if message["ts"] == arguments["ts"]]
        if not parents:
            raise ApiError("thread_not_found")
        replies = [message for message in messages if message.get("thread_ts") == arguments["ts"]]
        return parents + [reply for reply in replies if float(reply["ts"]) > float(arguments.get("oldest", 0))]

    def _share_file(self, arguments):
        [file] = json.loads(arguments["files"])
        name, content = self._files[file["id"]]
        message = {"type": "message", "user": BOT_USER, "text": "", "ts": self._create_timestamp()}
        message["files"] = [file | {"name": name, "size": len(content)}]
        if "thread_ts" in arguments:
            message["thread_ts"] = arguments["thread_ts"]
        self.channels[arguments["channel_id"]].append(message)
        self.shared_files.append((arguments["channel_id"], arguments.get("thread_ts"), name, content))
        return {"files": [file]}

    async def _add_post(self, arguments):
        channel = arguments["channel"]
        if channel not in self.channels:
            raise ApiError("channel_not_found")
        if not arguments.get("text") and not arguments.get("blocks"):
            raise ApiError("no_text")
        _validate_blocks(arguments.get("blocks", []))
        message = {"type": "message", "user": BOT_USER, "bot_id": "B1", "ts": self._create_timestamp()}
        message |= {key: arguments[key] for key in ("text", "blocks", "thread_ts") if key in arguments}
        self.channels[channel].append(message)
        self.posts.append({**arguments, "ts": message["ts"]})
        await self._send_frame(self._build_event_envelope(channel, message))
        return {"channel": channel, "ts": message["ts"], "message": message}


def _get_page(key, items, arguments):
    offset = int(arguments.get("cursor") or 0)
    end = offset + _PAGE_SIZE
    next_cursor = str(end) if end < len(items) else ""
    return {key: items[offset:end], "has_more": bool(next_cursor), "response_metadata": {"next_cursor": next_cursor}}


def _validate_blocks(blocks):
    is_valid = len(blocks) <= 50
    for block in blocks:
        if block["type"] == "actions":
            buttons = block["elements"]
            is_valid &= len({button["action_id"] for button in buttons}) == len(buttons) <= 25
            is_valid &= all(len(button["value"]) <= 2000 and len(button["text"]["text"]) <= 75 for button in buttons)
        else:
            is_valid &= block["type"] == "rich_text"
            is_valid &= all(
                section["elements"]
                and all(element.get("text") or element.get("url") for element in section["elements"])
                for section in block["elements"]
            )
    if not is_valid:
        raise ApiError("invalid_blocks")
