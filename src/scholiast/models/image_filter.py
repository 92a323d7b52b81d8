"""Removing the images that a model cannot receive from its requests, and telling both the model and the user."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

from scholiast.models.endpoint import Endpoint
from scholiast.models.error_classification import RequestRejectedError
from scholiast.models.messages import ImagesUnsupportedError, ModelEvent, Notice, Request

_DEFAULT_MAX_IMAGE_COUNT = 20  # see `_MAX_ENCODED_BYTES` in `images.py`
_MAX_IMAGE_COUNTS = {"api.groq.com": 5, "api.mistral.ai": 8}  # the documented limits for one request

type StreamFunction = Callable[[Request], Iterator[ModelEvent]]


class ImageFilter:
    """Few servers report whether a model has vision, so a rejected request is sent again without its images."""

    def __init__(self, endpoint: Endpoint, has_vision: bool) -> None:
        self._model_name = endpoint.name
        self._max_image_count = _MAX_IMAGE_COUNTS.get(endpoint.address, _DEFAULT_MAX_IMAGE_COUNT)
        self._has_vision = has_vision

    def stream_reply(self, stream: StreamFunction, request: Request) -> Iterator[ModelEvent]:
        """Yield the events of `stream` for `request`, with a statement in place of each image that is omitted."""
        image_count = sum(len(message.images) for message in request.messages)
        if not image_count:
            yield from stream(request)
            return
        reason = f"{self._model_name} cannot see images"
        if self._has_vision:
            excess_count = max(image_count - self._max_image_count, 0)
            limit_reason = f"a request to {self._model_name} can contain only the latest {self._max_image_count} images"
            try:
                yield from _stream_without_oldest_images(stream, request, excess_count, limit_reason)
                return
            except ImagesUnsupportedError:
                self._has_vision = False
            except RequestRejectedError:
                reason = f"{self._model_name} rejected the request with images"
        yield from _stream_without_oldest_images(stream, request, image_count, reason)


def _stream_without_oldest_images(
    stream: StreamFunction, request: Request, omitted_count: int, reason: str
) -> Iterator[ModelEvent]:
    """Omit the first `omitted_count` images. A notice reports those that were added since the last reply."""
    new_message_count = len(list(takewhile(lambda message: message.role != "assistant", reversed(request.messages))))
    first_new_index = len(request.messages) - new_message_count
    messages = list(request.messages)
    for index, message in enumerate(messages):
        omitted_images = message.images[:omitted_count]
        if not omitted_images:
            continue
        omitted_count -= len(omitted_images)
        names = ", ".join(image.name for image in omitted_images)
        text = f"{message.text}\n[You cannot see {names}: {reason}. Do not guess the content.]"
        messages[index] = replace(message, text=text, images=message.images[len(omitted_images) :])
        if index >= first_new_index:
            yield Notice(f"The model did not receive {names}: {reason}.")
    yield from stream(replace(request, messages=messages))
