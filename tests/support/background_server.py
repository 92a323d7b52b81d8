"""The base class of the fake HTTP servers that run in a thread."""

import sys
import threading
from http.server import ThreadingHTTPServer


class BackgroundHttpServer(ThreadingHTTPServer):
    """Serves requests for the duration of a `with` block, and counts the connections."""

    connection_count = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def verify_request(self, request, client_address):
        self.connection_count += 1
        return True

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a client may disconnect at any time
            super().handle_error(request, client_address)
