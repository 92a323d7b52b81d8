"""Provider-neutral requests, replies and stream events, and the `Model` protocol."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

from scholiast.core.errors import ScholiastError

JsonObject = Mapping[str, Any]
# "invalid": the model generated something unusable, usually a tool call that cannot be parsed.
FinishReason = Literal["complete", "cut off", "refused", "invalid"]

_PIXELS_PER_TOKEN = 750  # Anthropic's rate, which is above OpenAI's and Google's for a large image
_FRAMING_TOKENS = 16  # the keys and the id around a tool definition or a tool call


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: JsonObject  # a JSON Schema

    @cached_property
    def estimated_tokens(self) -> int:
        return _estimate_text_tokens(f"{self.name} {self.description} {self.parameters}") + _FRAMING_TOKENS

    def to_function_definition(self) -> JsonObject:
        """Return the tool in the format of the chat-completions API, which Ollama shares."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be valid JSON


@dataclass(frozen=True)
class ImagePart:
    """An image within every provider's size limits. `encode_image` creates one."""

    name: str
    media_type: str
    width: int
    height: int
    data: str = field(repr=False)  # base64

    @property
    def label(self) -> str:
        """The text that represents the image in a transcript."""
        return f"[Image: {self.name}, {self.width}x{self.height}]"


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()  # only in an assistant message
    call_id: str = ""  # in a tool message: the id of the call that it answers
    failed: bool = False  # in a tool message: whether the call failed
    # Reasoning and signatures, keyed by `Endpoint.issuer_id`. They are stored unchanged, and sent back only to
    # their issuer. Data that belongs to a tool call is matched to it by index.
    provider_data: JsonObject = field(default_factory=dict)
    images: tuple[ImagePart, ...] = ()  # only in a user or tool message

    @cached_property
    def estimated_tokens(self) -> int:
        texts = [self.text, *(f"{call.name} {call.arguments}" for call in self.calls)]
        framing_tokens = 2 * _FRAMING_TOKENS * len(self.calls)  # a call's result repeats its id
        return sum(map(_estimate_text_tokens, texts)) + framing_tokens + estimate_image_tokens(self.images)


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    schema: JsonObject | None = None  # the reply's text must then be JSON that conforms to it
    max_output_tokens: int | None = None
    deadline: float | None = None  # a `time.monotonic()` value, at which waits and retries end
    allows_thinking: bool = True  # if false, the model is asked to reply without reasoning first


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0  # includes `cached_tokens`
    output_tokens: int = 0
    cached_tokens: int = 0  # input tokens read from the provider's cache
    cost: float | None = 0.0  # in US dollars; None when the price is unknown

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class ReasoningDelta:
    text: str


@dataclass(frozen=True)
class Notice:
    """A status message for the user, such as the delay before a retry."""

    text: str


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: Usage
    finish_reason: FinishReason = "complete"


ModelEvent = TextDelta | ReasoningDelta | Notice | Reply


class ModelError(ScholiastError):
    """The model gave no reply, and any retries failed too."""


class ContextOverflowError(ModelError):
    def __init__(self, message: str, context_tokens: int | None = None) -> None:
        super().__init__(message)
        self.context_tokens = context_tokens  # the size of the context window, if the server reported it


class ImagesUnsupportedError(ModelError):
    """The model accepts no images."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """The name in the form PROVIDER:NAME."""

    @property
    def context_tokens(self) -> int | None:
        """The size of the context window, if it is known. The first access may query the model's server."""

    @property
    def max_output_tokens(self) -> int | None:
        """The upper limit on a reply's tokens, regardless of the request's own limit."""

    def compute_cost(self, usage: Usage) -> float | None:
        """Return the cost of `usage` in US dollars, or None if the price is unknown."""

    def stream(self, request: Request) -> Iterator[ModelEvent]:
        """Send `request`. Yield deltas and notices and then exactly one `Reply`, or raise `ModelError`."""

    def close(self) -> None: ...


def parse_json_object(text: str) -> dict[str, Any] | None:
    """Return the JSON object in `text`, or None if `text` is not exactly one valid object."""
    try:
        value = json.loads(text)
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def estimate_tokens(request: Request) -> int:
    """Estimate the input tokens of `request`, for use when no server has reported a count."""
    tool_tokens = sum(tool.estimated_tokens for tool in request.tools)
    message_tokens = sum(message.estimated_tokens for message in request.messages)
    return _estimate_text_tokens(request.system) + tool_tokens + message_tokens


def estimate_image_tokens(images: Sequence[ImagePart]) -> int:
    return sum(image.width * image.height // _PIXELS_PER_TOKEN + 1 for image in images)


def _estimate_text_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 4 + 4
