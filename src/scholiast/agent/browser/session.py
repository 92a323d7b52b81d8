"""One running browser: its tabs, and the state of its current page. All methods run in the browser's event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from playwright.async_api import (
    BrowserContext,
    Dialog,
    Download,
    Error,
    Page,
    Request,
    Response,
    WebSocket,
    async_playwright,
)

from scholiast.agent.browser.chromium import launch_chromium
from scholiast.agent.browser.interception import RequestInterceptor
from scholiast.agent.browser.policy import NetworkPolicy, get_host
from scholiast.agent.browser.profile import LoginProfile
from scholiast.agent.browser.proxy import PolicyProxy
from scholiast.core.errors import ScholiastError

_ACTION_TIMEOUT_MILLISECONDS = 30_000
_SAVE_TIMEOUT_SECONDS = 10
_IDLE_SECONDS = 0.15
_MAX_IDLE_WAIT_SECONDS = 5  # a page that polls is never idle
_AWAITED_RESOURCE_TYPES = ("document", "script", "xhr", "fetch")
_MAX_NOTES = 10
_MIN_ERROR_STATUS = 400


class BrowserSession:
    def __init__(self, context: BrowserContext, policy: NetworkPolicy) -> None:
        self.context = context
        self.interceptor: RequestInterceptor
        self.accepts_dialogs = False
        self._expected_download: asyncio.Future[Download] | None = None
        self._policy = policy
        self._notes: dict[str, None] = {}  # an ordered set
        self._pending_requests: set[Request] = set()
        self._last_activity_time = 0.0
        context.set_default_timeout(_ACTION_TIMEOUT_MILLISECONDS)
        context.on("page", self._watch_page)
        context.on("dialog", self._answer_dialog)
        context.on("request", self._start_request)
        context.on("response", self._report_error_status)
        context.on("requestfinished", self._finish_request)
        context.on("requestfailed", self._finish_request)

    @property
    def page(self) -> Page:
        """The newest open tab. When a popup closes, its opener is current again."""
        if not self.context.pages:
            raise ScholiastError("No page is open. Call browser_navigate first.")
        return self.context.pages[-1]

    @property
    def is_running(self) -> bool:
        return bool(self.context.browser and self.context.browser.is_connected())

    async def go_back(self) -> None:
        """Go to the previous page of the current tab, or close a popup that has none."""
        page = self.page
        previous_url = page.url
        await page.go_back(wait_until="domcontentloaded")
        if page.url == previous_url and len(self.context.pages) > 1:
            await page.close()

    @contextmanager
    def expect_download(self) -> Iterator[asyncio.Future[Download]]:
        """Yield a future for the first download in the block. Any other download is cancelled."""
        self._expected_download = asyncio.Future()
        self.interceptor.forces_download = True
        try:
            yield self._expected_download
        finally:
            self.interceptor.forces_download = False
            self._expected_download.cancel()

    async def open_url(self, url: str) -> None:
        """Load `url` in the first tab, and close the others."""
        for popup in self.context.pages[1:]:
            await popup.close()
        if not self.context.pages:
            await self.context.new_page()
        try:
            await self.page.goto(url, wait_until="domcontentloaded")
        except Error as error:
            if "Download is starting" not in error.message:
                raise

    async def wait_until_idle(self) -> None:
        """Wait for the requests that the latest action started, and for the current page to be parsed."""
        self._last_activity_time = time.monotonic()
        deadline = self._last_activity_time + _MAX_IDLE_WAIT_SECONDS
        while (now := time.monotonic()) < deadline:
            if not self._pending_requests and now - self._last_activity_time >= _IDLE_SECONDS:
                break
            await asyncio.sleep(_IDLE_SECONDS / 5)
        else:
            self.add_note("The page is still sending requests. Call browser_snapshot for its later state.")
        self._pending_requests.clear()
        await self.page.wait_for_load_state("domcontentloaded")

    def add_note(self, note: str) -> None:
        """Report `note` with the next output."""
        if len(self._notes) < _MAX_NOTES:
            self._notes[note] = None

    def pop_notes(self) -> list[str]:
        notes = list(self._notes)
        self._notes = {}
        return notes

    def pop_source_urls(self) -> list[str]:
        """Return the URLs of the open frames, and of the documents that were requested since the previous call."""
        frame_urls = [frame.url for page in reversed(self.context.pages) for frame in page.frames]
        document_urls, self.interceptor.document_urls = self.interceptor.document_urls, []
        return [*frame_urls, *document_urls]

    def _watch_page(self, page: Page) -> None:
        self._last_activity_time = time.monotonic()
        page.on("download", self._receive_download)
        page.on("websocket", self._report_blocked_websocket)

    async def _receive_download(self, download: Download) -> None:
        if self._expected_download and not self._expected_download.done():
            self._expected_download.set_result(download)
            return
        self.add_note("The page started a download, which was cancelled. Use browser_download to save a file.")
        with suppress(Error):
            await download.cancel()

    def _report_blocked_websocket(self, websocket: WebSocket) -> None:
        host = get_host(websocket.url)
        if not self._policy.is_host_reachable(host):
            self.add_note(f'Blocked a WebSocket: "{host}" is not in grants.hosts.')

    async def _answer_dialog(self, dialog: Dialog) -> None:
        is_accepted = self.accepts_dialogs or dialog.type in ("alert", "beforeunload")
        outcome = "accepted" if is_accepted else "dismissed (browser_click has the parameter accept_dialog)"
        self.add_note(f"A dialog was {outcome}: {dialog.message}")
        with suppress(Error):
            await (dialog.accept() if is_accepted else dialog.dismiss())

    def _report_error_status(self, response: Response) -> None:
        request = response.request
        is_significant = request.is_navigation_request() or request.method != "GET"
        if is_significant and response.status >= _MIN_ERROR_STATUS:
            self.add_note(f"{request.method} {request.url.partition('?')[0]} returned HTTP {response.status}.")

    def _start_request(self, request: Request) -> None:
        if request.resource_type in _AWAITED_RESOURCE_TYPES:
            self._pending_requests.add(request)

    def _finish_request(self, request: Request) -> None:
        if request in self._pending_requests:
            self._pending_requests.remove(request)
            self._last_activity_time = time.monotonic()


@asynccontextmanager
async def open_session(
    executable: str, profile: LoginProfile, policy: NetworkPolicy, report_notice: Callable[[str], None]
) -> AsyncIterator[BrowserSession]:
    """Launch a browser with the state in `profile`. At exit, save the state and close the browser."""
    async with await PolicyProxy(policy).start_server() as proxy, async_playwright() as playwright:
        proxy_port = proxy.sockets[0].getsockname()[1]
        try:
            async with await launch_chromium(playwright, executable, proxy_port, report_notice) as browser:
                context = await browser.new_context(storage_state=profile.load_state(), service_workers="block")
                session = BrowserSession(context, policy)
                devtools = await browser.new_browser_cdp_session()
                session.interceptor = RequestInterceptor(devtools, policy, session.add_note)
                await session.interceptor.start_intercepting()
                yield session
                with suppress(Error, TimeoutError):  # the cookies were saved after each action
                    async with asyncio.timeout(_SAVE_TIMEOUT_SECONDS):
                        profile.save_state(await context.storage_state(indexed_db=True))
        finally:
            proxy.abort_clients()
