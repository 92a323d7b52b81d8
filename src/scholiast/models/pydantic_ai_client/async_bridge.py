"""Consuming an asynchronous iterator from synchronous code."""

import queue
from collections.abc import AsyncIterator, Iterator

from anyio.from_thread import BlockingPortal

from scholiast.core.cancellation import wait_for_item


def iterate_async[T](portal: BlockingPortal, source: AsyncIterator[T]) -> Iterator[T]:
    """Yield the items of `source`, which runs in the event loop of `portal`. Any early exit cancels `source`."""
    items: queue.SimpleQueue[tuple[T] | None] = queue.SimpleQueue()

    async def consume_source() -> None:
        async for item in source:
            items.put((item,))

    future = portal.start_task_soon(consume_source)
    future.add_done_callback(lambda _: items.put(None))
    try:
        while (wrapped_item := wait_for_item(items)) is not None:
            yield wrapped_item[0]
        future.result()
    finally:
        future.cancel()
