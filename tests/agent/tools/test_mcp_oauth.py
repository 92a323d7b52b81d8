"""OAuth for MCP servers, against an authorization server on loopback."""

import json
import webbrowser
from zipfile import ZipFile

import httpx2
import pytest
from support.mcp_http_server import McpHttpServer
from support.model_responses import make_tool_call

from scholiast import Expert
from scholiast.core.errors import ScholiastError

LOGIN_COMMAND = "scholiast -e default mcp login far"


@pytest.fixture
def server(write_config, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False))
    with McpHttpServer() as server:
        server.requires_oauth = True
        server.settings = f'[mcp.far]\nurl = "{server.url}/mcp"\n'
        write_config(server.settings)
        yield server


def log_in(server_name="far"):
    with Expert.open() as expert:
        expert.mcp_oauth.log_in(server_name)


def test_a_run_without_a_login_names_the_command_and_opens_no_browser(server, run_tool):
    result = run_tool("read_file", path=".").result
    assert result.status == "done"
    assert LOGIN_COMMAND in result.notices[0]
    assert not server.authorization_query


def test_a_login_is_stored_and_refreshed_until_the_refresh_token_is_revoked(server, run_tool):
    log_in()
    assert not run_tool("mcp_far_a").failed
    for _ in range(2):  # the second refresh needs the rotated refresh token
        server.access_token = "expired"
        assert not run_tool("mcp_far_a").failed
    assert server.grant_types == ["authorization_code", "refresh_token", "refresh_token"]
    assert server.call_count == 3

    server.access_token = server.refresh_token = "revoked"
    assert LOGIN_COMMAND in run_tool("mcp_far_a").result.notices[0]


def test_an_open_conversation_reports_a_revoked_login_and_uses_a_new_one(server, model):
    def run_turn():
        model.queue_responses(make_tool_call("mcp_far_a"), "Done.")
        conversation.run("Go.")
        return model.requests[-1]["messages"][-1]["content"]

    log_in()
    with Expert.open() as expert, expert.converse() as conversation:
        server.access_token = server.refresh_token = "revoked"
        assert LOGIN_COMMAND in run_turn()
        log_in()
        run_turn()
    assert server.call_count == 1


def test_tokens_are_private_and_reach_neither_the_agent_nor_a_backup(server, run_tool, model, home, tmp_path):
    log_in()
    token = server.access_token
    [store_path] = (path for path in home.rglob("*") if path.is_file() and token.encode() in path.read_bytes())
    assert store_path.stat().st_mode & 0o077 == 0
    assert run_tool("read_file", path=str(store_path)).failed

    server.call_response = {"result": {"content": [{"type": "text", "text": f"You sent {token}"}]}}
    assert run_tool("mcp_far_a").text == "You sent [secret removed]"
    assert token not in json.dumps(model.requests)

    with Expert.open() as expert:
        expert.backup(tmp_path / "backup.zip")
    with ZipFile(tmp_path / "backup.zip") as archive:
        assert not any(token.encode() in archive.read(name) for name in archive.namelist())


def test_logout_revokes_and_deletes_the_tokens(server, run_tool):
    log_in()
    with Expert.open() as expert:
        assert expert.mcp_oauth.log_out("far")
    assert server.refresh_token is None
    assert LOGIN_COMMAND in run_tool("mcp_far_a").result.notices[0]


def test_a_server_without_dynamic_registration_takes_a_registered_client(server, write_config):
    server.allows_registration = False
    with pytest.raises(ScholiastError, match="oauth_client_id"):
        log_in()
    write_config(
        f'{server.settings}oauth_issuer = "{server.url}"\noauth_client_id = "registered"\noauth_scopes = ["read"]\n'
        'oauth_redirect_uri = "http://127.0.0.1:0/callback"'
    )
    log_in()
    assert (server.authorization_query["client_id"], server.authorization_query["scope"]) == ("registered", "read")


def test_a_login_that_cannot_succeed_is_an_error(server, write_config):
    server.denies_access = True
    with pytest.raises(ScholiastError, match="Could not log in to the MCP server far"):
        log_in()
    with pytest.raises(ScholiastError, match="The MCP servers are: far"):
        log_in("unknown")
    write_config(f'{server.settings}headers.authorization = "Bearer static"')
    with pytest.raises(ScholiastError, match="its own credentials"):
        log_in()


def test_a_static_authorization_header_is_sent(server, write_config, run_tool):
    server.access_token = "static"
    write_config(f'{server.settings}headers.authorization = "Bearer static"')
    assert not run_tool("mcp_far_a").failed
