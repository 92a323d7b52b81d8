"""Running one messaging adapter without the gateway's core."""

import asyncio
import threading
from contextlib import contextmanager

from support.polling import wait_until

from scholiast.gateway.adapter import Chat
from scholiast.gateway.outbox import Reply, create_messages


class RecordingReceiver:
    """Like the core, it keeps cursors across restarts, and drops duplicates and unaddressed messages."""

    def __init__(self):
        self.messages = []
        self.presses = []
        self.cursors = {}
        self.is_connected = False

    async def receive_message(self, message):
        known_ids = [(known.chat.id, known.id) for known in self.messages]
        if message.is_addressed and (message.chat.id, message.id) not in known_ids:
            self.messages.append(message)

    async def receive_button_press(self, press):
        self.presses.append(press)
        return "Approved <@1> @everyone"

    def get_cursor(self, name):
        return self.cursors.get(name)

    def set_cursor(self, name, value):
        self.cursors[name] = value

    def report_connected(self, account_name):
        self.is_connected = True


class AdapterRunner:
    """A blocking interface to an adapter that receives updates on the event loop `loop`."""

    def __init__(self, adapter, receiver, loop):
        self.adapter = adapter
        self.receiver = receiver
        self._loop = loop
        self.updates = loop.create_task(adapter.receive_updates(receiver))

    def run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=60)

    async def close(self):
        self.updates.cancel()
        await asyncio.gather(self.updates, return_exceptions=True)
        await self.adapter.close()

    def wait_until(self, condition):
        """Wait for `condition`, or raise the error with which `receive_updates` ends."""
        wait_until(lambda: condition() or self.updates.done())
        if not condition():
            self.updates.result()

    def wait_for_text(self, text):
        """Wait for the message with `text`, and return the texts of all messages."""
        self.wait_until(lambda: any(message.text == text for message in self.receiver.messages))
        return [message.text for message in self.receiver.messages]

    def send_reply(self, chat, markdown, reply_context="", **fields):
        """Split and send a reply as the core does, and return its messages."""
        chat = Chat(chat) if isinstance(chat, str) else chat
        messages = create_messages(self.adapter, chat, Reply(markdown, **fields), reply_context)
        for message in messages:
            self.run_coroutine(self.adapter.send_message(message))
        return messages


@contextmanager
def run_adapter(adapter, receiver=None):
    """Yield an `AdapterRunner` once `adapter` has connected."""
    receiver = receiver or RecordingReceiver()
    receiver.is_connected = False
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as loop_runner:
        loop = loop_runner.get_loop()
        runner = AdapterRunner(adapter, receiver, loop)
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            runner.wait_until(lambda: receiver.is_connected)
            yield runner
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop_runner.run(runner.close())
