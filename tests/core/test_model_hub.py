"""Model downloads, against a hub and a SOCKS proxy on loopback."""

import socket
import socketserver
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scholiast.core.model_hub import PINNED_REVISIONS
from scholiast.core.settings.schema import SearchSettings

DOWNLOAD_SCRIPT = f"""
import os
from scholiast.core.model_hub import download_file
print(download_file("{SearchSettings.embedder}", "config.json", lambda progress: None, "").read_text(), flush=True)
os._exit(0)
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.paths.append(self.path)
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", self.path.split("/")[4])
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", "2")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")

    def log_message(self, *arguments):
        pass


class SocksHandler(socketserver.StreamRequestHandler):
    """Completes the SOCKS5 handshake for an IPv4 address, then answers as the hub."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        self.rfile.read(10)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        HubHandler(self.request, self.client_address, self.server)


@pytest.fixture
def start_hub(monkeypatch, tmp_path):
    """Return a function that starts a server and points a process with empty caches at it."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
    servers = []

    def start_server(handler=HubHandler, status=200):
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        server.paths = []
        server.status = status
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        return server

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("handler", [HubHandler, SocksHandler])
@pytest.mark.slow
def test_the_pinned_revision_downloads_with_no_warning(start_hub, monkeypatch, handler):
    server = start_hub(handler)
    if handler is SocksHandler:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "")
    process = subprocess.run([sys.executable, "-c", DOWNLOAD_SCRIPT], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("{}\n", "")
    assert {path.split("/")[4] for path in server.paths} == {PINNED_REVISIONS[SearchSettings.embedder]}


@pytest.mark.parametrize("cause", ["Connection refused", "no response within", "HTTP 503"])
def test_an_unavailable_hub_is_reported_once_and_keyword_search_still_answers(
    start_hub, monkeypatch, write_files, run_cli, cause
):
    start_hub(status=503)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if cause == "no response within":
            listener.listen()
        if cause != "HTTP 503":
            monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{listener.getsockname()[1]}")
        study = run_cli("study", write_files({"tax.md": "The return is filed in April."}), status=1)
        answer = run_cli("ask", "When is the return filed?")
    assert "April" in answer.stdout
    assert study.stderr.count(cause) == 1
    assert answer.stderr.count(cause) == 1
    assert len(answer.stderr.splitlines()) == 1
