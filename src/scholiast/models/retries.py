"""Retrying after a transient failure, with exponential backoff, a maximum attempt count and the request's deadline."""

import math
import random
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from scholiast.core.cancellation import get_cancellation_token
from scholiast.models.error_classification import RateLimitError, TransientError
from scholiast.models.messages import ContextOverflowError, ModelError, ModelEvent, Notice, Request

MAX_ATTEMPTS = 5
INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 120
_RATE_LIMIT_BACKOFF_FACTOR = 12  # the delays then total 68 to 90 s, which outlasts a per-minute limit
READ_TIMEOUT_SECONDS = 600.0  # a model on a CPU can read a long prompt for minutes before its first token
CONNECT_TIMEOUT_SECONDS = 15.0
_MIN_OUTPUT_TOKEN_LIMIT = 1024
_OUTPUT_LIMIT_FIELD_PATTERN = re.compile(r"max_?(?:output|completion|new)?_?tokens", re.IGNORECASE)

SendRequest = Callable[[Request], Iterator[ModelEvent]]


def stream_with_retries(send_request: SendRequest, request: Request) -> Iterator[ModelEvent]:
    """Yield the events of `send_request(request)`. A `Notice` precedes each retry, whose deltas restart the reply."""
    deadline = request.deadline
    for attempt_number in range(1, MAX_ATTEMPTS + 1):
        _check_deadline(deadline)
        try:
            yield from _send_with_reduced_limit(send_request, request)
            return
        except TransientError as error:
            _check_deadline(deadline)
            delay = _compute_retry_delay(error, attempt_number, deadline)
            yield Notice(
                f"{error.cause} Trying again in {delay:.1f} s (attempt {attempt_number + 1} of {MAX_ATTEMPTS})."
            )
        get_cancellation_token().sleep(delay)


def get_read_timeout(deadline: float | None) -> float:
    """Return the timeout in seconds for the next read from a server. Raise `ModelError` if `deadline` has passed."""
    return min(_check_deadline(deadline), READ_TIMEOUT_SECONDS)


def _check_deadline(deadline: float | None) -> float:
    """Return the seconds until `deadline`, or raise `ModelError` if it has passed."""
    remaining_seconds = math.inf if deadline is None else deadline - time.monotonic()
    if remaining_seconds <= 0:
        raise ModelError("The time limit was reached before the model finished its reply.")
    return remaining_seconds


def _send_with_reduced_limit(send_request: SendRequest, request: Request) -> Iterator[ModelEvent]:
    """Halve `max_output_tokens` and resend while the server rejects it as too high for the model or its context."""
    try:
        yield from send_request(request)
    except ModelError as error:
        reduced_limit = (request.max_output_tokens or 0) // 2
        is_limit_too_high = isinstance(error, ContextOverflowError) or _OUTPUT_LIMIT_FIELD_PATTERN.search(str(error))
        if reduced_limit < _MIN_OUTPUT_TOKEN_LIMIT or isinstance(error, TransientError) or not is_limit_too_high:
            raise
        yield from _send_with_reduced_limit(send_request, replace(request, max_output_tokens=reduced_limit))


def _compute_retry_delay(error: TransientError, attempt_number: int, deadline: float | None) -> float:
    if attempt_number == MAX_ATTEMPTS:
        raise ModelError(f"{error.cause} Gave up after {MAX_ATTEMPTS} attempts. {error.advice}") from error
    delay = error.retry_after
    if delay is None:
        delay = INITIAL_BACKOFF_SECONDS * 2 ** (attempt_number - 1) * random.uniform(0.75, 1)
        if isinstance(error, RateLimitError):
            delay *= _RATE_LIMIT_BACKOFF_FACTOR
    if delay > MAX_BACKOFF_SECONDS:
        raise ModelError(f"{error.cause} It asks for a wait of {delay:.0f} s. Try again then.") from error
    if deadline is not None and time.monotonic() + delay >= deadline:
        raise ModelError(f"{error.cause} A retry would exceed the time limit. {error.advice}") from error
    return delay
