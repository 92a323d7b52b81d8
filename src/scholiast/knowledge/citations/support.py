"""Deciding whether cited passages support a claim: the one check for written answers and the final text of runs.

Shared terms only select the excerpts that form a premise. The entailment checker decides.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from scholiast.conversations.citation_checks import CitationCheck, CitationVerdict
from scholiast.entailment.checker import EntailmentChecker, Judgement
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.citations.claims import normalize_wording, remove_markup
from scholiast.knowledge.citations.quotes import contains_fragment, extract_quote_fragments, remove_quotation_marks
from scholiast.knowledge.excerpts import Excerpt, ExcerptSource, group_adjacent_excerpts, split_into_excerpts
from scholiast.knowledge.spans import BlockSpan, format_table_row, is_prose, split_block
from scholiast.text.tokenization import extract_index_terms, extract_query_terms

NOT_ENTAILED_REASON = "the cited text does not state this"

_MAX_PREMISE_EXCERPTS = 4
_PREMISE_HEADING_COUNT = 2  # the innermost ones
_MAX_PREMISE_CHARACTERS = 1500  # a longer premise would exceed the model's input
_MIN_ADDED_COVERAGE = 0.12  # of the claim's term weight, for each excerpt after the first
_CODE_WEIGHT_FACTOR = 0.6  # a synopsis has many terms, and asserts little
_IDENTIFIER_PATTERN = re.compile(r"[^\W_]+(?:_[^\W_]+)+")
_CLAUSE_SEPARATOR_PATTERN = re.compile(r", (?:and|but|so|while|whereas) (?!(?:it|they|this|that|not|only)\b)")
_LIST_MARKER_PATTERN = re.compile(r"^\s*(?:[-*+•]|\d{1,3}[.)])\s")
_CODE_FENCE_PATTERN = re.compile(r"^\s*(?:```|~~~).*$", re.MULTILINE)


@dataclass(frozen=True)
class Support[P: ExcerptSource]:
    """The verdict on one claim, with the excerpts that it was compared with."""

    verdict: CitationVerdict
    reason: str = ""
    excerpts: Sequence[Excerpt[P]] = ()
    is_contradicted: bool = False


class SupportChecker[P: ExcerptSource]:
    """Checks claims against passages of type `P`. It caches their excerpts, so use one instance for one reply."""

    def __init__(self, entailment: EntailmentChecker, compute_idf: Callable[[str], float]) -> None:
        self._entailment = entailment
        self._compute_idf = cache(compute_idf)
        self._extract_terms = cache(extract_index_terms)
        self._normalize_wording = cache(normalize_wording)
        self._excerpts_by_passage: dict[P, list[Excerpt[P]]] = {}

    def check_claim(self, claim: str, passages: Sequence[P]) -> Support[P]:
        """Return whether `passages` state `claim` verbatim or entail it. This can download the entailment model."""
        excerpts = self._list_excerpts(passages)
        if not excerpts:
            return Support("unsupported", "the cited source has no text")
        if self.find_quoted_passages(claim, passages) is None:
            return Support("unsupported", "the quote is not in the cited source")
        claim = remove_quotation_marks(claim)
        if verbatim_excerpts := _find_verbatim_excerpts(claim, excerpts):
            return Support("supported", excerpts=verbatim_excerpts)
        support = self._check_entailment(claim, excerpts)
        clauses = _CLAUSE_SEPARATOR_PATTERN.split(claim)
        if support.verdict != "unsupported" or not 1 < len(clauses) <= _MAX_PREMISE_EXCERPTS:
            return support
        clause_excerpts: list[Excerpt[P]] = []
        for clause in clauses:
            clause_support = self._check_entailment(clause, excerpts)
            if clause_support.verdict != "supported":
                return support
            clause_excerpts += clause_support.excerpts
        return Support("supported", excerpts=clause_excerpts)

    def _check_entailment(self, claim: str, excerpts: list[Excerpt[P]]) -> Support[P]:
        excerpts = _remove_other_rows(claim, excerpts)
        covering = self._select_covering_excerpts(claim, excerpts)
        # More text must not overrule a contradiction by the closest excerpts, such as an exception to a rule.
        closest_support = self._check_premise(claim, [excerpt for excerpt in excerpts if excerpt in covering])
        if closest_support.is_contradicted:
            return closest_support
        for premise in self._iterate_premises(claim, excerpts, covering):
            support = self._check_premise(claim, premise)
            if support.verdict != "unsupported" or support.is_contradicted:
                return support
        return Support("unsupported", NOT_ENTAILED_REASON, closest_support.excerpts)

    def find_quoted_passages(self, claim: str, passages: Sequence[P]) -> list[P] | None:
        """Return those of `passages` that the quotations in `claim` are from, or None if a quotation is in none."""
        quoted_passages: list[P] = []
        for fragment in extract_quote_fragments(claim):
            matches = [
                passage
                for passage in passages
                if contains_fragment(self._normalize_wording(f"{passage.row.context}\n{passage.row.text}"), fragment)
            ]
            if not matches:
                return None
            quoted_passages += self.select_passages(claim, matches, limit=1)
        return list(dict.fromkeys(quoted_passages))

    def find_code(self, code: str, passages: Sequence[P]) -> list[Excerpt[P]]:
        """Return the excerpts of `passages` that contain the lines of the block `code`, or none if one is missing."""
        excerpts = self._list_excerpts(passages)
        excerpt_texts = {excerpt: f" {' '.join(excerpt.text.split())} " for excerpt in excerpts}
        matches = []
        for line in filter(str.strip, _CODE_FENCE_PATTERN.sub("", code).splitlines()):
            padded_line = f" {' '.join(line.split())} "
            match = next((excerpt for excerpt, text in excerpt_texts.items() if padded_line in text), None)
            if match is None:
                return []
            matches.append(match)
        return matches

    def select_passages(self, claim: str, passages: Sequence[P], limit: int) -> list[P]:
        """Return the `limit` of `passages` that share the most term weight with `claim`.

        If an identifier of `claim` has its own section, the sections of other identifiers are excluded.
        """
        identifiers = set(_extract_identifiers(claim))
        subjects = {passage: set(_extract_identifiers(passage.row.heading)) for passage in passages if identifiers}
        if any(identifiers & subject for subject in subjects.values()):
            passages = [passage for passage in passages if not subjects[passage] or identifiers & subjects[passage]]
        weights = self._compute_term_weights(claim)

        def compute_shared_weight(passage: P) -> float:
            terms = self._extract_passage_terms(passage)
            return sum(weight for term, weight in weights.items() if term in terms)

        return sorted(passages, key=compute_shared_weight, reverse=True)[:limit]

    def _check_premise(self, claim: str, excerpts: Sequence[Excerpt[P]]) -> Support[P]:
        [judgement] = self._entailment.check_pairs([(_format_premise(excerpts), claim)])
        if judgement.verdict == "entailed":
            # The model takes "maintenance_work_mem" for "work_mem".
            passage_terms = {term for excerpt in excerpts for term in self._extract_passage_terms(excerpt.passage)}
            if not passage_terms.issuperset(_extract_identifiers(claim)):
                return Support("unsupported", NOT_ENTAILED_REASON, excerpts)
        return _create_support(judgement, excerpts)

    def _list_excerpts(self, passages: Sequence[P]) -> list[Excerpt[P]]:
        for passage in passages:
            if passage not in self._excerpts_by_passage:
                self._excerpts_by_passage[passage] = split_into_excerpts(passage)
        return [excerpt for passage in passages for excerpt in self._excerpts_by_passage[passage]]

    def _extract_passage_terms(self, passage: P) -> set[str]:
        return self._extract_terms(f"{passage.row.context}\n{passage.row.text}")

    def _iterate_premises(
        self, claim: str, excerpts: list[Excerpt[P]], covering: list[Excerpt[P]]
    ) -> Iterator[list[Excerpt[P]]]:
        """Yield distinct selections of `excerpts` that could entail `claim`, starting with `covering` in context."""
        closest_passage = covering[0].passage
        selections = [
            covering,
            [*covering, *(excerpt for excerpt in excerpts if excerpt.next in covering)],
            [*covering, *(excerpt.next for excerpt in covering if excerpt.next)],
        ]
        if other_excerpts := [excerpt for excerpt in excerpts if excerpt.passage is not closest_passage]:
            selections.append(self._select_covering_excerpts(claim, other_excerpts))
        previous_premises: list[list[Excerpt[P]]] = []
        for selection in selections:
            included = {*selection, *(context for excerpt in selection for context in _get_prose_context(excerpt))}
            premise = [excerpt for excerpt in excerpts if excerpt in included]
            is_too_long = sum(len(excerpt.text) for excerpt in premise) > _MAX_PREMISE_CHARACTERS
            if not previous_premises or not (is_too_long or premise in previous_premises):
                previous_premises.append(premise)
                yield premise

    def _select_covering_excerpts(self, claim: str, excerpts: list[Excerpt[P]]) -> list[Excerpt[P]]:
        """Select at least one of `excerpts` by greedy set cover of the terms of `claim`."""
        weights = self._compute_term_weights(claim)
        min_added_weight = _MIN_ADDED_COVERAGE * sum(weights.values())

        def find_shared_terms(excerpt: Excerpt[P]) -> set[str]:
            terms = self._extract_terms(excerpt.text) | self._extract_terms(excerpt.columns)
            return weights.keys() & (terms | self._extract_terms(excerpt.passage.row.context))

        def compute_added_weight(excerpt: Excerpt[P]) -> float:
            factor = _CODE_WEIGHT_FACTOR if excerpt.kind == "code" else 1
            return factor * sum(weights[term] for term in find_shared_terms(excerpt))

        selected: list[Excerpt[P]] = []
        while len(selected) < _MAX_PREMISE_EXCERPTS:
            best_excerpt = max(excerpts, key=compute_added_weight)
            if selected and compute_added_weight(best_excerpt) <= min_added_weight:
                break
            selected.append(best_excerpt)
            for term in find_shared_terms(best_excerpt):
                del weights[term]
        return selected

    def _compute_term_weights(self, claim: str) -> dict[str, float]:
        """Weight each word of `claim` by its IDF, and each identifier like the rarest word."""
        weights = {word: self._compute_idf(word) for word in extract_query_terms(claim).words}
        return weights | dict.fromkeys(_extract_identifiers(claim), max(weights.values(), default=1))


def create_citation_check[P: ExcerptSource](sentence_text: str, support: Support[P]) -> CitationCheck:
    """Return the public record of `support` for the sentence `sentence_text`."""
    groups = group_adjacent_excerpts(list(support.excerpts))
    sources = tuple(group[0].passage.row.location for group in groups)
    quotes = tuple(group[0].passage.row.text[group[0].start : group[-1].end] for group in groups)
    return CitationCheck(sentence_text, support.verdict, support.reason, sources, quotes)


def _find_verbatim_excerpts[P: ExcerptSource](claim: str, excerpts: Sequence[Excerpt[P]]) -> list[Excerpt[P]]:
    """Return the excerpt that equals each sentence of `claim`. A mere part of one can omit a negation."""
    excerpts_by_wording = {
        normalize_wording(_LIST_MARKER_PATTERN.sub("", text)): excerpt
        for excerpt in reversed(excerpts)
        for text in (excerpt.text, format_table_row(excerpt.columns, excerpt.text))
    }
    spans = split_block(claim, BlockSpan("paragraph", 0, len(claim)), len(claim))
    for parts in ([claim], [claim[span.start : span.end] for span in spans]):
        wordings = [normalize_wording(part) for part in parts]
        if all(wording and wording in excerpts_by_wording for wording in wordings):
            return [excerpts_by_wording[wording] for wording in wordings]
    return []


def _extract_identifiers(text: str) -> list[str]:
    return [symbol for symbol in extract_query_terms(text).symbols if _IDENTIFIER_PATTERN.fullmatch(symbol)]


def _remove_other_rows[P: ExcerptSource](claim: str, excerpts: list[Excerpt[P]]) -> list[Excerpt[P]]:
    """If `claim` names rows of a table by their first cell, remove the other rows, whose values would mislead."""
    claim_wording = normalize_wording(claim)
    named_rows = [
        excerpt
        for excerpt in excerpts
        if excerpt.columns
        and contains_fragment(claim_wording, normalize_wording(excerpt.text.strip("| ").partition(" | ")[0]))
    ]
    headers = {row.columns for row in named_rows}
    return [excerpt for excerpt in excerpts if excerpt.columns not in headers or excerpt in named_rows]


def _get_prose_context[P: ExcerptSource](excerpt: Excerpt[P]) -> list[Excerpt[P]]:
    """Return the antecedent of a leading pronoun of `excerpt`, or the introduction of its list or listing."""
    return [context for context in excerpt.required_context if is_prose(context.kind)]


def _format_premise[P: ExcerptSource](excerpts: Sequence[Excerpt[P]]) -> str:
    """Join `excerpts`, with the heading of each passage before its first excerpt."""
    parts = []
    previous_heading = ""
    for excerpt in excerpts:
        heading = " ".join(excerpt.passage.row.heading.split(HEADING_SEPARATOR)[-_PREMISE_HEADING_COUNT:])
        if heading and heading != previous_heading:
            parts.append(f"{heading}:")
        previous_heading = heading
        parts.append(format_table_row(excerpt.columns, _CODE_FENCE_PATTERN.sub("", excerpt.text)))
    return remove_markup(" ".join(parts))


def _create_support[P: ExcerptSource](judgement: Judgement, excerpts: Sequence[Excerpt[P]]) -> Support[P]:
    match judgement.verdict:
        case "entailed":
            return Support("supported", excerpts=excerpts)
        case "not_checked":
            return Support("not_checked", judgement.reason, excerpts)
        case "contradicted":
            return Support("unsupported", judgement.reason, excerpts, is_contradicted=True)
        case "neutral":
            return Support("unsupported", NOT_ENTAILED_REASON, excerpts)
