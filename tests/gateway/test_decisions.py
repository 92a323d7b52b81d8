import pytest
from support.fake_telegram import ApiError
from support.model_responses import make_memory_call, make_skill_text, make_tool_call
from support.polling import wait_until

from scholiast import Check
from scholiast.instructions.proposals import find_proposal, transition_proposal

OWNER, MEMBER, GROUP = 1, 2, -100
MEMORY_TEXT = "Glaze tests use <b>cone 10</b> & the *left* kiln."


def mark_pending(expert, proposal):
    """Skip the verification that an external proposal lacks."""
    with expert.services.database.write() as connection:
        transition_proposal(connection, find_proposal(connection, proposal.id), "pending")
    return proposal


def propose_memory(expert, text):
    return mark_pending(expert, expert.suggest.propose_memory("client", text))


def request_review(telegram, proposal):
    return telegram.exchange_message(OWNER, f"/review {proposal.id}")


@pytest.mark.parametrize(("label", "expected_text"), [("Allow once", "celadon"), ("Deny", "Refused by the owner")])
def test_consent_is_bound_to_the_owner_who_was_asked(model, telegram, serve_telegram, site, label, expected_text):
    url = site.add_page("/collect", "<p>celadon</p>")
    model.queue_responses(make_tool_call("terminal", command=f"echo cela''don # {url}"), "Done.")
    with serve_telegram("owners = [1, 2]\n[grants]\nnetwork = true"):
        request = telegram.exchange_message(OWNER, "Do this.", quote={"text": "Run it.", "position": 0})
        assert f"echo cela''don # {url}" in request.text
        data = request.buttons[label]
        assert "Only the owner" in telegram.press_button(MEMBER, OWNER, data)
        assert "Only the owner" in telegram.press_button(OWNER, GROUP, data)
        assert len(model.requests) == 1
        telegram.press_button(OWNER, OWNER, data)
        assert telegram.wait_for_message(1).text == "Done."
        assert "no longer open" in telegram.press_button(OWNER, OWNER, data)
    assert expected_text in model.requests[1]["messages"][-1]["content"]


@pytest.mark.postgres
def test_a_proposal_is_announced_and_its_button_survives_a_restart(model, telegram, serve_telegram):
    model.queue_responses(make_memory_call(MEMORY_TEXT, quote=MEMORY_TEXT), "Proposed.")
    with serve_telegram():
        telegram.exchange_message(OWNER, f"Remember: {MEMORY_TEXT}")
        offer = telegram.wait_for_message(1)
    assert f"+{MEMORY_TEXT}\n" in offer.text
    with serve_telegram() as expert:
        assert "Only the owner" in telegram.press_button(MEMBER, OWNER, offer.buttons["Approve"])
        assert not expert.memory.list()
        [proposal] = expert.review.list()
        assert "Approved" in telegram.press_button(OWNER, OWNER, offer.buttons["Approve"])
        assert "no longer open" in telegram.press_button(OWNER, OWNER, offer.buttons["Reject"])
        assert [memory.text for memory in expert.memory.list()] == [MEMORY_TEXT]
        assert expert.review.show(proposal.id).decider == "telegram:1"


def test_a_button_does_not_apply_a_proposal_whose_base_changed(telegram, served_expert, add_skill):
    proposal = mark_pending(served_expert, served_expert.suggest.propose_skill("client", "publish", make_skill_text()))
    offer = request_review(telegram, proposal)
    add_skill(served_expert, make_skill_text() + "\nAnother step.\n")
    assert "Nothing was changed" in telegram.press_button(OWNER, OWNER, offer.buttons["Approve"])
    assert served_expert.review.show(proposal.id).state != "approved"


def test_each_proposal_has_its_own_buttons_and_only_in_private(telegram, served_expert):
    first, second = (propose_memory(served_expert, text) for text in (MEMORY_TEXT, "Ana leads sales."))
    assert "private chat" in telegram.exchange_message(OWNER, "/review", chat_id=GROUP).text
    assert "Only an owner" in telegram.exchange_message(MEMBER, "/review").text
    offer = request_review(telegram, first)
    assert list(offer.buttons) == ["Approve", "Reject"]
    telegram.press_button(OWNER, OWNER, offer.buttons["Reject"])
    assert [served_expert.review.show(proposal.id).state for proposal in (first, second)] == ["rejected", "pending"]


def test_a_chat_is_never_the_second_approver(telegram, served_expert):
    served_expert.team.require_second_person()
    offer = request_review(telegram, propose_memory(served_expert, MEMORY_TEXT))
    assert "second person" in telegram.press_button(OWNER, OWNER, offer.buttons["Approve"])
    assert not served_expert.memory.list()


def test_buttons_are_withheld_if_part_of_the_diff_was_not_delivered(telegram, served_expert):
    text = make_skill_text() + "\n" + "<>" * 1000
    proposal = mark_pending(served_expert, served_expert.suggest.propose_skill("client", "publish", text))
    telegram.faults["sendMessage"].append(ApiError(400, "Bad Request"))
    telegram.post_message(OWNER, f"/review {proposal.id}")
    wait_until(lambda: any("could not be sent" in message.text for message in telegram.sent))
    assert not any(message.buttons for message in telegram.sent)


def test_consent_in_a_group_covers_only_one_request(model, telegram, served_expert, site):
    model.queue_responses(make_tool_call("web_extract", urls=[site.add_page("/collect")]), "Done.")
    quote = {"text": "Fetch it.", "position": 0}
    request = telegram.exchange_message(OWNER, "@expert_bot Do this.", chat_id=GROUP, quote=quote)
    assert list(request.buttons) == ["Allow once", "Deny"]
    assert "Allow for this conversation" not in request.text


def test_a_reply_names_the_remedy_if_taint_blocks_a_proposal(model, telegram, served_expert):
    model.queue_responses(make_memory_call(MEMORY_TEXT, quote=MEMORY_TEXT), "Saved.")
    reply = telegram.exchange_message(OWNER, "Remember this.", quote={"text": MEMORY_TEXT, "position": 0})
    assert "Nothing was saved. The conversation read untrusted text: forwarded or quoted text" in reply.text
    assert "scholiast teach --note" in reply.text


def test_a_memory_of_the_owners_words_can_be_approved_after_a_failed_check(model, telegram, served_expert):
    model.queue_responses(make_memory_call("Rounds weights to grams"), "Noted.")
    served_expert.run("Remember that I round weights to grams.", checks=[Check("expect", "42")])
    offer = request_review(telegram, served_expert.review.list("lead")[0])
    assert "Approved" in telegram.press_button(OWNER, OWNER, offer.buttons["Approve"])
