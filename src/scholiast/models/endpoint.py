"""The URL and API key with which one model is reached."""

import ipaddress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from scholiast.core.errors import ScholiastError


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    url: str = ""  # empty if the provider's SDK supplies it
    api_key: str = field(default="", repr=False)
    api_key_source: str = "SCHOLIAST_API_KEY"  # the variable to correct if the key is rejected

    def __post_init__(self) -> None:
        if self.url and not _is_http_url(self.url):
            raise ScholiastError("The model's base URL is not valid. Write it like http://localhost:8000/v1.")
        # An HTTP library would reject such a header with an error that quotes the key.
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise ScholiastError(f"The key in {self.api_key_source} contains an invalid character. Copy it again.")

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def address(self) -> str:
        """The host and port, without any credentials from the URL."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def issuer_id(self) -> str:
        """The key in `Message.provider_data`. Two servers are two issuers, even if both are `compatible`."""
        return f"{self.provider}@{self.address}" if self.url else self.provider

    @property
    def is_openrouter(self) -> bool:
        return self.provider == "openrouter" or self.address == "openrouter.ai"

    @property
    def is_ollama_cloud(self) -> bool:
        """Whether the model runs on Ollama's paid service, to which a local server may forward it."""
        is_cloud_model = self.model.endswith((":cloud", "-cloud")) or self.address == "ollama.com"
        return self.provider == "ollama" and is_cloud_model

    @property
    def is_loopback(self) -> bool:
        if ip_address := self._ip_address:
            return ip_address.is_loopback or ip_address.is_unspecified
        return self._host == "localhost"

    @property
    def is_private(self) -> bool:
        """Whether the URL alone shows that the server is on this machine or on the local network."""
        if ip_address := self._ip_address:
            return not ip_address.is_global
        return bool(self.url) and ("." not in self._host or self._host.endswith((".local", ".lan", ".internal")))

    @property
    def _host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def _ip_address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self._host)
        except ValueError:
            return None


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
