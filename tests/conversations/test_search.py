import math
from datetime import date, datetime, timedelta

import pytest
from support.fake_model_server import FakeReply, FakeToolCall

pytestmark = pytest.mark.slow


def make_conversation(conversation_id, text, time=None, role="user"):
    return {"id": conversation_id, "messages": [{"role": role, "content": text, "time": time}]}


@pytest.mark.postgres
def test_semantic_match_has_its_imported_ids_and_adjacent_messages(expert, import_lines, trip_conversation):
    report = import_lines(trip_conversation, make_conversation("other", "The invoice is overdue."))
    assert report.embedded == 4
    hit = expert.recall("climbing a mountain")[0]
    assert (hit.conversation, hit.message, hit.speaker, hit.trust) == ("trip", "m2", "Bo", "untrusted")
    assert hit.time == datetime(2023, 5, 8, 13, 57).astimezone()
    assert [message.message for message in (*hit.before, *hit.after)] == ["m1", "m3"]


@pytest.mark.postgres
def test_messages_are_ranked_and_filtered_by_date(expert, import_lines):
    yesterday = date.today() - timedelta(days=1)
    import_lines(
        make_conversation("a", "The server went down.", "2022-03-09"),
        make_conversation("b", "The server went down.", f"{yesterday}T12:00"),
        make_conversation("c", "The server went down.", "2021-07-01"),
    )
    assert expert.recall("outage yesterday")[0].conversation == "b"
    assert expert.recall("the outage in March 2022")[0].conversation == "a"
    assert expert.recall("outage on 1 July 2021")[0].conversation == "c"
    assert [hit.conversation for hit in expert.recall("server", since="2022", until="2022-03-09")] == ["a"]
    assert expert.recall("server", until="2020-01") == []


def test_user_message_outranks_repetitive_job_output(expert, import_lines):
    job_conversations = []
    for number in range(300):
        text = f"Billing job {number}: moved {number} billing rows; billing database ok."
        job_conversations.append(make_conversation(f"job{number}", text, role="assistant"))
    user_conversation = make_conversation("person", "We moved billing to Postgres")
    import_lines(*job_conversations[:150], user_conversation, *job_conversations[150:])
    assert expert.recall("which database did billing move to")[0].conversation == "person"
    assert expert.recall("billing job 212")[0].conversation == "job212"


def test_new_message_is_searchable_immediately_and_search_results_are_not_indexed(model, expert):
    search_reply = FakeReply(calls=[FakeToolCall("session_search", {"query": "zeppelin"})])
    model.queue_responses("Noted.", search_reply, "Found.")
    expert.run("The zeppelin leaves on Friday.")
    expert.run("When does it leave?")
    assert "leaves on Friday" in model.requests[-1]["messages"][-1]["content"]
    assert [hit.role for hit in expert.recall("zeppelin") if "zeppelin" in hit.text] == ["user"]


@pytest.mark.parametrize("rerank", [True, False])
def test_ranking_uses_adjacent_messages_and_keeps_exact_matches_first(expert, import_lines, rerank):
    turns = [
        ("Ana", "Good morning."),
        ("Bo", "Morning. Which instrument did you learn as a child?"),
        ("Ana", "The oboe, for six years."),
        ("Bo", "The deploy failed with ERR_4471."),
        ("Ana", "I am going to lunch, and after that I have a long meeting with the accountants about the budget."),
    ]
    messages = [
        {"id": f"m{index}", "role": "user", "name": name, "content": text} for index, (name, text) in enumerate(turns)
    ]
    import_lines({"id": "chat", "messages": messages}, make_conversation("other", "The invoice is overdue."))
    assert expert.recall("Which instrument did Ana learn?", rerank=rerank)[0].message == "m2"
    assert expert.recall("ERR_4471", rerank=rerank)[0].message == "m3"
    assert expert.recall("invoice", limit=1, rerank=rerank)[0].conversation == "other"
    assert expert.recall("", rerank=rerank) == []
    assert all(math.isfinite(hit.score) for hit in expert.recall("?!", rerank=rerank))
