"""Tools that search the web and read its pages."""

import ipaddress
import json
import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urljoin, urlsplit

from scholiast.agent.permissions import PermissionGuard
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.registry import ToolContext
from scholiast.core.cancellation import call_cancellable
from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import WebSettings
from scholiast.store.database import Database
from scholiast.store.locations import is_url
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import TrustRules

if TYPE_CHECKING:
    from scholiast.documents.document import Document

_MAX_PAGES = 5
_MAX_RESULTS = 10
_MAX_LISTED_LINKS = 60
_TIMEOUT_SECONDS = 60
_NAT64_NETWORK = ipaddress.ip_network("64:ff9b::/96")


@dataclass(frozen=True)
class WebToolset:
    settings: WebSettings
    database: Database
    tainted_files: TaintedFiles

    def create_tools(self, context: ToolContext) -> list[Tool]:
        permissions = context.permissions

        @define_tool
        def web_search(query: str, limit: int = 5) -> ToolOutput:
            """Search the web."""
            results = call_cancellable(search_web, self.settings, query, permissions.get_timeout(_TIMEOUT_SECONDS))
            results = results[: min(max(limit, 1), _MAX_RESULTS)]
            if not results:
                return ToolOutput("Nothing found.")
            permissions.record_links("\n".join(url for _, url, _ in results))
            return ToolOutput("\n\n".join("\n".join(result) for result in results), untrusted_origins=("web search",))

        @define_tool
        def web_extract(urls: list[str]) -> ToolOutput:
            """Read up to five web pages or PDFs."""
            if not 0 < len(urls) <= _MAX_PAGES:
                raise ScholiastError(f"urls has {len(urls)} items. Give from 1 to {_MAX_PAGES}.")
            pages = []
            for url in urls:
                try:
                    pages.append(self._read_page(url, permissions))
                except (ScholiastError, ValueError) as error:
                    pages.append(ToolOutput(f"{url}: {error}", failed=True))
            return ToolOutput(
                "\n\n".join(page.text for page in pages),
                failed=any(page.failed for page in pages),
                untrusted_origins=tuple(origin for page in pages for origin in page.untrusted_origins),
            )

        return [web_search, web_extract]

    def _read_page(self, url: str, permissions: PermissionGuard) -> ToolOutput:
        from scholiast.documents.registry import read_document
        from scholiast.knowledge.http_fetch import fetch_url

        if not is_url(url):
            raise ScholiastError("only http and https addresses can be read")
        permissions.authorize_fetch(url)
        resolve_addresses = partial(resolve_allowed_addresses, is_allowed=permissions.is_host_granted)
        download = call_cancellable(fetch_url, url, resolve_addresses, permissions.get_timeout(_TIMEOUT_SECONDS))
        document = call_cancellable(read_document, download.data, download.suffix, download.charset)
        text = "\n\n".join(document.text[block.start : block.end] for block in document.blocks) or document.text
        links = _list_links(document, download.url)
        permissions.record_links("\n".join([download.url, text, *links]))

        page = f"[{download.url}]\n{text.strip() or 'The page has no text.'}"
        page += "".join(f"\n[Warning: {warning}]" for warning in document.warnings)
        if links:
            page += "\n".join(["\n\nLinks:", *links[:_MAX_LISTED_LINKS]])
        with self.database.read() as connection:
            is_untrusted = TrustRules(connection, self.tainted_files).get_label(download.url) == "untrusted"
        return ToolOutput(page, untrusted_origins=(download.url,) if is_untrusted else ())


def resolve_allowed_addresses(url: str, is_allowed: Callable[[str], bool]) -> list[str]:
    """Return the IP addresses of the host in `url`. Raise if one is private, unless `is_allowed(host)` is true."""
    host = urlsplit(url).hostname or ""
    addresses = list(dict.fromkeys(str(socket_address[0]) for *_, socket_address in socket.getaddrinfo(host, None)))
    if not is_allowed(host) and not all(map(_is_public_address, addresses)):
        raise ScholiastError(f'{host} is a private address. The owner can add "{host}" to grants.hosts')
    return addresses


def search_web(settings: WebSettings, query: str, timeout_seconds: float) -> list[tuple[str, str, str]]:
    """Return the title, URL and summary of each result for `query`, from SearXNG if it is set, or DuckDuckGo."""
    if not query.strip():
        raise ScholiastError("The query is empty.")
    if settings.searxng:
        results = _search_searxng(settings.searxng, query, timeout_seconds)
        return [(result.get("title") or "", result["url"], result.get("content") or "") for result in results]
    from ddgs import DDGS
    from ddgs.engines import ENGINES
    from ddgs.exceptions import DDGSException

    if "duckduckgo" not in ENGINES["text"]:  # ddgs would send the query to all of its other engines instead
        raise ScholiastError("The installed ddgs has disabled DuckDuckGo. Upgrade ddgs, or set web.searxng.")
    try:
        results = DDGS(timeout=int(timeout_seconds) + 1).text(query, backend="duckduckgo", max_results=_MAX_RESULTS)
    except DDGSException as error:  # also raised for a refusal, and for an empty result
        raise ScholiastError(f"DuckDuckGo gave no results, or refused: {error} (web.searxng sets another).") from None
    return [(result["title"], result["href"], result["body"]) for result in results]


def _search_searxng(server_url: str, query: str, timeout_seconds: float) -> list[dict[str, Any]]:
    from scholiast.knowledge.http_fetch import fetch_url

    base_url = server_url.rstrip("/").removesuffix("/search")
    url = f"{base_url}/search?{urlencode({'q': query, 'format': 'json'})}"
    try:
        response = json.loads(fetch_url(url, timeout_seconds=timeout_seconds).data)
        results = [result for result in response["results"] if result.get("url")]
    except (ScholiastError, ValueError, KeyError, TypeError) as error:
        raise ScholiastError(f"SearXNG failed ({error}). Its settings must list json under search.formats.") from None
    if not results and response.get("unresponsive_engines"):
        raise ScholiastError(f"SearXNG's engines did not answer: {response['unresponsive_engines']}")
    return results


def _list_links(document: Document, page_url: str) -> list[str]:
    """Return the distinct absolute URLs, without fragments, of the other pages that `document` links to."""
    targets = (urljoin(page_url, link).partition("#")[0] for block in document.blocks for link in block.links)
    return [target for target in dict.fromkeys(targets) if is_url(target) and target != page_url]


def _is_public_address(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        nat64_address = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64_NETWORK else None
        address = address.ipv4_mapped or address.sixtofour or nat64_address or address
    return address.is_global and not address.is_multicast and not address.is_reserved
