"""Downloads one document over HTTP, with limits on its size, its duration and its redirects."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from scholiast.core.cancellation import SocketTracker, get_cancellation_token
from scholiast.core.errors import ScholiastError
from scholiast.documents.charset_labels import resolve_charset_label
from scholiast.documents.registry import (
    MAX_DOCUMENT_BYTES,
    UnsupportedFormatError,
    get_reader_suffix,
    get_suffix_for_media_type,
    is_text_suffix,
)
from scholiast.store.locations import normalize_url

if TYPE_CHECKING:
    from httpx2 import URL, Cookies, Response

# Maps a URL to the IP addresses that may be connected to. It raises to refuse the URL.
type AddressResolver = Callable[[str], Sequence[str]]

USER_AGENT = "Scholiast"
TOO_LARGE_MESSAGE = f"larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB; split it into parts"
_SOCKET_TIMEOUT_SECONDS = 30
_DEFAULT_TIMEOUT_SECONDS = 600
_MAX_REDIRECTS = 20
_MAX_MEDIA_TYPE_CHARACTERS = 80
_GENERIC_MEDIA_TYPES = ("", "text/plain", "application/octet-stream")


class HttpStatusError(ScholiastError):
    """The server responded with a status that is neither a success nor a redirect."""

    def __init__(self, status_code: int) -> None:
        from http.client import responses

        reason_phrase = responses.get(status_code, "")  # the server's own phrase would be untrusted text
        super().__init__(f"the server answered {status_code} {reason_phrase}".strip())
        self.status_code = status_code


@dataclass(frozen=True)
class Download:
    """The content of a URL or of an upload."""

    url: str  # after redirects
    suffix: str  # selects the document reader
    data: bytes
    charset: str | None = None  # a codec name, from the Content-Type header


def fetch_url(
    url: str, resolve_addresses: AddressResolver | None = None, timeout_seconds: float = _DEFAULT_TIMEOUT_SECONDS
) -> Download:
    """Download `url` within `timeout_seconds`, following redirects. Raises `ScholiastError` on any failure.

    `resolve_addresses` is called for `url` and for each redirect. Only the addresses that it returns are connected to.
    """
    import httpx2

    deadline = time.monotonic() + timeout_seconds
    socket_timeout = min(timeout_seconds, _SOCKET_TIMEOUT_SECONDS)
    cookies = httpx2.Cookies()  # kept only for the redirects of this download
    try:
        current_url = httpx2.URL(url)
        for _ in range(_MAX_REDIRECTS + 1):
            with _open_response(current_url, cookies, resolve_addresses, socket_timeout) as response:
                if not response.has_redirect_location:
                    return _read_response(current_url, response, deadline)
                current_url = current_url.join(response.headers["Location"])
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, OSError) as error:
        raise ScholiastError(f"cannot be fetched: {str(error) or type(error).__name__}") from error
    raise ScholiastError(f"cannot be fetched: it redirects more than {_MAX_REDIRECTS} times")


@contextmanager
def _open_response(
    url: URL, cookies: Cookies, resolve_addresses: AddressResolver | None, timeout: float
) -> Iterator[Response]:
    from urllib.request import getproxies, proxy_bypass

    import httpx2

    host = url.raw_host.decode()
    addresses = resolve_addresses(str(url)) if resolve_addresses else [host]
    proxies = getproxies()
    uses_proxy = (url.scheme in proxies or "all" in proxies) and not proxy_bypass(host)
    if uses_proxy:
        addresses = [host]  # a proxy needs the host name
    # Cookies are scoped by the host name in `url`, whereas the request that is sent can have an IP address.
    named_request = httpx2.Request("GET", url, headers={"User-Agent": USER_AGENT}, cookies=cookies)
    headers = named_request.headers
    socket_tracker = SocketTracker()
    extensions = {"sni_hostname": host, "trace": socket_tracker.trace_event}
    with (
        httpx2.Client(timeout=timeout, headers=headers, trust_env=uses_proxy or not resolve_addresses) as client,
        get_cancellation_token().interrupt_with(socket_tracker.shutdown_socket),
    ):
        for address in addresses:
            request = client.build_request("GET", url.copy_with(host=address), extensions=extensions)
            try:
                response = client.send(request, stream=True)
                break
            except httpx2.ConnectError, httpx2.ConnectTimeout:
                if address == addresses[-1]:
                    raise
        with closing(response):
            response.request = named_request
            cookies.extract_cookies(response)
            yield response


def _read_response(url: URL, response: Response, deadline: float) -> Download:
    if not response.is_success:
        raise HttpStatusError(response.status_code)
    file_name = url.path.rpartition("/")[2]
    suffix = _detect_suffix(response.headers.get("Content-Type", ""), file_name)
    if int(response.headers.get("Content-Length", 0)) > MAX_DOCUMENT_BYTES:
        raise ScholiastError(TOO_LARGE_MESSAGE)
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise ScholiastError(TOO_LARGE_MESSAGE)
        if time.monotonic() > deadline:
            raise ScholiastError("the download timed out")
    return Download(normalize_url(str(url)), suffix, bytes(data), resolve_charset_label(response.charset_encoding))


def _detect_suffix(content_type: str, file_name: str) -> str:
    """Servers send a generic `content_type` for all raw files, so in that case `file_name` takes precedence."""
    media_type = content_type.partition(";")[0].strip().lower()
    media_type_suffix = get_suffix_for_media_type(content_type)
    file_name_suffix = get_reader_suffix(file_name)
    if media_type in _GENERIC_MEDIA_TYPES:
        return file_name_suffix or media_type_suffix or PurePosixPath(file_name).suffix
    if media_type_suffix == ".xls" and file_name_suffix and is_text_suffix(file_name_suffix):
        return file_name_suffix  # Windows registers Excel's media type for .csv
    suffix = media_type_suffix or file_name_suffix
    if suffix is None:
        raise UnsupportedFormatError(media_type[:_MAX_MEDIA_TYPE_CHARACTERS])
    return suffix
