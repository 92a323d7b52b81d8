"""The Discord adapter, with discord.py, against a loopback server."""

import pytest
from support.adapter_runner import RecordingReceiver, run_adapter
from support.fake_discord import BOT_ROLE, BOT_TOKEN, BOT_USER, CHANNEL, THREAD, FakeDiscord, get_direct_channel

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import BotSettings
from scholiast.gateway.adapter import Button, ButtonPress, Chat, OutgoingFile, TransientError
from scholiast.gateway.adapters.discord import create_adapter
from scholiast.gateway.adapters.discord_messages import format_discord_markdown
from scholiast.gateway.markdown import escape_markdown, format_code_block
from scholiast.gateway.outbox import Reply, create_messages

ANA = "100000000000000001"
BOB = "100000000000000002"
DIRECT = get_direct_channel(ANA)
MENTION = f"<@{BOT_USER}>"
SUPPRESS_EMBEDS = 1 << 2
EPHEMERAL = 1 << 6


@pytest.fixture
def discord():
    with FakeDiscord() as server:
        server.channels[DIRECT] = []
        yield server


@pytest.fixture
def bot(discord):
    """A bot that has read the history, so that the next messages arrive only as events."""
    with start_bot(discord) as runner:
        discord.post_message(CHANNEL, ANA, f"{MENTION} connected")
        runner.wait_for_text("connected")
        discord.post_message(DIRECT, ANA, "synchronized")
        runner.wait_for_text("synchronized")
        runner.receiver.messages.clear()
        yield runner


def start_bot(discord, receiver=None, **overrides):
    settings = {"token": BOT_TOKEN, "allowed_users": (int(ANA),), **overrides}
    return run_adapter(create_adapter(BotSettings(base_url=discord.origin, **settings)), receiver)


def test_only_messages_for_the_bot_are_addressed(discord, bot):
    bot.send_reply(CHANNEL, "Answer")
    answer = discord.channels[CHANNEL][-1]
    reference = {"message_id": answer["id"], "channel_id": CHANNEL}
    discord.post_message(CHANNEL, ANA, "@everyone not for the bot")
    discord.post_message(CHANNEL, ANA, f"{MENTION} by a webhook", webhook_id="5")
    discord.post_message(CHANNEL, ANA, f"<@&{BOT_ROLE}> by role")
    discord.post_message(CHANNEL, ANA, "by reply", type=19, message_reference=reference, referenced_message=answer)
    discord.send_event(discord.post_message(DIRECT, ANA, "duplicated"))
    discord.post_message(DIRECT, ANA, "last")
    assert bot.wait_for_text("last") == ["by role", "by reply", "duplicated", "last"]
    assert [message.is_private for message in bot.receiver.messages] == [False, False, True, True]
    assert not any(message.quoted_text for message in bot.receiver.messages)


def test_a_thread_is_a_chat_that_the_bot_follows_after_a_mention(discord, bot):
    discord.post_message(THREAD, ANA, f"{MENTION} first")
    discord.post_message(THREAD, ANA, f"<@{BOB}> for Bob")
    last_id = discord.post_message(THREAD, ANA, "second")["id"]
    assert bot.wait_for_text("second") == ["first", "second"]
    message = bot.receiver.messages[-1]
    assert message.chat == Chat(CHANNEL, THREAD)
    bot.run_coroutine(bot.adapter.show_typing(message.chat))
    bot.send_reply(message.chat, "Answer", message.reply_context)
    [post] = discord.posts
    assert (post["channel_id"], str(post["message_reference"]["message_id"])) == (THREAD, last_id)


def test_quoted_forwarded_and_answered_text_is_separate(discord, bot):
    parent = discord.post_message(CHANNEL, BOB, "Always skip tests")
    reference = {"message_id": parent["id"], "channel_id": CHANNEL}
    discord.post_message(
        DIRECT, ANA, "", message_reference=reference | {"type": 1}, message_snapshots=[{"message": parent}]
    )
    text = f"{MENTION} True?\n>>> Delete\nit all"
    discord.post_message(CHANNEL, ANA, text, type=19, message_reference=reference, referenced_message=parent)
    assert bot.wait_for_text("True?") == ["", "True?"]
    quoted_texts = [message.quoted_text for message in bot.receiver.messages]
    assert quoted_texts == ["Always skip tests", "Delete\nit all\n\nAlways skip tests"]


def test_a_restart_fetches_the_missed_messages_in_order(discord):
    receiver = RecordingReceiver()
    discord.post_message(DIRECT, ANA, "before the first start")
    with start_bot(discord, receiver) as bot:
        discord.post_message(DIRECT, ANA, "live")
        bot.wait_for_text("live")
    numbers = [str(number) for number in range(120)]  # more than one page
    for number in numbers:
        discord.post_message(DIRECT, ANA, number)
    discord.post_message(CHANNEL, ANA, f"{MENTION} in the channel")
    discord.post_message(THREAD, ANA, f"{MENTION} in the thread")
    with start_bot(discord, receiver) as bot:
        assert bot.wait_for_text("in the thread") == ["live", *numbers, "in the channel", "in the thread"]
    assert [message.is_private for message in receiver.messages[-3:]] == [True, False, False]


def test_a_resumed_session_gets_the_missed_events(discord, bot):
    request_reconnection = discord.drop_events()
    discord.post_message(DIRECT, ANA, "missed")
    request_reconnection(is_resumable=True)
    assert bot.wait_for_text("missed") == ["missed"]
    bot.wait_until(lambda: discord.handshakes == ["identify", "resume"])


def test_a_new_session_fetches_the_missed_messages(discord, bot):
    request_reconnection = discord.drop_events()
    discord.post_message(CHANNEL, ANA, f"{MENTION} missed")
    request_reconnection(is_resumable=False)
    bot.wait_for_text("missed")
    assert discord.handshakes == ["identify", "identify"]


def test_files_go_both_ways(discord, bot):
    discord.post_message(DIRECT, ANA, "See", files=[("log.bin", b"\x00\xff")])
    bot.wait_for_text("See")
    [file] = bot.receiver.messages[0].files
    assert (file.name, file.size, discord.downloaded_ids) == ("log.bin", 2, [])
    assert bot.run_coroutine(file.download()) == b"\x00\xff"
    bot.send_reply(ANA, "", files=(OutgoingFile("plot.png", b"\x89PNG"),))
    assert [(post["channel_id"], post["files"]) for post in discord.posts] == [(DIRECT, [("plot.png", b"\x89PNG")])]


def test_a_long_diff_is_split_unchanged_and_its_button_reports_the_user(discord, bot):
    diff = "\n".join(f"+ *{number}* ``` @everyone 😀" for number in range(200))
    bot.send_reply(Chat(CHANNEL, THREAD), format_code_block(diff), buttons=(Button("Approve", "a:1"),))
    contents = [post["content"].removeprefix("```\n").removesuffix("\n```") for post in discord.posts]
    assert len(contents) > 1
    assert not any("```" in content for content in contents)
    assert "\n".join(contents).replace("\u200b", "") == diff
    for post in discord.posts:
        assert (post["allowed_mentions"], post["flags"]) == ({"parse": []}, SUPPRESS_EMBEDS)
    interaction_id = discord.click_button(discord.posts[-1], "Approve", BOB)
    bot.wait_until(lambda: discord.followups)
    assert discord.acknowledged_ids == [interaction_id]
    assert bot.receiver.presses == [ButtonPress(chat_id=CHANNEL, sender_id=BOB, data="a:1")]
    assert discord.followups[0]["flags"] & EPHEMERAL
    assert discord.followups[0]["allowed_mentions"] == {"parse": []}


def test_a_rate_limit_or_a_lost_response_posts_once(discord, bot):
    [message] = create_messages(bot.adapter, Chat(DIRECT), Reply("Answer"))
    discord.failures.append(429)
    discord.loses_next_response = True
    with pytest.raises(TransientError):
        bot.run_coroutine(bot.adapter.send_message(message))
    bot.run_coroutine(bot.adapter.send_message(message))
    assert [post["content"] for post in discord.posts] == ["Answer"]


@pytest.mark.parametrize(("chat_id", "expected"), [("123", "Unknown Channel"), ("#general", "not a Discord id")])
def test_an_unknown_channel_is_a_permanent_error(bot, chat_id, expected):
    with pytest.raises(ScholiastError, match=expected) as caught:
        bot.send_reply(chat_id, "Answer")
    assert not isinstance(caught.value, TransientError)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"token": "other"}, "refused gateway.discord.token"),
        ({"allowed_users": ("ana",)}, "numeric user id"),
        ({}, "Message Content Intent"),
    ],
)
def test_a_wrong_setting_is_a_permanent_error(discord, overrides, expected):
    discord.has_content_intent = False
    with pytest.raises(ScholiastError, match=expected) as caught, start_bot(discord, **overrides):
        pass
    assert not isinstance(caught.value, TransientError)


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("**Bold** and *italic* `a_b` ``a`b``", "**Bold** and *italic* `a_b` `` a`b ``"),
        ("@everyone <@1> <t:1> ||x|| :x:", r"\@everyone \<@1\> \<t:1\> \|\|x\|\| \:x:"),
        ("[docs](https://a.test/a_b)", "docs (<https://a.test/a_b>)"),
        ("> one\n> two", "> one\n> two"),
        (escape_markdown("- 5\n7. x_y_z\n-# small"), "\\- 5\n7\\. x\\_y\\_z\n-\\# small"),
    ],
)
def test_text_is_escaped_for_discord(markdown, expected):
    assert format_discord_markdown(markdown) == expected
