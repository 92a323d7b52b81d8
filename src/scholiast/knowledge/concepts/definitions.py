"""Recognizes the grammatical forms of a definition in an English sentence. The rules favor precision."""

import re
from itertools import takewhile

from scholiast.knowledge.concepts.terms import FUNCTION_WORDS, compute_concept_key, is_generic

ARTICLE_PATTERN = re.compile(r"(?:an?|the) (?:(?:kind|type|form|sort) of )?", re.IGNORECASE)
PARTICIPLE_PATTERN = re.compile(r"..(?:[^e]ed|[^rh]ing)$|^(?:built|found|given|held|kept|known|made|run|sent|written)$")

_PARENTHESES_PATTERN = re.compile(r" ?\([^()]*\)")
_COPULA_PATTERN = re.compile(
    r"(?P<subject>[^,;:]{1,100}?)(?:, [^;]{1,160}?,)? "
    r"(?:(?P<copula>is|are|was|were)|(?P<defining_verb>refers? to|denotes?|means)) (?P<complement>.+)"
)
_DEFINED_AS_PATTERN = re.compile(r"defined (?:as|to be) ")
_PLURAL_COMPLEMENT_PATTERN = re.compile(
    r"(?P<phrase>(?:[a-z-]+ ){0,2}[a-z]+[^su\W]s)(?: (?:that|which|who|of|in|for|used)\b|[.,])"
)
# A complement that starts with one of these evaluates or compares its subject, and does not classify it.
_EVALUATION_PATTERN = re.compile(
    r"(?:good|bad|bit|little|lot|very|better|best|only|default|same|most|more|least|main|first|last|"
    r"important|essential|preferred|recommended|easiest|simplest)\b"
)
_RESTRICTIVE_WORDS = frozenset({"that", "which", "to", "for", "where", "used"})
_FUNCTION_VERB_REGEX = (
    r"(?:(?:allow|contain|control|describe|determine|enable|hold|implement|let|provide|represent|specifie|store)s?|"
    r"consists? of|occurs? when|(?:is|are) used (?:to|for))"
)
_FUNCTION_STATEMENT_PATTERN = re.compile(rf"(?P<subject>[^,;:]{{1,100}}?) {_FUNCTION_VERB_REGEX} (?!no |not )")
_ANAPHOR_PATTERN = re.compile(r"(?:This|That|These|Those|Such|It|Its|They|Their|He|His|She|Her)\b")


def remove_parentheses(text: str) -> str:
    """Return `text` without its parenthesized parts, including nested ones."""
    while (shorter_text := _PARENTHESES_PATTERN.sub("", text)) != text:
        text = shorter_text
    return text


def starts_with_anaphor(sentence: str) -> bool:
    """Return whether `sentence` starts with a word that refers to an earlier sentence."""
    return bool(_ANAPHOR_PATTERN.match(sentence))


def is_defining_complement(copula: str, complement: str) -> bool:
    """Return whether `complement`, the text after the verb `copula`, names the class of the subject."""
    if _DEFINED_AS_PATTERN.match(complement):
        return True
    is_plural = copula in ("are", "were")
    article = ARTICLE_PATTERN.match(complement)
    if article is None:
        return is_plural and _is_plural_noun_phrase(complement)
    phrase = complement[article.end() :]
    words = re.findall(r"[\w'’-]+", phrase.lower())
    head_words = list(takewhile(lambda word: word not in FUNCTION_WORDS, words))
    if _EVALUATION_PATTERN.match(phrase) or (is_plural and len(words) == 1):
        return False
    if head_words and is_generic(head_words[-1]):
        # "a way to store rows" explains its subject, whereas "an example of a plugin" does not.
        return not _RESTRICTIVE_WORDS.isdisjoint(words[len(head_words) : len(head_words) + 1])
    return bool(words)


def find_defining_complement(sentence: str, name: str, allow_full_name: bool) -> str | None:
    """Return what `sentence` defines `name` as, or None if it is not a definition of `name`.

    With `allow_full_name`, the subject can be a longer form of a proper name, as "Ada King Lovelace" is.
    """
    match = _COPULA_PATTERN.match(remove_parentheses(sentence))
    if match is None or sentence.endswith(("?", ":")):
        return None
    subjects = (match["subject"], *match["subject"].split(" or "))
    if not any(
        _is_same_name(subject, name) or (allow_full_name and _is_full_name(subject, name)) for subject in subjects
    ):
        return None
    if match["defining_verb"] or is_defining_complement(match["copula"], match["complement"]):
        return match["complement"]
    return None


def states_function(sentence: str, name: str) -> bool:
    """Return whether `sentence` says what `name` is for, as in "Replication allows a server to ..."."""
    match = _FUNCTION_STATEMENT_PATTERN.match(remove_parentheses(sentence))
    return match is not None and _is_same_name(match["subject"], name)


def states_class(sentence: str, class_name: str) -> bool:
    """Return whether the complement of `sentence` has the head `class_name`, as in "Yale is a private university"."""
    match = _COPULA_PATTERN.match(remove_parentheses(sentence))
    if match is None or not (article := ARTICLE_PATTERN.match(match["complement"])):
        return False
    words = re.findall(r"[\w-]+", match["complement"][article.end() :].casefold())
    head_words = list(takewhile(lambda word: word not in FUNCTION_WORDS, words))
    return head_words[-1:] == [class_name.casefold()]


def _is_plural_noun_phrase(complement: str) -> bool:
    match = _PLURAL_COMPLEMENT_PATTERN.match(complement)
    if match is None:
        return False
    words = match["phrase"].split()
    is_verb_phrase = PARTICIPLE_PATTERN.search(words[0]) or not FUNCTION_WORDS.isdisjoint(words)
    return not is_verb_phrase and not is_generic(words[-1]) and not _EVALUATION_PATTERN.match(complement)


def _remove_article(name: str) -> str:
    return re.sub(r"^(?:An?|The) ", "", name)


def _is_same_name(subject: str, name: str) -> bool:
    return compute_concept_key(_remove_article(subject)) == compute_concept_key(_remove_article(name))


def _is_full_name(subject: str, name: str) -> bool:
    subject_words = re.findall(r"\w+", subject)
    name_words = re.findall(r"\w+", name)
    return (
        len(name_words) > 1
        and subject_words[-1:] == name_words[-1:]
        and name_words[0] in subject_words
        and all(word[0].isupper() for word in subject_words)
    )
