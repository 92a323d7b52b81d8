"""A first-in, first-out queue for page requests. Threads that render concurrently only contend for the GIL."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import Request

MAX_CONCURRENT_RENDERS = 2
_MAX_WAIT_SECONDS = 1  # a page that waits for a lock or a model must not hold up the others


async def acquire_render_slot(request: Request) -> AsyncIterator[None]:
    """A dependency that holds one of the app's `render_slots`, or proceeds without one after a timeout."""
    render_slots: asyncio.Semaphore = request.app.state.render_slots
    try:
        await asyncio.wait_for(render_slots.acquire(), _MAX_WAIT_SECONDS)
        has_slot = True
    except TimeoutError:
        has_slot = False
    try:
        yield
    finally:
        if has_slot:
            render_slots.release()
