"""Retrieving the text that is relevant to a claim, and formatting it as premises for the entailment model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from scholiast.entailment.values import extract_values
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.excerpts import Excerpt, split_into_excerpts
from scholiast.knowledge.query_terms import QuestionTerm, extract_question_terms
from scholiast.knowledge.retrieval import load_section_neighbors, rank_passages
from scholiast.knowledge.segments import get_heading_terms
from scholiast.knowledge.spans import format_table_row, is_prose
from scholiast.search.hybrid_index import HybridIndex
from scholiast.text.tokenization import extract_index_terms

_RETRIEVED_PASSAGE_COUNT = 12
_RERANKED_PREMISE_COUNT = 16
_EXPANDED_PREMISE_COUNT = 5
_RANK_PENALTY = 0.03  # for each passage that ranks higher
_MISSING_NAME_PENALTY = 4  # in logits, because the reranker hardly distinguishes similar identifiers
_MAX_EXPANDED_EXCERPTS = 3
_MAX_EXPANDED_CHARACTERS = 650
_SUCCESSOR_GAIN = 0.05  # the next sentence is added if no other one adds more of the claim
_MAX_LIST_PASSAGES = 3  # how far back the introduction of a list is looked for
_SECTION_NUMBER_PATTERN = re.compile(r"^(?:(?:Chapter|Appendix) )?(?:(?:\d+|[A-Z])\.)+\s+")


@dataclass(frozen=True, eq=False)
class Premise:
    """Excerpts of one passage, in document order."""

    anchor: Excerpt  # the excerpt that was retrieved; the others are its context
    excerpts: tuple[Excerpt, ...]
    text: str  # as the model reads it, with headings and column names
    coverage: float  # the fraction of the claim's term weight that is in `text` or in any heading
    missing_name_fraction: float
    has_subject: bool  # whether the claim's first term is there too, apart from context that was added later
    passage_has_names: bool  # whether every name in the claim is somewhere in the passage or its headings
    relevance: float = 0  # the reranker's logit, less a penalty for missing names; 0 without a reranker

    @property
    def source(self) -> str:
        return str(self.anchor.passage.row.location)

    @property
    def span(self) -> tuple[int, int]:
        """The offsets of `anchor` in the source."""
        passage_start = self.anchor.passage.row.start
        return passage_start + self.anchor.start, passage_start + self.anchor.end

    @property
    def statement(self) -> str:
        """The text of `anchor`, without context."""
        return format_table_row(self.anchor.columns, self.anchor.text)


class PremiseRetriever:
    """Finds the premises for one `claim`."""

    def __init__(self, connection: Connection, index: HybridIndex, claim: str) -> None:
        self._connection = connection
        self._index = index
        self._query = index.prepare_query(claim)
        claim_terms = extract_question_terms(index, claim)
        self._names = _extract_names(claim, claim_terms)
        self._subject_terms = claim_terms[0].stems if claim_terms else frozenset()

    def retrieve_premises(self) -> list[Premise]:
        """Return a premise for each of the sentences and table rows that match best, most relevant first."""
        query = self._query
        scores: dict[Premise, float] = {}
        for rank, passage in enumerate(rank_passages(self._connection, self._index, query, _RETRIEVED_PASSAGE_COUNT)):
            for excerpt in split_into_excerpts(passage):
                if excerpt.kind == "code":  # an example shows what can be written, and asserts nothing
                    continue
                antecedents = [other for other in excerpt.required_context if other.kind != "code"]
                premise = self._create_premise(excerpt, antecedents)
                own_coverage = query.compute_coverage(extract_index_terms(excerpt.text))
                penalty = premise.missing_name_fraction + _RANK_PENALTY * rank
                scores[premise] = premise.coverage + own_coverage - penalty
        return self._rerank_premises(sorted(scores, key=scores.__getitem__, reverse=True)[:_RERANKED_PREMISE_COUNT])

    def expand_premises(self, premises: Sequence[Premise]) -> list[Premise]:
        """Add context to the first few of `premises`, and return those that changed, most relevant first."""
        candidates = premises[:_EXPANDED_PREMISE_COUNT]
        expanded = [self._expand_premise(premise) for premise in candidates if is_prose(premise.anchor.kind)]
        premises_by_text = {premise.text: premise for premise in candidates}
        distinct = [premise for premise in expanded if premises_by_text.setdefault(premise.text, premise) is premise]
        return self._rerank_premises(distinct)

    def expand_to_passage(self, premise: Premise) -> Premise:
        """Return `premise` with all the prose of its passage. A table row stays as it is."""
        anchor = premise.anchor
        if not is_prose(anchor.kind):
            return premise
        sentences = _list_other_sentences(anchor, [anchor])
        return replace(self._create_premise(anchor, sentences), relevance=premise.relevance)

    def _rerank_premises(self, premises: list[Premise]) -> list[Premise]:
        claim = self._query.text
        if not premises or not (reranker := self._index.encoders.select_reranker(claim, premises[0].text)):
            return premises
        logits = reranker.score_texts(claim, [premise.text for premise in premises])
        relevances = {
            premise: logit - _MISSING_NAME_PENALTY * premise.missing_name_fraction
            for premise, logit in zip(premises, logits, strict=True)
        }
        ranking = sorted(premises, key=relevances.__getitem__, reverse=True)
        return [replace(premise, relevance=relevances[premise]) for premise in ranking]

    def _expand_premise(self, premise: Premise) -> Premise:
        """Add the sentences of the passage that supply missing terms of the claim, or else the next sentence."""
        anchor = premise.anchor
        sentences = _list_other_sentences(anchor, premise.excerpts)
        has_subject = premise.has_subject
        introduction = self._load_list_introduction(anchor)
        premise = self._create_premise(anchor, premise.excerpts, introduction)
        while len(premise.excerpts) < _MAX_EXPANDED_EXCERPTS:
            terms = extract_index_terms(premise.text)
            gains = {
                sentence: self._query.compute_coverage(extract_index_terms(sentence.text) - terms)
                + _SUCCESSOR_GAIN * bool(anchor.next and sentence.start == anchor.next.start)
                for sentence in sentences
                if sentence not in premise.excerpts
                and len(premise.text) + len(sentence.text) <= _MAX_EXPANDED_CHARACTERS
            }
            if not any(gains.values()):
                break
            best_sentence = max(gains, key=gains.__getitem__)
            premise = self._create_premise(anchor, [*premise.excerpts, best_sentence], introduction)
        return replace(premise, has_subject=has_subject)

    def _load_list_introduction(self, excerpt: Excerpt) -> str:
        """Return the first sentence of the paragraph before the list of `excerpt`, if that is in an earlier passage."""
        if any(block.kind != "item" for block in excerpt.passage.blocks if block.start <= excerpt.start):
            return ""
        earlier_passages, _ = load_section_neighbors(self._connection, excerpt.passage, _MAX_LIST_PASSAGES)
        for passage in reversed(earlier_passages):
            if paragraphs := [block for block in passage.blocks if block.kind == "paragraph"]:
                sentences = (other for other in split_into_excerpts(passage) if other.start >= paragraphs[-1].start)
                return next((sentence.text for sentence in sentences), "")
        return ""

    def _create_premise(self, anchor: Excerpt, context: Sequence[Excerpt], introduction: str = "") -> Premise:
        excerpts = sorted({anchor, *context}, key=lambda excerpt: excerpt.start)
        body = " ".join([introduction, *(format_table_row(excerpt.columns, excerpt.text) for excerpt in excerpts)])
        if anchor.columns:
            body += "."
        text = " ".join(": ".join([*self._select_headings(anchor, body), body]).split())
        terms = get_heading_terms(anchor.passage.row.context) | extract_index_terms(text)
        missing_name_count = sum(not name_terms <= terms for name_terms in self._names)
        return Premise(
            anchor=anchor,
            excerpts=tuple(excerpts),
            text=text,
            coverage=self._query.compute_coverage(terms),
            missing_name_fraction=missing_name_count / max(len(self._names), 1),
            has_subject=self._subject_terms <= terms,
            passage_has_names=all(name_terms <= anchor.passage.terms for name_terms in self._names),
        )

    def _select_headings(self, excerpt: Excerpt, body: str) -> list[str]:
        """Return the innermost heading of `excerpt`, after the outer ones that add a term of the claim to `body`."""
        row = excerpt.passage.row
        headings = row.context.removesuffix(HEADING_SEPARATOR + row.columns).split(HEADING_SEPARATOR)
        missing_terms = self._query.term_weights.keys() - extract_index_terms(body)
        selected: list[str] = []
        for heading in filter(None, reversed(headings)):
            if not selected or missing_terms & get_heading_terms(heading):
                selected.insert(0, _SECTION_NUMBER_PATTERN.sub("", heading))
                missing_terms -= get_heading_terms(heading)
        return selected


def _list_other_sentences(anchor: Excerpt, excluded: Sequence[Excerpt]) -> list[Excerpt]:
    """Return the prose excerpts in the passage of `anchor`, except those at the offsets of `excluded`."""
    offsets = {excerpt.start for excerpt in excluded}
    excerpts = split_into_excerpts(anchor.passage)
    return [excerpt for excerpt in excerpts if is_prose(excerpt.kind) and excerpt.start not in offsets]


def _extract_names(claim: str, claim_terms: Sequence[QuestionTerm]) -> list[frozenset[str]]:
    """Return the index terms of each name and identifier in `claim`. A unit or a weekday is not a name."""
    value_texts = [value.text for value in extract_values(claim) if value.kind != "identifier"]

    def is_name(term: QuestionTerm) -> bool:
        if any(term.text in text for text in value_texts) or f"({term.text})" in claim:
            return False
        is_capitalized_rare_word = term.kind == "rare_word" and term.text[0].isupper() and "-" not in term.text
        return term.kind in ("identifier", "name") or is_capitalized_rare_word

    return [
        frozenset(extract_index_terms(term.text)) if "_" in term.text else term.stems
        for term in claim_terms
        if is_name(term)
    ]
