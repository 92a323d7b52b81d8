"""SIGKILL of the gateway while it answers. Each message must get its reply once, and in order.

On a service that cannot deduplicate, a reply may instead be replaced by a notice, after which `/resend` must send it.
"""

import asyncio
import logging
import os
import random
import signal
import time
from collections import Counter
from contextlib import contextmanager

from faults.child_processes import KEYWORD_SEARCH_CONFIG, ChildProcess, make_model_config, write_files
from faults.crash_recovery import assert_consistent, export_transcripts
from faults.gateway_clients import CLIENT_FACTORIES, USER_COUNT
from support.fake_model_server import FakeModelServer
from support.polling import wait_until

from scholiast import Expert

_KILLS_PER_HOME = 6  # it limits the history that a restart fetches, and stays within the rate limit for email
_MESSAGES_PER_USER = 2
_REPLY_PREFIX = "Reply to "
_RESEND_COMMAND = "/resend"


def run_gateway_kill_trials(service, database, kill_count, seed, directory):
    """Kill the gateway at random times, until `kill_count` kills have found a message unanswered.

    Return the counts of those kills, of late kills, of messages and of replies that needed `/resend`.
    """
    generator = random.Random(f"{service} {seed}")
    counts = Counter()
    while home_kill_count := min(kill_count - counts["kills"], _KILLS_PER_HOME):
        with database.patch_environment(), FakeModelServer() as model, CLIENT_FACTORIES[service]() as client:
            model.default = _echo_last_line
            config = KEYWORD_SEARCH_CONFIG + make_model_config(model) + client.config
            home = write_files(directory / str(counts["kills"]) / "home", {"config.toml": config})
            counts += _Trials(client, database, home).run_trials(home_kill_count, generator)
    return counts


class _Trials:
    """Successive gateway processes on one home. Each recovers from the previous kill."""

    def __init__(self, client, database, home):
        self._client = client
        self._database = database
        self._home = home
        self._counts = Counter()
        self._prompts = []
        self._unchecked_prompts = [[] for _ in range(USER_COUNT)]
        self._checked_reply_counts = [0] * USER_COUNT

    def run_trials(self, kill_count, generator):
        duration = None
        while self._counts["kills"] < kill_count:
            with self._start_gateway():
                self._check_replies()
                if duration is None:
                    duration = self._measure_burst()
                self._post_burst()
                time.sleep(generator.uniform(0, duration))
            self._counts["late" if self._are_all_answered() else "kills"] += 1
            self._post_prompt(generator.randrange(USER_COUNT))  # while the gateway is down
            if self._counts["kills"] < kill_count and generator.random() < 0.3:  # a second kill, during the recovery
                with self._start_gateway():
                    time.sleep(generator.uniform(0, duration))
                self._counts["late" if self._are_all_answered() else "kills"] += 1
        with self._start_gateway():
            self._check_replies()
        with Expert.open(home=self._home) as expert:
            assert_consistent(expert)
            stored_texts = {text for texts in export_transcripts(expert).values() for text in texts}
        assert {_REPLY_PREFIX + prompt for prompt in self._prompts} <= stored_texts
        return self._counts + Counter(messages=len(self._prompts))

    @contextmanager
    def _start_gateway(self):
        """Enter once the gateway has connected, and kill it on exit."""
        child = ChildProcess(_serve_gateway, self._home)
        try:
            assert next(iter(child)) == "connected"
            yield
        finally:
            child.kill()
            list(child)  # raises the error that stopped the gateway, if any
            status = child.wait()
        assert status == -signal.SIGKILL
        self._database.wait_for_disconnection()

    def _post_prompt(self, user):
        prompt = f"message {len(self._prompts)}"
        self._prompts.append(prompt)
        self._unchecked_prompts[user].append(prompt)
        self._client.post_message(user, prompt)

    def _post_burst(self):
        for user in list(range(USER_COUNT)) * _MESSAGES_PER_USER:
            self._post_prompt(user)

    def _measure_burst(self):
        """Return the seconds from the end of a burst to its last reply."""
        self._post_burst()
        start_time = time.monotonic()
        wait_until(self._are_all_answered)
        return time.monotonic() - start_time

    def _list_unchecked_replies(self, user):
        return self._client.list_replies(user)[self._checked_reply_counts[user] :]

    def _list_answered_prompts(self, user):
        replies = self._list_unchecked_replies(user)
        return [reply.removeprefix(_REPLY_PREFIX) for reply in replies if reply.startswith(_REPLY_PREFIX)]

    def _are_all_answered(self):
        return all(
            set(prompts) <= set(self._list_answered_prompts(user))
            for user, prompts in enumerate(self._unchecked_prompts)
        )

    def _check_replies(self):
        for user in range(USER_COUNT):
            self._post_prompt(user)  # a chat is answered in order, so its reply follows every earlier one
        for user in range(USER_COUNT):
            self._check_user_replies(user)

    def _check_user_replies(self, user):
        prompts = self._unchecked_prompts[user]
        wait_until(lambda: prompts[-1] in self._list_answered_prompts(user))
        answered_prompts = self._list_answered_prompts(user)
        assert answered_prompts == [prompt for prompt in prompts if prompt in answered_prompts], answered_prompts
        if missing_prompts := set(prompts) - set(answered_prompts):
            assert not self._client.deduplicates_sends, missing_prompts
            wait_until(lambda: any(_RESEND_COMMAND in reply for reply in self._list_unchecked_replies(user)))
            self._client.post_message(user, _RESEND_COMMAND)
            self._post_prompt(user)
            wait_until(lambda: set(prompts) <= set(self._list_answered_prompts(user)))
            self._counts["resent"] += len(missing_prompts)
        self._checked_reply_counts[user] = len(self._client.list_replies(user))
        prompts.clear()


def _echo_last_line(request):
    return _REPLY_PREFIX + request["messages"][-1]["content"].splitlines()[-1]


def _serve_gateway(send, home):
    from scholiast.gateway.service import Gateway

    def report_connection(record):
        if record.getMessage().startswith("Connected to"):
            send("connected")
        return record.levelno >= logging.WARNING

    logger = logging.getLogger("scholiast.gateway.service")
    logger.setLevel(logging.INFO)
    logger.addFilter(report_connection)
    os.environ["HOME"] = str(home.parent / "user")  # shared chats have their workspaces there
    with Expert.open(home=home) as expert:
        asyncio.run(Gateway(expert, write_files(home.parent / "work", {"note.txt": ""})).serve())
