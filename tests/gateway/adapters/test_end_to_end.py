"""The gateway with Slack, Discord and email together, and a scripted model."""

import json

from support import fake_discord, fake_slack
from support.gateway import run_gateway
from support.mail_servers import HOST, PASSWORD, MailServers
from support.model_responses import get_system_prompt, make_memory_call
from support.polling import wait_until

from scholiast import Expert

DISCORD_USER = "100000000000000001"
DISCORD_CHANNEL = fake_discord.get_direct_channel(DISCORD_USER)
ADDRESS = "expert@example.org"
MEMORY_TEXTS = ["Glaze tests use cone 10.", "Ana leads sales."]


def format_config(slack, discord, mail):
    return f"""
        [learning]
        reflect = false

        [gateway.slack]
        base_url = "{slack.origin}"
        token = "{fake_slack.BOT_TOKEN}"
        app_token = "{fake_slack.APP_TOKEN}"
        allowed_users = ["UANA"]

        [gateway.discord]
        base_url = "{discord.origin}"
        token = "{fake_discord.BOT_TOKEN}"
        allowed_users = [{DISCORD_USER}]

        [gateway.email]
        address = "{ADDRESS}"
        password = "{PASSWORD}"
        imap_url = "imaps://{HOST}:{mail.imap_ports["tls"]}"
        smtp_url = "smtps://{HOST}:{mail.smtp_ports["tls"]}"
        ca_file = "{mail.ca_file}"
        poll_seconds = 0.05
        allowed_users = ["ana@example.org"]
    """


def wait_for_post(server, *texts):
    """Return the first message of the bot on `server` that contains all of `texts`."""

    def find_post():
        return next((post for post in server.posts if all(text in json.dumps(post) for text in texts)), None)

    wait_until(find_post)
    return find_post()


def test_owners_approve_by_button_and_a_restart_answers_each_message_once(model, write_config, caplog):
    caplog.set_level("INFO", "scholiast.gateway")
    model.default = "Answered"
    with fake_slack.FakeSlack() as slack, fake_discord.FakeDiscord() as discord, MailServers() as mail:
        write_config(format_config(slack, discord, mail))
        owner_chats = [(slack, "DANA", "UANA"), (discord, DISCORD_CHANNEL, DISCORD_USER)]
        with Expert.open() as expert, run_gateway(expert):
            wait_until(lambda: caplog.text.count("Connected to") == 3)
            for (server, chat_id, user), text in zip(owner_chats, MEMORY_TEXTS, strict=True):
                model.queue_responses(make_memory_call(text, quote=text), "Proposed")
                server.post_message(chat_id, user, f"Remember: {text}")
                server.click_button(wait_for_post(server, text, "Approve"), "Approve", user)
                wait_until(lambda text=text: text in [memory.text for memory in expert.memory.list()])
        model.requests.clear()

        for server, chat_id, user in owner_chats:
            server.post_message(chat_id, user, "Sent while the gateway was down")
        mail.deliver_messages(ADDRESS, b"From: ana@example.org\r\nSubject: By email\r\n\r\nWhich cone?\r\n")
        with Expert.open() as expert, run_gateway(expert):
            wait_until(lambda: mail.sent_messages)
            wait_for_post(slack, "Answered")
            wait_for_post(discord, "Answered")

    assert len(model.requests) == 3
    [email_request] = [request for request in model.requests if "By email" in json.dumps(request["messages"][-1])]
    assert MEMORY_TEXTS[0] not in get_system_prompt(email_request)
    assert "terminal" not in [tool["function"]["name"] for tool in email_request["tools"]]
    assert mail.sent_messages[0][1].get_content().strip() == "Answered"
