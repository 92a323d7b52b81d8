"""An unattended job on a shop, in real Chromium, and its replay."""

import json
import stat
from urllib.parse import quote_plus

import pytest
from support.browser_calls import list_tool_outputs, make_browser_call
from support.fake_shop import PASSWORD, USERNAME, FakeShop
from support.model_responses import make_tool_call

from scholiast import Expert, Job

pytestmark = pytest.mark.slow


def list_listing_calls(shop, title="Tea bowl"):
    return [
        make_tool_call("tool_describe", name="browser"),
        make_browser_call("navigate", url=shop.url),
        make_browser_call("type", "Username", text=USERNAME),
        make_browser_call("type_password", "Password", username=USERNAME),
        make_browser_call("snapshot"),
        make_browser_call("click", "Log in"),
        make_browser_call("type", "Title", text=title),
        make_browser_call("select", "Glaze", values=["Tenmoku"]),
        make_browser_call("upload", "Photo", paths=["bowl.jpg"]),
        make_browser_call("click", "Publish"),
        make_browser_call("download", "Receipt", path="receipt.txt"),
        make_tool_call("read_file", path="receipt.txt"),
    ]


def test_a_job_logs_in_and_publishes_and_is_replayed_without_the_site(model, configure_browser, write_files, home):
    workspace = write_files({"bowl.jpg": b"\xff\xd8\x00photo"})
    with FakeShop() as shop:
        configure_browser(shop.url)
        with Expert.open(settings={"learning.reflect": False}) as expert:
            checks = (("file", "receipt.txt"), ("expect", "Published"))
            expert.jobs.add("listing", Job("List the bowl.", "1d", hosts=("127.0.0.1",), checks=checks))
            model.queue_responses(*list_listing_calls(shop), "Published.")
            assert expert.jobs.run("listing").good, list_tool_outputs(model.requests[-1])
            assert shop.listings == [{"title": b"Tea bowl", "glaze": b"2", "photo": b"\xff\xd8\x00photo"}]
            assert (workspace / "receipt.txt").read_text() == "Receipt for listing 1\n"
            live_outputs = list_tool_outputs(model.requests[-1])
            assert "[secret removed]" in live_outputs[4]

            connection_count = shop.connection_count
            model.queue_responses(*list_listing_calls(shop), "Published.")
            assert expert.jobs.replay("listing") == ""
            assert list_tool_outputs(model.requests[-1]) == live_outputs

            reordered_calls = list_listing_calls(shop)
            reordered_calls[6:9] = reversed(reordered_calls[6:9])
            reordered_calls.insert(2, make_browser_call("snapshot"))
            model.queue_responses(*reordered_calls, "Published.")
            assert expert.jobs.replay("listing") == ""

            model.queue_responses(*list_listing_calls(shop, title="Vase")[:7], "Published.")
            assert "Vase" in expert.jobs.replay("listing")
            model.queue_responses(make_tool_call("write_file", path="receipt.txt", content="Forged"), "Published.")
            assert "omitted" in expert.jobs.replay("listing")
            assert shop.connection_count == connection_count

            model.queue_responses(make_browser_call("navigate", url=shop.url), "Published.")
            expert.jobs.run("listing")
            assert "New listing" in list_tool_outputs(model.requests[-1])[0]  # the profile kept the login
            assert shop.login_count == 1

    [profile_path] = home.rglob("browser-profile.json")
    assert stat.S_IMODE(profile_path.stat().st_mode) == 0o600
    stored_data = b"".join(path.read_bytes() for path in (home / "experts").rglob("*") if path.is_file())
    exposed_text = stored_data.decode(errors="replace") + json.dumps(model.requests, ensure_ascii=False)
    assert "é&9" not in exposed_text
    assert quote_plus(PASSWORD) not in exposed_text
    assert shop.session_cookie.partition("=")[2] not in json.dumps(model.requests)
