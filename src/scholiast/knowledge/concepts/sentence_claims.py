"""Rule-based extraction of claims from one English sentence, without its section."""

import re
from collections.abc import Iterator
from itertools import takewhile

from scholiast.knowledge.concepts.claims import (
    ALIAS,
    IS_A,
    PART_OF,
    DefinitionRank,
    ExtractedClaim,
)
from scholiast.knowledge.concepts.definitions import (
    ARTICLE_PATTERN,
    PARTICIPLE_PATTERN,
    is_defining_complement,
    starts_with_anaphor,
)
from scholiast.knowledge.concepts.terms import (
    FUNCTION_WORDS,
    is_generic,
    is_term,
)

COMMON_VERBS = (
    "accept add allow build call carry cause consist contain control convert create define depend describe determine "
    "enable ensure generate give help hold implement include keep let live make mean need occur offer own perform "
    "prevent produce provide read reduce refer remove represent require return run send serve set speed store support "
    "take use work write become begin boil cost expire fail grow happen last manage open receive start stop"
)
_SUBJECT_VERB_PATTERN = re.compile(
    r"(?:(?P<article>An?|The|Each|Every) )?(?P<subject>[\w.+#/'’-]+(?: [\w.+#/'’-]+){0,3}?)(?:\(\))?"
    r"(?: \([^()]{1,40}\))? "
    r"(?:(?:also|always|never|only|usually|normally) )?"
    r"(?P<verb>is|are|was|were|has|have|had|can|cannot|must|will|should|may|does|do|specifies|"
    rf"(?:{COMMON_VERBS.replace(' ', '|')})s|(?<=s )(?:{COMMON_VERBS.replace(' ', '|')})) (?P<rest>.+)"
)
_RELATION_VERB_PATTERNS = {
    "uses": re.compile(r"uses? "),
    "requires": re.compile(r"(?:requires?|needs?|depends? on) "),
    "contains": re.compile(r"(?:contains?|consists? of|includes?) "),
    PART_OF: re.compile(r"(?:is|are) (?:a )?part of "),
}
_NAMING_PHRASE_PATTERN = re.compile(
    r"(?:\b(?:is|are|often|usually|commonly|sometimes)|,|(?<=also)) (?:called|known as|referred to as|termed) "
    r"(?P<article>an? |the )?(?P<quote>[“\"])?(?P<name>[\w+#/-]+(?: [\w+#/-]+){0,2}?)[”\"]?(?=[,;:)]|\.(?!\w)| \()"
)
_ABBREVIATION_PATTERN = re.compile(r" \(([A-Z]{2,8})s?\)")
_ALIAS_SUBJECT_PATTERN = re.compile(r"(?:An? |The )?(.+?)(?:,| \(| is| are) ?also ?")
_NON_GENERIC_SUBJECT_PATTERN = re.compile(r"\w+ing |\S+ly\b|.*['’]s ")  # a gerund, an adverb or a possessive
_DEMONSTRATIVE_SUBJECT_PATTERN = re.compile(r"(?:This|These)(?: [a-z]+)?(?: is| are)? ?")
_LOCATED_ROLE_PATTERN = re.compile(r"the (?:[\w-]+ ){1,2}(?:in|on|at) (?!which)")
_PRECEDING_NAME_PATTERN = re.compile(r"\b[A-Z][\w-]*(?: \(|, )?$")  # "X, known as Y" only renames X
_MAX_NOUN_PHRASE_WORDS = 3


def create_alias_claim(start: int, stop: int, name: str, alias: str) -> ExtractedClaim:
    """A sentence that gives `name` an `alias` shows that it is a term, but does not say what it means."""
    return ExtractedClaim(start, stop, name, relations=[(ALIAS, alias)], introduces_name=True)


def extract_sentence_claims(
    sentence: str, start: int, stop: int, previous_start: int | None
) -> Iterator[ExtractedClaim]:
    if sentence.endswith(("?", ":")):
        return
    match = _SUBJECT_VERB_PATTERN.match(sentence)
    if match and is_term(match["subject"]):
        yield _create_subject_claim(sentence, match, start, stop)
    yield from _extract_naming_claims(sentence, start, stop, previous_start)
    for abbreviation in _ABBREVIATION_PATTERN.finditer(sentence):
        if expansion := find_abbreviation_expansion(sentence[: abbreviation.start()], abbreviation[1]):
            yield create_alias_claim(start, stop, expansion, abbreviation[1])


def _create_subject_claim(sentence: str, match: re.Match[str], start: int, stop: int) -> ExtractedClaim:
    """Return the claim about the subject in `match`, a match of `_SUBJECT_VERB_PATTERN` on `sentence`."""
    claim = ExtractedClaim(start, stop, match["subject"])
    for kind, pattern in _RELATION_VERB_PATTERNS.items():
        verb_match = pattern.match(sentence, match.start("verb"))
        if not verb_match or " never " in match[0]:
            continue
        if target := _extract_noun_phrase(sentence[verb_match.end() :]):
            claim.relations.append((kind, target))
    if claim.relations or not _has_generic_subject(match):
        return claim
    complement = match["rest"]
    # The past tense defines a person or an event. For a common noun, it only narrates.
    is_past_definition = match["verb"] == "was" and _is_multiword_name(match["subject"])
    if (match["verb"] in ("is", "are") or is_past_definition) and is_defining_complement(match["verb"], complement):
        if _is_identity_statement(match):
            return claim
        claim.defines = DefinitionRank.EXPLICIT
        if hypernym := _extract_noun_phrase(complement):
            claim.relations = [(IS_A, hypernym)]
    return claim


def _is_multiword_name(subject: str) -> bool:
    return " " in subject and subject.istitle()


def _is_identity_statement(match: re.Match[str]) -> bool:
    """Return whether "X is the Y" says which thing has a role, as in "Mercury is the fluid in this turbine"."""
    if not match["rest"].startswith("the "):
        return False
    subject = match["subject"]
    is_proper_name = match["article"] == "The" or _is_multiword_name(subject)
    return is_proper_name or " of " in subject or bool(_LOCATED_ROLE_PATTERN.match(match["rest"]))


def _has_generic_subject(match: re.Match[str]) -> bool:
    """Return whether the subject denotes a class, as in "A file is a copy", not an instance, as in "The file"."""
    subject = match["subject"]
    is_proper_name = subject.split()[-1][0].isupper()
    is_indefinite = match["article"] in (None, "A", "An")
    return (is_indefinite or is_proper_name) and not _NON_GENERIC_SUBJECT_PATTERN.match(subject)


def _extract_naming_claims(
    sentence: str, start: int, stop: int, previous_start: int | None
) -> Iterator[ExtractedClaim]:
    """Yield a claim for each phrase such as "is called X" or "also known as X".

    `previous_start` is the offset of the preceding sentence in the block, which "This is called X" refers to.
    """
    if "ed " not in sentence and "known" not in sentence:  # a prefilter, much faster than the pattern
        return
    for match in _NAMING_PHRASE_PATTERN.finditer(sentence):
        name = match["name"]
        is_noun = match["article"] or match["quote"] or "called" not in match[0] or name.endswith(("s", "ion"))
        if not is_noun or not is_term(name):
            continue
        preceding_text = sentence[: match.start()]
        subject_match = _ALIAS_SUBJECT_PATTERN.fullmatch(preceding_text)
        if subject_match and is_term(subject_match[1]):
            yield create_alias_claim(start, stop, subject_match[1], name)
        elif previous_start is not None and _DEMONSTRATIVE_SUBJECT_PATTERN.fullmatch(preceding_text):
            yield ExtractedClaim(previous_start, stop, name, DefinitionRank.INCIDENTAL)
        elif starts_with_anaphor(sentence) or _PRECEDING_NAME_PATTERN.search(preceding_text):
            yield ExtractedClaim(start, stop, name, introduces_name=True)
        else:
            yield ExtractedClaim(start, stop, name, DefinitionRank.INCIDENTAL)


def find_abbreviation_expansion(preceding_text: str, abbreviation: str) -> str | None:
    """Return the last words of `preceding_text` if their initials match `abbreviation`.

    One word may supply two letters, as "Multiversion" does in MVCC.
    """
    words = preceding_text.split()
    inexact_name = None
    for word_count in range(2, min(len(abbreviation), len(words)) + 2):
        name = " ".join(words[-word_count:]).strip('“”"')
        initials = "".join(word[0] for word in re.findall(r"[^\W_]+", name) if word != "of").upper()
        if initials == abbreviation and is_term(name):
            return name
        if _matches_with_extra_letter(name, initials, abbreviation) and is_term(name):
            inexact_name = name
    return inexact_name


def _matches_with_extra_letter(name: str, initials: str, abbreviation: str) -> bool:
    """Return whether `abbreviation` is `initials` plus one letter, and `name` contains its letters in order."""
    if len(initials) < 2 or len(initials) != len(abbreviation) - 1:
        return False
    has_initials = re.fullmatch(".?".join(initials) + ".?", abbreviation)
    return bool(has_initials and re.search(".*".join(abbreviation), name, re.IGNORECASE))


def extract_hypernym_relations(text: str) -> list[tuple[str, str]]:
    """Return the is-a relation, if any, of a `text` that starts with an article: "a small protein that folds"."""
    if not ARTICLE_PATTERN.match(text):
        return []
    hypernym = _extract_noun_phrase(text)
    return [(IS_A, hypernym)] if hypernym else []


def _extract_noun_phrase(text: str) -> str | None:
    """Return the noun phrase at the start of `text`, without its article, if it can name a concept."""
    if article := ARTICLE_PATTERN.match(text):
        text = text[article.end() :]
    clause_words = re.split(r"[,;:()]|\.(?!\w)", text, maxsplit=1)[0].split()
    words = list(takewhile(lambda word: word.lower() not in FUNCTION_WORDS, clause_words))
    words = words[:1] + list(takewhile(lambda word: not PARTICIPLE_PATTERN.search(word), words[1:]))
    following_words = clause_words[len(words) :]
    is_quantifier = following_words[:1] == ["of"]  # "set" is not a useful hypernym of "a set of rows"
    name = " ".join(words)
    if len(words) > _MAX_NOUN_PHRASE_WORDS or not is_term(name) or is_quantifier or is_generic(words[-1]):
        return None
    return name
