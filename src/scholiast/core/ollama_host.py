"""The address of the Ollama server, for both chat and embeddings."""

import os
from urllib.parse import urlsplit

_DEFAULT_PORT = 11434


def get_ollama_url() -> str:
    """Return the base URL that `OLLAMA_HOST` specifies, without a final slash. Raise ValueError for an invalid port."""
    host = os.environ.get("OLLAMA_HOST", "").strip() or "127.0.0.1"
    parts = urlsplit(host if "://" in host else f"http://{host}")
    if "://" not in host and parts.port is None:
        parts = parts._replace(netloc=f"{parts.netloc}:{_DEFAULT_PORT}")
    if parts.hostname in (None, "0.0.0.0"):  # a bind address, to which Windows cannot connect
        parts = parts._replace(netloc=f"127.0.0.1{parts.netloc.removeprefix('0.0.0.0')}")
    return parts.geturl().rstrip("/")
