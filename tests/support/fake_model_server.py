"""A model server on loopback that sends queued responses, in the chat-completions, Anthropic or Ollama format."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from support.background_server import BackgroundHttpServer

THINKING_SIGNATURE = "c2lnbmVk"  # of every thinking block in Anthropic's format


@dataclass
class FakeToolCall:
    name: str
    arguments: dict | str = field(default_factory=dict)  # a string is sent as it is, valid or not
    id: str | None = None
    extra: dict = field(default_factory=dict)  # further fields of the call, in the chat-completions format


@dataclass
class FakeReply:
    text: str = ""
    calls: list[FakeToolCall] = field(default_factory=list)
    reasoning: str = ""
    finish: str | None = None  # a chat-completions finish reason, translated for Anthropic's format
    prompt_tokens: int | None = None
    delay: float = 0  # seconds before the reply begins


@dataclass
class FakeError:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)  # further fields of the error


@dataclass
class RawResponse:
    """Exactly these events. A dict is sent as JSON data, a string verbatim, and a `threading.Event` is waited for."""

    events: list
    content_type: str = "text/event-stream"


class FakeModelServer(BackgroundHttpServer):
    """A response is a string, a `FakeReply`, a `FakeError`, a `RawResponse`, or a function of the request's body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.default = None  # the response when the queue is empty
        self.steps = deque()  # the queued responses
        # For each request: its decoded body, its size in bytes, its arrival time and its headers.
        self.requests = []
        self.sizes = []
        self.times = []
        self.headers = []
        self.connections = 0  # the number of connections that were accepted
        self.paths = {
            "/v1/chat/completions": _render_chat_completion,
            "/v1/messages": _render_anthropic_message,
            "/api/chat": _render_ollama_chat,
        }
        # The JSON documents that describe models, by path. Requests for them are not recorded.
        self.metadata = {"/api/show": {"capabilities": ["completion", "tools"]}}
        self._lock = threading.Lock()

    def queue_responses(self, *responses):
        self.steps.extend(responses)

    def record_request(self, body, size, arrival_time, headers):
        """Record a request, and return its number and its response."""
        with self._lock:
            self.requests.append(body)
            self.sizes.append(size)
            self.times.append(arrival_time)
            self.headers.append(headers)
            request_number = len(self.requests)
            response = self.steps.popleft() if self.steps else self.default
        while callable(response):
            response = response(body)
        if response is None:
            response = FakeError(400, "the script has run out")
        if isinstance(response, str):
            response = FakeReply(response)
        return request_number, response


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        if self.path not in self.server.metadata:
            return self._send_error(FakeError(404, "no such path"))
        document = json.dumps(self.server.metadata[self.path])
        return self._send_events(200, {"Content-Type": "application/json"}, [document])

    def do_POST(self):
        arrival_time = time.perf_counter()
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        if path not in self.server.paths:
            return self.do_GET()
        body = json.loads(content)
        request_number, response = self.server.record_request(body, len(content), arrival_time, self.headers)
        if isinstance(response, FakeError):
            return self._send_error(response)
        if isinstance(response, FakeReply):
            if response.delay:
                time.sleep(response.delay)
            prompt_tokens = len(content) // 4 if response.prompt_tokens is None else response.prompt_tokens
            response = self.server.paths[path](response, body, request_number, prompt_tokens)
        return self._send_events(200, {"Content-Type": response.content_type}, response.events)

    def _send_error(self, response):
        error = {"type": "error", "error": {"type": "scripted_error", "message": response.message, **response.extra}}
        self._send_events(
            response.status, {"Content-Type": "application/json", **response.headers}, [json.dumps(error)]
        )

    def _send_events(self, status, headers, events):
        self.send_response(status)
        for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for event in events:
            if isinstance(event, threading.Event):
                self.wfile.flush()
                event.wait(60)
                continue
            text = event if isinstance(event, str) else _format_event(event)
            if data := text.encode():
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


def _format_event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _split_in_half(text):
    """Streamed text is sent in two chunks, so that the client has to join them."""
    return [chunk for chunk in (text[: len(text) // 2], text[len(text) // 2 :]) if chunk]


def _iterate_tool_calls(response, request_number):
    for index, call in enumerate(response.calls):
        arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        call_id = f"call_{request_number}_{index}" if call.id is None else call.id
        yield call, call_id, arguments


def _count_output_tokens(response):
    return 1 + len(response.text + response.reasoning + "".join(str(call.arguments) for call in response.calls)) // 4


def _get_finish_reason(response):
    return response.finish or ("tool_calls" if response.calls else "stop")


def _render_chat_completion(response, body, request_number, prompt_tokens):
    output_tokens = _count_output_tokens(response)
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": output_tokens}
    usage["total_tokens"] = prompt_tokens + output_tokens
    common_fields = {"id": f"reply_{request_number}", "created": 1, "model": body.get("model")}
    calls = [
        {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}, **call.extra}
        for call, call_id, arguments in _iterate_tool_calls(response, request_number)
    ]
    if not body.get("stream"):
        optional = {"tool_calls": calls, "reasoning_content": response.reasoning}
        message = {"role": "assistant", "content": response.text} | {
            key: value for key, value in optional.items() if value
        }
        choices = [{"index": 0, "message": message, "finish_reason": _get_finish_reason(response)}]
        completion = {**common_fields, "object": "chat.completion", "choices": choices, "usage": usage}
        return RawResponse([json.dumps(completion)], "application/json")

    deltas = [{"role": "assistant"}]
    deltas += [{"reasoning_content": chunk} for chunk in _split_in_half(response.reasoning)]
    deltas += [{"content": chunk} for chunk in _split_in_half(response.text)]
    for index, call in enumerate(calls):
        deltas.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        for chunk in _split_in_half(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": chunk}}]})
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": _get_finish_reason(response)})
    common_fields["object"] = "chat.completion.chunk"
    chunks = [{**common_fields, "choices": [choice]} for choice in choices]
    return RawResponse([*chunks, {**common_fields, "choices": [], "usage": usage}, "data: [DONE]\n\n"])


def _render_anthropic_message(response, body, request_number, prompt_tokens):
    blocks = []
    if response.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": chunk} for chunk in _split_in_half(response.reasoning)]
        deltas.append({"type": "signature_delta", "signature": THINKING_SIGNATURE})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if response.text:
        deltas = [{"type": "text_delta", "text": chunk} for chunk in _split_in_half(response.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call, call_id, arguments in _iterate_tool_calls(response, request_number):
        deltas = [{"type": "input_json_delta", "partial_json": chunk} for chunk in _split_in_half(arguments)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": call.name, "input": {}}, deltas))

    message = {"id": f"reply_{request_number}", "type": "message", "role": "assistant", "model": body.get("model")}
    message |= {"content": [], "usage": {"input_tokens": prompt_tokens, "output_tokens": 0}}
    events = [{"type": "message_start", "message": message}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop_reasons = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
    final_delta = {
        "stop_reason": stop_reasons.get(_get_finish_reason(response), response.finish),
        "stop_sequence": None,
    }
    events.append(
        {"type": "message_delta", "delta": final_delta, "usage": {"output_tokens": _count_output_tokens(response)}}
    )
    return RawResponse([*events, {"type": "message_stop"}])


def _render_ollama_chat(response, body, request_number, prompt_tokens):
    messages = [{"thinking": chunk} for chunk in _split_in_half(response.reasoning)]
    messages += [{"content": chunk} for chunk in _split_in_half(response.text)]
    for call, call_id, arguments in _iterate_tool_calls(response, request_number):
        function = {"name": call.name, "arguments": json.loads(arguments)}
        messages.append({"tool_calls": [{"id": call_id, "function": function}]})
    chunks = [{"message": {"role": "assistant", "content": "", **message}, "done": False} for message in messages]
    counts = {"prompt_eval_count": prompt_tokens, "eval_count": _count_output_tokens(response)}
    chunks.append({"message": {"content": ""}, "done": True, "done_reason": response.finish or "stop", **counts})
    return RawResponse([json.dumps(chunk, ensure_ascii=False) + "\n" for chunk in chunks], "application/x-ndjson")
