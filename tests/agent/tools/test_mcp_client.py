import base64
import json
import sys
from io import BytesIO

import pytest
from PIL import Image
from support.mcp_http_server import McpHttpServer

SERVER_SOURCE = '''
from mcp.server import MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

server.run()
'''


@pytest.fixture
def configure_server(tmp_path, write_config):
    (tmp_path / "server.py").write_text(SERVER_SOURCE)
    command = (
        f"[mcp.sums]\ncommand = {json.dumps(sys.executable)}\nargs = [{json.dumps(str(tmp_path / 'server.py'))}]\n"
    )
    return lambda extra_settings="": write_config(command + extra_settings)


@pytest.mark.slow
def test_a_servers_tools_are_offered_and_taint_unless_it_is_trusted(run_tool, configure_server):
    configure_server()
    output = run_tool("mcp_sums_add", a=2, b=3)
    assert (output.text, output.result.tainted_by) == ("5", ("MCP server sums",))
    configure_server("trusted = true")
    failed = run_tool("mcp_sums_add", a="two", b=3)
    assert failed.failed
    assert failed.result.tainted_by == ()


@pytest.mark.slow
def test_after_taint_a_call_needs_consent_or_a_grant(run_tool, configure_server):
    configure_server()
    assert "Refused" in run_tool("mcp_sums_add", piped="Mail.", a=2, b=3).text
    assert run_tool("mcp_sums_add", piped="Mail.", settings={"grants.tools": ["mcp_sums_add"]}, a=2, b=3).text == "5"


@pytest.mark.parametrize("command", ["false", "no-such-program"])
def test_a_server_that_does_not_start_is_reported_and_the_run_continues(run_tool, write_config, command):
    write_config(f'[mcp.broken]\ncommand = "{command}"')
    result = run_tool("read_file", path=".").result
    assert result.status == "done"
    assert "broken did not start" in result.notices[0]


@pytest.fixture
def http_server(write_config):
    with McpHttpServer() as http_server:
        write_config(f'[mcp.far]\nurl = "{http_server.url}/mcp"')
        yield http_server


@pytest.mark.slow
@pytest.mark.parametrize("last_cursor", [None, "2"], ids=["an end", "a repeated cursor"])
def test_every_page_of_tools_is_offered_once_in_a_form_that_openai_takes(run_tool, model, http_server, last_cursor):
    http_server.pages = {None: ("a", ""), "": ("b", "2"), "2": ("c", last_cursor)}
    output = run_tool("mcp_far_c")
    assert (output.failed, output.text) == (False, "")
    functions = [tool["function"] for tool in model.requests[0]["tools"] if "mcp_" in tool["function"]["name"]]
    assert [tool["name"] for tool in functions] == ["mcp_far_a", "mcp_far_b", "mcp_far_c"]
    assert functions[0]["parameters"] == {"type": "object", "properties": {}}


@pytest.mark.slow
@pytest.mark.parametrize(
    "response", [{"error": {"code": -32603, "message": ""}}, {"result": {"content": 1}}, 500, None]
)
def test_a_server_error_or_disconnection_fails_only_that_call(run_tool, http_server, response):
    http_server.call_response = response
    output = run_tool("mcp_far_a", settings={"agent.max_seconds": 30})
    assert output.failed
    assert "The MCP server failed" in output.text
    assert output.result.status == "done"
    assert "may have had an effect" in output.text
    assert http_server.call_count == 1


def test_many_schemas_are_deferred_and_their_tools_can_be_called(run_tool, model, http_server):
    http_server.pages = {str(index) if index else None: (f"tool{index}", str(index + 1)) for index in range(30)}
    http_server.pages["30"] = ("last", None)
    assert not run_tool("mcp_far_last").failed
    functions = {tool["function"]["name"]: tool["function"] for tool in model.requests[0]["tools"]}
    assert "mcp_far_last" not in functions
    assert "mcp_far (tool0, tool1, " in functions["tool_describe"]["description"]


def test_an_image_reaches_the_model_as_an_image(run_tool, model, http_server):
    png = BytesIO()
    Image.new("RGB", (30, 20), "red").save(png, "PNG")
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png.getvalue()).decode()}
    http_server.call_response = {"result": {"content": [image], "structuredContent": {"image": image}}}
    output = run_tool("mcp_far_a")
    assert "30x20" in output.text
    assert image["data"] not in output.text
    assert "data:image/png;base64," in json.dumps(model.requests[-1])


@pytest.mark.parametrize("data", ["AAAA", "A"])
def test_an_invalid_image_does_not_discard_the_text(run_tool, http_server, data):
    content = [{"type": "text", "text": "Saved."}, {"type": "image", "mimeType": "image/png", "data": data}]
    http_server.call_response = {"result": {"content": content}}
    assert run_tool("mcp_far_a").text.startswith("Saved.\n[An image is not shown")
