"""Looking up the context window of an OpenRouter model that the price catalog does not describe."""

from contextlib import closing
from urllib.parse import quote

from scholiast.models.endpoint import Endpoint
from scholiast.models.http_transport import HttpTransport
from scholiast.models.messages import JsonObject, ModelError


def fetch_context_tokens(endpoint: Endpoint) -> int | None:
    """Return the window of `endpoint`'s model, or None if the request fails. A rejected prompt then reveals it."""
    base_url = endpoint.url.rstrip("/").removesuffix("/chat/completions")
    url = f"{base_url}/models/{quote(endpoint.model, safe='/:')}/endpoints"
    try:
        with closing(HttpTransport(endpoint)) as transport:
            return transport.fetch_metadata(url, None, _parse_context_tokens)
    except ModelError:
        return None


def _parse_context_tokens(response: JsonObject) -> int | None:
    """OpenRouter routes a request only to providers whose window fits it, so the largest window applies."""
    windows = [int(provider.get("context_length") or 0) for provider in response["data"]["endpoints"]]
    return max(windows, default=0) or None
