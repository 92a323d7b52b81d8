"""Selecting the sentences of a run's final text that cite or quote a source, each with the sources that it names."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scholiast.knowledge.citations.claims import REPORTING_VERB_REGEX, SOURCE_NOUN_REGEX, extract_claim, split_row
from scholiast.knowledge.citations.quotes import QUOTATION_PATTERN, extract_quote_fragments
from scholiast.knowledge.citations.references import Reference, find_references, find_source_names, mask_literals
from scholiast.knowledge.citations.sentences import Sentence, split_sentences

_ATTRIBUTION_PATTERN = re.compile(
    rf"\baccording to\b|\b{SOURCE_NOUN_REGEX}\b[^.\"“]{{0,40}}(?:\b{REPORTING_VERB_REGEX}\b|:)", re.IGNORECASE
)
# A question, an offer, a pointer or a report of the model's own work, none of which a source can support.
_CONVERSATIONAL_PATTERN = re.compile(r"(?:I|Let me)\b\D*$|(?:See|For (?:more|details))\b|.*\?$")
_POINTER_PATTERN = re.compile(r"(?:See|For [^,]{1,40}, see) (\S+)")


@dataclass
class CitedSentence:
    """A claim that is to be checked."""

    sentence: Sentence
    claim: str  # without its citations; empty if the sentence makes no claim
    references: list[Reference] = field(default_factory=list)
    is_attributed: bool = False  # whether its words attribute it to a source, as "The manual says" does

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for reference in self.references for name in reference.names))

    @property
    def is_conversational(self) -> bool:
        return bool(_CONVERSATIONAL_PATTERN.match(self.claim)) and not extract_quote_fragments(self.claim)

    def add_names(self, text: str) -> None:
        """Cite the files and URLs that occur in `text`, a part of the sentence."""
        if names := find_source_names(text):
            self.references.append(Reference(self.sentence.start, self.sentence.end, names, is_explicit=False))


def find_cited_sentences(text: str, retrieved_locations: str) -> list[CitedSentence]:
    """Return the claims of `text` that have a citation or a quotation. See `find_references` for the parameters."""
    references = find_references(text, retrieved_locations)
    claim_text = _blank_references(text, references)
    sentences = split_sentences(_blank_references(mask_literals(text), references))
    candidates = [CitedSentence(sentence, _extract_quoted_claim(claim_text, sentence)) for sentence in sentences]
    _assign_references(text, candidates, [reference for reference in references if not reference.is_definition])
    introduction = ""
    for candidate in candidates:
        sentence_text = text[candidate.sentence.start : candidate.sentence.end]
        if candidate.sentence.kind == "row":
            _, source_cell = split_row(candidate.sentence.columns, sentence_text)
            candidate.add_names(source_cell)
        if extract_quote_fragments(candidate.claim):
            framing = introduction + QUOTATION_PATTERN.sub('"', sentence_text)
            candidate.is_attributed = bool(_ATTRIBUTION_PATTERN.search(framing))
            if not candidate.references:
                candidate.add_names(framing)
        elif pointer := _POINTER_PATTERN.match(sentence_text):
            candidate.add_names(pointer[1])
        introduction = sentence_text if sentence_text.endswith(":") else ""
    return [
        candidate
        for candidate in candidates
        if candidate.claim and (candidate.references or extract_quote_fragments(candidate.claim))
    ]


def _extract_quoted_claim(text: str, sentence: Sentence) -> str:
    claim = extract_claim(text, sentence).lstrip(":, ")
    if claim and sentence.kind == "blockquote" and not QUOTATION_PATTERN.match(claim.lstrip("*_")):
        return f"«{claim}»"
    return claim


def _blank_references(text: str, references: Sequence[Reference]) -> str:
    """Replace `references` with whitespace, so that all other offsets and the Markdown structure stay the same."""
    characters = list(text)
    for reference in references:
        # Leading spaces would start a code block, so the filler is a no-break space.
        characters[reference.start : reference.end] = re.sub(r"[^\n]", "\xa0", text[reference.start : reference.end])
    return "".join(characters)


def _assign_references(text: str, candidates: Sequence[CitedSentence], references: Sequence[Reference]) -> None:
    """Add each of `references` to its sentence. One that has its own line applies to the uncited sentences near it."""
    candidates = [candidate for candidate in candidates if candidate.sentence.start < candidate.sentence.end]
    starts = [candidate.sentence.start for candidate in candidates]
    standalone_references: dict[tuple[int, bool], list[Reference]] = {}
    for reference in references:
        next_index = bisect_right(starts, reference.start)
        previous = candidates[next_index - 1] if next_index else None
        following = candidates[next_index] if next_index < len(candidates) else None
        reference_text = text[reference.start : reference.end]
        is_after_previous = previous and "\n" not in text[previous.sentence.end : reference.start]
        is_before_following = following and "\n" not in text[reference.end : following.sentence.start]
        is_within_previous = previous and reference.start < previous.sentence.end
        is_leading = not reference_text.endswith((")", "]")) and not is_within_previous
        if following and is_before_following and (is_leading or not is_after_previous):
            following.references.append(reference)
        elif previous and is_after_previous and (is_within_previous or not reference_text.endswith(":")):
            previous.references.append(reference)
            previous.sentence = replace(previous.sentence, end=max(previous.sentence.end, reference.end))
        else:
            is_introduction = reference_text.endswith(":") or previous is None
            standalone_references.setdefault((next_index, is_introduction), []).append(reference)
    for (next_index, is_introduction), group in standalone_references.items():
        for candidate in _select_scope(candidates, next_index, is_introduction):
            candidate.references += group


def _select_scope(candidates: Sequence[CitedSentence], next_index: int, is_introduction: bool) -> list[CitedSentence]:
    """Return the sentences that a citation on its own line before `candidates[next_index]` applies to.

    An introduction applies to the next block. Otherwise it applies to a preceding blockquote, or to all sentences
    since the previous citation.
    """
    scope: list[CitedSentence] = []
    for index in range(next_index, len(candidates)) if is_introduction else reversed(range(next_index)):
        candidate = candidates[index]
        is_single_block = is_introduction or (scope and scope[0].sentence.kind == "blockquote")
        if scope and is_single_block and candidate.sentence.block_index != scope[0].sentence.block_index:
            break
        if candidate.references:
            return scope or [candidate]
        scope.append(candidate)
    return scope
