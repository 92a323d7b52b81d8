"""The parts of the browser toolset that need no running browser."""

import json
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, strategies as st

from scholiast.agent.browser.passwords import PasswordStore
from scholiast.agent.browser.profile import LoginProfile
from scholiast.core.settings.schema import LoginSettings
from scholiast.store.backup_settings import export_settings


def test_without_playwright_the_error_names_the_extra(run_tool, monkeypatch):
    monkeypatch.setitem(sys.modules, "playwright", None)
    assert "the extra `browser`" in run_tool("browser_navigate", url="http://127.0.0.1/").text


@pytest.mark.parametrize(
    ("path", "expected_error"), [(".env", "credential file"), ("../home/config.toml", "home"), ("absent", "no file")]
)
def test_only_ordinary_files_of_the_workspace_are_uploaded(run_tool, write_files, path, expected_error):
    write_files({".env": "TOKEN=abc"})
    assert expected_error in run_tool("browser_upload", ref="e1", paths=[path]).text


@given(st.text(st.characters(categories=["L", "N", "P", "S"], include_characters=" "), min_size=1).filter(str.strip))
def test_a_password_is_detected_in_each_encoding(password):
    passwords = PasswordStore([LoginSettings("https://shop.example", "maren", password)])
    for encoded in (password, quote(password), quote_plus(password), json.dumps(password), password.replace("'", "''")):
        assert passwords.contains_password(f"value={encoded}")


@pytest.mark.parametrize(
    ("url", "is_own_origin"),
    [
        ("https://SHOP.example:443/account", True),
        ("http://shop.example/", False),
        ("https://shop.example:8443/", False),
        ("https://www.shop.example/", False),
        ("https://shop.example@other.example/", False),
        ("about:blank", False),
    ],
)
def test_a_login_belongs_to_one_origin(url, is_own_origin):
    passwords = PasswordStore([LoginSettings("https://shop.example/login", "maren", "secret")])
    assert passwords.list_usernames(url) == (["maren"] if is_own_origin else [])


def test_concurrent_browsers_keep_each_others_logins_and_logouts(tmp_path):
    old_cookie, new_cookie = ({"name": "id", "domain": domain, "path": "/", "value": "1"} for domain in "ab")
    first_profile, second_profile = LoginProfile(tmp_path), LoginProfile(tmp_path)
    first_profile.load_state()
    first_profile.save_state({"cookies": [old_cookie]})
    second_profile.load_state()
    first_profile.save_state({"cookies": []})
    second_profile.save_state({"cookies": [old_cookie, new_cookie]})
    assert LoginProfile(tmp_path).load_state()["cookies"] == [new_cookie]


def test_a_backup_omits_the_password(home, write_config):
    write_config('[browser.logins.shop]\nurl = "https://shop.example"\nusername = "maren"\npassword = "clay"')
    text, omitted_names = export_settings(home / "config.toml")
    assert "clay" not in text
    assert omitted_names == ["browser.logins.shop.password"]
