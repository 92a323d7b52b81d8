"""An aiohttp application on a loopback port, with an event loop on a thread of its own."""

import asyncio
import threading

from aiohttp import web


class LoopbackServer:
    """A context manager that serves `routes` at `origin`."""

    def __init__(self, routes):
        application = web.Application(client_max_size=64 * 1024 * 1024)
        application.add_routes(routes)
        self._runner = web.AppRunner(application, shutdown_timeout=0.01, access_log=None)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.run_coroutine(self._runner.setup())
        self.run_coroutine(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.websocket_origin = self.origin.replace("http", "ws")
        return self

    def __exit__(self, *exception):
        self.run_coroutine(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run_coroutine(self, coroutine):
        """Run `coroutine` on the server's event loop, and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=60)
