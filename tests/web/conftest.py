import pytest
from support.model_responses import default_model_response
from support.required_programs import require_program
from support.web_server import start_web_server

from scholiast import Expert


@pytest.fixture
def expert(model):
    model.default = default_model_response
    with Expert.open() as expert:
        yield expert


@pytest.fixture
def api_client(expert):
    with start_web_server() as client:
        yield client


@pytest.fixture
def expert_with_sources(expert, write_files):
    kiln_text = "# Kilns\n\nA kiln is an oven for firing clay.\n\nThe bisque firing takes {} hours in the gas kiln.\n"
    glaze_text = (
        "# Glazes\n\n🏺 pots first.\n\nA glaze is a coating of glass. Celadon is a glaze that turns green in a kiln.\n"
    )
    expert.study(
        write_files({"kilns.md": kiln_text.format(9), "old.md": kiln_text.format(14), "glazes.md": glaze_text})
    )
    return expert


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    # The headless shell has the same engine, and needs a third of the CPU time for each page.
    executable_path = require_program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def page(browser, api_client):
    """A signed-in page. A script error, a content policy violation or a request to another origin fails the test."""
    errors = []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def record_external_request(request):
        if not request.url.startswith(api_client.origin):
            errors.append(request.url)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", record_policy_violation)
        page.on("request", record_external_request)
        page.goto(api_client.login_url)
        page.root_url = page.url
        yield page
    assert not errors
