"""Applying the network policy to each HTTP request, through the Fetch domain of the DevTools protocol.

Playwright's own routing does not see redirects. A session on the browser target sees every hop, of every page, popup
and worker.
"""

import base64
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from playwright.async_api import CDPSession, Error

from scholiast.agent.browser.policy import NetworkPolicy
from scholiast.core.errors import ScholiastError

_MAX_REPORTED_URL_LENGTH = 300


class RequestInterceptor:
    def __init__(self, devtools: CDPSession, policy: NetworkPolicy, report_note: Callable[[str], None]) -> None:
        self.document_urls: list[str] = []  # the caller clears it
        self.forces_download = False  # if true, a file that Chromium could display is downloaded instead
        self._devtools = devtools
        self._policy = policy
        self._report_note = report_note

    async def start_intercepting(self) -> None:
        self._devtools.on("Fetch.requestPaused", self._handle_event)
        await self._devtools.send("Fetch.enable", {"patterns": [{"urlPattern": "*"}]})

    async def _handle_event(self, event: dict[str, Any]) -> None:
        if "responseStatusCode" in event or "responseErrorReason" in event:
            command, parameters = _decide_response(event)
        else:
            command, parameters = await self._decide_request(event)
        with suppress(Error):  # the page has cancelled the request, or the browser has closed
            await self._devtools.send(command, {"requestId": event["requestId"], **parameters})

    async def _decide_request(self, event: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        request = event["request"]
        url = request["url"]
        is_document = event["resourceType"] == "Document"
        body = b"".join(base64.b64decode(entry.get("bytes", "")) for entry in request.get("postDataEntries", ()))
        request_text = "\n".join([url, *request["headers"].values(), body.decode(errors="replace")])
        try:
            await self._policy.authorize_request(url, request["method"], event["resourceType"], request_text)
        except (ScholiastError, OSError, ValueError) as error:
            # The query can contain a password, which could not be redacted after truncation.
            target = url.partition("?")[0][:_MAX_REPORTED_URL_LENGTH] if is_document else "a subresource"
            self._report_note(f"Blocked {target}: {error}.")
            # "Aborted" leaves the current page in place, where any other reason would show an error page.
            return "Fetch.failRequest", {"errorReason": "Aborted"}
        if is_document:
            self.document_urls.append(url)
        return "Fetch.continueRequest", {"interceptResponse": is_document and self.forces_download}


def _decide_response(event: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Make a successful response an attachment, unless it is a web page, such as a login form."""
    headers = event.get("responseHeaders", [])
    content_type = next((header["value"] for header in headers if header["name"].lower() == "content-type"), "")
    if event.get("responseStatusCode") != 200 or content_type.lower().startswith("text/html"):
        return "Fetch.continueRequest", {}
    headers = [header for header in headers if header["name"].lower() != "content-disposition"]
    headers.append({"name": "Content-Disposition", "value": "attachment"})
    return "Fetch.continueResponse", {"responseCode": 200, "responseHeaders": headers}
