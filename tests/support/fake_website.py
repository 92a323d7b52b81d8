"""A web site on this machine, whose pages a test sets."""

from http.server import BaseHTTPRequestHandler

from support.background_server import BackgroundHttpServer


class FakeWebsite(BackgroundHttpServer):
    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _RequestHandler)
        self.url = f"http://{host}:{self.server_port}"
        self.pages = {}
        self.required_cookies = {}  # by path; a request without the cookie is redirected to the same path
        self.requested_paths = []
        self.posted_bodies = []

    def add_page(self, path, body="", status=200, **headers):
        """Serve `body` at `path`, and return its URL. An underscore in a header name is sent as a hyphen."""
        headers = {"Content_Type": "text/html; charset=utf-8", **headers}
        self.pages[path] = (status, headers, body if isinstance(body, bytes) else body.encode())
        return self.url + path


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        self._send_page()

    def do_HEAD(self):
        self._send_page()

    def do_POST(self):
        self.server.posted_bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self._send_page()

    def _send_page(self):
        status, headers, body = self.server.pages.get(self.path.partition("?")[0], (404, {}, b""))
        required_cookie = self.server.required_cookies.get(self.path)
        if required_cookie and required_cookie not in self.headers.get("Cookie", ""):
            status, headers, body = 302, {"Location": self.path, "Set-Cookie": required_cookie}, b""
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
