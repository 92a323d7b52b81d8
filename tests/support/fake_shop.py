"""A shop on loopback, with a login form and a form that lists a product."""

import secrets
from email import message_from_bytes
from html import escape
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

from support.background_server import BackgroundHttpServer

USERNAME = "maren"
PASSWORD = "k'ln \"é&9"

_LOGIN_PAGE = """<title>Log in</title><form method="post" action="/login">
<label>Username <input name="username"></label> <label>Password <input name="password" type="password"></label>
<button>Log in</button></form>"""
_LISTING_PAGE = """<title>New listing</title><form method="post" action="/listings" enctype="multipart/form-data">
<label>Title <input name="title"></label>
<label>Glaze <select name="glaze"><option value="1">Celadon<option value="2">Tenmoku</select></label>
<label>Photo <input name="photo" type="file"></label> <button>Publish</button></form>"""


class FakeShop(BackgroundHttpServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.session_cookie = f"session={secrets.token_hex()}"
        self.login_count = 0
        self.listings = []


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self._is_logged_in():
            self._send_page(_LOGIN_PAGE)
        elif self.path == "/receipt":
            self._send_page(f"Receipt for listing {len(self.server.listings)}\n", Content_Type="text/plain")
        else:
            self._send_page(_LISTING_PAGE)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/login" and parse_qs(body.decode()) == {"username": [USERNAME], "password": [PASSWORD]}:
            self.server.login_count += 1
            self._send_page("", 303, Location="/", Set_Cookie=f"{self.server.session_cookie}; HttpOnly")
        elif self.path == "/listings" and self._is_logged_in():
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
            listing = {
                part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
                for part in form.get_payload()
            }
            self.server.listings.append(listing)
            self._send_page(f'<h1>Published {escape(listing["title"].decode())}</h1><a href="/receipt">Receipt</a>')
        else:
            self._send_page("Forbidden", 403)

    def _is_logged_in(self):
        return self.server.session_cookie in self.headers.get("Cookie", "")

    def _send_page(self, text, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Type": "text/html; charset=utf-8", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
