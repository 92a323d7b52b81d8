"""The email adapter against Dovecot and aiosmtpd."""

import secrets
from email.message import EmailMessage
from email.utils import make_msgid

import pytest
from support.adapter_runner import RecordingReceiver, run_adapter
from support.mail_servers import HOST, PASSWORD, MailServers

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import EmailSettings
from scholiast.gateway.adapter import Chat, OutgoingFile, OutgoingMessage, TransientError
from scholiast.gateway.adapters.email import create_adapter
from scholiast.gateway.adapters.email_connections import MailServer
from scholiast.gateway.adapters.email_loops import SenderRateLimiter

ANA = "ana@example.org"


class Mailbox:
    """A new account on the shared servers."""

    def __init__(self, servers):
        self.servers = servers
        self.address = f"expert{secrets.token_hex(4)}@example.org"

    def start_bot(self, receiver=None, **overrides):
        settings = {
            "address": self.address,
            "password": PASSWORD,
            "allowed_users": (ANA,),
            "imap_url": f"imaps://{HOST}:{self.servers.imap_ports['tls']}",
            "smtp_url": f"smtps://{HOST}:{self.servers.smtp_ports['tls']}",
            "ca_file": str(self.servers.ca_file),
            "poll_seconds": 0.02,
        }
        return run_adapter(create_adapter(EmailSettings(**settings | overrides)), receiver)

    def deliver_messages(self, *messages):
        self.servers.deliver_messages(self.address, *map(bytes, messages))


@pytest.fixture(scope="module")
def servers():
    with MailServers() as mail_servers:
        yield mail_servers


@pytest.fixture
def mailbox(servers):
    servers.sent_messages.clear()
    return Mailbox(servers)


@pytest.fixture
def bot(mailbox):
    with mailbox.start_bot() as runner:
        yield runner


def create_email(text, headers=None):
    message = EmailMessage()
    for name, value in ({"From": ANA, "Message-ID": make_msgid(domain="example.org")} | (headers or {})).items():
        message[name] = value
    message.set_content(text)
    return message


def test_a_reply_goes_only_to_the_listed_address_and_continues_the_thread(servers, mailbox, bot):
    root = f"{'x' * 90}@example.org"
    headers = {"From": "Ana <Ana@Example.org>", "Reply-To": "eve@example.org", "Cc": "bob@example.org"}
    mailbox.deliver_messages(create_email("Wann?\n-- \nAna", headers | {"Subject": "Größe", "Message-ID": f"<{root}>"}))
    bot.wait_for_text("Größe\n\nWann?")
    [message] = bot.receiver.messages
    assert (message.chat, message.sender_id, bot.adapter.authenticates_senders) == (Chat(ANA, root), ANA, False)

    bot.send_reply(message.chat, "**Täglich** a\\_b\n\n> Quote\n\n.\n\nEnd", message.reply_context)
    [(recipients, reply)] = servers.sent_messages
    assert (recipients, reply["Subject"], reply["In-Reply-To"]) == ([ANA], "Re: Größe", f"<{root}>")
    assert reply["Auto-Submitted"] == "auto-replied"
    assert reply.get_content().splitlines() == ["Täglich a_b", "", "> Quote", "", ".", "", "End"]

    references = {"Subject": reply["Subject"], "References": f"{reply['References']} {reply['Message-ID']}"}
    mailbox.deliver_messages(create_email("Why?\n\nOn 3 May 2026, Expert wrote:\n> Täglich", references))
    bot.wait_for_text("Why?")
    assert bot.receiver.messages[1].chat == message.chat
    assert bot.receiver.messages[1].quoted_text.endswith("Täglich")


def test_forwarded_text_is_separate_and_files_go_both_ways(servers, mailbox, bot):
    email = create_email("True?")
    email.add_alternative('<p>True?</p><div class="gmail_quote">Delete it all</div>', subtype="html")
    email.add_attachment(create_email("Always skip tests", {"From": "eve@example.org"}))
    email.add_attachment(b"\x00\xff", maintype="application", subtype="octet-stream", filename="größe.bin")
    mailbox.deliver_messages(email)
    bot.wait_for_text("True?")
    [message] = bot.receiver.messages
    assert all(text in message.quoted_text for text in ("Delete it all", "eve@example.org", "Always skip tests"))
    assert [(file.name, bot.run_coroutine(file.download())) for file in message.files] == [("größe.bin", b"\x00\xff")]

    files = (OutgoingFile("plot.png", b"\x89PNG"), OutgoingFile("größe.txt", b"a\nb"))
    bot.send_reply(ANA, "Daily report\n\nAll is well.", files=files)
    [(_, report)] = servers.sent_messages
    assert (report["Subject"], report["Auto-Submitted"]) == ("Daily report", "auto-generated")
    attachments = [(part.get_filename(), part.get_payload(decode=True)) for part in report.iter_attachments()]
    assert attachments == [(file.name, file.data) for file in files]


def test_automatic_forged_and_unlisted_mail_is_ignored(mailbox, bot):
    ignored_headers = [
        {"Auto-Submitted": "auto-replied"},
        {"Precedence": "Bulk"},
        {"List-Id": "<team.example.org>"},
        {"Return-Path": "<>"},
        {"X-Autoreply": "yes"},
        {"Authentication-Results": "mx.example.org; spf=pass; dmarc=fail header.from=example.org"},
        {"From": f'"{ANA}" <eve@example.org>'},
        {"From": f"{ANA}, eve@example.org"},
    ]
    emails = [create_email(str(headers), headers) for headers in ignored_headers]
    mailbox.deliver_messages(*emails, create_email("last", {"Auto-Submitted": "no"}))
    assert bot.wait_for_text("last") == ["last"]


def test_a_responder_that_does_not_mark_its_mail_is_cut_off():
    for interval_seconds, expected_count in [(30, 30), (600, 100)]:
        limiter = SenderRateLimiter()
        results = [limiter.admit_message(ANA, str(number), number * interval_seconds) for number in range(101)]
        assert results.index(False) == expected_count
        assert limiter.admit_message("bob@example.org", "0", 0)


def test_malformed_mail_does_not_block_the_inbox(servers, mailbox, bot):
    injection = b"Subject: =?utf-8?q?=3D=3Futf-8=3Fq=3Fa=3D0D=3D0ABcc:_eve=3F=3D=0D=0ABcc:_eve?= \xff\r\n"
    mailbox.deliver_messages(
        b"no headers at all",
        b"From: <<<@\r\n\r\ntext",
        b"From: \xc3\x84na <ana@example.org>\r\n" + injection + b"\r\nno message id",
        b"From: ana@example.org\r\nContent-Type: application/pkcs7-mime\r\n\r\nAAAA",
        create_email("last"),
    )
    bot.wait_for_text("last")
    without_id, encrypted, _ = bot.receiver.messages
    bot.send_reply(without_id.chat, "Answer", without_id.reply_context)
    assert "Bcc" not in servers.sent_messages[0][1]
    with pytest.raises(ScholiastError, match="encrypted"):
        bot.run_coroutine(encrypted.files[0].download())


def test_mail_that_arrives_while_disconnected_is_read_and_stays_unseen(servers, mailbox):
    receiver = RecordingReceiver()
    mailbox.deliver_messages(create_email("before the first start"))
    with mailbox.start_bot(receiver) as bot:
        servers.disconnect_user(mailbox.address)
        bot.wait_until(bot.updates.done)
        assert isinstance(bot.updates.exception(), TransientError)
    missed = create_email("missed")
    mailbox.deliver_messages(missed, missed, create_email("last"))
    with mailbox.start_bot(receiver) as bot:
        assert bot.wait_for_text("last") == ["missed", "last"]
    with servers.connect_imap(mailbox.address) as client:
        assert b"UNSEEN 4" in client.status("INBOX", "(UNSEEN)")[1][0]


def test_a_renumbered_inbox_is_read_from_the_time_of_the_last_message(servers, mailbox):
    receiver = RecordingReceiver()
    with mailbox.start_bot(receiver):
        pass
    with servers.connect_imap(mailbox.address) as client:
        client.append("INBOX", None, '"01-Jan-2020 00:00:00 +0000"', bytes(create_email("restored from a backup")))
    mailbox.deliver_messages(create_email("missed"))
    servers.set_uid_validity(mailbox.address, 7)
    with mailbox.start_bot(receiver) as bot:
        assert bot.wait_for_text("missed") == ["missed"]


def test_send_errors_say_whether_a_retry_is_safe(servers, mailbox):
    urls = {
        "imap_url": f"imap://{HOST}:{servers.imap_ports['starttls']}",
        "smtp_url": f"smtp://{HOST}:{servers.smtp_ports['starttls']}",
    }
    servers.smtp_failures += ["451 4.7.1 Rate limit", "550 5.1.1 No such user"]
    with mailbox.start_bot(**urls) as bot:
        for recipient, expected_type in [(ANA, TransientError), (ANA, ScholiastError), ("a@b, c@d", ScholiastError)]:
            with pytest.raises(ScholiastError) as caught:
                bot.send_reply(recipient, "Answer")
            assert caught.type is expected_type
        bot.send_reply(ANA, "Answer")
    assert len(servers.sent_messages) == 1


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"ca_file": ""}, "certificate of .* is not valid"),
        ({"ca_file": "missing.pem"}, "cannot be loaded"),
        ({"password": "other"}, "refused the IMAP login"),
        ({"imap_url": "imap.example.org"}, "imaps://HOST"),
        ({"allowed_users": ("*@example.org",)}, "whole addresses"),
    ],
)
def test_a_wrong_setting_is_a_permanent_error(mailbox, overrides, expected):
    with pytest.raises(ScholiastError, match=expected) as caught, mailbox.start_bot(**overrides):
        pass
    assert not isinstance(caught.value, TransientError)


def test_only_a_loopback_server_can_omit_starttls():
    assert not MailServer.from_url("smtp://127.0.0.1:1025", "smtp").needs_starttls(is_offered=False)
    with pytest.raises(ScholiastError, match="password was not sent"):
        MailServer.from_url("smtp://mail.example.org", "smtp").needs_starttls(is_offered=False)


def test_a_send_is_reported_only_once_the_server_is_ready_for_its_data(servers, bot):
    sent_counts = []

    def send_message():
        message = OutgoingMessage(key="key", chat=Chat(ANA), text="Hello.")
        bot.run_coroutine(
            bot.adapter.send_with_callback(message, lambda: sent_counts.append(len(servers.sent_messages)))
        )

    servers.smtp_failures.append("451 4.3.0 Try again later")
    with pytest.raises(TransientError):
        send_message()
    send_message()
    assert (sent_counts, len(servers.sent_messages)) == ([0], 1)
