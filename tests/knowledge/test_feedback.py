import json

import anyio
import pytest
from click.testing import CliRunner
from mcp import Client
from support.web_server import start_web_server

from scholiast import ScholiastError
from scholiast.cli.main import scholiast as root_command
from scholiast.core.identity import Person, act_as
from scholiast.mcp.server import create_mcp_server

pytestmark = pytest.mark.slow

GIFTS = "Record any present worth over 40 euros in the register, and hand it to the office."
DOCUMENTS = {
    "conduct.md": f"# Conduct\n\n## Register\n\n{GIFTS}\n\n## Salary\n\nSalaries are transferred on the 25th.\n",
    "kiln.md": "# Kiln\n\n## Bisque\n\nThe bisque firing takes 8 hours.\n\n## Cooling\n\nThe door stays shut.\n",
}
MISSED_QUESTION = "a vendor sent me a bottle of whisky, what should I do"
ANSWERED_QUESTION = "How long does the bisque firing take?"


@pytest.fixture
def studied_expert(expert, write_files):
    expert.study(write_files(DOCUMENTS))
    return expert


def list_quotes(answer):
    return [citation.quote for citation in answer.citations]


@pytest.mark.postgres
def test_given_passage_answers_the_question_and_its_paraphrase_until_it_is_undone(studied_expert):
    expert = studied_expert
    assert expert.ask(MISSED_QUESTION).status == "unknown"
    assert [gap.text for gap in expert.plan.show().gaps] == [MISSED_QUESTION]
    entry = expert.feedback.give_passage(quote="PRESENT worth over")
    assert expert.plan.show().gaps == ()
    for question in (MISSED_QUESTION, "What do I do when a supplier gives me a bottle of whisky?"):
        answer = expert.ask(question)
        assert list_quotes(answer) == [GIFTS]
        assert [notice.id for notice in answer.feedback] == [entry.id]
        assert answer.feedback[0].remark in answer.text
    assert expert.search(MISSED_QUESTION, limit=1)[0].feedback == "right"
    assert not expert.ask(ANSWERED_QUESTION).feedback
    assert [event.state for event in expert.feedback.undo(entry.id[:6]).history] == ["active", "undone"]
    assert expert.ask(MISSED_QUESTION).status == "unknown"


def test_feedback_does_not_reach_a_similar_question_with_another_answer(studied_expert):
    different_questions = {
        "What is the default of work_mem?": ["What is the default of temp_buffers?"],
        "How do I upgrade to version 14?": ["How do I upgrade to version 15?"],
        "How do I turn on archiving?": ["How do I turn off archiving?"],
        "How do I turn a standby into a primary?": ["How do I turn a primary into a standby?"],
        "What does branch -d do?": ["What does branch -D do?"],
        "When is the party?": ["Where is the party?"],
        "What is the hotel limit in Paris?": ["What is the hotel limit in Rome?", "What is the meal limit in Paris?"],
        "How many connections are allowed?": ["How many replication connections are allowed?"],
    }
    for question in different_questions:
        studied_expert.feedback.give_passage(question, quote=GIFTS)
    questions = [question for group in different_questions.values() for question in group]
    assert [question for question in questions if studied_expert.ask(question).feedback] == []


def test_wrong_answer_is_not_repeated_and_later_feedback_overrides_it(studied_expert):
    expert = studied_expert
    quotes = list_quotes(expert.ask(ANSWERED_QUESTION))
    entry = expert.feedback.mark_wrong(ANSWERED_QUESTION.lower())
    assert [gap.text for gap in expert.plan.show().gaps] == [ANSWERED_QUESTION]
    answer = expert.ask(ANSWERED_QUESTION)
    assert (answer.status, answer.feedback[0].id) == ("unknown", entry.id)
    assert expert.search(ANSWERED_QUESTION)[-1].feedback == "wrong"
    expert.feedback.give_passage(source="kiln.md", section="Bisque")
    assert list_quotes(expert.ask(ANSWERED_QUESTION)) == quotes


def test_feedback_survives_a_new_ingestion_only_while_its_text_exists(studied_expert, write_files, directory):
    expert = studied_expert
    entry = expert.feedback.give_passage("payday", quote="transferred on")
    edited_text = DOCUMENTS["conduct.md"].replace("## Register", "Be kind.\n\n## Register")
    expert.study(write_files({"conduct.md": edited_text}))
    (directory / "conduct.md").rename(directory / "rules.md")
    expert.study(directory)
    [citation] = expert.ask("payday").citations
    assert citation.source.endswith("rules.md")
    assert expert.read_section(citation.source).text[citation.start : citation.end] == citation.quote
    expert.study(write_files({"rules.md": edited_text.replace("25th", "28th")}))
    answer = expert.ask("payday")
    assert answer.status == "unknown"
    assert "was not applied" in answer.text
    assert not expert.feedback.show(entry.id).confirmed[0].is_current


def test_passage_for_one_part_leaves_the_other_part_declined(studied_expert):
    studied_expert.feedback.give_passage("When is payday?", quote="25th")
    answer = studied_expert.ask("When is payday and who founded Zanzibar?")
    assert (len(answer.citations), answer.unanswered_parts) == (1, ("who founded Zanzibar?",))


def test_chat_model_gets_the_given_passage_and_not_the_rejected_one(model, studied_expert):
    expert = studied_expert
    expert.ask(ANSWERED_QUESTION, quotes=True)
    expert.feedback.give_passage(quote="door stays shut")
    model.queue_responses("UNKNOWN")
    assert list_quotes(expert.ask(ANSWERED_QUESTION)) == ["The door stays shut."]
    prompt = model.requests[0]["messages"][-1]["content"]
    assert "confirmed that [1]" in prompt
    assert "8 hours" not in prompt


def test_held_out_exam_ignores_feedback_on_its_own_questions(studied_expert, tmp_path):
    studied_expert.feedback.give_passage("payday", quote="25th")
    (tmp_path / "exam.jsonl").write_text(json.dumps({"question": "payday", "answer": "25th"}))
    assert studied_expert.exam.run_exam(tmp_path / "exam.jsonl").score == 0


def test_feedback_of_a_member_or_an_mcp_client_waits_for_the_owner(studied_expert):
    expert = studied_expert

    async def call_feedback_tool():
        async with Client(create_mcp_server(expert)) as client:
            result = await client.call_tool("feedback", {"question": "payday", "kind": "passage", "quote": "25th"})
            return result.structured_content

    entry_id = anyio.run(call_feedback_tool)["id"]
    with act_as(Person("Maren", "approver")):
        expert.feedback.give_passage("payday", quote=GIFTS)
        with pytest.raises(ScholiastError, match="Only the owner"):
            expert.feedback.approve(entry_id)
    assert len(expert.feedback.list("pending")) == 2
    assert expert.ask("payday").status == "unknown"
    expert.feedback.approve(entry_id)
    assert list_quotes(expert.ask("payday")) == ["Salaries are transferred on the 25th."]


@pytest.mark.postgres
def test_purge_erases_an_entry_and_the_feedback_on_a_source(studied_expert):
    expert = studied_expert
    expert.ask(MISSED_QUESTION)
    first_entry = expert.feedback.give_passage(quote=GIFTS)
    expert.feedback.give_passage("payday", quote="25th")
    kept_entry = expert.feedback.give_passage("lid", quote="door stays shut")
    expert.purge("feedback", first_entry.id)
    assert "whisky" not in str([expert.feedback.list(), expert.plan.show(revise=False)])
    expert.purge("source", "conduct.md")
    assert expert.feedback.list() == [kept_entry]


def test_invalid_feedback_is_refused_and_stores_nothing(studied_expert):
    expert = studied_expert
    feedback = expert.feedback
    with pytest.raises(ScholiastError, match="No question has been asked"):
        feedback.mark_wrong()
    expert.ask("payday")
    expert.ask(ANSWERED_QUESTION)
    for message, call in [
        ("quoted nothing", lambda: feedback.mark_right("payday")),
        ("has not been asked", lambda: feedback.mark_wrong("other")),
        ("from 1 to 1", lambda: feedback.mark_wrong(citation=2)),
        ("question is empty", lambda: feedback.give_passage(" ", quote="25th")),
        ("Identify the passage", lambda: feedback.give_passage()),
        ("not in any studied source", lambda: feedback.give_passage(quote="paid weekly")),
        ("not in that source", lambda: feedback.give_passage(quote="(*", source="kiln.md")),
        ("occurs in 2 passages", lambda: feedback.give_passage(quote="The", source="kiln.md")),
        ("No feedback has the id", lambda: feedback.undo("%")),
    ]:
        with pytest.raises(ScholiastError, match=message):
            call()
    assert feedback.list() == []


def test_command_line_and_json_api_share_the_log(studied_expert):
    def run_command(*arguments):
        result = CliRunner().invoke(root_command, arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    run_command("ask", ANSWERED_QUESTION)
    assert "8 hours" in run_command("feedback", "right")
    assert "marked this answer right" in run_command("ask", ANSWERED_QUESTION)
    with start_web_server() as api:
        entry = api.post_json("feedback/passage", question="payday", quote="25th")
        api.post_json("feedback/wrong", status=404, question="other")
        assert api.post_json(f"feedback/{entry['id']}/undo")["state"] == "undone"
    assert [each["state"] for each in json.loads(run_command("feedback", "--json"))] == ["undone", "active"]
