"""Rewrites a question with the sources' forms of its terms, such as "single sign-on" for "SSO"."""

import re
from collections.abc import Iterable, Sequence

_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_PHRASE_PATTERN = re.compile(r"[^\W\d_]+(?:[ -][^\W\d_]+)*")
_MIN_ROOT_CHARACTERS = 4
_MAX_SUFFIX_CHARACTERS = 3
_MIN_ACRONYM_CHARACTERS = 3  # most passages have two consecutive words with any given common initials
_MIN_CLIPPED_CHARACTERS = 3


def find_term_variants(terms: Iterable[str], texts: Sequence[str]) -> dict[str, str]:
    """Return, for each of `terms` that has one, the first word or phrase in `texts` that it abbreviates or extends."""
    phrases = [list(_WORD_PATTERN.finditer(phrase)) for text in texts for phrase in _PHRASE_PATTERN.findall(text)]
    variants = {term: _find_variant(term.casefold(), phrases) for term in terms}
    return {term: variant for term, variant in variants.items() if variant}


def replace_terms(question: str, variants: dict[str, str]) -> str:
    """Return `question` with each key of `variants` replaced by its value."""
    return _WORD_PATTERN.sub(lambda match: variants.get(match[0], match[0]), question)


def _find_variant(term: str, phrases: Sequence[Sequence[re.Match[str]]]) -> str | None:
    for matches in phrases:
        words = [match[0].casefold() for match in matches]
        for start, first_match in enumerate(matches):
            if word_count := _count_matching_words(term, words[start : start + len(term)]):
                return first_match.string[first_match.start() : matches[start + word_count - 1].end()].lower()
    return None


def _count_matching_words(term: str, words: Sequence[str]) -> int:
    """Return the number of leading `words` that `term` is a form of, or 0."""
    first_word = words[0]
    if first_word[0] != term[0]:
        return 0
    is_clipping = len(term) >= _MIN_ROOT_CHARACTERS and first_word.startswith(term)  # "prod" for "production"
    is_derivation = (  # "referral" for "refer"
        len(first_word) >= _MIN_ROOT_CHARACTERS
        and term.startswith(first_word)
        and len(term) - len(first_word) <= _MAX_SUFFIX_CHARACTERS
    )
    if is_clipping or is_derivation:
        return 1
    if len(words) > 1 and term.endswith(words[1]):  # "sysadmin" for "system admin"
        prefix = term.removesuffix(words[1])
        if len(prefix) >= _MIN_CLIPPED_CHARACTERS and first_word.startswith(prefix):
            return 2
    is_acronym = len(term) >= _MIN_ACRONYM_CHARACTERS and term == "".join(word[0] for word in words)
    return len(words) if is_acronym else 0
