"""A minimal Streamable HTTP MCP server on loopback, which is also its own OAuth authorization server."""

import base64
import hashlib
import json
import secrets
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.background_server import BackgroundHttpServer
from support.mcp_stdio_server import INITIALIZE_RESPONSE, UNKNOWN_METHOD_RESPONSE


class McpHttpServer(BackgroundHttpServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages = {None: ("a", None)}  # the tool's name and the next cursor, by cursor
        self.call_response = {"result": {"content": []}}  # or an HTTP status, or None to disconnect
        self.call_count = 0
        self.session_id = "first"
        self.unknown_session_status = 404
        self.requires_oauth = False
        self.allows_registration = True
        self.denies_access = False
        self.authorization_query = {}
        self.access_token = None
        self.refresh_token = None
        self.grant_types = []


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        origin = self.server.url
        if url.path == "/.well-known/oauth-protected-resource/mcp":
            self._send_reply(200, {"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            endpoints = ["authorization", "token", "revocation"]
            if self.server.allows_registration:
                endpoints.append("registration")
            metadata = {
                "issuer": origin,
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
            self._send_reply(200, metadata | {f"{name}_endpoint": f"{origin}/{name}" for name in endpoints})
        elif url.path == "/authorization":
            query = self.server.authorization_query = dict(parse_qsl(url.query))
            decision = {"error": "access_denied"} if self.server.denies_access else {"code": "approved"}
            location = f"{query['redirect_uri']}?{urlencode({'state': query['state'], **decision})}"
            self._send_reply(302, headers={"Location": location})
        else:
            self._send_reply(405)

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            self._send_reply(201, {**json.loads(body), "client_id": "dynamic", "token_endpoint_auth_method": "none"})
        elif self.path == "/token":
            self._issue_tokens(dict(parse_qsl(body)))
        elif self.path == "/revocation":
            server.access_token = server.refresh_token = None
            self._send_reply(200)
        elif server.requires_oauth and self.headers["Authorization"] != f"Bearer {server.access_token}":
            self._send_reply(401, headers={"WWW-Authenticate": "Bearer"})
        elif self.headers["Mcp-Session-Id"] not in (None, server.session_id):
            self._send_reply(server.unknown_session_status)
        else:
            self._handle_message(json.loads(body))

    def _issue_tokens(self, form):
        server = self.server
        if form["grant_type"] == "authorization_code":
            challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            is_valid = challenge.decode().rstrip("=") == server.authorization_query["code_challenge"]
        else:
            is_valid = form["refresh_token"] == server.refresh_token
        if not is_valid:
            return self._send_reply(400, {"error": "invalid_grant"})
        server.grant_types.append(form["grant_type"])
        server.access_token = secrets.token_hex(12)
        server.refresh_token = secrets.token_hex(12)
        tokens = {"access_token": server.access_token, "refresh_token": server.refresh_token}
        return self._send_reply(200, {"token_type": "Bearer", "expires_in": 3600, **tokens})

    def _handle_message(self, message):
        if "id" not in message:
            return self._send_reply(202)
        response = UNKNOWN_METHOD_RESPONSE
        headers = {}
        if message["method"] == "initialize":
            response = INITIALIZE_RESPONSE
            headers = {"Mcp-Session-Id": self.server.session_id}
        elif message["method"] == "tools/list":
            name, cursor = self.server.pages[message.get("params", {}).get("cursor")]
            response = {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}}], "nextCursor": cursor}}
        elif message["method"] == "tools/call":
            self.server.call_count += 1
            response = self.server.call_response
        if isinstance(response, int):
            return self._send_reply(response)
        if response is None:
            return None
        return self._send_reply(200, {"jsonrpc": "2.0", "id": message["id"], **response}, headers)

    def _send_reply(self, status, body=None, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if body is not None:
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass
