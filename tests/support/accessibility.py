"""Checking the current page with axe-core."""

from functools import cache

from axe_playwright_python.sync_playwright import Axe

PHONE_VIEWPORT = {"width": 390, "height": 844}
_APPEARANCE_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]
_FIND_VIOLATIONS_SCRIPT = """async (options) => (await axe.run({ resultTypes: ["violations"], ...options })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html}\\n${failureSummary}`))"""


@cache
def _load_axe_script():
    return Axe().axe_script


def assert_accessible(page):
    """Assert that `page` has no serious axe-core violation, as it is and at 390 px in dark mode, and fits 390 px."""
    page.wait_for_selector("html[data-ready], html:not([data-root])", state="attached")
    if not page.evaluate("'axe' in window"):
        page.evaluate(_load_axe_script())
    violations = page.evaluate(_FIND_VIOLATIONS_SCRIPT, {})
    original_viewport = page.viewport_size
    page.set_viewport_size(PHONE_VIEWPORT)
    page.emulate_media(color_scheme="dark")
    try:
        violations += page.evaluate(_FIND_VIOLATIONS_SCRIPT, {"runOnly": _APPEARANCE_RULES})
        scroll_width = page.evaluate("document.documentElement.scrollWidth")
    finally:
        page.emulate_media(color_scheme="light")
        page.set_viewport_size(original_viewport)
    assert not violations, f"{page.url}\n" + "\n".join(violations)
    assert scroll_width <= PHONE_VIEWPORT["width"], f"{page.url} is {scroll_width} px wide"
