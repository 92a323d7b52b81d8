"""Decides which phrases can name a concept, and normalizes a name to the key that identifies its concept."""

import re
import unicodedata
from functools import lru_cache


def _parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# No concept name contains one of these, so they also mark the end of a noun phrase.
FUNCTION_WORDS = _parse_word_set(
    """a about above across after again against all along already also although always among an and another any anyone
    anything are as at be because been before being below besides between both but by can cannot could did do does
    during each either else even ever every everything except few following for from further had has have he hence her
    here him his how however i if in inside instead into is it its itself just least less like many may me might more
    most much must my neither never no none nor not nothing now of often on once one only onto or other others otherwise
    our out outside over per please rather same see several shall she should since so some someone something sometimes
    still such than that the their them then there therefore these they this those though three through thus to too two
    under unless unlike until upon us used using versus very via vs was we were what whatever when where whereas whether
    which while who whom whose why will with within without would yes yet you your"""
)
# Standard section titles, and nouns that have no meaning outside their sentence.
_GENERIC_NOUNS = _parse_word_set(
    """abstract acknowledgment acknowledgement acronym advantage agenda alternative answer appendix approach argument
    author background basic benefit bibliography bug case caution caveat change changelog chapter choice comment
    compatibility concept conclusion consideration content copyright credit default definition description detail
    diagnostic difference disadvantage discussion effect environment example exception faq feature figure first footnote
    form general glossary goal guide hint history idea important information input intro introduction issue item kind
    last latter former license limitation meaning misc miscellaneous motivation name next note notice number option
    order output overview page parameter part point possibility preface prerequisite problem purpose question rationale
    readme reason recipe reference remark requirement rest restriction result second section setup situation solution
    status step summary synopsis syntax term terminology thing third tip title today todo tutorial untitled usage use
    value version warning way"""
)
# A phrase that starts with one of these refers to something in the surrounding text.
_CONTEXTUAL_ADJECTIVES = _parse_word_set(
    "additional above basic common current different final first full general given good important last latter main "
    "next new old possible previous quick related remaining resulting return returned second simple special specified "
    "third typical useful usual"
)
_TOKEN_PATTERN = re.compile(r"(?:(?<!\w)\.)?\w+(?:\.\w+)*[+#]*")
_TERM_PATTERN = re.compile(r"\.?[^\W\d][\w.+#/'’-]*(?: [\w.+#/'’-]+){0,4}")
_IDENTIFIER_PATTERN = re.compile(r"\w[_.]\w|[a-z][A-Z]|\w[+#]")
_PLURAL_SUFFIX_PATTERN = re.compile(r"(?<=..)(?:(ies?)|(?<=[sxzh])es?|(?<![sui])(?<!ia)s)$")
_CONTRACTION_PATTERN = re.compile(r"n['’]t\b|['’](?:ll|re|ve|d)\b|^(?:it|that|there|let)['’]")
_MARKDOWN_LINK_PATTERN = re.compile(r"\[\[(?:[^\[\]|]*\|)?([^\[\]]*)\]\]|!?\[([^\[\]]*)\]\([^()]*\)")
_COMBINING_ACCENT_PATTERN = re.compile("[\u0300-\u036f]")
_QUALIFIED_NAME_PATTERN = re.compile(r"([^()]+) \(([^()]+)\)")
_MAX_TERM_CHARACTERS = 64


@lru_cache(maxsize=8192)
def compute_concept_key(name: str) -> str:
    """Return `name` in lowercase and in the singular, without accents.

    Symbols are kept, as in C++, and so is the final S of an acronym, as in HTTPS. So is a qualifier, as in
    "Mercury (planet)".
    """
    base_name, qualifier = split_qualified_name(name)
    if qualifier:
        return format_qualified_name(compute_concept_key(base_name), compute_concept_key(qualifier.lower()))
    if not name.isascii():
        name = remove_accents(unicodedata.normalize("NFKD", name))
    return " ".join(map(_singularize_word, _TOKEN_PATTERN.findall(name)))


def format_qualified_name(name: str, qualifier: str) -> str:
    """Return the name that distinguishes one meaning of `name` from its namesakes."""
    return f"{name} ({qualifier})"


def split_qualified_name(name: str) -> tuple[str, str]:
    """Return `name` without its qualifier, and the qualifier, which is empty if there is none."""
    match = _QUALIFIED_NAME_PATTERN.fullmatch(name) if name.endswith(")") else None
    return (match[1], match[2]) if match else (name, "")


def remove_accents(decomposed_text: str) -> str:
    """Remove the combining accents from `decomposed_text`, which must be in NFKD form."""
    return _COMBINING_ACCENT_PATTERN.sub("", decomposed_text)


def _singularize_word(word: str) -> str:
    is_plural_acronym = word.endswith("s") and len(word) > 2 and word[:-1].isupper()
    if is_plural_acronym:
        return _singularize_word(word[:-1])
    if len(word) < 4 or not word.isalpha() or (word.isupper() and word.endswith("S")):
        return word.casefold()
    return _PLURAL_SUFFIX_PATTERN.sub(lambda match: "y" if match[1] else "", word.casefold())


_GENERIC_KEYS = frozenset(map(compute_concept_key, _GENERIC_NOUNS))


def is_identifier(name: str) -> bool:
    """Return whether `name` looks like an identifier in code, such as max_clients or ssl.SSLContext."""
    return " " not in name and bool(_IDENTIFIER_PATTERN.search(name))


def is_generic(name: str) -> bool:
    """Return whether `name` is too generic to be a concept, such as "Overview" or "problem"."""
    return compute_concept_key(name.lower()) in _GENERIC_KEYS


@lru_cache(maxsize=8192)
def is_term(name: str) -> bool:
    """Return whether `name` is a short noun phrase that has a meaning without its context."""
    is_lowercase_letter = len(name) == 1 and name.islower()
    if len(name) > _MAX_TERM_CHARACTERS or not _TERM_PATTERN.fullmatch(name) or is_lowercase_letter:
        return False
    words = name.lower().split()
    # An inner "of" is allowed, as in "chain of trust".
    content_words = [word for index, word in enumerate(words) if not (word == "of" and 0 < index < len(words) - 1)]
    is_uppercase_phrase = name.isupper() and len(words) > 1
    if not FUNCTION_WORDS.isdisjoint(content_words) and not is_uppercase_phrase:
        return False
    if words[0] in _CONTEXTUAL_ADJECTIVES or _CONTRACTION_PATTERN.search(name.lower()):
        return False
    return not all(is_generic(word) or word[0].isdigit() for word in content_words)


def strip_markdown(text: str) -> str:
    """Return `text` on one line, without Markdown's link and emphasis syntax."""
    if "[" in text:
        text = _MARKDOWN_LINK_PATTERN.sub(r"\1\2", text)
    return " ".join(text.replace("*", "").replace("`", "").split())
