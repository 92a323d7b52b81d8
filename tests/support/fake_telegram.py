"""A loopback server for the parts of the Telegram Bot API (core.telegram.org/bots/api) that the gateway uses."""

import email
import email.policy
import itertools
import json
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree

from support.background_server import BackgroundHttpServer
from support.polling import wait_until

BOT_USER = {"id": 7000001, "is_bot": True, "first_name": "Expert", "username": "expert_bot"}
BOT_TOKEN = f"{BOT_USER['id']}:" + "loopback-only-" + "token" * 4
_HTML_TAGS = {"b", "i", "u", "s", "a", "code", "pre", "blockquote"}


class ApiError(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description, "parameters": parameters or None}


@dataclass
class Disconnect(Exception):
    """Close the connection with no response, after executing the request if `is_executed`."""

    is_executed: bool = False


@dataclass
class SentMessage:
    method: str
    chat_id: int
    parameters: dict
    text: str = ""  # as displayed
    file: tuple[str, bytes] | None = None
    buttons: dict[str, str] = field(default_factory=dict)  # the callback data for each label
    time: float = field(default_factory=time.perf_counter)


class FakeTelegram(BackgroundHttpServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sent = []
        self.callback_answers = {}  # by the id of the callback query
        self.faults = defaultdict(deque)  # by method: an `ApiError`, a `Disconnect`, or None for a normal response
        self.on_send = lambda message: None  # called before the response is written
        self.files = {}
        self.updates = []  # those that no request has confirmed
        self._ids = itertools.count(1)
        self._condition = threading.Condition()

    def format_config(self, allowed_users, extra=""):
        keys = f'token = "{BOT_TOKEN}"\nbase_url = "{self.url}"\nallowed_users = {list(allowed_users)}'
        return f"[gateway.telegram]\n{keys}\n{extra}\n"

    def post_message(self, user_id, text=None, chat_id=None, **fields):
        """Queue a message from `user_id`. A negative `chat_id` is a group."""
        message = self._create_message(chat_id or user_id, _create_user(user_id)) | fields
        return self.post_update(message=message | ({"text": text} if text else {}))

    def post_update(self, **fields):
        with self._condition:
            self.updates.append({**fields, "update_id": next(self._ids)})
            self._condition.notify_all()
            return self.updates[-1]

    def add_file(self, data, **fields):
        """Store `data`, and return it as a `Document` or `PhotoSize` with `fields`."""
        file_id = f"file{next(self._ids)}"
        self.files[file_id] = data
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data), **fields}

    def press_button(self, user_id, chat_id, data):
        """Return the bot's answer to the press."""
        query_id = str(next(self._ids))
        query = {"id": query_id, "from": _create_user(user_id), "chat_instance": "1", "data": data}
        self.post_update(callback_query=query | {"message": self._create_message(chat_id, BOT_USER)})
        wait_until(lambda: query_id in self.callback_answers)
        return self.callback_answers[query_id]

    def wait_for_message(self, index):
        wait_until(lambda: len(self.sent) > index)
        return self.sent[index]

    def exchange_message(self, user_id, text=None, **fields):
        """Post a message, and return the next one that the bot sends."""
        index = len(self.sent)
        self.post_message(user_id, text, **fields)
        return self.wait_for_message(index)

    def call_method(self, method, parameters):
        match method:
            case "getMe":
                return BOT_USER
            case "getUpdates":
                return self._poll_updates(int(parameters.get("offset", 0)), float(parameters.get("timeout", 0)))
            case "getFile":
                file_id = parameters["file_id"]
                return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"documents/{file_id}"}
            case "answerCallbackQuery":
                self.callback_answers[parameters["callback_query_id"]] = parameters.get("text", "")
                return True
            case "sendChatAction":
                return True
            case "sendMessage" | "sendDocument" | "sendPhoto":
                message = _parse_sent_message(method, parameters)
                self.sent.append(message)
                self.on_send(message)
                return self._create_message(message.chat_id, BOT_USER)
        raise ApiError(404, "Not Found")

    def _poll_updates(self, offset, timeout):
        with self._condition:
            self.updates = [update for update in self.updates if update["update_id"] >= offset]
            self._condition.wait_for(lambda: self.updates, timeout)
            return self.updates[:100]

    def _create_message(self, chat_id, sender):
        chat = {"id": chat_id, "type": "private" if chat_id > 0 else "supergroup"}
        return {"message_id": next(self._ids), "date": int(time.time()), "chat": chat, "from": sender}


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self):
        file_id = unquote(self.path).removeprefix(f"/file/bot{BOT_TOKEN}/documents/")
        self._send_response(200 if file_id in self.server.files else 404, self.server.files.get(file_id, b""))

    def do_POST(self):
        body_length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(body_length)
        if len(body) < body_length:
            raise ConnectionError("The client disconnected during the request.")
        token, _, method = self.path.removeprefix("/bot").partition("/")
        faults = self.server.faults[method]
        fault = faults.popleft() if faults else None
        try:
            if token != BOT_TOKEN:
                raise ApiError(401, "Unauthorized")
            if not fault or getattr(fault, "is_executed", False):
                result = self.server.call_method(method, _parse_body(self.headers.get("Content-Type", ""), body))
            if fault:
                raise fault
        except ApiError as error:
            self._send_response(error.status, json.dumps(error.body).encode())
        except Disconnect:
            self.close_connection = True
        else:
            self._send_response(200, json.dumps({"ok": True, "result": result}).encode())

    def _send_response(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _create_user(user_id):
    return {"id": user_id, "is_bot": False, "first_name": f"User {user_id}"}


def _parse_body(content_type, body):
    if not content_type.startswith("multipart/"):
        return dict(parse_qsl(body.decode()))
    form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body, policy=email.policy.HTTP)
    parameters = {}
    for part in form.iter_parts():
        data = part.get_payload(decode=True)
        name = part.get_param("name", header="Content-Disposition")
        parameters[name] = (part.get_filename(), data) if part.get_filename() else data.decode()
    return parameters


def _parse_sent_message(method, parameters):
    message = SentMessage(method, int(parameters["chat_id"]), parameters)
    if method != "sendMessage":
        message.file = parameters[method.removeprefix("send").lower()]
        return message
    message.text = parse_html(parameters["text"]) if parameters.get("parse_mode") == "HTML" else parameters["text"]
    if not message.text.strip():
        raise ApiError(400, "Bad Request: message text is empty")
    if len(message.text.encode("utf-16-le")) > 2 * 4096:
        raise ApiError(400, "Bad Request: message is too long")
    for row in json.loads(parameters.get("reply_markup", "{}")).get("inline_keyboard", []):
        message.buttons |= {button["text"]: button["callback_data"] for button in row}
    if any(len(data.encode()) > 64 for data in message.buttons.values()):
        raise ApiError(400, "Bad Request: BUTTON_DATA_INVALID")
    return message


def parse_html(html):
    """Return the text that Telegram displays for `html`."""
    try:
        root = ElementTree.fromstring(f"<b>{html}</b>")
    except ElementTree.ParseError as error:
        raise ApiError(400, f"Bad Request: can't parse entities: {error}") from None
    if any(element.tag not in _HTML_TAGS for element in root.iter()):
        raise ApiError(400, "Bad Request: can't parse entities: Unsupported start tag")
    return "".join(root.itertext())
