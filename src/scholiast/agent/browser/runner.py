"""Running Playwright in a thread of its own, so that any thread can use the browser and any call can be cancelled."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from queue import SimpleQueue

from anyio.from_thread import BlockingPortal, start_blocking_portal
from playwright.async_api import Error

from scholiast.agent.browser.session import BrowserSession
from scholiast.core.cancellation import INTERRUPTIONS, wait_for_item
from scholiast.core.errors import ScholiastError

_METHOD_PREFIX = re.compile(r"^\w+\.\w+: (Error: )?")


class SessionRunner:
    """Opens a session with `open_session` on first use, and again after a crash, a timeout or a cancellation."""

    def __init__(self, open_session: Callable[[], AbstractAsyncContextManager[BrowserSession]]) -> None:
        self.session: BrowserSession | None = None
        self._open_session = open_session
        self._portal: BlockingPortal
        self._resources = ExitStack()

    def run_operation[T](self, operation: Callable[[BrowserSession], Awaitable[T]], timeout_seconds: float) -> T:
        """Return the result of `operation`. A Playwright error or a timeout is raised as `ScholiastError`."""
        try:
            return self._wait_for_result(operation, timeout_seconds)
        except Error as error:
            raise ScholiastError(_METHOD_PREFIX.sub("", error.message.partition("\n")[0])) from None
        except TimeoutError as error:
            self._abort_session(error)
            raise ScholiastError(
                f"The page did not respond in {timeout_seconds:.0f} seconds, so the browser was closed. "
                "The action may or may not have taken effect."
            ) from None
        except INTERRUPTIONS:
            self._abort_session(ScholiastError("The browser operation was cancelled."))
            raise

    def close(self) -> None:
        self.session = None
        with suppress(Error):
            self._resources.close()

    def _wait_for_result[T](self, operation: Callable[[BrowserSession], Awaitable[T]], timeout_seconds: float) -> T:
        session = self._ensure_session()

        async def run_with_timeout() -> T:
            async with asyncio.timeout(timeout_seconds):
                return await operation(session)

        completions: SimpleQueue[object] = SimpleQueue()
        future = self._portal.start_task_soon(run_with_timeout)
        future.add_done_callback(completions.put)
        try:
            wait_for_item(completions)
            return future.result()
        finally:
            future.cancel()

    def _ensure_session(self) -> BrowserSession:
        if self.session and self.session.is_running:
            return self.session
        self.close()
        with ExitStack() as resources:
            self._portal = resources.enter_context(start_blocking_portal())
            self.session = resources.enter_context(self._portal.wrap_async_context_manager(self._open_session()))
            self._resources = resources.pop_all()
        return self.session

    def _abort_session(self, error: Exception) -> None:
        """Close the browser now, because Playwright would still retry a pending click. Site storage is not saved."""
        self.session = None
        with suppress(Error, type(error)):
            self._resources.__exit__(type(error), error, None)
