"""The names by which a text can refer to a source, and the search for those names in a text."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from urllib.parse import unquote

from sqlalchemy import Connection, select

from scholiast.store.array_parameters import create_membership_condition
from scholiast.store.schema.sources import source_names

_WORD_PATTERN = re.compile(r"[^\W_]+[+#]*")
_NUMBERING_PATTERN = re.compile(r"^(?:(?:Chapter|Appendix|Part|Section)\s+)?(?:\d+|[A-Z]|[IVX]+)(?:\.\d+)*\.\s+")
_QUALIFIER_PATTERN = re.compile(r"\s*\([^()]*\)$|\s+[—–|]\s.*")
_MAX_NAME_CHARACTERS = 300
_MAX_NAME_WORDS = 12
_MAX_SOURCES_PER_NAME = 200
_NAME_QUERY = select(source_names).where(create_membership_condition(source_names.c.name, "names"))


@dataclass(frozen=True)
class SourceMention:
    """An occurrence of a source name in a text."""

    name: str  # normalized
    is_capitalized: bool
    source_ids: tuple[int, ...]


def compute_source_names(title: str, location: str) -> set[str]:
    """Return the normalized names of a source.

    They are `title` with and without its number and qualifier, and the file name of `location` with and without
    its directory.
    """
    *_, directory_name, file_name = re.split(r"[/\\]", f"/{unquote(location).rstrip('/')}")
    unnumbered_title = _NUMBERING_PATTERN.sub("", title)
    unqualified_title = _QUALIFIER_PATTERN.sub("", unnumbered_title)
    variants = (title, unnumbered_title, unqualified_title, file_name, f"{directory_name}/{file_name}")
    return {name for name in map(normalize_source_name, variants) if name and name.count(" ") < _MAX_NAME_WORDS}


def normalize_source_name(name: str) -> str:
    """Return the words of `name` in lowercase, without accents or punctuation."""
    return " ".join(map(_normalize_word, _WORD_PATTERN.findall(name[:_MAX_NAME_CHARACTERS])))


def find_source_mentions(connection: Connection, text: str, *, capitalized_only: bool) -> list[SourceMention]:
    """Find the source names in `text`, except those within a longer name.

    With `capitalized_only`, a name that starts with a lowercase letter is ignored.
    """
    words = _WORD_PATTERN.findall(text)
    normalized_words = [_normalize_word(word) for word in words]
    start_indexes = [index for index, word in enumerate(words) if not (capitalized_only and word[0].islower())]
    phrases_by_start = {start: _list_phrases(normalized_words, start) for start in start_indexes}
    source_ids_by_name = _load_source_ids(connection, set().union(*phrases_by_start.values()))
    if not source_ids_by_name:
        return []

    mentions = []
    previous_end = 0
    for start, phrases in phrases_by_start.items():
        for end, phrase in reversed(list(enumerate(phrases, start + 1))):
            if phrase not in source_ids_by_name:
                continue
            source_ids = tuple(source_ids_by_name[phrase])
            if end > previous_end and len(source_ids) <= _MAX_SOURCES_PER_NAME:
                is_capitalized = not words[start][0].islower()
                mentions.append(SourceMention(phrase, is_capitalized, source_ids))
                previous_end = end
            break  # only the longest name at each start counts
    return mentions


def _list_phrases(words: Sequence[str], start: int) -> list[str]:
    """Return each phrase that begins at `start`, shortest first."""
    return list(accumulate(words[start : start + _MAX_NAME_WORDS], lambda phrase, word: f"{phrase} {word}"))


def _load_source_ids(connection: Connection, names: Collection[str]) -> dict[str, list[int]]:
    source_ids_by_name: dict[str, list[int]] = {}
    for name, source_id in connection.execute(_NAME_QUERY, {"names": names}).all():
        source_ids_by_name.setdefault(name, []).append(source_id)
    return source_ids_by_name


def _normalize_word(word: str) -> str:
    if word.isascii():
        return word.lower()
    return "".join(character for character in unicodedata.normalize("NFKD", word.casefold()) if character.isalnum())
