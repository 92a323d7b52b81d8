"""The users' side of each loopback messaging service, with one interface for the kill trials.

`open_NAME_client` yields a `MessagingClient`. A user is an index below `USER_COUNT`, and has one private chat.
"""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import make_msgid

USER_COUNT = 3


@dataclass(frozen=True)
class MessagingClient:
    config: str
    post_message: Callable[[int, str], object]  # takes the user and the text
    list_replies: Callable[[int], list[str]]  # returns the texts that the user has received, in order
    deduplicates_sends: bool


@contextmanager
def open_telegram_client():
    from support.fake_telegram import FakeTelegram

    user_ids = [index + 1 for index in range(USER_COUNT)]
    with FakeTelegram() as server:
        yield MessagingClient(
            server.format_config(user_ids),
            lambda user, text: server.post_message(user_ids[user], text),
            lambda user: [message.text for message in server.sent if message.chat_id == user_ids[user]],
            deduplicates_sends=False,
        )


@contextmanager
def open_slack_client():
    from support.fake_slack import APP_TOKEN, BOT_TOKEN, FakeSlack

    user_ids = [f"UUSER{index}" for index in range(USER_COUNT)]
    channels = [f"DUSER{index}" for index in range(USER_COUNT)]
    with FakeSlack() as server:
        server.channels.update({channel: [] for channel in channels})
        yield MessagingClient(
            _format_config("slack", user_ids, token=BOT_TOKEN, app_token=APP_TOKEN, base_url=server.origin),
            lambda user, text: server.post_message(channels[user], user_ids[user], text),
            lambda user: [post["text"] for post in server.posts if post["channel"] == channels[user]],
            deduplicates_sends=True,
        )


@contextmanager
def open_discord_client():
    from support.fake_discord import BOT_TOKEN, FakeDiscord, get_direct_channel

    user_ids = [str(600_000_000_000_000_000 + index) for index in range(USER_COUNT)]
    channels = [get_direct_channel(user_id) for user_id in user_ids]
    with FakeDiscord() as server:
        server.channels.update({channel: [] for channel in channels})
        yield MessagingClient(
            _format_config("discord", user_ids, token=BOT_TOKEN, base_url=server.origin),
            lambda user, text: server.post_message(channels[user], user_ids[user], text),
            lambda user: [post["content"] for post in server.posts if post["channel_id"] == channels[user]],
            deduplicates_sends=True,
        )


@contextmanager
def open_email_client():
    from support.mail_servers import HOST, PASSWORD, MailServers

    expert_address = "expert@example.org"
    addresses = [f"user{index}@example.org" for index in range(USER_COUNT)]

    def post_message(user, text):
        message = EmailMessage()
        message["From"] = addresses[user]
        message["Message-ID"] = make_msgid(domain="example.org")
        message["References"] = f"<thread{user}@example.org>"
        message.set_content(text)
        servers.deliver_messages(expert_address, bytes(message))

    def list_replies(user):
        messages = [message for recipients, message in servers.sent_messages if recipients == [addresses[user]]]
        return [message.get_body(("plain",)).get_content().strip() for message in messages]

    with MailServers() as servers:
        config = _format_config(
            "email",
            addresses,
            address=expert_address,
            password=PASSWORD,
            imap_url=f"imaps://{HOST}:{servers.imap_ports['tls']}",
            smtp_url=f"smtps://{HOST}:{servers.smtp_ports['tls']}",
            ca_file=str(servers.ca_file),
            poll_seconds=0.05,
        )
        yield MessagingClient(config, post_message, list_replies, deduplicates_sends=False)


CLIENT_FACTORIES = {
    "telegram": open_telegram_client,
    "slack": open_slack_client,
    "discord": open_discord_client,
    "email": open_email_client,
}


def _format_config(service, allowed_users, **settings):
    lines = [f"{name} = {value!r}\n" for name, value in {"allowed_users": allowed_users, **settings}.items()]
    return f"[gateway.{service}]\n{''.join(lines)}"
