"""Finding and launching Chromium."""

import os
import shutil
import sys
from collections.abc import Callable
from functools import partial

from playwright.async_api import Browser, Error, Playwright

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import is_secret_name

_EXECUTABLES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
# WebRTC would otherwise send UDP packets past the proxy. Chrome and its headless shell read different switches.
_ARGUMENTS = (
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_NO_SANDBOX_NOTICE = "Chromium runs without its own sandbox, which needs user namespaces and a user other than root."


async def launch_chromium(
    playwright: Playwright, executable: str, proxy_port: int, report_notice: Callable[[str], None]
) -> Browser:
    """Launch `executable`, or a default if it is empty, with all connections going to the proxy on `proxy_port`."""
    launch_browser = partial(
        playwright.chromium.launch,
        executable_path=_find_executable(playwright, executable),
        args=_ARGUMENTS,
        proxy={"server": f"socks5://127.0.0.1:{proxy_port}", "bypass": "<-loopback>"},
        env={name: value for name, value in os.environ.items() if not is_secret_name(name)},
        handle_sigint=False,
    )
    if sys.platform != "linux" or os.geteuid() != 0:
        try:
            return await launch_browser(chromium_sandbox=True)
        except Error as error:
            if "sandbox" not in error.message.lower():
                raise
    report_notice(_NO_SANDBOX_NOTICE)
    return await launch_browser(chromium_sandbox=False)


def _find_executable(playwright: Playwright, executable: str) -> str:
    candidates = (
        [os.path.expanduser(executable)] if executable else [*_EXECUTABLES, playwright.chromium.executable_path]
    )
    for candidate in candidates:
        if path := shutil.which(candidate):
            return path
    cause = f"browser.executable is {executable}, which is not a program" if executable else "Chromium is not installed"
    raise ScholiastError(f"{cause}. To install Chromium, run: {sys.executable} -m playwright install chromium")
