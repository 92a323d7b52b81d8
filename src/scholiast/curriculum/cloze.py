"""Cloze questions: a sentence of a source, without the default, limit, amount, term or command that it states."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Row

from scholiast.curriculum.grading import contains_expected_answer
from scholiast.curriculum.passage_text import list_prose_sentences, list_topic_headings
from scholiast.entailment.values import Value, extract_values
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.text.tokenization import extract_query_terms, stem_words

ClozeKind = Literal["default", "limit", "definition", "step", "amount"]

_BLANK = "____"
_MIN_SENTENCE_WORDS = 4
_MAX_SENTENCE_WORDS = 41
_MAX_STEP_CHARACTERS = 160
# These patterns find the wording of each kind of statement. A sentence that they miss is only not asked about.
_DEFAULT_PATTERN = re.compile(r"(?<![\w-])default(?:s to| (?:\w+ ){0,2}is) (?:typically |normally )?")
_DEFAULT_WORD_PATTERN = re.compile(r"[\w-]+(?=\.$| \(|,)")
_LIMIT_PATTERN = re.compile(r"\b(?:(?:[Mm]ax|[Mm]in)imum\b[^.,]*|limit(?:ed to| is| of)|within) $")
_LIMIT_BOUNDS = ("at_most", "at_least")
_DEFINITION_PATTERN = re.compile(r"(?:An? |The )?([\w-]+(?: [\w-]+){0,3}?) (?:(?:is|are) an? |means |refers to )")
_INSTRUCTION_PATTERN = re.compile(r"To \w+ [^,]{5,}, (?:you (?:can|must|should) )?(?:use|run|set|call|specify) ")
_NUMBERED_STEP_PATTERN = re.compile(r"\d{1,2}[.)] ")
# A number after a capitalized word is a label, as in "Section 4.2", "Table 9" and "Windows 10".
_LABEL_PATTERN = re.compile(r"(?:\b[A-Z]\w+\.?|§)\s*$")
_YEAR_PATTERN = re.compile(r"(?:1[5-9]|20)\d\d")
_CONTEXT_DEPENDENT_PATTERN = re.compile(
    r"\b(?:[Tt]h(?:is|ese|ose)|above|below|example|e\.g|following)\b|^(?:It|They)\b"
)


@dataclass(frozen=True)
class Cloze:
    kind: ClozeKind
    question: str
    answer: str


def create_clozes(passage_row: Row[Any]) -> Iterator[Cloze]:
    """Yield a question for each sentence of `passage_row` that states a fact and makes sense under its heading."""
    headings = list_topic_headings(passage_row)
    for sentence in filter(_is_self_contained, list_prose_sentences(passage_row)):
        for kind, start, end in _find_answer_spans(sentence, headings[-1]):
            answer = sentence[start:end]
            text = f"{sentence[:start]}{_BLANK}{sentence[end:]}"
            if not contains_expected_answer(text, (answer,)):
                context = [heading for heading in headings if not set(stem_words(answer)) <= set(stem_words(heading))]
                yield Cloze(kind, ": ".join(filter(None, [HEADING_SEPARATOR.join(context), text])), answer)
                break


def _is_self_contained(sentence: str) -> bool:
    has_suitable_length = _MIN_SENTENCE_WORDS <= len(sentence.split()) <= _MAX_SENTENCE_WORDS
    return has_suitable_length and sentence.endswith(".") and not _CONTEXT_DEPENDENT_PATTERN.search(sentence)


def _find_answer_spans(sentence: str, heading: str) -> Iterator[tuple[ClozeKind, int, int]]:
    """Yield the kind and the offsets of each candidate answer in `sentence`, the best first."""
    values = extract_values(sentence)
    amounts = [value for value in values if _is_amount(sentence, value)]
    if default := _DEFAULT_PATTERN.search(sentence):
        yield from (("default", value.start, value.end) for value in amounts if value.start == default.end())
        if word := _DEFAULT_WORD_PATTERN.match(sentence, default.end()):
            yield "default", *word.span()
    for value in amounts:
        if value.bound in _LIMIT_BOUNDS or _LIMIT_PATTERN.search(sentence[: value.start]):
            yield "limit", value.start, value.end
    definition = _DEFINITION_PATTERN.match(sentence)
    if definition and set(extract_query_terms(definition[1]).words) == set(extract_query_terms(heading).words):
        yield "definition", *definition.span(1)
    step = _INSTRUCTION_PATTERN.match(sentence) or _NUMBERED_STEP_PATTERN.match(sentence)
    if step and len(sentence) <= _MAX_STEP_CHARACTERS:
        step_values = [value for value in values if value.kind == "identifier" or value in amounts]
        yield from (("step", value.start, value.end) for value in step_values if value.start >= step.end())
    yield from (("amount", value.start, value.end) for value in amounts if value.kind == "quantity")


def _is_amount(sentence: str, value: Value) -> bool:
    is_label = _LABEL_PATTERN.search(sentence, 0, value.start) is not None
    is_part_of_word = sentence.startswith(("-", "–"), value.end)
    is_quantifier = sentence.startswith(" or more", value.end) and value.text.isalpha()  # "zero or more" is no limit
    is_year = _YEAR_PATTERN.fullmatch(value.text) is not None
    return value.kind in ("quantity", "date", "time") and not (is_label or is_part_of_word or is_quantifier or is_year)
