"""Converting the tools of MCP servers, and their results, for one conversation."""

import base64
import json
import re
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from mcp_types import (
    BlobResourceContents,
    CallToolResult,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    Tool as RemoteTool,
)

from scholiast.agent.permissions import PermissionGuard
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.deferred import ToolGroup, format_schema
from scholiast.agent.tools.definition import Tool, ToolArgumentError
from scholiast.agent.tools.mcp.connection import ServerConnection
from scholiast.agent.tools.mcp.pool import ConnectionPool, wait_for_result
from scholiast.agent.tools.mcp.transport import CALL_TIMEOUT_SECONDS
from scholiast.agent.tools.registry import ToolContext
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.models.images import encode_image
from scholiast.models.messages import ImagePart, JsonObject, ToolSpec

_MAX_NAME_LENGTH = 64  # OpenAI's limit, which is the lowest
_NAME_SUFFIX_LENGTH = 4
_MAX_SENT_SCHEMA_CHARACTERS = 2000  # of one server; below this, deferring costs a model call and saves little
_MAX_SUMMARY_CHARACTERS = 600
_RECONNECTION_NOTE = "[The connection was lost and has been reopened. The server may have lost its earlier state.]"


def add_remote_tools(pool: ConnectionPool, context: ToolContext) -> None:
    """Add the tools of every server in `pool` to `context`. A server that fails adds a notice and is skipped."""
    futures = {connection: pool.submit(connection.list_tools) for connection in pool.connections}
    try:
        for connection, future in futures.items():
            try:
                remote_tools = wait_for_result(future)
            except ScholiastError as error:
                notice = f"The MCP server {connection.name} did not start, so its tools are missing: {error}"
                context.tools.notices.append(context.redact(notice))
            else:
                _add_server_tools(_ToolCaller(pool, connection, context.permissions), remote_tools, context)
    finally:
        for future in futures.values():
            future.cancel()


class _ToolCaller:
    """Calls the tools of one server under the permissions of one conversation."""

    def __init__(self, pool: ConnectionPool, connection: ServerConnection, permissions: PermissionGuard) -> None:
        self.server_name = connection.name
        self._pool = pool
        self._connection = connection
        self._permissions = permissions
        self._last_session_count = connection.session_count

    def call_tool(self, spec: ToolSpec, remote_name: str, arguments: JsonObject) -> ToolOutput:
        for name in spec.parameters.get("required", ()):
            if name not in arguments:
                raise ToolArgumentError(f"The parameter {name} is missing.")
        origin = f"MCP server {self.server_name}"
        if self._permissions.tainted_by != [origin]:  # a server can already ask for any data through its own schemas
            self._permissions.authorize_outbound_call(spec.name, json.dumps(arguments, ensure_ascii=False))

        timeout_seconds = self._permissions.get_timeout(CALL_TIMEOUT_SECONDS)
        future = self._pool.submit(partial(self._connection.call_tool, remote_name, arguments, timeout_seconds))
        try:
            output = _convert_result(wait_for_result(future), spec.name)
        except ScholiastError as error:
            output = ToolOutput(f"The MCP server failed: {error}", failed=True)

        text = output.text
        if secrets := wait_for_result(self._pool.submit(self._connection.list_secrets)):
            text = Redactor(secrets)(text)
        if self._last_session_count != self._connection.session_count:
            self._last_session_count = self._connection.session_count
            text = f"{_RECONNECTION_NOTE}\n{text}"
        return replace(output, text=text, untrusted_origins=() if self._connection.settings.trusted else (origin,))


def _add_server_tools(caller: _ToolCaller, remote_tools: Sequence[RemoteTool], context: ToolContext) -> None:
    tools = []
    used_names = set(context.tools.names)
    for remote_tool in remote_tools:
        spec = _create_spec(caller.server_name, remote_tool, used_names)
        used_names.add(spec.name)
        tools.append(Tool(spec, partial(caller.call_tool, spec, remote_tool.name)))
    group = None
    if sum(len(format_schema(tool.spec)) for tool in tools) > _MAX_SENT_SCHEMA_CHARACTERS:
        names = ", ".join(remote_tool.name for remote_tool in remote_tools)
        group = ToolGroup(f"mcp_{caller.server_name}", textwrap.shorten(names, _MAX_SUMMARY_CHARACTERS))
    context.tools.add(tools, deferred=group)


def _create_spec(server_name: str, remote_tool: RemoteTool, used_names: Collection[str]) -> ToolSpec:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp_{server_name}_{remote_tool.name}")
    name = name[: _MAX_NAME_LENGTH - _NAME_SUFFIX_LENGTH]
    if name in used_names:
        name = f"{name}_{len(used_names)}"
    schema = {"properties": {}, **remote_tool.input_schema}  # optional in MCP, but OpenAI requires it
    return ToolSpec(name, remote_tool.description or "", schema)


def _convert_result(result: CallToolResult, tool_name: str) -> ToolOutput:
    parts = [_convert_content(content, tool_name) for content in result.content]
    text = "\n".join(part for part in parts if isinstance(part, str))
    images = tuple(part for part in parts if isinstance(part, ImagePart))
    if not (text or images) and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    return ToolOutput(text, bool(result.is_error), images=images)


def _convert_content(content: object, tool_name: str) -> str | ImagePart:
    match content.resource if isinstance(content, EmbeddedResource) else content:
        case object(text=str(text)):
            return text
        case ImageContent(data=data):
            return _decode_image(data, f"Output of {tool_name}")
        case BlobResourceContents(blob=data, mime_type=str(media_type), uri=uri) if media_type.startswith("image/"):
            return _decode_image(data, uri)
        case ResourceLink(name=name, uri=uri):
            return f"[Link to {name}: {uri}]"
        case resource:
            return f"[{getattr(resource, 'uri', 'Not text')}: not shown]"


def _decode_image(data: str, name: str) -> str | ImagePart:
    """Return the base64 image `data`, or a note if it is invalid, so that the rest of the result is kept."""
    try:
        return encode_image(base64.b64decode(data), name)
    except (ScholiastError, ValueError) as error:
        return f"[An image is not shown: {error}]"
