"""Reads an exam's questions from YAML, JSON Lines, or CSV as a spreadsheet exports it."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import normalize_line
from scholiast.documents.decoding import decode_text, strip_code_fence
from scholiast.documents.tabular import parse_delimited_rows
from scholiast.text.yaml_loader import load_yaml_documents

# "sealed" is a held-out question, and "drill" is a generated quiz question.
QuestionPurpose = Literal["sealed", "practice", "drill"]

# A parsed item of an exam file, after a description of its position for error messages.
type _LocatedItem = tuple[str, Any]

_MAX_FILE_BYTES = 20 << 20
_FIELD_ALIASES = {
    "question": ("question", "questions", "q", "prompt", "query"),
    "answers": ("answer", "answers", "a", "expected", "expectedanswer", "expectedanswers", "correctanswer"),
    "topic": ("topic", "subject", "category", "section"),
    "purpose": ("set", "purpose", "kind", "type", "split"),
    "answerable": ("answerable",),
    "sealed": ("sealed",),
    "practice": ("practice",),
}
_FIELDS_BY_ALIAS = {alias: field for field, aliases in _FIELD_ALIASES.items() for alias in aliases}
_PURPOSES_BY_NAME: dict[str, QuestionPurpose] = {
    "sealed": "sealed",
    "practice": "practice",
    "practise": "practice",
    "drill": "drill",
}
_TRUE_VALUES = ("true", "yes", "y", "1", "x")
_FALSE_VALUES = ("false", "no", "n", "0")
_UNANSWERABLE_VALUES = ("unknown", "unanswerable")
_NON_WHITESPACE_PATTERN = re.compile(r"\S")


@dataclass(frozen=True)
class ExamQuestion:
    """A question with its expected answers."""

    question: str
    answers: tuple[str, ...]  # any one is correct; if empty, the correct response is to abstain
    topic: str = ""
    purpose: QuestionPurpose = "sealed"


def compute_question_key(question: str) -> str:
    """Return a hash of the words of `question` that ignores case and punctuation."""
    words = re.findall(r"\w+", question.casefold())
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()


def read_questions(path: Path, default_purpose: QuestionPurpose) -> list[ExamQuestion]:
    """Read the exam file at `path`. Questions that do not state a purpose get `default_purpose`."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise ScholiastError(f"{path} is over the limit of {_MAX_FILE_BYTES >> 20} MiB.")
    parse_items = _PARSERS_BY_SUFFIX.get(path.suffix.lower())
    if parse_items is None:
        raise ScholiastError(f"{path}: an exam is a .yaml, .jsonl or .csv file.")
    try:
        text = strip_code_fence(decode_text(path.read_bytes()))
        questions = [_create_question(position, item, default_purpose) for position, item in parse_items(text)]
    except RecursionError:
        raise ScholiastError(f"{path} is nested too deeply.") from None
    except ScholiastError as error:
        raise ScholiastError(f"{path}: {str(error).rstrip('.')}.") from None
    if not questions:
        raise ScholiastError(f"{path} contains no questions.")
    return questions


def _parse_yaml(text: str) -> Iterator[_LocatedItem]:
    """All scalars are loaded as strings, so that answers such as `no` and `1.10` keep their spelling."""
    try:
        documents = load_yaml_documents(text)
    except yaml.YAMLError as error:
        problem_mark = getattr(error, "problem_mark", None)
        line_index = problem_mark.line if problem_mark else 0
        nearby_lines = text.split("\n")[max(line_index - 1, 0) : line_index + 1]
        if re.search("[\t\xa0]", "".join(nearby_lines)):
            hint = "Use plain spaces, not tabs or no-break spaces"
        else:
            hint = "Quote text that has a colon"
        raise ScholiastError(f"line {line_index + 1} is not YAML. {hint}") from None
    items = [item for document in documents if document for item in _unwrap_items(document)]
    for number, item in enumerate(items, 1):
        yield f"question {number}", item


def _parse_json(text: str) -> Iterator[_LocatedItem]:
    """Parse a sequence of JSON values, which covers both JSON and JSON Lines. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    line_number = 1
    previous_start = 0
    previous_end = 0
    while match := _NON_WHITESPACE_PATTERN.search(text, previous_end):
        try:
            value, previous_end = decoder.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            raise ScholiastError(f"line {error.lineno} is not JSON ({error.msg})") from None
        line_number += text.count("\n", previous_start, match.start())
        previous_start = match.start()
        items = _unwrap_items(value)
        for number, item in enumerate(items, 1):
            position = f"question {number}" if len(items) > 1 else f"line {line_number}"
            yield position, item


def _parse_table(text: str) -> Iterator[_LocatedItem]:
    rows = parse_delimited_rows(text)
    header_index = next((index for index, row in enumerate(rows) if _is_header_row(row)), None)
    if header_index is None:
        raise ScholiastError("no row names the columns `question` and `answer`")
    header = rows[header_index]
    for row in rows[header_index + 1 :]:
        first_cell = next(cell for cell in row if cell)
        position = f"the row of {first_cell[:60]!r}"
        if any(row[len(header) :]):
            raise ScholiastError(f"{position} has more cells than the header. Quote text that has the separator")
        yield position, dict(zip(header, row, strict=False))


_PARSERS_BY_SUFFIX: dict[str, Callable[[str], Iterator[_LocatedItem]]] = {
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
    ".json": _parse_json,
    ".jsonl": _parse_json,
    ".ndjson": _parse_json,
    ".csv": _parse_table,
    ".tsv": _parse_table,
    ".txt": _parse_table,
}


def _is_header_row(row: list[str]) -> bool:
    return {"question", "answers"}.issubset(map(_resolve_field, row))


def _unwrap_items(value: Any) -> list[Any]:
    """Return the items of `value`, which is a list, a mapping with a list under "questions", or a single item."""
    if isinstance(value, dict):
        nested_value = next((item for key, item in value.items() if key.lower() == "questions"), None)
        if isinstance(nested_value, list):
            return nested_value
    return value if isinstance(value, list) else [value]


def _resolve_field(column_name: str) -> str | None:
    return _FIELDS_BY_ALIAS.get(re.sub(r"[^a-z]", "", column_name.lower()))


def _create_question(position: str, item: Any, default_purpose: QuestionPurpose) -> ExamQuestion:
    fields = {_resolve_field(str(key)): value for key, value in item.items()} if isinstance(item, dict) else {}
    lowercase_fields = {field: str(value).strip().lower() for field, value in fields.items()}
    text = fields.get("question")
    if not isinstance(text, str) or not normalize_line(text):
        raise ScholiastError(f"{position} has no question")
    answers = _parse_answers(fields.get("answers"))
    is_unanswerable = (
        fields.get("answers") == []
        or lowercase_fields.get("answerable") in _FALSE_VALUES
        or lowercase_fields.get("answers") in _UNANSWERABLE_VALUES
    )
    if not answers and not is_unanswerable:
        raise ScholiastError(f"{position} has no answer. Write `unknown` if the right answer is to decline")
    return ExamQuestion(
        question=normalize_line(text),
        answers=() if is_unanswerable else answers,
        topic=normalize_line(str(fields.get("topic") or "")),
        purpose=_parse_purpose(lowercase_fields) or default_purpose,
    )


def _parse_answers(value: Any) -> tuple[str, ...]:
    """`value` is a list, or one string with " | " between the alternatives."""
    if value is None:
        return ()
    alternatives = value if isinstance(value, list) else normalize_line(str(value)).split(" | ")
    answers = (normalize_line(str(alternative)) for alternative in alternatives)
    return tuple(answer for answer in answers if answer)


def _parse_purpose(fields: dict[str | None, str]) -> QuestionPurpose | None:
    if purpose := _PURPOSES_BY_NAME.get(fields.get("purpose", "")):
        return purpose
    if fields.get("sealed") in _TRUE_VALUES or fields.get("practice") in _FALSE_VALUES:
        return "sealed"
    if fields.get("sealed") in _FALSE_VALUES or fields.get("practice") in _TRUE_VALUES:
        return "practice"
    return None
