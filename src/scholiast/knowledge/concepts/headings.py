"""Derives the concept that a section is about from its heading path."""

import re
from dataclasses import dataclass
from functools import lru_cache

from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.concepts.terms import (
    compute_concept_key,
    is_generic,
    is_identifier,
    is_term,
    split_qualified_name,
)

_NUMBERING_PATTERN = re.compile(
    r"^(?:(?:Chapter|Appendix|Part|Section)\s+\w+[.:]|(?:\d+|[A-Z]|[IVX]+)(?:\.\d+)*\.|\d+(?:\.\d+)+)\s+"
)
_DECLARATION_PATTERN = re.compile(
    r"^(?:(?:class|exception|def|async|coroutine|static|\w+method|property)\s+|@)+(?=\w+[.(]|[A-Z])"
)
_QUALIFIER_PATTERN = re.compile(r"\s*\(.*|\s+(?:[—–|=]|-+)\s.*|:(?: .*)?$")
_GLOSSARY_PATTERN = re.compile(
    r"\b(?:glossary|terminology|acronyms|abbreviations|vocabulary)(?: of \w+)?$|(?:^|> |key )(?:definitions|terms)$",
    re.IGNORECASE,
)
# The names under these headings are local to one command or function.
_LOCAL_SCOPE_PATTERN = re.compile(
    r"(?:\w+ )?(?:parameters|options|arguments|outputs|returns?|return value|variables|examples?)", re.IGNORECASE
)
# "Creating tables" is a task, whereas "billing service" is a concept.
_TASK_PATTERN = re.compile(
    r"\w{3,}ing (?:\S+ \S+|\S+(?:s|ed)$)|(?:add|build|call|configur|creat|gett|install|runn|sett|start|writ)ing "
    r"|.* (?:examples?|notes|overview|summary|details|considerations|\d[\d.-]*)$",
    re.IGNORECASE,
)
_QUESTION_OR_ARTICLE_PATTERN = re.compile(r"(?i:^What (?:is|are) (?:an? |the )?)|^(?:The|An?) (?=\w)|(?<=\w)\?$")
_OVERVIEW_PATTERN = re.compile("description|overview|introduction|summary|definition", re.IGNORECASE)
_TYPED_NAME_PATTERN = re.compile(r"\w+ \([\w ]+\)")  # such as "max_clients (integer)"


@dataclass(frozen=True)
class SectionTopic:
    """The concept that a section is about."""

    name: str
    is_entry: bool  # the section is an entry of a glossary or a reference, so its first sentence defines the topic
    in_glossary: bool
    is_title: bool
    parent: str | None  # the topic of the enclosing section


@lru_cache(maxsize=256)
def parse_section_topic(context: str) -> SectionTopic | None:
    """Return the topic of the section whose title and heading path is `context`, or None if it has none.

    A section with a heading such as "Description" has the topic of its parent.
    """
    topic: SectionTopic | None = None
    parent_name: str | None = None
    in_glossary = False
    in_local_scope = False
    in_class = False
    for depth, heading in enumerate(context.split(HEADING_SEPARATOR)):
        unnumbered_heading = _NUMBERING_PATTERN.sub("", heading)
        signature = _DECLARATION_PATTERN.sub("", unnumbered_heading)
        name = _QUESTION_OR_ARTICLE_PATTERN.sub("", _QUALIFIER_PATTERN.sub("", signature))
        is_callable = signature.startswith(f"{name}(") and not signature.startswith(f"{name}('")
        has_type = name.islower() and bool(_TYPED_NAME_PATTERN.fullmatch(heading))
        if in_class and parent_name and name.isidentifier():
            name = f"{parent_name}.{name}"
        if _GLOSSARY_PATTERN.search(name):
            topic = None
            parent_name = None
            in_glossary = True
        elif (is_generic(name) or name.lower() == "return value") and not in_glossary:
            if _LOCAL_SCOPE_PATTERN.fullmatch(name):
                in_local_scope = True
            if not _OVERVIEW_PATTERN.fullmatch(name):
                topic = None
        elif in_local_scope or not is_term(name) or (_TASK_PATTERN.match(name) and not in_glossary):
            topic = None
        elif topic is None or has_type or compute_concept_key(name) != compute_concept_key(topic.name):
            is_declaration = signature != unnumbered_heading
            is_identifier_entry = is_identifier(name) and depth > 0 and unnumbered_heading == heading
            is_entry = in_glossary or is_callable or is_declaration or is_identifier_entry or has_type
            topic = SectionTopic(name, is_entry, in_glossary, is_title=depth == 0, parent=parent_name)
            parent_name = name
        in_class = topic is not None and unnumbered_heading.startswith(("class ", "exception "))
    return topic


def get_heading_name(context: str) -> str:
    """Return the last heading of the heading path `context`, without its numbering and its qualifier."""
    return _QUALIFIER_PATTERN.sub("", _NUMBERING_PATTERN.sub("", context.rpartition(HEADING_SEPARATOR)[2]))


@lru_cache(maxsize=256)
def find_qualifiers(context: str) -> dict[str, str]:
    """Return, by key, the qualifier of each name that has a local meaning under the heading path `context`.

    A title such as "Mercury (planet)" has its own qualifier. A parameter or a function whose name is an ordinary word,
    such as "owner (string)", is qualified by the enclosing heading, because its entry does not define that word.
    """
    qualifiers = {}
    title, title_qualifier = split_qualified_name(context.partition(HEADING_SEPARATOR)[0])
    if title_qualifier.rpartition(" ")[2].islower():
        qualifiers[compute_concept_key(title)] = title_qualifier
    parent_context, _, heading = context.rpartition(HEADING_SEPARATOR)
    topic = parse_section_topic(context)
    if topic and topic.is_entry and not topic.in_glossary and heading.startswith(topic.name):
        parent_name = re.sub(r"[()]", "", get_heading_name(parent_context)).strip()
        if parent_name and topic.name.isalpha() and not is_identifier(topic.name):
            qualifiers[compute_concept_key(topic.name)] = parent_name
    return qualifiers


def is_glossary(context: str) -> bool:
    """Return whether the heading path `context` ends in a glossary heading."""
    return bool(_GLOSSARY_PATTERN.search(context))
