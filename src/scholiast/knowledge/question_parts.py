"""Splitting a multi-part question into questions that can each be searched alone."""

import re
from dataclasses import dataclass

_MAX_PART_COUNT = 4
_QUESTION_WORD = r"(?:what|which|how|where|when|who|why)\b"
# These patterns find syntax only: a second question word after "and", or a second question mark.
_PART_BOUNDARY = re.compile(
    rf"(?<=\w\?)\s+(?:and\s+|also,?\s+)?(?=\w.*\s)|[,;]?\s+and\s+(?:also\s+)?(?={_QUESTION_WORD})"
    r"|,\s+and\s+(?=(?:can|does|do|is|are)\b)",
    re.IGNORECASE,
)
_COORDINATED_IDENTIFIERS = re.compile(r"\b([^\W_]++(?:[_.][^\W_]++)++) and ([^\W_]++(?:[_.][^\W_]++)++)")
_COMPARISON = re.compile(r"\b(?:between|both)\b", re.IGNORECASE)
_PRONOUN = re.compile(r"\b(?:it|its|they|their|them|that|one|this)\b", re.IGNORECASE)
_MIN_PART_WORD_COUNT = 3


@dataclass(frozen=True)
class QuestionPart:
    text: str
    antecedent: str = ""  # the previous part, if this one refers to it with a pronoun


def split_question(question: str) -> list[QuestionPart]:
    """Return the parts of `question`, or the whole of it as one part."""
    texts = _PART_BOUNDARY.split(question.strip())
    if 1 < len(texts) <= _MAX_PART_COUNT and all(len(text.split()) >= _MIN_PART_WORD_COUNT for text in texts):
        previous_texts = ["", *texts[:-1]]
        return [
            QuestionPart(text, previous_text if _PRONOUN.search(text) else "")
            for text, previous_text in zip(texts, previous_texts, strict=True)
        ]
    match = _COORDINATED_IDENTIFIERS.search(question)
    if match and not _COMPARISON.search(question):
        return [QuestionPart(question[: match.start()] + name + question[match.end() :]) for name in match.groups()]
    return [QuestionPart(question)]
