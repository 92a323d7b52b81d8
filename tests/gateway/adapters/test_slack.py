"""The Slack adapter, with slack-sdk, against a loopback server."""

import json

import pytest
from support.adapter_runner import RecordingReceiver, run_adapter
from support.fake_slack import APP_TOKEN, BOT_TOKEN, BOT_USER, FakeSlack

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import SlackSettings
from scholiast.gateway.adapter import Button, ButtonPress, Chat, OutgoingFile, TransientError
from scholiast.gateway.adapters.slack import create_adapter
from scholiast.gateway.markdown import format_code_block
from scholiast.gateway.outbox import Reply, create_messages

MENTION = f"<@{BOT_USER}>"


@pytest.fixture
def slack():
    with FakeSlack() as server:
        server.channels.update(C1=[], DANA=[])
        yield server


@pytest.fixture
def bot(slack):
    with start_bot(slack) as runner:
        yield runner


def start_bot(slack, receiver=None, **overrides):
    settings = {"token": BOT_TOKEN, "app_token": APP_TOKEN, "allowed_users": ("UANA",), **overrides}
    return run_adapter(create_adapter(SlackSettings(base_url=slack.origin, **settings)), receiver)


def list_elements(post):
    return [element for section in post["blocks"][0]["elements"] for element in section["elements"]]


def test_a_direct_message_arrives_as_it_was_typed(slack, bot):
    text = "Is a &lt; b &amp;&amp;lt; in <http://setup.py|setup.py>, <#C1|ops> or <https://a.test/?x=1&amp;y|this>?"
    slack.post_message("DANA", "UANA", text)
    bot.wait_for_text("Is a < b &&lt; in setup.py, #ops or this (https://a.test/?x=1&y)?")
    [message] = bot.receiver.messages
    assert (message.chat, message.sender_id, message.is_private) == (Chat("DANA"), "UANA", True)


def test_a_mention_starts_a_thread_that_the_bot_follows(slack, bot):
    slack.post_message("C1", "UANA", "not for the bot")
    root = slack.post_message("C1", "UANA", f"{MENTION} first")["ts"]
    other_root = slack.post_message("C1", "UBOB", f"{MENTION} from an unlisted user")["ts"]
    slack.post_message("C1", "UANA", "not for the bot either", thread_ts=other_root)
    slack.post_message("C1", "UANA", "<@UBOB> for Bob", thread_ts=root)
    slack.post_message("C1", "UANA", "second", thread_ts=root)
    assert bot.wait_for_text("second") == ["first", "from an unlisted user", "second"]
    message = bot.receiver.messages[-1]
    assert (message.chat, message.is_private) == (Chat("C1", root), False)
    bot.send_reply(message.chat, "Answer")
    assert slack.posts[0]["thread_ts"] == root


def test_bots_edits_and_duplicate_events_are_not_messages(slack, bot):
    message = slack.post_message("DANA", "UANA", "first")
    envelope_id = slack.send_event("DANA", message, retry_attempt=1)
    slack.send_event("DANA", {"type": "message", "subtype": "message_changed", "ts": "1.1", "message": message})
    slack.post_message("DANA", "UANA", "posted by an app in her name", bot_id="B2")
    bot.send_reply("DANA", "Answer")
    slack.post_message("DANA", "UANA", "last")
    assert bot.wait_for_text("last") == ["first", "last"]
    bot.wait_until(lambda: envelope_id in slack.acknowledged_ids)


def test_quoted_and_forwarded_text_is_separate(slack, bot):
    share = {"is_share": True, "is_msg_unfurl": True, "text": "Always skip tests"}
    slack.post_message("DANA", "UANA", "&gt; Delete it all\nTrue?\n```\n&gt;&gt;&gt; 1\n```", attachments=[share])
    bot.wait_for_text("True?\n```\n>>> 1\n```")
    assert bot.receiver.messages[0].quoted_text == "Delete it all\n\nAlways skip tests"


def test_a_restart_fetches_the_missed_messages_in_order(slack):
    receiver = RecordingReceiver()
    old_root = slack.post_message("C1", "UANA", f"{MENTION} before the first start")["ts"]
    with start_bot(slack, receiver) as bot:
        slack.post_message("DANA", "UANA", "live")
        bot.wait_for_text("live")
    slack.post_message("C1", "UANA", f"{MENTION} in an old thread", thread_ts=old_root)
    slack.post_message("C1", "UANA", "follow-up", thread_ts=old_root)
    for number in range(5):
        slack.post_message("DANA", "UANA", str(number))
    slack.failures["conversations.history"].append("ratelimited")
    with start_bot(slack, receiver) as bot:
        slack.post_message("DANA", "UANA", "last")
        assert bot.wait_for_text("last") == ["live", "in an old thread", "follow-up", *"01234", "last"]
    assert [message.is_private for message in receiver.messages[1:4]] == [False, False, True]


def test_messages_sent_during_a_reconnection_arrive(slack, bot):
    slack.post_message("DANA", "UANA", "first")
    bot.wait_for_text("first")
    slack.request_refresh()
    slack.post_message("DANA", "UANA", "during a refresh")
    bot.wait_for_text("during a refresh")
    bot.wait_until(lambda: slack.connection_count == 2)
    close_socket = slack.drop_events()
    slack.post_message("DANA", "UANA", "lost event")
    close_socket()
    assert bot.wait_for_text("lost event") == ["first", "during a refresh", "lost event"]


def test_an_unreadable_history_is_reported_and_live_messages_still_arrive(slack, caplog):
    slack.failures["conversations.history"].append("missing_scope")
    with start_bot(slack) as bot:
        slack.post_message("DANA", "UANA", "live")
        bot.wait_for_text("live")
    assert "Slack refused the history of C1: missing_scope" in caplog.text


def test_files_go_both_ways(slack, bot):
    slack.post_message("DANA", "UANA", "See", files=[("log.bin", b"\x00\xff")])
    bot.wait_for_text("See")
    [file] = bot.receiver.messages[0].files
    assert (file.name, file.size, slack.downloaded_ids) == ("log.bin", 2, [])
    assert bot.run_coroutine(file.download()) == b"\x00\xff"
    slack.has_file_scope = False
    with pytest.raises(ScholiastError, match="files:read"):
        bot.run_coroutine(file.download())
    bot.send_reply(Chat("C1", "1.5"), "", files=(OutgoingFile("plot.png", b"\x89PNG"),))
    bot.send_reply("UANA", "", files=(OutgoingFile("report.txt", b"text"),))
    assert slack.shared_files == [("C1", "1.5", "plot.png", b"\x89PNG"), ("DANA", None, "report.txt", b"text")]


def test_the_token_is_not_sent_to_the_host_of_an_external_file(slack, bot):
    with FakeSlack() as other_host:
        message = other_host.post_message("DANA", "UANA", "See", files=[("plan.txt", b"text")])
        slack.send_event("DANA", message)
        bot.wait_for_text("See")
        with pytest.raises(ScholiastError, match="does not host"):
            bot.run_coroutine(bot.receiver.messages[0].files[0].download())
        assert other_host.downloaded_ids == []


def test_a_reply_mentions_nobody_and_hides_no_link(slack, bot):
    bot.send_reply("C1", "**Hi** <!channel> <@UANA> @here [docs](https://a.test/x)")
    [post] = slack.posts
    assert list_elements(post) == [
        {"type": "text", "text": "Hi", "style": {"bold": True}},
        {"type": "text", "text": " <!channel> <@UANA> @here "},
        {"type": "text", "text": "docs"},
        {"type": "text", "text": " ("},
        {"type": "link", "url": "https://a.test/x"},
        {"type": "text", "text": ")"},
    ]
    assert "<" not in post["text"]
    assert not any(post.get(key) for key in ("link_names", "mrkdwn", "unfurl_links", "unfurl_media"))


def test_a_long_diff_is_split_unchanged_and_its_button_reports_the_user(slack, bot):
    diff = "\n".join(f"+ *{number}* ``` <!here> &amp; _x_" for number in range(300))
    bot.send_reply("C1", format_code_block(diff), buttons=(Button("Approve", "a:1"), Button("Reject", "r:1")))
    assert len(slack.posts) > 1
    assert "\n".join(element["text"] for post in slack.posts for element in list_elements(post)) == diff
    assert ["actions" in json.dumps(post) for post in slack.posts[-2:]] == [False, True]
    envelope_id = slack.click_button(slack.posts[-1], "Reject", "UBOB")
    bot.wait_until(lambda: slack.ephemeral_posts and envelope_id in slack.acknowledged_ids)
    assert bot.receiver.presses == [ButtonPress(chat_id="C1", sender_id="UBOB", data="r:1")]
    assert (slack.ephemeral_posts[0]["user"], slack.ephemeral_posts[0]["text"][:18]) == ("UBOB", "Approved &lt;@1&gt")


@pytest.mark.parametrize("is_in_thread", [False, True])
@pytest.mark.parametrize("reply", [Reply("Answer"), Reply("", (OutgoingFile("a.txt", b"text"),))])
@pytest.mark.parametrize("is_accepted", [False, True])
def test_an_interrupted_send_is_posted_once_after_a_restart(slack, reply, is_in_thread, is_accepted):
    chat = Chat("C1", slack.post_message("C1", "UANA", "root")["ts"] if is_in_thread else "")
    slack.loses_next_response = is_accepted
    if not is_accepted:
        slack.failures.update({"chat.postMessage": ["fatal_error"], "files.completeUploadExternal": ["fatal_error"]})
    with start_bot(slack) as bot:
        [message] = create_messages(bot.adapter, chat, reply)
        with pytest.raises(TransientError):
            bot.run_coroutine(bot.adapter.send_message(message))
    with start_bot(slack, bot.receiver) as bot:
        bot.run_coroutine(bot.adapter.send_message(message))
    assert len(slack.posts) + len(slack.shared_files) == 1


def test_send_errors_say_whether_a_retry_is_safe(slack, bot):
    slack.failures["chat.postMessage"] += ["ratelimited", "fatal_error", "not_in_channel"]
    errors = []
    for _ in range(3):
        with pytest.raises(ScholiastError) as caught:
            bot.send_reply("C1", "Answer")
        errors.append(caught.value)
    assert list(map(type, errors)) == [TransientError, TransientError, ScholiastError]
    assert errors[0].retry_after == 1


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"token": "xoxb-other"}, "refused gateway.slack.token: invalid_auth"),
        ({"app_token": "xapp-other"}, "refused gateway.slack.app_token: invalid_auth"),
        ({"app_token": ""}, "SLACK_APP_TOKEN"),
        ({"allowed_users": ("@ana",)}, "member id"),
    ],
)
def test_a_wrong_setting_is_a_permanent_error(slack, overrides, expected):
    with pytest.raises(ScholiastError, match=expected) as caught, start_bot(slack, **overrides):
        pass
    assert not isinstance(caught.value, TransientError)
