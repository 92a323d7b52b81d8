"""Tokenize text in any script into the terms that keyword search matches."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

_WORDS_BELOW_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_WORDS_BELOW_TWENTY.split())}
NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS_WORDS.split(), start=2)}

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Spaces do not delimit their words, so n-grams are indexed instead.
_UNSPACED_SCRIPT_PATTERN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+"
)
# A symbol is indexed whole, in addition to its words: max_wal_size, src/main.py, .npmrc, --dry-run, C++, 40%, ->>.
_SYMBOL_PATTERN = r"\w+(?:[-._/'@:]+\w+)+|[^\W_]*_\w*|\B[.\\$]\w+|\w+[+#%]+|[-<>=@#~&|!?*+^%:]{2,3}|\p{So}"
# NFKC would fuse an exponent or a note mark with its number or word. A short unit, such as m² or km², stays whole.
_SUPERSCRIPT_BOUNDARY_PATTERN = re.compile(r"([⁰¹²³⁴⁵⁶⁷⁸⁹])(?:(?<=\d.)|(?<=[^\W⁰¹²³⁴⁵⁶⁷⁸⁹]{3}.))")
_MAX_TOKEN_BYTES = 200
_MAX_QUERY_TERMS = 64
_MAX_CACHED_TOKEN_LENGTH = 40
_MAX_CACHED_TOKEN_COUNT = 30_000

WORD_ANALYZER = (
    TextAnalyzerBuilder(Tokenizer.regex(r"[\p{L}\p{M}\p{N}]+"))
    .filter(Filter.remove_long(_MAX_TOKEN_BYTES))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.stemmer("english"))
    .build()
)
SYMBOL_ANALYZER = (
    TextAnalyzerBuilder(Tokenizer.regex(_SYMBOL_PATTERN))
    .filter(Filter.remove_long(_MAX_TOKEN_BYTES))
    .filter(Filter.lowercase())
    .build()
)

_STOP_WORDS = frozenset(
    WORD_ANALYZER.analyze(
        "a about also am an and any are as at be been being but by can could did do does for from had has "
        "have he her his how i if in into is it its me my of on or our s she should so some such t than that "
        "the their them then there these they this those to us was we were what when where which who whom "
        "whose why will with would you your "
        "aren didn doesn don isn wasn ll ve many much just please really vs versus say said"
    )
)


@dataclass(frozen=True)
class QueryTerms:
    """The distinct word stems and symbols of a query, in order of appearance."""

    words: tuple[str, ...]
    symbols: tuple[str, ...] = ()


def normalize_for_search(text: str) -> str:
    """Return `text` in the form that the analyzers receive, both for indexing and for querying."""
    if text.isascii():
        return text
    normalized = unicodedata.normalize("NFKC", _SUPERSCRIPT_BOUNDARY_PATTERN.sub(r" \1", text)).replace("’", "'")
    return _UNSPACED_SCRIPT_PATTERN.sub(_expand_to_ngrams, normalized)


def stem_words(text: str) -> list[str]:
    """Return the stem of each word in `text`, in order."""
    return WORD_ANALYZER.analyze(normalize_for_search(text))


def extract_index_terms(text: str) -> set[str]:
    """Return every stem and symbol under which `text` is indexed."""
    terms: set[str] = set()
    for token in normalize_for_search(text).split():  # no term spans whitespace
        terms.update(_analyze_short_token(token) if len(token) <= _MAX_CACHED_TOKEN_LENGTH else _analyze_token(token))
    return terms


def extract_query_terms(query: str) -> QueryTerms:
    """Return the terms to search for in `query`.

    A stop word is kept only if it is in upper case, like an SQL keyword, or if `query` has no other words.
    """
    stems = stem_words(query)
    uppercase_words = [] if query.isupper() else re.findall(r"\b[A-Z]{2,}\b", query)
    uppercase_stems = stem_words(" ".join(uppercase_words))
    content_stems = [stem for stem in stems if stem not in _STOP_WORDS or stem in uppercase_stems]
    symbols = SYMBOL_ANALYZER.analyze(normalize_for_search(query))
    return QueryTerms(_limit_distinct_terms(content_stems or stems), _limit_distinct_terms(symbols))


def is_stop_word(stem: str) -> bool:
    return stem in _STOP_WORDS


def is_english(text: str) -> bool:
    """Return whether `text` contains a common English function word."""
    return bool(re.search(r"\b(the|and|what|which|how|why|when|where|who|does|are|with|that)\b", text, re.IGNORECASE))


def has_unspaced_script(text: str) -> bool:
    """Return whether `text` contains a script that is indexed as n-grams, such as Han or Thai."""
    return bool(_UNSPACED_SCRIPT_PATTERN.search(text))


def _analyze_token(token: str) -> tuple[str, ...]:
    return *WORD_ANALYZER.analyze(token), *SYMBOL_ANALYZER.analyze(token)


_analyze_short_token = lru_cache(_MAX_CACHED_TOKEN_COUNT)(_analyze_token)


def _limit_distinct_terms(terms: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(terms))[:_MAX_QUERY_TERMS]


def _expand_to_ngrams(match: re.Match[str]) -> str:
    """Return the unigrams and bigrams of the matched text, delimited by spaces."""
    characters = match.group()
    bigrams = (characters[index : index + 2] for index in range(len(characters) - 1))
    return " ".join(["", *characters, *bigrams, ""])
