"""Classifying a model server's failures: the message for the user, and whether a retry can succeed."""

import json
import re
import time
from collections.abc import Mapping
from datetime import UTC
from typing import Any

from scholiast.core.formatting import collapse_whitespace
from scholiast.models.endpoint import Endpoint
from scholiast.models.messages import ContextOverflowError, ImagesUnsupportedError, ModelError, parse_json_object

# The errors that parsing raises for a response that is not JSON, or does not have the expected structure.
MALFORMED_RESPONSE_ERRORS = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)
_MAX_QUOTE_LENGTH = 400
_NUMBER_PATTERN = re.compile(r"\d+(\.\d+)?")

_CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"maximum context length|context[_ ]length[_ ]exceeded|maximum model length|context length is only"  # vLLM, OpenAI
    r"|exceeds? (?:the )?(?:model's |available )?context (?:window|size|limit|length)"
    r"|exceed_context_size|context size has been exceeded"  # llama.cpp
    r"|prompt is too long|request_too_large"  # Anthropic
    r"|input token count.{0,40}exceeds"  # Google
    r"|context length of only|>= n_ctx|prompt too long"  # LM Studio, Ollama
    r"|longer than the model's context|maximum prompt length|reduce the length of the messages",  # Together, xAI, Groq
    re.IGNORECASE,
)
_CONTEXT_SIZE_PATTERN = re.compile(
    r"(?:(?:context|model|prompt) length (?:is|of)(?: only)? |context size \(|n_ctx\"?:? ?\(?|tokens > "
    r"|context limit: \d+ \+ \d+ > |tokens allowed \(?)(\d+)",
    re.IGNORECASE,
)
_TOOLS_UNSUPPORTED_PATTERN = re.compile(
    r"(?:not|n't) support (?:tool|function)|(?:tools?|tool use|(?:tool|function) calling)\W* (?:is |are )?not supported"
    r"|no endpoints found that support tool|enable-auto-tool-choice"
    r"|tools param requires|unsupported param\w*: \W?tools",
    re.IGNORECASE,
)
_IMAGES_UNSUPPORTED_PATTERN = re.compile(
    r"image inputs? (?:is|are) not supported|(?:not|n't) support image"  # llama.cpp, LM Studio
    r"|no endpoints found that support image|image_url is only supported"  # OpenRouter, OpenAI
    r"|unknown variant `image_url`|is not a multimodal model",  # DeepSeek, vLLM
    re.IGNORECASE,
)
_INVALID_TOOL_CALL_PATTERN = re.compile(
    r"tool_use_failed|error parsing tool call|failed to parse tool call",  # Groq, Ollama, llama.cpp
    re.IGNORECASE,
)
_NO_CREDIT_PATTERN = re.compile(r"insufficient[_ ](?:quota|balance|credits)|credit balance is too low", re.IGNORECASE)
_INVALID_KEY_PATTERN = re.compile(r"api key not valid|incorrect api key", re.IGNORECASE)  # a 400 from Google and xAI


class TransientError(ModelError):
    """A retry of the same request may succeed."""

    def __init__(self, cause: str, advice: str = "Try again later.", retry_after: float | None = None) -> None:
        super().__init__(f"{cause} {advice}")
        self.cause = cause
        self.advice = advice
        self.retry_after = retry_after  # in seconds, if the server specified it


class RateLimitError(TransientError):
    """The server limits the rate of requests or tokens, usually per minute."""


class RequestRejectedError(ModelError):
    """The server rejected the request as invalid."""

    def __init__(self, message: str, body_text: str) -> None:
        super().__init__(message)
        self.body_text = body_text  # the whole response, which is never shown


class InvalidToolCallError(ModelError):
    """The model generated a tool call that its server could not parse or validate."""

    def __init__(self, message: str, generated_text: str) -> None:
        super().__init__(message)
        self.generated_text = generated_text  # empty if the server does not return it


class ToolsUnsupportedError(ModelError):
    """The model has no native tool calls."""


def classify_error_response(
    endpoint: Endpoint, status: int | None, body: Any, headers: Mapping[str, str] | None = None
) -> ModelError:
    """Return the error for an HTTP `status` with its `body` and `headers`. An error event may have no `status`."""
    name = endpoint.name
    server_message = _sanitize_server_text(endpoint, _extract_error_message(body))
    body_text = body if isinstance(body, str) else json.dumps(body, default=str)
    detail = f"({status}: {server_message})" if status and server_message else f"({status or server_message})"
    if _INVALID_TOOL_CALL_PATTERN.search(body_text):  # first, because the body quotes arbitrary output of the model
        return InvalidToolCallError(f"{name} made an invalid tool call {detail}.", _extract_generated_text(body_text))
    if _is_context_overflow(status, body_text):
        size_match = _CONTEXT_SIZE_PATTERN.search(body_text)
        message = f"The conversation is too long for {name} {detail}. Shorten it, or use a larger context window."
        return ContextOverflowError(message, int(size_match[1]) if size_match else None)
    if _IMAGES_UNSUPPORTED_PATTERN.search(body_text):
        return ImagesUnsupportedError(f"{name} cannot see images {detail}.")
    if _TOOLS_UNSUPPORTED_PATTERN.search(body_text):
        return ToolsUnsupportedError(f'{name} cannot call tools {detail}. Set model.tool_calls to "schema".')
    if status == 402 or _NO_CREDIT_PATTERN.search(body_text):
        return ModelError(f"The account for {name} has no credit left {detail}. Add some, or choose another model.")
    if status == 401 or (status == 403 and "moderation" not in body_text) or _INVALID_KEY_PATTERN.search(body_text):
        cause = "refused the key" if endpoint.api_key else "needs a key"
        return ModelError(f"{name} {cause} {detail}. Check {endpoint.api_key_source}, or run `scholiast setup`.")
    if status == 404:
        pull_hint = f", or run `ollama pull {endpoint.model}`" if endpoint.provider == "ollama" else ""
        return ModelError(f"{name} was not found {detail}. Check the model's name and the base URL{pull_hint}.")
    if status is None or status in (408, 409, 429) or status >= 500:
        retry_after = _parse_retry_after(headers or {}, body_text)
        if status == 429:
            return RateLimitError(f"{name} is limiting requests {detail}.", retry_after=retry_after)
        return TransientError(f"{name} failed {detail}.", retry_after=retry_after)
    if status < 400:
        return ModelError(f"The server of {name} redirects elsewhere ({status}). Set the base URL to its new address.")
    return RequestRejectedError(
        f"{name} rejected the request {detail}. Check the model's name and settings.", body_text
    )


def create_unreachable_error(endpoint: Endpoint, error: BaseException) -> ModelError:
    """Return the error for a connection to `endpoint` that failed with `error`."""
    address = endpoint.address or "its provider"
    cause = f"{endpoint.name} cannot be reached at {address} ({_describe_error(endpoint, error)})."
    if endpoint.is_loopback:  # no network is involved, so a retry would only delay the error
        advice = "Start it with `ollama serve`" if endpoint.provider == "ollama" else "Start the server"
        return ModelError(f"{cause} {advice}, or correct the base URL.")
    return TransientError(cause, "Check the network and the base URL.")


def create_incomplete_response_error(endpoint: Endpoint, error: BaseException | None = None) -> TransientError:
    """Return the error for a response from `endpoint` that ended early, because of `error` if there is one."""
    reason = f" ({_describe_error(endpoint, error)})" if error else ""
    return TransientError(f"The reply of {endpoint.name} was interrupted{reason}.")


def create_malformed_response_error(endpoint: Endpoint) -> ModelError:
    """Return the error for a response from `endpoint` that cannot be parsed."""
    hint = "" if endpoint.provider == "ollama" else ", which often ends in /v1"
    return ModelError(f"What the server of {endpoint.name} sent is not a model's reply. Check the base URL{hint}.")


def _is_context_overflow(status: int | None, body_text: str) -> bool:
    if status == 429:  # OpenAI's status for a request above the whole per-minute token limit, which no retry fixes
        return "Request too large" in body_text
    return status == 413 or bool(_CONTEXT_OVERFLOW_PATTERN.search(body_text))


def _describe_error(endpoint: Endpoint, error: BaseException) -> str:
    return _sanitize_server_text(endpoint, str(error)) or type(error).__name__


def _extract_error_message(body: Any) -> str:
    if isinstance(body, str):
        try:
            body = json.loads(body)
        except ValueError, RecursionError:
            return "" if body.lstrip().startswith("<") else body  # a proxy's HTML page adds nothing to the status
    while isinstance(body, dict) and (nested_body := body.get("error") or body.get("message") or body.get("detail")):
        metadata = body.get("metadata")
        if isinstance(metadata, dict) and metadata.get("raw"):
            # OpenRouter's own message is only "Provider returned error".
            return _extract_error_message(metadata["raw"])
        body = nested_body
    return str(body or "")


def _extract_generated_text(body_text: str) -> str:
    body = parse_json_object(body_text) or {}
    error = body.get("error", body)
    return str(error.get("failed_generation") or "") if isinstance(error, dict) else ""


def _sanitize_server_text(endpoint: Endpoint, text: str) -> str:
    """Return `text` as one short printable line without the API key, which some servers echo when they reject it."""
    if endpoint.api_key:
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(endpoint.api_key)}(?![A-Za-z0-9])", "[key]", text)
    return "".join(filter(str.isprintable, collapse_whitespace(text)))[:_MAX_QUOTE_LENGTH].rstrip(".")


def _parse_retry_after(headers: Mapping[str, str], body: str) -> float | None:
    from email.utils import parsedate_to_datetime

    if delay := re.search(r'"retryDelay": ?"(\d+(?:\.\d+)?)s"', body):  # Google sends no header
        return float(delay[1])
    values_by_name = {name.lower(): value.strip() for name, value in headers.items()}
    if _NUMBER_PATTERN.fullmatch(milliseconds := values_by_name.get("retry-after-ms", "")):  # OpenAI, Azure
        return float(milliseconds) / 1000
    value = values_by_name.get("retry-after", "")
    if _NUMBER_PATTERN.fullmatch(value):
        return float(value)
    try:
        date = parsedate_to_datetime(value)
    except ValueError:
        return None
    return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
