import json

import pytest

from scholiast import ScholiastError

pytestmark = pytest.mark.slow

DOCUMENTS = {
    "kiln.md": "# Kiln\n\nThe kiln reaches 1,222 degrees in a glaze firing.\n\nThe studio opened in Bergen in 1998."
}
EXAM_YAML = """
- {question: "How many degrees does the kiln reach?", answer: 1222, topic: firing}
- {question: "Which clay suits raku?", answer: [grogged stoneware], topic: clay}
- {question: "Who won the chess olympiad?", answer: unknown, topic: clay}
"""


@pytest.fixture
def exam_path(tmp_path):
    path = tmp_path / "exam.yaml"
    path.write_text(EXAM_YAML)
    return path


def list_practice_gaps(expert):
    return [gap.text for gap in expert.plan.show().gaps if gap.kind == "practice"]


def test_exam_command_reports_progress_and_enforces_a_minimum_score(run_cli, write_files, exam_path):
    run_cli("study", write_files(DOCUMENTS))
    report = run_cli("exam", exam_path, "--min", "0.9", "--json", status=1).json
    assert report["topics"]["firing"]["score"] == 1
    assert report["topics"]["clay"]["score"] == 0.5
    assert report["right_refusals"] == 1
    assert report["citation_accuracy"] == 1
    assert report["cost"] == 0
    assert report["sets"]["sealed"]["model_alone"] is None
    run_cli("study", write_files({"raku.md": "# Raku\n\nThe clay that suits raku is grogged stoneware."}))
    assert "67% to 100%" in run_cli("exam", exam_path, "--min", "90").stdout
    assert list(run_cli("exam", "drill", "--json").json["sets"]) == ["drill"]


@pytest.mark.postgres
def test_held_out_questions_never_reach_the_index_the_plan_or_the_model(model, expert, write_files):
    directory = write_files({**DOCUMENTS, "exam.yaml": EXAM_YAML})
    expert.study(directory)
    expert.ask("Who won the chess olympiad?", quotes=True)
    assert expert.exam.run_exam(directory / "exam.yaml", quotes=True).topics["clay"].score == 0.5
    assert [skipped.reason for skipped in expert.study(directory).skipped] == ["exam"]
    expert.ask("which clay suits RAKU", quotes=True)
    with pytest.raises(ScholiastError, match="held-out"):
        expert.plan.add("Which clay suits raku?")
    model.default = json.dumps({"topics": ["glazes"]})
    research_report = expert.pursue("pottery", directory)
    output = str([research_report, expert.plan.show(), expert.search("raku olympiad"), model.requests])
    assert "glazes" in output
    assert "raku" not in output.lower()
    assert "olympiad" not in output


@pytest.mark.postgres
def test_failed_practice_question_is_a_gap_until_it_passes(expert, write_files, exam_path):
    expert.study(write_files(DOCUMENTS))
    expert.exam.run_exam(exam_path, practice=True)
    assert list_practice_gaps(expert) == ["Which clay suits raku?"]
    expert.study(write_files({"raku.md": "The clay that suits raku is grogged stoneware."}))
    expert.exam.run_exam(exam_path, practice=True)
    assert list_practice_gaps(expert) == []


def test_closed_book_baseline_and_model_grade_are_reported_separately(model, expert, write_files, exam_path):
    exam_path.write_text("- question: Where did the studio open?\n  answer: Norway")
    expert.study(write_files(DOCUMENTS))
    model.queue_responses("The studio opened in Bergen. [1]", "UNKNOWN", '{"right": true}')
    report = expert.exam.run_exam(exam_path, model_grades=True)
    assert report.score == 0
    assert report.sets["sealed"].model_alone == 0
    assert report.sets["sealed"].model_graded == 1
    assert report.tokens > 0


def test_generated_question_is_kept_only_if_its_passage_contains_the_answer(model, expert, write_files):
    expert.study(write_files(DOCUMENTS))
    questions = [{"passage": 1, "question": "Where did it open?", "answer": answer} for answer in ("Bergen", "Oslo")]
    model.queue_responses(json.dumps({"questions": questions}))
    assert [(question.answers, question.purpose) for question in expert.exam.write(5)] == [(("Bergen",), "drill")]


def test_failed_held_out_question_prints_how_to_guide_research(run_cli, write_files, exam_path):
    run_cli("study", write_files(DOCUMENTS))
    assert "other questions with --practice" in run_cli("exam", exam_path).stderr
    assert "plan add" in run_cli("exam", exam_path, "--practice", status=1).stderr
