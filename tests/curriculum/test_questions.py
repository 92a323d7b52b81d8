import pytest

from scholiast import ScholiastError
from scholiast.curriculum.questions import ExamQuestion, read_questions

EXPECTED_QUESTIONS = [ExamQuestion("Is it, then?", ("no", "1.10"), "a"), ExamQuestion("Who?", (), "")]


@pytest.mark.parametrize(
    ("file_name", "data"),
    [
        (
            "a.yaml",
            b"questions:\n- Question: Is it, then?\n  answers: [no, 1.10]\n  topic: a\n- q: Who?\n  answers: []\n",
        ),
        (
            "a.jsonl",
            b'{"question": "Is it, then?", "answers": ["no", 1.10], "topic": "a"}\r\n'
            b'\r\n{"question": "Who?", "answerable": false}',
        ),
        (
            "a.CSV",
            b"\xef\xbb\xbfMy exam,,\r\n,,\r\nQuestion,Expected Answer,Topic\r\n"
            b'"Is it, then?",no | 1.10,a\r\n\r\nWho?,Unknown,\r\n',
        ),
        ("a.csv", b"topic;question;answer\na;Is it, then?;no | 1.10\n;Who?;unknown"),
        ("a.csv", '```csv\nquestion,answer,topic\n"Is\xa0it, then?",no\xa0|\xa01.10,a\nWho?,unknown,\n```\n'),
        ("a.txt", "question\tanswer\ttopic\r\nIs it, then?\tno | 1.10\ta\r\nWho?\tunknown\t".encode("utf-16")),
    ],
)
def test_all_file_formats_give_the_same_questions(write_files, file_name, data):
    assert read_questions(write_files({file_name: data}) / file_name, "sealed") == EXPECTED_QUESTIONS


@pytest.mark.parametrize(
    ("file_name", "text", "expected_error"),
    [
        ("a.csv", "question,answer\nWhy?,", "no answer"),
        ("a.csv", "question,answer\nWhy, then?,so", "more cells"),
        ("a.csv", "x,y\n1,2", "columns"),
        ("a.jsonl", '{"question": "Why?", "answer": "so"}\n{"question"', "line 2"),
        ("a.jsonl", '{"question": "Why?", "answer": "so"}\n\n{"answer": "so"}', "line 3 has no question"),
        ("a.yaml", "- question: Why?\n\tanswer: so", "line 2 .* not tabs"),
        ("a.yaml", "- question:\xa0Why?\n  answer: so", "no-break spaces"),
        ("a.yaml", "", "no questions"),
    ],
)
def test_invalid_exam_file_error_names_the_cause(write_files, file_name, text, expected_error):
    with pytest.raises(ScholiastError, match=expected_error):
        read_questions(write_files({file_name: text}) / file_name, "sealed")
