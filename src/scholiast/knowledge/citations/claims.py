"""Extracting what a sentence asserts about its subject, as opposed to what it says about the evidence."""

import re
from itertools import zip_longest

from scholiast.core.formatting import collapse_whitespace
from scholiast.knowledge.citations.sentences import Sentence

SOURCE_NOUN_REGEX = (
    r"(?:evidence|sources?|passages?|excerpts?|documents?|documentation|docs|manuals?|handbook|guide|policy|text"
    r"|context|materials?|section|chapter|page|article|paper|notes)"
)
REPORTING_VERB_REGEX = r"(?:says?|states?|notes?|reads|explains?|warns?|confirms?|specifies|mentions?|puts it)"

_MAX_LABEL_WORDS = 4
_MAX_LIST_ITEM_WORDS = 3
_SOURCE_PHRASE_REGEX = rf"(?:(?:the|this|these|your|our|my) )?(?:[\w'’-]+ ){{0,2}}?{SOURCE_NOUN_REGEX}"
_CONNECTIVE_REGEX = r"(?:(?:yes|however|unfortunately|also|additionally|in addition|furthermore|moreover), )?"
_ATTRIBUTION_PATTERN = re.compile(
    rf"^{_CONNECTIVE_REGEX}(?:(?:according to|per|based on|from|in) {_SOURCE_PHRASE_REGEX}(?:, |: | (?=[\"“]))"
    rf"|(?:as )?{_SOURCE_PHRASE_REGEX} (?:also )?{REPORTING_VERB_REGEX}(?: that |[:,] | (?=[\"“]))"
    rf"|{_SOURCE_PHRASE_REGEX}: |(?:I|we) found that )?"
    rf"|,? (?:according to|as (?:stated|described|noted) in|per) {_SOURCE_PHRASE_REGEX}(?=[.!]?$)",
    re.IGNORECASE,
)
_COVERAGE_VERB_REGEX = (
    r"(?:say|state|mention|specify|cover|address|describe|explain|indicate|discuss|give|provide|answer|settle"
    r"|contain|include|show|tell|list|name)"
)
# The start of a statement that evidence is lacking. Its subject is the evidence or the speaker.
_EVIDENCE_GAP_PATTERN = re.compile(
    rf"(?:^|[,;] (?:(?:but|and|although|though|however,) )?| (?:but|although) ){_CONNECTIVE_REGEX}(?:"
    rf"(?:(?:the|this|these|my) )?(?:(?:provided|available|given|cited|studied|retrieved) )?{SOURCE_NOUN_REGEX}"
    rf"(?: provided| given)? (?:do(?:es)?(?: not|n['’]t) (?:\w+ly )?{_COVERAGE_VERB_REGEX}|(?:is|are) silent"
    r"|says? nothing|(?:gives?|has|have|contains?|provides?|makes?) no (?:information|details?|mention))"
    rf"|none of the {SOURCE_NOUN_REGEX} {_COVERAGE_VERB_REGEX}s?|no (?:source|passage) {_COVERAGE_VERB_REGEX}s"
    r"|I (?:do not|don['’]t|could not|couldn['’]t|cannot|can['’]t|did not|didn['’]t) (?:know|find|tell|confirm)"
    r"|I (?:found|have) no(?:thing)?|there is (?:no|not enough) (?:information|evidence|mention)"
    r")\b",
    re.IGNORECASE,
)
_PASSIVE_EVIDENCE_GAP_PATTERN = re.compile(
    rf"[^,;:]{{1,80}} (?:is|are) not (?:mentioned|specified|stated|covered|given) (?:in|by) {_SOURCE_PHRASE_REGEX}\.?",
    re.IGNORECASE,
)
_CONJUNCTION_REGEX = r"(?:but|so|yet|although|though|however,?|because|since|whereas|while|which|and)"
_CLAUSE_BOUNDARY_PATTERN = re.compile(
    rf"(?:[,;:] |\s*[—(]\s*| [–-] | (?=(?!which){_CONJUNCTION_REGEX} ))(?P<conjunction>{_CONJUNCTION_REGEX} )?"
)
_INDIRECT_QUESTION_PATTERN = re.compile(r"(?:or )?(?:whether|what|when|where|why|how|who)\b")
_FORWARD_REFERENCE_PATTERN = re.compile(r"\b(?:following|follows?|here|this|these|below)\b", re.IGNORECASE)
_SOURCE_COLUMN_PATTERN = re.compile(r"\W*(?:source|reference|citation)s?\W*", re.IGNORECASE)
_LINK_PATTERN = re.compile(r"\[([^\[\]\n]*)\]\([^()\s]*\)")
_MARKUP_PATTERN = re.compile(r"\*\*|`+|^[ \t]*>+", re.MULTILINE)
_SPACED_PUNCTUATION_PATTERN = re.compile(r" (?=[.,;:!?](?: |$))")
_COMPARISON_TOKEN_PATTERN = re.compile(r"(?:(?<![\w-])[-−]+)?\w+(?:[.,]\d+)*|[$€£¥%<>=≤≥+°]|!=")


def extract_claim(text: str, sentence: Sentence) -> str:
    """Return the assertion of `sentence` in `text` as plain text, or an empty string if it makes none.

    Headings, code blocks and statements that evidence is lacking make none. A clause that is joined to such a
    statement is returned alone. An attribution such as "The manual says that" is removed.
    """
    if sentence.kind in ("heading", "code"):
        return ""
    claim = remove_markup(text[sentence.start : sentence.end])
    if sentence.kind == "row":
        return _format_row(remove_markup(sentence.columns), claim)
    if sentence.kind == "prose":
        claim = _ATTRIBUTION_PATTERN.sub("", _remove_evidence_gap(claim))
    return claim if any(character.isalnum() for character in claim) else ""


def is_lead_in(claim: str) -> bool:
    """Return whether `claim` can be a mere label of what follows it, such as "Use the following steps:"."""
    if not claim.endswith(":") or any(character.isdigit() for character in claim):
        return False
    return len(claim.split()) <= _MAX_LABEL_WORDS or bool(_FORWARD_REFERENCE_PATTERN.search(claim))


def remove_markup(text: str) -> str:
    """Return the Markdown `text` on one line, without link targets, bold, backticks and blockquote markers."""
    plain_text = _MARKUP_PATTERN.sub("", _LINK_PATTERN.sub(r"\1", text))
    return _SPACED_PUNCTUATION_PATTERN.sub("", collapse_whitespace(plain_text))


def normalize_wording(text: str) -> str:
    """Return the words, signs and operators of `text`, for a comparison that ignores case, markup and punctuation."""
    return " ".join(_COMPARISON_TOKEN_PATTERN.findall(remove_markup(text).casefold()))


def split_row(columns: str, row: str) -> tuple[list[tuple[str, str]], str]:
    """Return the non-empty cells of a table `row` with their names from `columns`, and apart, its source cell."""
    names, cells = (line.removeprefix("|").split("|") for line in (columns, row))
    pairs = [(name.strip(), cell.strip()) for name, cell in zip_longest(names, cells, fillvalue="") if cell.strip()]
    source_pairs = [pair for pair in pairs[1:] if _SOURCE_COLUMN_PATTERN.fullmatch(pair[0])]
    return [pair for pair in pairs if pair not in source_pairs], " ".join(cell for _, cell in source_pairs)


def _format_row(columns: str, row: str) -> str:
    pairs, _ = split_row(columns, row)
    return "; ".join(f"{name}: {cell}" for name, cell in pairs)


def _remove_evidence_gap(claim: str) -> str:
    """Return the clauses of `claim` before and after a statement that evidence is lacking."""
    if _PASSIVE_EVIDENCE_GAP_PATTERN.fullmatch(claim):
        return ""
    gap = _EVIDENCE_GAP_PATTERN.search(claim)
    if gap is None:
        return claim
    clauses = [claim[: gap.start()], _find_appended_clause(claim[gap.end() :])]
    return "; ".join(filter(None, clauses))


def _find_appended_clause(complement: str) -> str:
    """Return the clause that follows the missing topics in `complement`, such as "the price, but it is 5 euros"."""
    boundaries = list(_CLAUSE_BOUNDARY_PATTERN.finditer(complement))
    segment_ends = [boundary.start() for boundary in boundaries[1:]] + [len(complement)]
    for boundary, segment_end in zip(boundaries, segment_ends, strict=False):
        segment = complement[boundary.end() : segment_end]
        continues_list = boundary[0].strip() in (",", "and", ", and")
        is_topic = _is_noun_phrase(segment) or _INDIRECT_QUESTION_PATTERN.match(segment)
        if not (continues_list and is_topic):
            return complement[boundary.end() :]
    return ""


def _is_noun_phrase(segment: str) -> bool:
    if re.search(r"\d|^(?:it|they|this|that|you)\b|\b(?:is|are|was|were|has|have)\b", segment):
        return False
    return all(len(item.split()) <= _MAX_LIST_ITEM_WORDS for item in segment.split("or "))
