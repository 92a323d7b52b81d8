"""Grades an answer against the expected answers, with no chat model."""

import re
import unicodedata
from collections.abc import Sequence

from scholiast.entailment.checker import EntailmentChecker
from scholiast.knowledge.answers import Answer
from scholiast.knowledge.spans import BlockSpan, split_block
from scholiast.text.tokenization import has_unspaced_script

_TOKEN_PATTERN = re.compile(r"(?:(?<![\w-])-)?\d+(?:\.\d+)*|[^\W\d_]+(?:\+\+|#)?")
_LEADING_ARTICLE_PATTERN = re.compile(r"^(?i:the|an?) (?=\w)")
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d),(?=\d{3}\b)")
_CITATION_MARKER_PATTERN = re.compile(r"\[(?:\d+|unsupported|not checked)\]")
_MAX_PREMISE_CHARACTERS = 1500
_MIN_STATEMENT_TOKENS = 6  # an expected answer of this length need not match word for word


def contains_expected_answer(text: str, expected_answers: Sequence[str]) -> bool:
    """Return whether `text` contains one of `expected_answers` as whole tokens, ignoring case and punctuation.

    For example, "54321" does not contain "5432", and "8kB" contains "8 kB".
    """
    text_tokens = _tokenize_text(text)
    for expected_answer in expected_answers:
        expected_tokens = _tokenize_text(_LEADING_ARTICLE_PATTERN.sub("", expected_answer.strip()))
        if not expected_tokens or has_unspaced_script(expected_answer):
            is_exact_match = "".join(expected_answer.casefold().split()) in "".join(text.casefold().split())
        else:
            is_exact_match = f" {' '.join(expected_tokens)} " in f" {' '.join(text_tokens)} "
        if is_exact_match:
            return True
    return False


def states_expected_answer(text: str, expected_answers: Sequence[str], entailment: EntailmentChecker) -> bool:
    """Return whether `text` contains one of `expected_answers`, or entails one that is a whole statement."""
    if contains_expected_answer(text, expected_answers):
        return True
    statements = [answer for answer in expected_answers if len(_tokenize_text(answer)) >= _MIN_STATEMENT_TOKENS]
    pairs = [(premise, statement) for statement in statements for premise in _split_premises(text)]
    return any(judgement.verdict == "entailed" for judgement in entailment.check_pairs(pairs))


def is_answer_correct(answer: Answer, expected_answers: Sequence[str], entailment: EntailmentChecker) -> bool:
    """Return whether `answer` states one of `expected_answers`, or abstains if there are none."""
    if answer.status == "unknown":
        return not expected_answers
    return states_expected_answer(get_answer_text(answer), expected_answers, entailment)


def get_answer_text(answer: Answer) -> str:
    """Return the text of `answer` without its citation markers and its notes, which could match an expected answer.

    A note can repeat words of the question, as in "I don't know the answer to this part".
    """
    if not answer.author:
        return get_quoted_text(answer)
    text = answer.text
    for note in answer.notes:
        text = text.replace(note, "")
    return _CITATION_MARKER_PATTERN.sub(" ", text).strip()


def get_quoted_text(answer: Answer) -> str:
    return "\n".join(citation.quote for citation in answer.citations)


def _split_premises(text: str) -> list[str]:
    """Split `text` into runs of whole sentences that fit the entailment model's input."""
    premises: list[str] = []
    for span in split_block(text, BlockSpan("paragraph", 0, len(text)), _MAX_PREMISE_CHARACTERS):
        sentence = text[span.start : span.end]
        if premises and len(premises[-1]) + len(sentence) < _MAX_PREMISE_CHARACTERS:
            premises[-1] += f" {sentence}"
        else:
            premises.append(sentence)
    return premises


def _tokenize_text(text: str) -> list[str]:
    text = _THOUSANDS_SEPARATOR_PATTERN.sub("", unicodedata.normalize("NFKC", text).casefold())
    return _TOKEN_PATTERN.findall(text.replace("−", "-"))
