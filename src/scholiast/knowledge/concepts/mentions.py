"""Rule-based detection of the proper names, common nouns and links that an English sentence mentions."""

import calendar
import re
from itertools import takewhile

from scholiast.knowledge.concepts.claims import (
    LINKS_TO,
    MENTIONS,
    DefinitionRank,
    ExtractedClaim,
    MentionRole,
    PassageExtraction,
)
from scholiast.knowledge.concepts.sentence_claims import COMMON_VERBS
from scholiast.knowledge.concepts.terms import (
    FUNCTION_WORDS,
    compute_concept_key,
    is_identifier,
    is_term,
    strip_markdown,
)
from scholiast.text.dates import MONTH_NAMES

_NOUN_PHRASE_TERMINATORS = FUNCTION_WORDS | {f"{verb}s" for verb in COMMON_VERBS.split()}
_INTERNAL_LINK_PATTERN = re.compile(r"\[\[([^\[\]|#]+)|(?<!!)\[([^\[\]]+)\]\((?!\w+:|#)[^()]*\.md[)#]")
_PROPER_NAME_PATTERN = re.compile(
    r"\b(?:[A-Z][\w+#]*(?:(?:[ /]| of |(?<=s)['’] )[A-Z][\w+#]*|-\w+)*|[a-z]+[_.][a-z_][\w.]*\w)"
)
_NEXT_WORD_PATTERN = re.compile(r" ([a-z]+)")
_NOUN_PHRASE_PATTERN = re.compile(
    r"\b(?:[Aa]n?|[Tt]he|[Ee]ach|every|any|all|of|for|with|by|in|on|from) (?=([a-z-]+(?: [a-z-]+){0,3})\b)"
)
_CAPTION_LABEL_PATTERN = re.compile(r"(?:Section|Chapter|Table|Figure|Appendix|Part|Example)\b")
_CALENDAR_NAMES = frozenset({*MONTH_NAMES, *(day.name.title() for day in calendar.Day)})


def add_mentions(extraction: PassageExtraction, markdown: str, sentence: str, claims: list[ExtractedClaim]) -> None:
    """Add the mentions in `sentence` to `extraction`, and relate its `claims` to the names and links in it.

    `markdown` is the sentence with its markup.
    """
    proper_names = _find_proper_names(sentence)
    link_names = _find_link_names(markdown)
    extraction.mentions += [(noun, MentionRole.USED) for noun in _find_common_nouns(sentence)]
    extraction.mentions += proper_names.items()
    extraction.mentions += [(name, MentionRole.LINKED) for name in link_names]
    for claim in claims:
        role = MentionRole.DEFINED if claim.defines or claim.introduces_name else MentionRole.USED
        extraction.mentions.append((claim.subject, role))
        related_keys = {compute_concept_key(name) for _, name in claim.relations}
        new_relations = [(LINKS_TO, name) for name in link_names]
        if claim.defines > DefinitionRank.INCIDENTAL:
            new_relations += [(MENTIONS, name) for name in proper_names]
        claim.relations += [
            (kind, name) for kind, name in new_relations if compute_concept_key(name) not in related_keys
        ]


def _find_proper_names(sentence: str) -> dict[str, MentionRole]:
    names = {}
    for match in _PROPER_NAME_PATTERN.finditer(sentence):
        name = match[0]
        # The first word of a sentence is always capitalized, and the first word in brackets is often an attribution.
        is_mid_sentence = re.search(r"[\w,;] $", sentence[: match.start()][-2:])
        if not is_mid_sentence or not is_term(name) or _CAPTION_LABEL_PATTERN.match(name) or name in _CALENDAR_NAMES:
            continue
        is_short_identifier = len(name) <= 3 and is_identifier(name) and "+" not in name
        if not is_short_identifier:
            names[name] = MentionRole.USED if _is_modifier(sentence, match) else MentionRole.NAMED
    return names


def _is_modifier(sentence: str, name_match: re.Match[str]) -> bool:
    """Return whether the name in `name_match` modifies the next word, as in "French troops"."""
    next_word = _NEXT_WORD_PATTERN.match(sentence, name_match.end())
    if next_word is None or is_identifier(name_match[0]):
        return False
    return next_word[1] not in _NOUN_PHRASE_TERMINATORS and not next_word[1].endswith("ed")


def _find_common_nouns(sentence: str) -> list[str]:
    nouns = []
    for phrase in _NOUN_PHRASE_PATTERN.findall(sentence):
        words = list(takewhile(lambda word: word not in _NOUN_PHRASE_TERMINATORS, phrase.split()))
        noun = " ".join(words)
        if len(words) <= 2 and is_term(noun):
            nouns.append(noun)
    return nouns


def _find_link_names(markdown: str) -> list[str]:
    if "[" not in markdown:
        return []
    names = [strip_markdown(wiki_page or label) for wiki_page, label in _INTERNAL_LINK_PATTERN.findall(markdown)]
    return [name for name in names if is_term(name)]
