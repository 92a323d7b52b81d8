"""A model on an Ollama server, which reports the model's context window and template."""

from typing import TYPE_CHECKING, cast

from scholiast.models.chat_model import ChatModel
from scholiast.models.messages import ModelError

if TYPE_CHECKING:
    from scholiast.models.ollama.client import OllamaClient
    from scholiast.models.ollama.metadata import ModelMetadata

_SMALL_MODEL_OUTPUT_TOKENS = 4096


class OllamaModel(ChatModel):
    @property
    def context_tokens(self) -> int | None:
        try:
            return self._get_metadata().context_tokens
        except ModelError:  # the next chat request reports the cause
            return self._settings.context_tokens

    @property
    def max_output_tokens(self) -> int | None:
        """A small model that starts repeating itself would continue until the context window was full."""
        return self._settings.max_output_tokens or (_SMALL_MODEL_OUTPUT_TOKENS if self._is_small() else None)

    def _get_parameter_count(self) -> int | None:
        try:
            return self._get_metadata().parameter_count
        except ModelError:  # the chat request retries, and reports the cause
            return None

    def _template_drops_calls(self) -> bool:
        return self._get_metadata().template_drops_calls

    def _get_metadata(self) -> ModelMetadata:
        return cast("OllamaClient", self._client).metadata
