import subprocess
import threading
from collections import Counter
from contextlib import contextmanager

import pytest
from support.forked_process import start_scholiast
from support.polling import wait_until

USER_IDS = [1, 2, 3]


@contextmanager
def start_gateway_process():
    with start_scholiast("gateway", stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_a_killed_gateway_drops_no_message_and_answers_none_twice(model, telegram, write_config):
    """The kill finds one message in the model, one in the queue, and one reply being sent."""
    write_config("[learning]\nreflect = false\n" + telegram.format_config(USER_IDS, f"owners = {USER_IDS}"))
    killed = threading.Event()

    def echo_prompt(request):
        prompt = request["messages"][-1]["content"].split("\n")[-1]
        if prompt == "in the model":
            killed.wait(60)
        return f"Re: {prompt}"

    model.default = echo_prompt
    telegram.on_send = lambda message: killed.wait(60)
    with start_gateway_process() as process:
        updates = [telegram.post_message(1, "in the model"), telegram.post_message(1, "in the queue")]
        updates.append(telegram.post_message(2, "being sent"))
        wait_until(lambda: len(model.requests) == 2 and telegram.sent and not telegram.updates)
        process.kill()
    killed.set()
    telegram.post_update(**updates[2])  # only this is delivered again: the others must come from the inbox
    telegram.post_message(3, "while it was down")
    with start_gateway_process() as process:
        for user_id in USER_IDS:
            telegram.post_message(user_id, "last")
        wait_until(lambda: sum(message.text == "Re: last" for message in telegram.sent) == len(USER_IDS))
        process.terminate()
        assert process.wait(60) == 0
    replies = Counter(message.text.removeprefix("Re: ") for message in telegram.sent if message.text.startswith("Re: "))
    assert replies == {"in the model": 1, "in the queue": 1, "being sent": 1, "while it was down": 1, "last": 3}
