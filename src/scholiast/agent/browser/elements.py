"""Finding an element by its ref, and the operations on elements that need more than one Playwright call."""

import re
from contextlib import suppress
from dataclasses import dataclass

from playwright.async_api import ElementHandle, Error, FilePayload, Frame, Page, TimeoutError as PlaywrightTimeoutError

from scholiast.core.errors import ScholiastError
from scholiast.store.locations import is_url

_REF_PATTERN = re.compile(r"(?:f\d+)?e\d+")
_UNLOADED_FRAME_TIMEOUT_MILLISECONDS = 1500

# Playwright's `fill` types into whichever element has the focus, which another frame could take.
_FILL_PASSWORD_SCRIPT = """(element, password) => {
    if (element.localName !== "input" || element.type !== "password") return false;
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(element, password);
    for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, {bubbles: true, composed: true}));
    element.focus();
    return true;
}"""
_READ_FIELDS_SCRIPT = 'fields => fields.filter(field => field.type !== "password").map(field => field.value)'
_DESCRIBE_ELEMENT_SCRIPT = """element => {
    const link = element.closest("a[href]");
    const control = element.closest("button, input, select, textarea");
    const isPageLink = link && !control && !link.getAttribute("href").startsWith("#");
    const action = control?.getAttribute("formaction") ?? control?.form?.getAttribute("action");
    const label = element.ariaLabel || element.labels?.[0]?.innerText || element.innerText || element.name;
    return [
        String(label || element.localName),
        isPageLink ? String(link.href) : "",
        action ? URL.parse(action, document.baseURI)?.href ?? "" : "",
    ];
}"""


@dataclass(frozen=True)
class Element:
    handle: ElementHandle  # bound to one document, so a navigation cannot redirect input to another page
    label: str
    frame_url: str
    page_url: str  # of the nearest frame with an http or https URL
    link_url: str
    form_url: str


async def find_element(page: Page, ref: str) -> Element:
    """Return the element that has `ref` in the latest snapshot of `page`."""
    ref = ref.removeprefix("@")
    # Any other text would be a selector, which could test the value of a password field.
    handle = await page.query_selector(f"aria-ref={ref}") if _REF_PATTERN.fullmatch(ref) else None
    if not handle:
        raise ScholiastError(f"The page has no element with the ref {ref}. Call browser_snapshot for current refs.")
    return await _describe_element(handle)


async def find_focused_element(page: Page) -> Element:
    """Return the element that receives key presses, in whichever frame it is."""
    frame = page.main_frame
    while True:
        handle = (await frame.evaluate_handle("document.activeElement ?? document.documentElement")).as_element()
        if not handle:
            raise ScholiastError("No element has the focus. Click one first.")
        child_frame = await handle.content_frame()
        if not child_frame:
            return await _describe_element(handle)
        frame = child_frame


async def _describe_element(handle: ElementHandle) -> Element:
    frame = await handle.owner_frame()
    if not frame:
        raise ScholiastError("The element has left the page. Call browser_snapshot for current refs.")
    label, link_url, form_url = await handle.evaluate(_DESCRIBE_ELEMENT_SCRIPT)
    frame_url = frame.url
    while not is_url(frame.url) and frame.parent_frame:
        frame = frame.parent_frame
    return Element(handle, label, frame_url, frame.url, link_url, form_url)


async def fill_password(element: Element, password: str) -> None:
    if not await element.handle.evaluate(_FILL_PASSWORD_SCRIPT, password):
        raise ScholiastError("A stored password goes only into a password field, and this element is not one.")


async def select_options(element: Element, values: list[str]) -> None:
    """Select the options whose label or value is in `values`."""
    options = await element.handle.evaluate("element => Array.from(element.options ?? [], o => [o.label, o.value])")
    if not options:
        raise ScholiastError("This element is not a list of options. Open it with browser_click instead.")
    for value in values:
        if not any(value in option for option in options):
            raise ScholiastError(f"There is no option {value}. There are: {', '.join(label for label, _ in options)}.")
    await element.handle.select_option(values)


async def attach_files(page: Page, element: Element, files: list[FilePayload]) -> None:
    """Give `files` to `element`, which is a file field or a control that opens a file chooser."""
    if await element.handle.evaluate('element => element.type === "file"'):
        await element.handle.set_input_files(files)
        return
    async with page.expect_file_chooser() as chooser_event:
        await element.handle.click()
    chooser = await chooser_event.value
    await chooser.set_files(files)


async def take_aria_snapshot(page: Page) -> str:
    """Return the accessibility tree of `page`, with a ref for each element."""
    if _list_loaded_frames(page) != page.frames:  # Playwright waits for such a frame until the timeout, and omits it
        with suppress(PlaywrightTimeoutError):
            return await page.aria_snapshot(mode="ai", timeout=_UNLOADED_FRAME_TIMEOUT_MILLISECONDS)
    return await page.aria_snapshot(mode="ai")


async def read_displayed_text(page: Page) -> str:
    """Return the text and the field values that a screenshot of `page` could show."""
    texts = []
    for frame in _list_loaded_frames(page):
        texts += await frame.locator("body").all_inner_texts()
        texts += await frame.locator("input:visible, textarea:visible").evaluate_all(_READ_FIELDS_SCRIPT)
    return "\n".join(map(str, texts))


async def list_links(page: Page) -> list[str]:
    """Return the absolute URL of each link in the frames of `page`."""
    links = []
    for frame in _list_loaded_frames(page):
        with suppress(Error):  # the frame has navigated
            links += await frame.locator("a[href]").evaluate_all("links => links.map(link => String(link.href))")
    return links


def _list_loaded_frames(page: Page) -> list[Frame]:
    """A lazy or blocked frame has no URL and no script context, so a call in it would never return."""
    return [frame for frame in page.frames if frame.url]
