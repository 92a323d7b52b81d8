"""A web crawler that stays within the allowed sites, obeys their robots.txt, and limits its request rate."""

import time
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import unquote, urljoin, urlsplit

from protego import Protego

from scholiast.agent.tools.web import resolve_allowed_addresses
from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import collapse_whitespace
from scholiast.curriculum.source_ranking import CandidateSource
from scholiast.documents.registry import get_reader_suffix, is_image_suffix
from scholiast.knowledge.http_fetch import USER_AGENT, Download, HttpStatusError, fetch_url
from scholiast.store.locations import is_url, is_within_scope, normalize_url

_MIN_CRAWL_DELAY_SECONDS = 1.0  # between requests to one origin
_REQUEST_TIMEOUT_SECONDS = 60
_MAX_LINKS_PER_PAGE = 2000
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_DYNAMIC_PAGE_SUFFIXES = (".php", ".aspx")


class CrawlDisallowedError(ScholiastError):
    """The crawl policy forbids a request. The URL is reported as skipped, not as failed."""


class Crawler:
    """Fetches pages under the directories of the URLs in `sites`, or on any site if `allow_any_site` is true.

    A host with a private address must be in `sites`, or accepted by `is_host_granted`. `deadline` is a value of
    `time.monotonic`.
    """

    def __init__(
        self, sites: Sequence[str], allow_any_site: bool, is_host_granted: Callable[[str], bool], deadline: float
    ) -> None:
        self._site_scopes = [_get_directory_url(normalize_url(site)) for site in sites]
        self._site_hosts = {urlsplit(scope).hostname for scope in self._site_scopes}
        self._allow_any_site = allow_any_site
        self._is_host_granted = is_host_granted
        self._deadline = deadline
        self._robots_by_origin: dict[str, Protego] = {}
        self._last_request_times: dict[str, float] = {}

    def is_url_allowed(self, url: str) -> bool:
        """Return whether `url` is within the allowed sites. This does not check robots.txt."""
        if not is_url(url):
            return False
        return self._allow_any_site or any(is_within_scope(normalize_url(url), scope) for scope in self._site_scopes)

    def fetch_page(self, url: str) -> Download:
        """Download `url`. Raises `CrawlDisallowedError` if the crawl policy forbids it or one of its redirects."""
        remaining_seconds = max(self._deadline - time.monotonic(), 1)
        return fetch_url(url, self._authorize_request, min(_REQUEST_TIMEOUT_SECONDS, remaining_seconds))

    def extract_links(self, download: Download) -> Iterator[CandidateSource]:
        """Yield the allowed links in `download`, including those in its navigation, which ingestion omits."""
        if download.suffix not in _HTML_SUFFIXES:
            return
        from selectolax.lexbor import LexborHTMLParser

        anchors = LexborHTMLParser(download.data.decode(errors="replace")).css("a[href]")
        for anchor in anchors[:_MAX_LINKS_PER_PAGE]:
            href = anchor.attributes["href"] or ""
            try:
                url = normalize_url(urljoin(download.url, href.strip()))
                file_name = unquote(urlsplit(url).path).rstrip("/").rpartition("/")[2]
            except ValueError:
                continue
            is_nofollow = "nofollow" in (anchor.attributes.get("rel") or "")
            if _is_readable_file_name(file_name) and self.is_url_allowed(url) and not is_nofollow:
                file_name_words = file_name.rsplit(".", 1)[0].replace("-", " ").replace("_", " ")
                description = f"{anchor.text(separator=' ')} {file_name_words}"
                yield CandidateSource(url, collapse_whitespace(description))

    def _authorize_request(self, url: str) -> Sequence[str]:
        """Check the crawl policy and wait for the crawl delay, also on each redirect. Return the allowed addresses."""
        if not self.is_url_allowed(url):
            raise CrawlDisallowedError("it is outside the allowed sites")
        origin = urljoin(url, "/")
        if origin not in self._robots_by_origin:
            self._robots_by_origin[origin] = self._fetch_robots_rules(origin)
            self._last_request_times[origin] = time.monotonic()
        robots_rules = self._robots_by_origin[origin]
        if not robots_rules.can_fetch(url, USER_AGENT):
            raise CrawlDisallowedError("robots.txt forbids it")
        crawl_delay = max(_MIN_CRAWL_DELAY_SECONDS, robots_rules.crawl_delay(USER_AGENT) or 0)
        next_request_time = self._last_request_times[origin] + crawl_delay
        if next_request_time > min(self._deadline, time.monotonic() + _REQUEST_TIMEOUT_SECONDS):
            raise CrawlDisallowedError("the site's crawl delay exceeds the time limit")
        time.sleep(max(next_request_time - time.monotonic(), 0))
        self._last_request_times[origin] = time.monotonic()
        return self._resolve_addresses(url)

    def _fetch_robots_rules(self, origin: str) -> Protego:
        """As in RFC 9309, a missing file allows everything, and a server error allows nothing."""
        try:
            content = fetch_url(f"{origin}robots.txt", self._resolve_addresses, _REQUEST_TIMEOUT_SECONDS).data
        except HttpStatusError as error:
            if error.status_code >= 500 or error.status_code == 429:
                raise ScholiastError(f"its robots.txt could not be read: {error}") from None
            content = b""
        return Protego.parse(content.decode("utf-8-sig", "replace"))

    def _resolve_addresses(self, url: str) -> Sequence[str]:
        return resolve_allowed_addresses(url, lambda host: host in self._site_hosts or self._is_host_granted(host))


def _is_readable_file_name(file_name: str) -> bool:
    if suffix := get_reader_suffix(file_name):
        return not is_image_suffix(suffix)  # a linked image is seldom a document
    return "." not in file_name or file_name.endswith(_DYNAMIC_PAGE_SUFFIXES)


def _get_directory_url(url: str) -> str:
    """Return `url` without its query, and without its last path segment if that is a file name."""
    parts = urlsplit(url)
    parent_path, _, last_segment = parts.path.rpartition("/")
    directory_path = parent_path if "." in last_segment else parts.path.rstrip("/")
    return parts._replace(path=directory_path, query="").geturl()
