"""Parsing the citations in free text, such as "(guide.md)", "According to guide.md," and "Source: guide.md"."""

import re
from dataclasses import dataclass, replace

from scholiast.documents.registry import get_reader_suffix
from scholiast.knowledge.citations.claims import REPORTING_VERB_REGEX
from scholiast.knowledge.citations.quotes import QUOTATION_PATTERN
from scholiast.knowledge.citations.sentences import CODE_REGEX
from scholiast.store.locations import is_url

_URL_REGEX = r"(?<![\w/])https?://(?:[^\s<>()\[\]`\"”]|\([^\s()]*\)){0,2000}(?:[\w/=]|\([^\s()]*\))"
_NAME_REGEX = rf"{_URL_REGEX}|(?<![\w./~@-])[\w./~-]{{0,300}}\w\.[A-Za-z]\w{{0,7}}\b(?!\.\w)"
_NAME_PATTERN = re.compile(_NAME_REGEX)
_LOCATOR_REGEX = r"(?:[:#][\w-]+)?[`*]*(?:,? \(?(?:pages?|pp?\.|lines?|section|§) ?[\d.–-]*\d\)?)?"
_NAMED_SOURCE_REGEX = (
    r"(?:the )?(?:(?:file|document|page) )?"
    rf"(?:\[[^\[\]\n]{{1,200}}\]\([^\s()]+\)|[`*\[<]{{0,4}}(?:{_NAME_REGEX})[\]>]?{_LOCATOR_REGEX})(?: file)?"
)
_SOURCE_LABEL_REGEX = r"[*_]{0,3}(?:sources?|references?|citations?)[*_]*:"
_BRACKET_CONTENT_REGEX = r"(?:[^()\[\]\n]|\([^()\n]*\)|\[[^\[\]\n]*\]){1,600}"
_CITATION_PATTERN = re.compile(
    "|".join(
        [
            rf"(?P<definition>^(?:[-*] )?\[\^?(?P<footnote_id>\d+)\]:? .*(?:{_NAME_REGEX}).*)",
            rf"(?P<label>(?:^[>#* _-]{{0,8}}|(?<=[.\"”] )){_SOURCE_LABEL_REGEX}"
            r"(?:[ *_]*(?:\n+(?:[-*]|\d+\.|\[\d+\]) .*)+|.*)|^#+ (?:sources|references)(?:\n+(?:[-*]|\d+\.) .*)+)",
            rf"(?P<dash>(?:^[> ]{{0,8}}|(?<=[.\"”]) ?)(?:[—–]|--) ?{_NAMED_SOURCE_REGEX}(?:,[^\n.]*)?)",
            rf"(?P<phrase>(?:, )?\b(?:according to|per|as (?:stated|described|noted|documented) in) "
            rf"{_NAMED_SOURCE_REGEX}[,:]?|(?:^|(?<=\. ))(?:from|in|based on) {_NAMED_SOURCE_REGEX}[,:]"
            rf"|(?:\bas )?{_NAMED_SOURCE_REGEX} (?:also )?{REPORTING_VERB_REGEX}\b(?: that\b|[:,])?)",
            rf"[,;] see {_NAMED_SOURCE_REGEX}",
            r"(?P<link>\[(?P<link_text>[^\[\]\n]{1,200})\]\([^\s()]+\))",
            r"(?P<footnote>(?<!\w)\[\^?\d{1,3}\]|\[\^\d{1,3}\])",
            rf"(?P<bracket>(?<!\w)(?:\({_BRACKET_CONTENT_REGEX}\)|\[{_BRACKET_CONTENT_REGEX}\]))",
        ]
    ),
    re.IGNORECASE | re.MULTILINE,
)
_EXPLICIT_BRACKET_PATTERN = re.compile(rf".(?:{_SOURCE_LABEL_REGEX}|according to |per )", re.IGNORECASE)
# What may precede the name in a bracketed citation: a preposition, or a title in capitals.
_BRACKET_PREFIX_PATTERN = re.compile(r".(?:(?i:see(?: also)?|from|in|cf\.) )?(?:[A-Z][\w-]+,? ){0,4}(?:\[.*\]\()?\W*")
_SECTION_NUMBER_PATTERN = re.compile(r"(?:\b(?:section|chapter|page) |§ ?)\d", re.IGNORECASE)
_CODE_PATTERN = re.compile(CODE_REGEX, re.DOTALL)


@dataclass(frozen=True)
class Reference:
    """A citation in a text."""

    start: int
    end: int
    names: tuple[str, ...]  # file paths and URLs; empty if it has only a title or a number
    is_explicit: bool  # false for a bare name in brackets, which can also be a file that the run wrote
    is_definition: bool = False  # a footnote's text, which applies where its number occurs


def find_references(text: str, retrieved_locations: str) -> list[Reference]:
    """Return the citations in `text` in order, except those within code and quotations.

    A title in brackets is a citation if it occurs in `retrieved_locations`, the headers of the retrieved passages.
    """
    matches = list(_CITATION_PATTERN.finditer(mask_literals(text)))
    footnote_names = {match["footnote_id"]: find_source_names(match[0]) for match in matches if match["definition"]}
    references = []
    for match in matches:
        reference = Reference(*match.span(), find_source_names(match[0]), is_explicit=True)
        if match["definition"]:
            references.append(replace(reference, is_definition=True))
        elif match["footnote"]:
            names = footnote_names.get(match[0].strip("[^]"), ())
            if names or retrieved_locations:
                references.append(replace(reference, names=names))
        elif match["link"]:
            if reference.names and _is_citation_link(match):
                references.append(replace(reference, is_explicit=False))
        elif match["bracket"] and not _EXPLICIT_BRACKET_PATTERN.match(match[0]):
            if _is_bracketed_citation(match[0], reference.names, retrieved_locations):
                references.append(replace(reference, is_explicit=False))
        elif reference.names or match["label"] or match["bracket"]:
            references.append(reference)
    return references


def find_source_names(text: str) -> tuple[str, ...]:
    """Return the URLs in `text`, and the paths of files in a readable format. Of a link, only the target counts."""
    text = re.sub(r"\[[^\[\]\n]*\](?=\()", "", text)
    names = (match[0] for match in _NAME_PATTERN.finditer(text))
    return tuple(dict.fromkeys(name for name in names if is_url(name) or get_reader_suffix(name)))


def mask_literals(text: str) -> str:
    """Replace the content of code and quotations in `text` with as many letters. A file name in code is kept."""

    def mask_code(match: re.Match[str]) -> str:
        is_name = re.fullmatch(rf"`(?:{_NAME_REGEX}){_LOCATOR_REGEX}", match[0])
        return match[0] if is_name else _mask_characters(match[0], kept_characters="`~")

    def mask_quotation(match: re.Match[str]) -> str:
        # The last character can end the enclosing sentence.
        return match[0][0] + _mask_characters(match[0][1:-2], kept_characters=">") + match[0][-2:]

    return QUOTATION_PATTERN.sub(mask_quotation, _CODE_PATTERN.sub(mask_code, text))


def _mask_characters(text: str, kept_characters: str) -> str:
    return re.sub(rf"[^\s{kept_characters}]", "X", text)


def _is_citation_link(match: re.Match[str]) -> bool:
    """A link is a citation if it is not a part of its sentence's wording."""
    link_text = match["link_text"]
    follows_sentence = match.string.endswith((". ", '" ', "” "), 0, match.start())
    return (
        follows_sentence or link_text.lower() == "source" or link_text.isdigit() or bool(find_source_names(link_text))
    )


def _is_bracketed_citation(bracket: str, names: tuple[str, ...], retrieved_locations: str) -> bool:
    if names:
        return bool(_BRACKET_PREFIX_PATTERN.fullmatch(bracket[: bracket.index(names[0])]))
    if not retrieved_locations:
        return False
    title = bracket[1:-1].partition(",")[0]
    is_retrieved_title = title[0:1].isupper() and " " in title and title in retrieved_locations
    return is_retrieved_title or bool(_SECTION_NUMBER_PATTERN.search(bracket))
