import pytest
from support.model_responses import default_model_response, make_memory_call
from support.web_server import ApiClient, start_web_server

from scholiast import Expert, ScholiastError

pytestmark = [pytest.mark.slow, pytest.mark.postgres]


@pytest.fixture
def set_actor(monkeypatch):
    return lambda name: monkeypatch.setenv("SCHOLIAST_PERSON", name)


def test_under_two_person_approval_no_one_activates_their_own_change(model, expert, set_actor, write_config):
    set_actor("First")
    existing_memory = expert.memory.add("The kiln is Bertha")
    expert.team.require_second_person()
    write_config("[memory]\nwrite_approval = false\n")
    for apply_change in (
        lambda: expert.memory.add("Pots dry slowly"),
        lambda: expert.memory.remove(existing_memory.id),
        expert.journey.undo,
    ):
        with pytest.raises(ScholiastError, match="second person"):
            apply_change()
    model.default = default_model_response
    model.queue_responses(make_memory_call("Drinks only oolong"), "Noted.")
    with Expert.open() as auto_approving_expert:
        auto_approving_expert.run("I drink only oolong.")
    set_actor(" first ")
    for proposal in expert.review.list():
        with pytest.raises(ScholiastError, match="someone else"):
            expert.review.approve(proposal.id)
    assert len(expert.review.list()) == 3
    assert [memory.id for memory in expert.memory.list()] == [existing_memory.id]

    set_actor("Second")
    with expert.converse(resume=expert.conversations.get_latest_id()) as conversation:
        model.queue_responses(make_memory_call("Brews oolong for two minutes"), "Noted.")
        conversation.run("Thanks. That is oolong, brewed for two minutes.")
    ids_by_text = {proposal.summary.split('"')[1]: proposal.id for proposal in expert.review.list()}
    set_actor("First")
    with pytest.raises(ScholiastError, match="someone else"):
        expert.review.approve(ids_by_text["Brews oolong for two minutes"])

    set_actor("Third")
    assert expert.review.approve(ids_by_text["Drinks only oolong"])[0].approver == "Third"
    with pytest.raises(ScholiastError, match="second person") as error_info:
        expert.review.approve(ids_by_text["Pots dry slowly"], {"memory": "Pots dry fast"})
    edited_id = str(error_info.value).rstrip(".").split()[-1]
    with pytest.raises(ScholiastError, match="someone else"):
        expert.review.approve(edited_id)
    expert.review.reject(edited_id)
    [rejected] = expert.review.list("rejected")
    assert rejected.proposer == rejected.decider == "Third"


def test_member_tokens_have_roles_and_decisions_record_the_member(model, expert, run_cli, write_config):
    write_config("[memory]\nwrite_approval = false\n")
    tokens = [
        run_cli("team", "add", f"The {role}", "--role", role).stdout.strip()
        for role in ("reader", "proposer", "approver")
    ]
    with start_web_server() as owner:
        reader, proposer, approver = (ApiClient(f"{owner.origin}/?token={token}") for token in tokens)
        for path, methods in owner.get_json("openapi.json")["paths"].items():
            if "post" in methods and path not in ("/api/ask", "/api/verify", "/api/questions", "/api/questions/clear"):
                assert reader.post(path.replace("{id}", "0" * 10), json={}).status_code == 403, path
        assert reader.post_json("ask", question="Why?", quotes=True)["status"] == "unknown"
        [proposal] = proposer.post_json("proposals", note="Pots dry slowly")["lessons"]
        assert proposal["state"] == "pending"
        assert proposal["proposer"] == "The proposer"
        review_page = reader.get("/review").text.split('id="edit"')[0]
        assert "Accept" not in review_page
        assert "Approve" not in review_page
        proposer.post_json(f"proposals/{proposal['id']}/approve", 403)
        assert "another name" not in proposer.post("/api/uploads?name=a.txt", content="Clay.").text
        assert "another name" in proposer.post("/api/uploads?name=a.txt", content="Mud.").text
        proposer.post_json("turns", 403, message="Hi.")
        approver.post_json("study", 403, source=".")
        assert approver.post_json(f"proposals/{proposal['id']}/approve")[0]["approver"] == "The approver"
        run_cli("team", "remove", "the approver")
        assert approver.get("/api/jobs").status_code == 401
