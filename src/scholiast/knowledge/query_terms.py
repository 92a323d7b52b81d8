"""The words of a question that are in no source: correcting typos, and classifying the rest."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from scholiast.search.hybrid_index import HybridIndex
from scholiast.text.tokenization import extract_index_terms, extract_query_terms, has_unspaced_script, stem_words

type TermKind = Literal["identifier", "name", "rare_word", "common_word"]

_MAX_QUESTION_CHARACTERS = 2000
_MAX_CORRECTION_ATTEMPTS = 4
_MAX_RARE_FREQUENCY = 5  # in passages
_CORRECTABLE_WORD = re.compile(r"(?:^[A-Za-z]|(?<![^\W_])[a-z])[a-z]{4,19}(?![^\W_])")
_TOKEN = re.compile(r"-{0,2}\w+(?:(?:[-.]|::)\w+)*")
# A quoted string in a question is usually the asker's own value, as in a pasted error message.
_QUOTED_VALUE = re.compile(r"""(?<!\w)(["'])\S+?\1(?!\w)""")
_IDENTIFIER = re.compile(
    r"""
    ^--?[A-Za-z]                        # --force
    | [^\W_]_[^\W_]                     # work_mem
    | [A-Za-z]{2}(?:\.|::)[A-Za-z]{2}   # gc.auto
    | ^[A-Z]{2,}-\d+$                   # ERR-404
    | [a-z][A-Z]                        # MariaDB
    | \d[A-Za-z]+\d | [a-z]\d+[a-z]     # 40P01, fail2ban
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class CorrectedText:
    text: str
    corrections: dict[str, str]  # the replacement for each misspelled word


@dataclass(frozen=True)
class QuestionTerm:
    text: str  # as it was typed
    kind: TermKind
    stems: frozenset[str]


def correct_typos(index: HybridIndex, text: str) -> CorrectedText:
    """Replace each word that is in no source, and is not a common word, by a source's word that is one edit away.

    `index` must be synchronized. Capitalized words are names, and are left alone.
    """
    text = text[:_MAX_QUESTION_CHARACTERS]
    words = dict.fromkeys(_CORRECTABLE_WORD.findall(text))
    unknown_words = [word for word in words if not _is_indexed(index, word) and not _is_common_word(index, word)]
    corrections = {}
    for word in unknown_words[:_MAX_CORRECTION_ATTEMPTS]:
        if replacement := _find_hyphenated_form(index, word.lower()) or _find_nearest_word(index, word.lower()):
            corrections[word] = replacement
    return CorrectedText(_CORRECTABLE_WORD.sub(lambda match: corrections.get(match[0], match[0]), text), corrections)


def extract_question_terms(index: HybridIndex, question: str) -> list[QuestionTerm]:
    """Return the content words of `question`, without numbers and quoted values."""
    content_stems = set(extract_query_terms(question).words)
    tokens = _TOKEN.findall(_QUOTED_VALUE.sub(" ", question))
    # In a question that is all capitals or in title case, capitals do not mark names.
    has_lowercase_words = any(token.islower() and len(token) > 3 for token in tokens) or len(tokens) <= 4
    terms = {}
    for position, token in enumerate(tokens):
        stems = frozenset(stem_words(token)) & content_stems
        is_number = token[0].isdigit() and not _IDENTIFIER.search(token)
        if not stems or is_number or has_unspaced_script(token):
            continue
        kind: TermKind
        if _IDENTIFIER.search(token):
            kind = "identifier"
        elif token[0].isupper() and len(token) > 1 and position > 0 and has_lowercase_words:
            kind = "name"
        else:
            is_common = all(_is_common_word(index, part) for part in token.split("-"))
            kind = "common_word" if is_common else "rare_word"
        terms[token.lower()] = QuestionTerm(token, kind, stems)
    return list(terms.values())


def find_rare_identifiers(index: HybridIndex, question: str) -> set[str]:
    """Return the index terms of the identifiers in `question` that are in at least one passage, and only in a few."""
    tokens = _TOKEN.findall(_QUOTED_VALUE.sub(" ", question))
    identifiers = {token.lstrip("-").lower() for token in tokens if _IDENTIFIER.search(token)}
    get_frequency = index.keyword_index.get_document_frequency
    return {identifier for identifier in identifiers if 0 < get_frequency(identifier) <= _MAX_RARE_FREQUENCY}


def find_missing_terms(index: HybridIndex, terms: Iterable[QuestionTerm], nearest_text: str) -> list[QuestionTerm]:
    """Return the `terms` that no source contains.

    An identifier is indexed whole, so one that only occurs inside a longer one is looked for in `nearest_text`.
    """
    get_frequency = index.keyword_index.get_document_frequency
    missing_terms = []
    for term in terms:
        if term.kind == "identifier":
            name = term.text.lstrip("-").lower()
            is_nearby = re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", nearest_text.lower()) is not None
            is_present = is_nearby or all(map(get_frequency, extract_index_terms(name)))
        else:
            is_present = all(map(get_frequency, term.stems))
        if not is_present:
            missing_terms.append(term)
    return missing_terms


def _is_indexed(index: HybridIndex, word: str) -> bool:
    return all(map(index.keyword_index.get_document_frequency, stem_words(word)))


def _is_common_word(index: HybridIndex, word: str) -> bool:
    return index.encoders.is_common_word(word.lower())


def _find_hyphenated_form(index: HybridIndex, word: str) -> str | None:
    """Return "on-call" for "oncall", if the sources have it."""
    forms = (f"{word[:position]}-{word[position:]}" for position in range(2, len(word) - 1))
    return next(filter(index.keyword_index.get_document_frequency, forms), None)


def _find_nearest_word(index: HybridIndex, word: str) -> str | None:
    """Return the most frequent common word in the sources that is one edit from `word`, with the same first letter."""
    candidates: dict[str, None] = {}
    for position in range(1, len(word) + 1):
        head, tail = word[:position], word[position:]
        edits = [head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]]
        edits += [head + letter + rest for letter in string.ascii_lowercase for rest in (tail, tail[1:])]
        candidates |= dict.fromkeys(edits)
    stems = stem_words(" ".join(candidates))
    frequencies = dict(zip(candidates, map(index.keyword_index.get_document_frequency, stems), strict=True))
    indexed_words = [candidate for candidate, frequency in frequencies.items() if frequency]
    common_words = [candidate for candidate in indexed_words if _is_common_word(index, candidate)]
    return max(common_words, key=frequencies.__getitem__, default=None)
