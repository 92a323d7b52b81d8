"""Running the gateway in a thread of the test process."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from unittest.mock import patch

from scholiast.gateway.service import Gateway


@contextmanager
def run_gateway(expert):
    """Serve `expert` until the block ends, and then raise any error that stopped the gateway."""
    stop_requested = threading.Event()

    async def serve_until_stopped():
        task = asyncio.create_task(Gateway(expert).serve())
        await asyncio.to_thread(stop_requested.wait)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    user_home = expert.home.path.parent / "user"  # shared chats have their workspaces in the user's home directory
    with patch.dict(os.environ, HOME=str(user_home), **_get_cache_variables()), ThreadPoolExecutor(1) as executor:
        future = executor.submit(asyncio.run, serve_until_stopped())
        try:
            yield
        finally:
            stop_requested.set()
            future.result()


def _get_cache_variables():
    """Keep the model caches where they are, although `HOME` changes."""
    return {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")}
