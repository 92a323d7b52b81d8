"""Rule-based extraction of claims and mentions from one passage. The rules are for English, and favor precision."""

import re
from collections.abc import Sequence
from typing import Any

from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.concepts.claims import PART_OF, DefinitionRank, ExtractedClaim, MentionRole, PassageExtraction
from scholiast.knowledge.concepts.definitions import (
    ARTICLE_PATTERN,
    find_defining_complement,
    remove_parentheses,
    starts_with_anaphor,
    states_class,
    states_function,
)
from scholiast.knowledge.concepts.facts import states_default, states_limit
from scholiast.knowledge.concepts.headings import (
    SectionTopic,
    find_qualifiers,
    get_heading_name,
    is_glossary,
    parse_section_topic,
)
from scholiast.knowledge.concepts.mentions import add_mentions
from scholiast.knowledge.concepts.sentence_claims import (
    create_alias_claim,
    extract_hypernym_relations,
    extract_sentence_claims,
    find_abbreviation_expansion,
)
from scholiast.knowledge.concepts.terms import (
    compute_concept_key,
    format_qualified_name,
    is_generic,
    is_identifier,
    is_term,
    strip_markdown,
)
from scholiast.knowledge.spans import BlockSpan, is_prose, split_block
from scholiast.text.tokenization import has_unspaced_script

_DEFINITION_ENTRY_PATTERN = re.compile(
    r"(?:[-*+] )?(?:\*\*([^*\n]{1,60}?)(?::\*\*|\*\*\s*[:—–-])|([^\n:]{1,60})\n:)\s+\S"
)
_GLOSSARY_ENTRY_PATTERN = re.compile(r"(?:[-*+] )?([^\n:]{1,60}?)(?::| [—–-])\s+\S")
_LINE_MARKER_PATTERN = re.compile(r"(?:[-*+>]|\d+[.)]|Note:|Tip:)\s+")
_CROSS_REFERENCE_PATTERN = re.compile(
    r"(?:See|For (?:more|details|example)|(?:New|Changed|Deprecated) \w+ version|Source code)\b"
)
_MAX_HEADING_NAME_WORDS = 8
_MAX_SENTENCE_CHARACTERS = 600


def extract_claims(
    context: str, text: str, blocks: Sequence[Sequence[Any]], is_section_start: bool
) -> PassageExtraction:
    """Extract the claims and the mentions from the prose `blocks` of a passage's `text`.

    `context` is the passage's title and heading path. `is_section_start` is true for the first passage under a heading.
    """
    extraction = PassageExtraction()
    topic = _get_passage_topic(context, text)
    # A one-word heading, such as "Indexes" in a module's page, is only an aspect of that page's subject,
    # unless a claim is about that word.
    is_ambiguous_topic = topic is not None and _is_ambiguous_topic(topic)
    expects_opening_sentence = is_section_start
    is_first_sentence = is_section_start
    fact_claims = []
    for block in (BlockSpan(*block) for block in blocks):
        if not is_prose(block.kind) or block.kind == "heading":
            continue
        entry_match = _match_definition_entry(context, text, block)
        entry_term = strip_markdown(entry_match[entry_match.lastindex or 0]) if entry_match else ""
        previous_start = None
        for span in split_block(text, block, _MAX_SENTENCE_CHARACTERS):
            start = _skip_line_marker(text, span.start, span.end)
            stop = span.end
            sentence = strip_markdown(text[start:stop])
            claims = [
                claim
                for claim in extract_sentence_claims(sentence, start, stop, previous_start)
                if not _is_about_parameter(claim, sentence, context)
            ]
            if topic and topic.is_title:
                claims += _extract_short_name_claims(sentence, topic.name, claims)
            if topic and not claims and _starts_with_topic(sentence, topic):
                claims = [ExtractedClaim(start, stop, topic.name)]
            if entry_match and stop >= entry_match.end() and is_term(entry_term):
                if entry_claim := _create_entry_claim(context, text, entry_match, entry_term, stop):
                    claims = [entry_claim]
                entry_match = None
            elif is_first_sentence and (lead_claim := _create_lead_claim(context, topic, sentence, start, stop)):
                claims = _merge_claims(lead_claim, claims)
                expects_opening_sentence = False
            elif topic and expects_opening_sentence and _is_opening_sentence(sentence, topic):
                if not is_ambiguous_topic or _filter_topic_claims(claims, topic):
                    claims = _add_opening_claim(topic, sentence, ExtractedClaim(start, stop, topic.name), claims)
                expects_opening_sentence = False
            if topic and not _filter_topic_claims(claims, topic) and _is_topic_fact(sentence, topic, is_section_start):
                fact_claims.append(ExtractedClaim(start, stop, topic.name))
            is_first_sentence = False
            previous_start = start
            add_mentions(extraction, text[start:stop], sentence, claims)
            extraction.claims += claims
    if topic:
        if is_ambiguous_topic:
            is_discussed = bool(_filter_topic_claims(extraction.claims, topic))
        else:
            is_discussed = bool(extraction.claims) or not expects_opening_sentence
        if is_discussed:
            extraction.mentions.append((topic.name, MentionRole.HEADING))
            extraction.claims += fact_claims
    if qualifiers := find_qualifiers(context):
        _qualify_names(extraction, qualifiers)
    return extraction


def _qualify_names(extraction: PassageExtraction, qualifiers: dict[str, str]) -> None:
    """Append its qualifier to each name in `extraction` whose key is in `qualifiers`."""

    def qualify_name(name: str) -> str:
        qualifier = qualifiers.get(compute_concept_key(name))
        return format_qualified_name(name, qualifier) if qualifier else name

    extraction.mentions = [(qualify_name(name), role) for name, role in extraction.mentions]
    for claim in extraction.claims:
        claim.subject = qualify_name(claim.subject)
        claim.relations = [(kind, qualify_name(name)) for kind, name in claim.relations]


def _create_lead_claim(
    context: str, topic: SectionTopic | None, sentence: str, start: int, stop: int
) -> ExtractedClaim | None:
    """Return a definition if `sentence`, the first of its section, defines the heading.

    The definition shows that the heading is a term, even one such as "War of the Roses", which `is_term` rejects.
    """
    is_title = HEADING_SEPARATOR not in context
    if (topic and topic.is_entry) or not (topic or is_title):
        return None
    name = topic.name if topic else get_heading_name(context)
    if not compute_concept_key(name) or is_generic(name) or len(name.split()) > _MAX_HEADING_NAME_WORDS:
        return None
    complement = find_defining_complement(sentence, name, allow_full_name=is_title)
    if complement is None:
        return None
    relations = extract_hypernym_relations(complement)
    if topic and topic.parent:
        relations.append((PART_OF, topic.parent))
    return ExtractedClaim(start, stop, name, DefinitionRank.SECTION_OPENING, relations)


def _merge_claims(main_claim: ExtractedClaim, claims: list[ExtractedClaim]) -> list[ExtractedClaim]:
    """Merge into `main_claim` those of `claims` that have its subject. Return it, followed by the others."""
    key = compute_concept_key(main_claim.subject)
    other_claims = []
    for claim in claims:
        if compute_concept_key(claim.subject) == key:
            main_claim.subject = claim.subject
            main_claim.relations += claim.relations
            main_claim.introduces_name |= claim.introduces_name
        else:
            other_claims.append(claim)
    return [main_claim, *other_claims]


def _is_topic_fact(sentence: str, topic: SectionTopic, is_section_start: bool) -> bool:
    """Return whether `sentence` gives a default or a limit of `topic`, or continues its glossary entry.

    Only a reference entry has one subject throughout. Elsewhere, "the default" can belong to anything in the section.
    """
    if not sentence.endswith((".", ".)")):
        return False
    if topic.in_glossary:
        return not _CROSS_REFERENCE_PATTERN.match(sentence)
    if topic.is_entry:
        return states_default(sentence) or states_limit(sentence)
    if topic.is_title or not is_section_start or starts_with_anaphor(sentence):
        return False
    return states_limit(sentence) and not states_default(sentence)


def _get_passage_topic(context: str, text: str) -> SectionTopic | None:
    """Return the section's topic. An ordinary heading that does not occur in `text` is navigation, not a topic."""
    topic = parse_section_topic(context)
    if topic and (topic.is_entry or topic.is_title or _is_name_in_text(topic.name, text)):
        return topic
    return None


def _is_ambiguous_topic(topic: SectionTopic) -> bool:
    return not topic.is_entry and not topic.is_title and bool(re.fullmatch("[A-Za-z][a-z]+", topic.name))


def _is_name_in_text(name: str, text: str) -> bool:
    """Return whether `name` has at most three words, and `text` contains each, apart from its last letter.

    The head noun suffices in a compound such as "Family leave", whose section is about kinds of leave.
    """
    prefixes = [word[: max(len(word) - 1, 3)] for word in compute_concept_key(name).split()]
    if len(prefixes) == 2 and name.split()[-1].islower():
        prefixes = prefixes[-1:]
    return name.count(" ") < 3 and all(prefix in text.casefold() for prefix in prefixes)


def _match_definition_entry(context: str, text: str, block: BlockSpan) -> re.Match[str] | None:
    """Match a term at the start of `block`, as in "**Term**: ..." or a definition list. A glossary needs no markup."""
    match = _DEFINITION_ENTRY_PATTERN.match(text, block.start, block.end)
    if match is None and is_glossary(context):
        return _GLOSSARY_ENTRY_PATTERN.match(text, block.start, block.end)
    return match


def _create_entry_claim(
    context: str, text: str, entry_match: re.Match[str], term: str, stop: int
) -> ExtractedClaim | None:
    """Return the definition of `term` that spans from `entry_match` to `stop`, or None if it is not a definition."""
    body = strip_markdown(text[entry_match.end() - 1 : stop])
    is_definition_list = "\n:" in entry_match[0]
    if not (is_glossary(context) or ARTICLE_PATTERN.match(body) or is_definition_list):
        return None
    start = _skip_line_marker(text, entry_match.start(), len(text))
    return ExtractedClaim(start, stop, term, DefinitionRank.REFERENCE_ENTRY, extract_hypernym_relations(body))


def _skip_line_marker(text: str, start: int, end: int) -> int:
    marker = _LINE_MARKER_PATTERN.match(text, start, end)
    return marker.end() if marker else start


def _is_about_parameter(claim: ExtractedClaim, sentence: str, context: str) -> bool:
    """In a subsection of a manual, "file is a path" describes a parameter named file, not the concept."""
    starts_with_lowercase_subject = sentence[0].islower() and sentence.startswith(claim.subject)
    if not starts_with_lowercase_subject or HEADING_SEPARATOR not in context:
        return False
    topic = parse_section_topic(context)
    return not topic or compute_concept_key(topic.name) != compute_concept_key(claim.subject)


def _starts_with_topic(sentence: str, topic: SectionTopic) -> bool:
    """Under its own heading, a name is the subject before any word that ends in s, not only before a known verb."""
    pattern = rf"(?:The |An? )?{re.escape(topic.name)} \w+s "
    return sentence.endswith(".") and bool(re.match(pattern, sentence, re.IGNORECASE))


def _filter_topic_claims(claims: list[ExtractedClaim], topic: SectionTopic) -> list[ExtractedClaim]:
    topic_key = compute_concept_key(topic.name)
    return [claim for claim in claims if compute_concept_key(claim.subject) == topic_key]


def _is_opening_sentence(sentence: str, topic: SectionTopic) -> bool:
    """Return whether `sentence` can open the section: it is complete, has several words and is no cross-reference."""
    is_complete = topic.is_entry or sentence.startswith(f"{topic.name} — ") or not re.search(r"[\w:]$", sentence)
    has_several_words = " " in sentence or has_unspaced_script(sentence)
    return is_complete and has_several_words and not _CROSS_REFERENCE_PATTERN.match(sentence)


def _add_opening_claim(
    topic: SectionTopic, sentence: str, opening_claim: ExtractedClaim, claims: list[ExtractedClaim]
) -> list[ExtractedClaim]:
    """Treat a section's opening `sentence` as a claim about `topic`, and merge into it the `claims` about `topic`."""
    expansion = remove_parentheses(sentence)
    if topic.name.isupper() and find_abbreviation_expansion(expansion, topic.name) == expansion:
        return [create_alias_claim(opening_claim.start, opening_claim.stop, expansion, topic.name)]
    opening_claim.defines = _rank_opening_definition(topic, sentence)
    if topic.is_entry and not claims and not sentence.startswith("The "):
        opening_claim.relations += extract_hypernym_relations(sentence)
    if topic.parent:
        opening_claim.relations.append((PART_OF, topic.parent))
    return _merge_claims(opening_claim, claims)


def _rank_opening_definition(topic: SectionTopic, sentence: str) -> DefinitionRank:
    if topic.is_entry:
        return DefinitionRank.GLOSSARY_ENTRY if topic.in_glossary else DefinitionRank.REFERENCE_ENTRY
    if find_defining_complement(sentence, topic.name, allow_full_name=False):
        return DefinitionRank.SECTION_OPENING
    name_regex = re.escape(topic.name)
    if topic.is_title and re.match(rf"{name_regex} [—–-] |This (?:module|package|library|tool) ", sentence):
        return DefinitionRank.REFERENCE_ENTRY
    if is_identifier(topic.name) and re.match(
        rf"(?:The \w+ {name_regex}|The {name_regex} \w+|{name_regex}) \w\w\w+s ", sentence
    ):
        return DefinitionRank.REFERENCE_ENTRY
    if states_function(sentence, topic.name):
        return DefinitionRank.INCIDENTAL
    return DefinitionRank.NONE


def _extract_short_name_claims(sentence: str, title: str, claims: list[ExtractedClaim]) -> list[ExtractedClaim]:
    """Return an alias claim for a definition such as "Yale is a university" under the `title` "Yale University"."""
    short_name, _, class_name = title.rpartition(" ")
    return [
        create_alias_claim(claim.start, claim.stop, title, short_name)
        for claim in claims
        if claim.subject == short_name and class_name.istitle() and states_class(sentence, class_name)
    ]
