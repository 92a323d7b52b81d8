"""Finding the words of a query in a text, to highlight them."""

import re
from functools import lru_cache

from scholiast.text.tokenization import extract_query_terms, stem_words

_stem_word = lru_cache(maxsize=20_000)(stem_words)


def find_query_matches(text: str, query: str) -> list[re.Match[str]]:
    """Return the words of `text` that share a stem with `query`, and then the occurrences of the query's symbols."""
    terms = extract_query_terms(query)
    query_stems = set(terms.words)
    matches = [word for word in re.finditer(r"[^\W_]+", text) if query_stems.intersection(_stem_word(word.group()))]
    for symbol in terms.symbols:
        matches.extend(re.finditer(re.escape(symbol), text, re.IGNORECASE))
    return matches
