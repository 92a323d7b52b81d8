"""Which hosts the browser may reach.

A private host always needs a grant. A page may load from any public host, until it has input: something that the
model wrote after taint, or a stored password. It is then restricted to hosts with a grant or the owner's consent.
"""

import asyncio
from urllib.parse import urlsplit

from scholiast.agent.browser.passwords import PasswordStore, parse_origin
from scholiast.agent.permissions import PermissionGuard
from scholiast.agent.tools.web import resolve_allowed_addresses
from scholiast.core.errors import ScholiastError
from scholiast.store.locations import is_url

# Only a site's own code can request these, and that code already has the input. A posted comment can request an image.
_CODE_RESOURCE_TYPES = ("Script", "Stylesheet", "Font")


def get_host(url: str) -> str:
    return parse_origin(url)[1]


class NetworkPolicy:
    def __init__(self, permissions: PermissionGuard, passwords: PasswordStore) -> None:
        self.is_restricted = False
        self._permissions = permissions
        self._passwords = passwords
        self._input_hosts: set[str] = set()  # their pages may repeat the input at any later time
        self._consented_hosts: set[str] = set()  # since the latest `authorize_navigation`
        self._addresses_by_host: dict[str, list[str]] = {}  # of the hosts that an authorized request went to

    def authorize_navigation(self, url: str) -> None:
        """Raise `ScholiastError` unless the model may open `url`. Consent for the previous page ends."""
        if not is_url(url) or not get_host(url):
            raise ScholiastError(f"Only http and https URLs can be opened, not {url[:200]}.")
        # Chromium reads a backslash as a slash, so it would connect to another host than the one that was authorized.
        if "\\" in urlsplit(url).netloc:
            raise ScholiastError(f"The host of {url[:200]} contains a backslash.")
        self._permissions.authorize_fetch(url)
        self._consented_hosts = set()
        self.is_restricted = False
        if self._permissions.can_leak_data(url):
            self.record_input(url)
        self.enter_page(url)

    def enter_page(self, url: str) -> None:
        """Restrict the page at `url` if its host has had input."""
        if get_host(url) in self._input_hosts:
            self.record_input(url)

    def authorize_input(self, url: str, detail: str) -> None:
        """Raise `ScholiastError` unless the model may send the input `detail` to the host of `url`."""
        self._permissions.authorize_browser_input(get_host(url), detail)
        if self._permissions.tainted_by:
            self.record_input(url)

    def record_input(self, url: str) -> None:
        """Restrict the pages of the host of `url`, which now has input."""
        self._input_hosts.add(get_host(url))
        self._consented_hosts.add(get_host(url))
        if not self.is_restricted:
            self.is_restricted = True
            entries = list(self._addresses_by_host.items())
            self._addresses_by_host = {host: addresses for host, addresses in entries if self._is_host_allowed(host)}

    def is_host_reachable(self, host: str) -> bool:
        """Return whether the proxy may connect to `host`. This excludes Chromium's own background traffic."""
        return host in self._addresses_by_host or self._permissions.is_host_granted(host)

    async def authorize_request(self, url: str, method: str, resource_type: str, request_text: str) -> None:
        """Raise `ScholiastError` or `OSError` unless a page may send `request_text`: its URL, headers and body."""
        if not is_url(url):
            raise ScholiastError("only http and https URLs can be loaded")
        host = get_host(url)
        if self._passwords.is_leaked_to(url, request_text):
            raise ScholiastError(f"a request to {host} contains the stored password of another origin")
        is_code = method == "GET" and resource_type in _CODE_RESOURCE_TYPES
        if self.is_restricted and not is_code and not self._is_host_allowed(host):
            raise ScholiastError(f'the page has input, and "{host}" is not in grants.hosts')
        if resource_type == "Document":
            self.enter_page(url)
        addresses = await self._resolve_host(host)
        self._addresses_by_host[host] = addresses

    async def get_connection_addresses(self, host: str) -> list[str]:
        """Return the IP addresses that were checked for `host`, so that a second DNS answer cannot replace them."""
        if not self.is_host_reachable(host):
            raise ScholiastError(f"no authorized request went to {host}")
        return await self._resolve_host(host)

    async def _resolve_host(self, host: str) -> list[str]:
        url = f"//[{host}]" if ":" in host else f"//{host}"
        return self._addresses_by_host.get(host) or await asyncio.to_thread(
            resolve_allowed_addresses, url, self._permissions.is_host_granted
        )

    def _is_host_allowed(self, host: str) -> bool:
        return host in self._consented_hosts or self._permissions.is_host_granted(host)
