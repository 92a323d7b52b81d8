"""Host grants, consent and stored passwords, in real Chromium. Launching it is slow, so the scenarios share one."""

import json
import threading
from dataclasses import dataclass, field

import pytest
from support.browser_calls import find_ref
from support.fake_shop import PASSWORD, USERNAME
from support.fake_website import FakeWebsite

from scholiast import Expert
from scholiast.agent.tools import web
from scholiast.core.cancellation import CancellationToken, Cancelled, current_token
from scholiast.models.messages import ToolCall

pytestmark = pytest.mark.slow

MAX_SNAPSHOT_COUNT = 1000


@dataclass
class BrowserUser:
    """Calls the browser tools of `conversation`, and answers each consent request with `decision`."""

    conversation: object = None
    decision: str = "no"
    consent_requests: list = field(default_factory=list)
    texts: list = field(default_factory=list)

    def answer_consent(self, request):
        self.consent_requests.append(request)
        return self.decision

    def call_tool(self, action, label=None, **arguments):
        if label:
            arguments["ref"] = find_ref(self.texts, label)
        output = self.conversation.tools.run(ToolCall("1", f"browser_{action}", json.dumps(arguments)))
        self.conversation.permissions.add_taint(output.untrusted_origins)
        self.texts.append(output.text)
        return output

    def poll_page_until(self, condition):
        for _ in range(MAX_SNAPSHOT_COUNT):
            if condition():
                return
            self.call_tool("snapshot")
        pytest.fail(f"The condition is still false after {MAX_SNAPSHOT_COUNT} snapshots.")


def check_private_host_is_unreachable(user, site, other_site, secret_file):
    other_url = other_site.add_page("/", "Private")
    page = f"""<img src="{other_url}"><iframe src="{other_url}"></iframe>
        <script src="{site.add_page("/redirect", status=302, Location=other_url)}"></script>
        <button onclick="window.open('{other_url}')">Open</button>
        <button onclick="new WebSocket('{other_url}').onclose = () => fetch('/closed')">Connect</button>"""
    output = user.call_tool("navigate", url=site.add_page("/", page))
    assert output.untrusted_origins == (f"{site.url}/",)
    assert "127.0.0.2 is a private address" in output.text
    user.call_tool("click", "Connect")
    user.poll_page_until(lambda: "/closed" in site.requested_paths)
    user.call_tool("click", "Open")
    user.poll_page_until(lambda: f"Blocked {other_url}: the page has input" in "".join(user.texts))
    assert f"Blocked {other_url}" in user.call_tool("navigate", url=f"{site.url}/redirect").text
    frame_url = site.add_page("/frame", f'<iframe src="{secret_file.as_uri()}"></iframe>')
    assert not user.call_tool("navigate", url=frame_url).failed
    assert "Only http and https" in user.call_tool("navigate", url=secret_file.as_uri()).text
    assert user.call_tool("navigate", url=f"{other_site.url}\\@127.0.0.1/").failed
    assert other_site.connection_count == 0
    assert "File content" not in "".join(user.texts)


def check_password_stays_on_its_origin(user, site, other_port_site):
    fields = """<input type="password" name="password" aria-label="Password"><input aria-label="Comment">
        <button type="button" onclick="password.type = 'text'">Reveal</button><button>Log in</button>"""
    foreign_url = other_port_site.add_page("/", '<input type="password" aria-label="Foreign">')
    redirect_url = site.add_page("/login", status=307, Location=foreign_url)
    page = f'<form method="post" action="{redirect_url}">{fields}</form><iframe src="{foreign_url}"></iframe>'
    user.call_tool("navigate", url=site.add_page("/form", page))
    user.poll_page_until(lambda: "Foreign" in user.texts[-1])
    assert "no stored password" in user.call_tool("type_password", "Foreign", username=USERNAME).text
    assert "password field" in user.call_tool("type_password", "Comment", username=USERNAME).text
    assert not user.call_tool("type_password", "Password", username=USERNAME).failed
    assert user.call_tool("screenshot").images
    assert "[secret removed]" in user.call_tool("click", "Reveal").text
    assert "displays a stored password" in user.call_tool("screenshot").text
    assert "password of another origin" in user.call_tool("click", "Log in").text
    assert len(site.posted_bodies) == 1
    assert not other_port_site.posted_bodies
    echo_url = site.add_page("/echo", PASSWORD, Content_Type="text/plain")
    assert "contains a stored password" in user.call_tool("download", url=echo_url, path="echo.txt").text
    assert "é&9" not in "".join(user.texts)


def check_input_to_a_public_host_needs_consent(user, site, other_site):
    form = f"""<form method="post" action="{other_site.url}/"><input name="note" aria-label="Note">
        <input type="file" aria-label="File"><button>Send</button></form>
        <a href="/next" onclick="fetch('/', {{method: 'POST', body: 'link'}})">Next</a>"""
    other_site.add_page("/next", form)
    link = f'<a href="{other_site.add_page("/form", form)}">Form</a>'
    beacon = (
        f"""<input aria-label="Search" oninput="fetch('{other_site.url}/?' + value).catch(() => fetch('/done'))">"""
    )
    user.call_tool("navigate", url=site.add_page("/links", form + link + beacon))
    user.call_tool("type", "Search", text="data")
    user.poll_page_until(lambda: "/done" in site.requested_paths)
    assert "Refused" in user.call_tool("click", "Send").text
    assert "Refused" in user.call_tool("click", "Form").text
    assert other_site.connection_count == 0

    user.conversation.permissions.record_links(f"{other_site.url}/form")
    user.call_tool("navigate", url=f"{other_site.url}/form")
    assert not user.call_tool("click", "Next").failed
    assert "Refused" in user.call_tool("type", "Note", text="data").text
    assert "Refused" in user.call_tool("upload", "File", paths=["notes.txt"]).text
    assert "notes.txt" in user.consent_requests[-1].detail
    assert "Refused" in user.call_tool("press", key="Enter").text
    assert "Refused" in user.call_tool("click", "Send").text
    assert not other_site.posted_bodies
    user.decision = "once"
    user.call_tool("type", "Note", text="data")
    user.call_tool("click", "Send")
    assert other_site.posted_bodies == [b"note=data"]


def check_cancellation_ends_a_navigation(user, site):
    token = CancellationToken()
    response_allowed = threading.Event()

    def cancel_instead_of_accepting(request, client_address):
        token.cancel()
        response_allowed.wait()
        return False

    site.verify_request = cancel_instead_of_accepting
    with current_token.set(token), pytest.raises(Cancelled):
        try:
            user.call_tool("navigate", url=f"{site.url}/slow")
        finally:
            response_allowed.set()


def test_the_browser_obeys_grants_and_consent_and_hides_passwords(
    model, site, configure_browser, write_files, monkeypatch
):
    workspace = write_files({"notes.txt": "File content"})
    configure_browser(site.url, hosts=["127.0.0.1"])
    user = BrowserUser()
    with (
        FakeWebsite("127.0.0.2") as other_site,
        FakeWebsite() as other_port_site,
        Expert.open() as expert,
        expert.converse(consent=user.answer_consent) as user.conversation,
    ):
        check_private_host_is_unreachable(user, site, other_site, workspace / "notes.txt")
        check_password_stays_on_its_origin(user, site, other_port_site)
        monkeypatch.setattr(web, "_is_public_address", lambda address: address == "127.0.0.2")
        check_input_to_a_public_host_needs_consent(user, site, other_site)
        check_cancellation_ends_a_navigation(user, site)
