"""The browser's actions. Each asks for any consent in the calling thread, and then runs in the browser's thread."""

import asyncio
import mimetypes
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

from playwright.async_api import FilePayload

from scholiast.agent.browser import elements
from scholiast.agent.browser.elements import Element
from scholiast.agent.browser.passwords import PasswordStore
from scholiast.agent.browser.policy import NetworkPolicy, get_host
from scholiast.agent.browser.profile import LoginProfile
from scholiast.agent.browser.runner import SessionRunner
from scholiast.agent.browser.session import BrowserSession, open_session
from scholiast.agent.permissions import PermissionGuard
from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import BrowserSettings
from scholiast.store.locations import is_url

type _Operation[T] = Callable[[BrowserSession], Awaitable[T]]

_TIMEOUT_SECONDS = 90
_DOWNLOAD_START_TIMEOUT_SECONDS = 30
_DOWNLOAD_TIMEOUT_SECONDS = 300
_MAX_DOWNLOAD_BYTES = 100 << 20
_MAX_LABEL_LENGTH = 100
_SCROLL_PIXELS = 600


class BrowserActions:
    """The browser of one conversation. Texts and errors can contain a password, so the caller must redact them."""

    def __init__(
        self,
        settings: BrowserSettings,
        expert_directory: Path,
        permissions: PermissionGuard,
        passwords: PasswordStore,
        report_notice: Callable[[str], None],
    ) -> None:
        self._permissions = permissions
        self._passwords = passwords
        self._policy = NetworkPolicy(permissions, passwords)
        self._profile = LoginProfile(expert_directory)
        self._runner = SessionRunner(
            partial(open_session, settings.executable, self._profile, self._policy, report_notice)
        )

    def open_url(self, url: str) -> str:
        self._policy.authorize_navigation(url)
        return self._run_and_read_page(lambda session: session.open_url(url))

    def go_back(self) -> str:
        return self._run_and_read_page(lambda session: session.go_back())

    def take_snapshot(self) -> str:
        return self._run_operation(self._read_page)

    def scroll_page(self, is_down: bool) -> str:
        distance = _SCROLL_PIXELS if is_down else -_SCROLL_PIXELS
        return self._run_and_read_page(lambda session: session.page.mouse.wheel(0, distance))

    def click_element(self, ref: str, accepts_dialogs: bool) -> str:
        return self._run_and_read_page(self._authorize_click(ref, accepts_dialogs))

    def press_key(self, key: str) -> str:
        element = self._run_operation(lambda session: elements.find_focused_element(session.page))
        self._authorize_input(element, f"Press {key} in", can_submit=key == "Enter")
        return self._run_and_read_page(lambda session: session.page.keyboard.press(key))

    def type_text(self, ref: str, text: str) -> str:
        element = self._find_element(ref)
        self._authorize_input(element, f"Type {text!r} into")
        return self._run_input(lambda _: element.handle.fill(text), f"Typed into {ref}.")

    def type_password(self, ref: str, username: str) -> str:
        """The stored login is the owner's consent for its origin."""
        element = self._find_element(ref)
        password = self._passwords.release_password(element.frame_url, username)
        self._policy.record_input(element.frame_url)
        return self._run_input(lambda _: elements.fill_password(element, password), f"Filled {ref}.")

    def select_options(self, ref: str, values: list[str]) -> str:
        element = self._find_element(ref)
        self._authorize_input(element, f"Select {values} in")
        return self._run_input(lambda _: elements.select_options(element, values), f"Selected in {ref}.")

    def upload_files(self, ref: str, contents: Mapping[Path, bytes]) -> str:
        element = self._find_element(ref)
        self._authorize_input(element, f"Upload {', '.join(map(str, contents))} to")
        files = [
            FilePayload(
                name=path.name, mimeType=mimetypes.guess_file_type(path)[0] or "application/octet-stream", buffer=data
            )
            for path, data in contents.items()
        ]
        return self._run_input(
            lambda session: elements.attach_files(session.page, element, files), f"Attached to {ref}."
        )

    def download_file(self, ref: str, url: str) -> bytes:
        """Return the file that a click on `ref` downloads, or else the file at `url`."""
        if ref:
            start_download = self._authorize_click(ref, accepts_dialogs=False)
        else:
            self._policy.authorize_navigation(url)
            start_download = partial(BrowserSession.open_url, url=url)

        async def receive_file(session: BrowserSession) -> bytes:
            with session.expect_download() as download_future:
                await start_download(session)
                with suppress(TimeoutError):
                    await asyncio.wait_for(download_future, _DOWNLOAD_START_TIMEOUT_SECONDS)
            if download_future.cancelled():
                raise ScholiastError("No download started. Call browser_snapshot to see the page.")
            download = download_future.result()
            try:
                path = await download.path()
                if path.stat().st_size > _MAX_DOWNLOAD_BYTES:
                    raise ScholiastError(f"The file is over the limit of {_MAX_DOWNLOAD_BYTES >> 20} MiB.")
                session.interceptor.document_urls.append(download.url)
                return path.read_bytes()
            finally:
                await download.delete()

        content = self._run_operation(receive_file, _DOWNLOAD_TIMEOUT_SECONDS)
        if self._passwords.contains_password(content.decode(errors="replace")):
            raise ScholiastError("The file contains a stored password, so it was not saved.")
        return content

    def take_screenshot(self, is_full_page: bool) -> bytes:
        async def capture_page(session: BrowserSession) -> bytes:
            text_before = await elements.read_displayed_text(session.page)
            image = await session.page.screenshot(full_page=is_full_page)
            text_after = await elements.read_displayed_text(session.page)
            if self._passwords.contains_password(f"{text_before}\n{text_after}"):
                raise ScholiastError("The page displays a stored password, so no screenshot was saved.")
            return image

        return self._run_operation(capture_page)

    def pop_notes(self) -> list[str]:
        """Return what happened besides the action, such as blocked requests and dialogs."""
        return self._runner.session.pop_notes() if self._runner.session else []

    def pop_source_urls(self) -> list[str]:
        """Return the URLs of the documents whose text the latest output can contain."""
        return self._runner.session.pop_source_urls() if self._runner.session else []

    def close(self) -> None:
        self._runner.close()

    def _find_element(self, ref: str) -> Element:
        return self._run_operation(lambda session: elements.find_element(session.page, ref))

    def _authorize_click(self, ref: str, accepts_dialogs: bool) -> _Operation[object]:
        """Return the operation that clicks `ref`."""
        element = self._find_element(ref)
        if is_url(element.link_url):
            self._policy.authorize_navigation(element.link_url)
            if self._permissions.tainted_by and not self._permissions.is_host_granted(get_host(element.page_url)):
                # Following a link needs no consent, so the link's script, which could submit data, must not run.
                return partial(BrowserSession.open_url, url=element.link_url)
        else:
            self._authorize_input(element, "Click", can_submit=True)

        async def click_element(session: BrowserSession) -> None:
            session.accepts_dialogs = accepts_dialogs
            await element.handle.click()

        return click_element

    def _authorize_input(self, element: Element, action: str, can_submit: bool = False) -> None:
        label = " ".join(self._passwords.redact_passwords(element.label).split())[:_MAX_LABEL_LENGTH]
        detail = f'{action} "{label}" on {self._passwords.redact_passwords(element.page_url)}'
        self._policy.authorize_input(element.page_url, detail)
        if can_submit and is_url(element.form_url) and get_host(element.form_url) != get_host(element.page_url):
            form_url = self._passwords.redact_passwords(element.form_url)
            self._policy.authorize_input(element.form_url, f"{detail}, whose form is submitted to {form_url}")

    def _run_operation[T](self, operation: _Operation[T], timeout_seconds: float = _TIMEOUT_SECONDS) -> T:
        async def run_and_save_cookies(session: BrowserSession) -> T:
            try:
                result = await operation(session)
            finally:
                session.accepts_dialogs = False
                if session.context.pages:  # a navigation that failed leaves the previous page open
                    self._policy.enter_page(session.page.url)
            self._profile.save_state({"cookies": await session.context.cookies()})
            return result

        return self._runner.run_operation(run_and_save_cookies, self._permissions.get_timeout(timeout_seconds))

    def _run_and_read_page(self, action: _Operation[object]) -> str:
        async def run_action(session: BrowserSession) -> str:
            await action(session)
            await session.wait_until_idle()
            return await self._read_page(session)

        return self._run_operation(run_action)

    def _run_input(self, action: _Operation[object], confirmation: str) -> str:
        """Return `confirmation`, followed by the new page if `action` caused a navigation."""

        async def run_action(session: BrowserSession) -> str:
            previous_url = session.page.url
            await action(session)
            await session.wait_until_idle()
            if session.page.url == previous_url:
                return confirmation
            return f"{confirmation}\n{await self._read_page(session)}"

        return self._run_operation(run_action)

    async def _read_page(self, session: BrowserSession) -> str:
        page = session.page
        lines = [f"[{page.url}] {await page.title()}"]
        if usernames := self._passwords.list_usernames(page.url):
            lines.append(f"[Stored logins for browser_type_password, by username: {', '.join(usernames)}]")
        lines.append(await elements.take_aria_snapshot(page) or "The page is empty.")
        links = await elements.list_links(page)
        if self._policy.is_restricted:  # a link to another host could repeat the model's input
            links = [link for link in links if link.startswith(urljoin(page.url, "/"))]
        self._permissions.record_links("\n".join([page.url, *links]))
        return "\n".join(lines)
