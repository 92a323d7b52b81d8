"""The HTTP client for Ollama's `/api/embed` and for an OpenAI-compatible `/embeddings`."""

import ipaddress
import json
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from scholiast.core.errors import ScholiastError
from scholiast.core.ollama_host import get_ollama_url
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import SearchSettings

_BASE_TIMEOUT_SECONDS = 8.0  # includes the time that the server needs to load the model
_TIMEOUT_SECONDS_PER_TEXT = 2.0
_MAX_TEXT_CHARACTERS = 2000  # about 512 tokens; some servers reject longer input instead of truncating it
_MAX_DETAIL_CHARACTERS = 200
# Ollama truncates a long input itself, but still rejects some, such as text with characters outside the vocabulary.
_INPUT_TOO_LONG_MESSAGE = b"the input length exceeds the context length"


def is_endpoint_name(name: str) -> bool:
    """Return whether the encoder `name` refers to a server instead of a repository or a directory."""
    return name.startswith(("ollama:", "compatible:"))


class EmbeddingEndpoint:
    """The server of `settings.embedder`. Each text passes through `redactor` before it is sent."""

    def __init__(self, settings: SearchSettings, redactor: Redactor) -> None:
        self._name = settings.embedder
        provider, _, self.model_name = self._name.partition(":")
        self._is_ollama = provider == "ollama"
        self._redactor = redactor
        self._api_key = "" if self._is_ollama else settings.api_key.strip()
        if not self.model_name:
            raise self.create_error(f"search.embedder has no model name after {provider}:")
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise self.create_error("search.api_key contains an invalid character")
        try:
            self._url = f"{get_ollama_url()}/api/embed" if self._is_ollama else _get_compatible_url(settings.base_url)
            parts = urlsplit(self._url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(parts.scheme)
        except ValueError:
            setting_name = "OLLAMA_HOST" if self._is_ollama else "search.base_url"
            raise self.create_error(f"{setting_name} must be the server's HTTP or HTTPS URL") from None
        self._address = parts.netloc.rpartition("@")[2]
        self._is_loopback = _is_loopback_host(parts.hostname)

    def create_error(self, cause: str) -> ScholiastError:
        """Return a one-sentence error with the clause `cause`."""
        return ScholiastError(f"The embedder {self._name} is not available: {cause}.")

    def fetch_vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return the unit vector of each of `texts` as a row, or raise `ScholiastError`."""
        # Redaction precedes truncation, which could otherwise leave a part of a secret that is not recognized.
        inputs = [self._redactor(text)[:_MAX_TEXT_CHARACTERS].encode(errors="replace").decode() for text in texts]
        return self._fetch_batch(inputs)

    def _fetch_batch(self, inputs: list[str]) -> NDArray[np.float32]:
        timeout_seconds = _BASE_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_TEXT * len(inputs)
        pending_response = Future[Any]()

        def send_request() -> None:
            try:
                pending_response.set_result(self._post_inputs(inputs, 2 * timeout_seconds))
            except Exception as error:  # noqa: BLE001 - proxy and TLS libraries raise their own types
                pending_response.set_exception(error)

        # A socket timeout limits neither a DNS lookup nor the total duration, so the request runs in a thread.
        threading.Thread(target=send_request, daemon=True).start()
        try:
            error = pending_response.exception(timeout_seconds)
        except TimeoutError:
            raise self.create_error(f"{self._address} did not respond within {timeout_seconds:g} s") from None
        if error:
            raise self.create_error(f"the request to {self._address} failed ({type(error).__name__})") from error
        response = pending_response.result()
        if response.is_error and _INPUT_TOO_LONG_MESSAGE in response.content and any(inputs):
            # Only the text that is too long is shortened, so that no vector depends on its batch.
            if len(inputs) > 1:
                return np.concatenate([self._fetch_batch([text]) for text in inputs])
            return self._fetch_batch([inputs[0][: len(inputs[0]) // 2]])
        if not response.is_success:
            detail = self._extract_error_detail(response.content)
            raise self.create_error(f"{self._address} answered HTTP {response.status_code}{detail}")
        try:
            return self._parse_vectors(json.loads(response.content), len(inputs))
        except ValueError, LookupError, TypeError, OverflowError, RecursionError:
            raise self.create_error(f"{self._address} did not return one valid vector for each text") from None

    def _post_inputs(self, inputs: list[str], timeout_seconds: float) -> Any:
        import httpx2

        headers = {"User-Agent": "Scholiast"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        # None leaves the TLS context unbuilt until a connection needs one, and it then verifies as usual.
        verify: Any = True if self._url.startswith("https:") else None
        with httpx2.Client(verify=verify, trust_env=not self._is_loopback, timeout=timeout_seconds) as client:
            return client.post(self._url, headers=headers, json={"model": self.model_name, "input": inputs})

    def _parse_vectors(self, body: Any, expected_count: int) -> NDArray[np.float32]:
        if self._is_ollama:
            rows = body["embeddings"]
        else:
            rows = [item["embedding"] for item in sorted(body["data"], key=lambda item: int(item["index"]))]
        vectors = np.array(rows, np.float64)
        if vectors.ndim != 2 or len(vectors) != expected_count:
            raise ValueError(f"expected {expected_count} vectors, got shape {vectors.shape}")
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(norms).all() and norms.all()):
            raise ValueError("a vector is zero or not finite")
        return np.asarray(vectors / norms, np.float32)

    def _extract_error_detail(self, content: bytes) -> str:
        try:
            error = json.loads(content)["error"]
            message = str(error["message"] if isinstance(error, dict) else error)
        except ValueError, LookupError, TypeError, RecursionError:
            return ""
        if self._api_key:
            message = message.replace(self._api_key, "[key]")
        message = "".join(filter(str.isprintable, " ".join(self._redactor(message).split())))
        return f" ({message.partition('. ')[0][:_MAX_DETAIL_CHARACTERS].rstrip('.')})"


def _get_compatible_url(base_url: str) -> str:
    parts = urlsplit(base_url.strip())
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/embeddings") + "/embeddings").geturl()


def _is_loopback_host(hostname: str) -> bool:
    try:
        return ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return hostname == "localhost"
