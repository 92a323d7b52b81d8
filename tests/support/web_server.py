"""Running `scholiast serve` in a child process, and a client for its API."""

import json
import subprocess
from contextlib import contextmanager

import httpx2
from support.forked_process import start_scholiast


class ApiClient(httpx2.Client):
    def __init__(self, login_url):
        self.login_url = login_url
        self.origin, self.token = login_url.split("/?token=")
        super().__init__(base_url=self.origin, headers={"Authorization": f"Bearer {self.token}"}, timeout=120)

    def post_json(self, path, status=200, **body):
        """Post `body`, assert the response's `status`, and return its JSON. A stream becomes a list of events."""
        response = self.post(f"/api/{path}", json=body)
        assert response.status_code == status, response.text
        if response.headers["Content-Type"] == "application/jsonl":
            return [json.loads(line) for line in response.content.splitlines()]
        return response.json()

    def get_json(self, path, **query):
        return self.get(f"/api/{path}", params=query).raise_for_status().json()


@contextmanager
def start_web_server(*arguments, expert="default", **options):
    """Yield an `ApiClient` for a new server. `arguments` go to `serve`, and `options` to `start_scholiast`."""
    arguments = ["-e", expert, "serve", "--port", "0", *arguments]
    with start_scholiast(*arguments, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            with ApiClient(server.stdout.readline().strip()) as client:
                yield client
        finally:
            server.kill()
