"""Deciding whether two questions ask for the same answer. Code compares their values, and models their meaning."""

import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.disputes.answer_conflicts import get_requested_kind
from scholiast.knowledge.linear_models import Features, compute_score
from scholiast.knowledge.query_terms import TermKind, extract_question_terms
from scholiast.search.hybrid_index import HybridIndex
from scholiast.text.tokenization import extract_query_terms, is_stop_word, stem_words

_MAX_EMBEDDED_COUNT = 32  # the questions that share the most terms, which bounds the time for any amount of feedback
_MAX_CANDIDATE_COUNT = 3
_MIN_SIMILARITY = 0.4
_MAX_PASSAGE_CHARACTERS = 1000
_MAX_PASSAGE_GAIN = 5.0  # in reranker logits
_PROBABILITY_MARGIN = 0.01  # keeps log-odds finite
_MIN_EDIT_RATIO = 0.5
_MIN_ENTAILMENT_BY_EDIT = {"insert": 0.1, "replace": 0.85}  # in both directions
_NUMBER_PATTERN = re.compile(r"\d+(?:\.\d+)*")
_SYMMETRIC_CONNECTIVES = frozenset(stem_words("and or vs versus"))


def find_candidate_questions(index: HybridIndex, question: str, originals: Sequence[str]) -> list[str]:
    """Return the few of `originals` that are similar enough to `question` for `is_paraphrase`, the closest first."""
    stems = set(extract_query_terms(question).words)

    def compute_overlap(original: str) -> float:
        original_stems = set(extract_query_terms(original).words)
        return len(stems & original_stems) / max(len(stems | original_stems), 1)

    shortlist = sorted(originals, key=compute_overlap, reverse=True)[:_MAX_EMBEDDED_COUNT]
    similarities = _compute_similarities(index, question, shortlist)
    if similarities is None:
        return shortlist[:_MAX_CANDIDATE_COUNT]
    ranking = sorted(zip(similarities, shortlist, strict=True), reverse=True)[:_MAX_CANDIDATE_COUNT]
    return [original for similarity, original in ranking if similarity >= _MIN_SIMILARITY]


def is_paraphrase(knowledge_base: KnowledgeBase, question: str, original: str, passage_text: str) -> bool:
    """Return whether `question` has the same answer as `original`, which `passage_text` answers unless it is empty.

    Without the embedder or the entailment model, only a question with the same content words is a paraphrase.
    """
    if has_different_values(knowledge_base.index, question, original, passage_text):
        return False
    if features := compute_paraphrase_features(knowledge_base, question, original, passage_text):
        return compute_score("paraphrase", features) > 0 and not _is_meaningful_edit(question, original, features)
    return extract_query_terms(question) == extract_query_terms(original)


def has_different_values(index: HybridIndex, question: str, original: str, passage_text: str) -> bool:
    """Return whether the questions differ in a number, an identifier or a name, which models overlook."""
    if set(_NUMBER_PATTERN.findall(question)) != set(_NUMBER_PATTERN.findall(original)):
        return True
    requested_kinds = {get_requested_kind(question), get_requested_kind(original)} - {None}
    if len(requested_kinds) > 1 or _has_exchanged_words(question, original):
        return True
    new_identifiers = _find_absent_literals(index, question, original, ("identifier",))
    if any(not _contains_literal(passage_text, identifier) for identifier in new_identifiers):
        return True
    new_literals = _find_absent_literals(index, question, original, ("identifier", "name"))
    return bool(new_literals and _find_absent_literals(index, original, question, ("identifier", "name")))


def compute_paraphrase_features(
    knowledge_base: KnowledgeBase, question: str, original: str, passage_text: str
) -> Features:
    """Return the evidence that `question` is a paraphrase of `original`, or nothing if a model cannot read them."""
    index = knowledge_base.index
    similarities = _compute_similarities(index, question, [original])
    if similarities is None:
        return {}
    judgements = knowledge_base.entailment.check_pairs([(original, question), (question, original)], download=False)
    if any(judgement.verdict == "not_checked" for judgement in judgements):
        return {}
    forward, backward = judgements
    return {
        "bias": 1,
        "similarity": similarities[0] * 5,
        "forward_entailment": _compute_log_odds(forward.entailment),
        "backward_entailment": _compute_log_odds(backward.entailment),
        "contradiction": _compute_log_odds(max(forward.contradiction, backward.contradiction)),
        "passage_gain": _compute_passage_gain(index, question, original, passage_text) / _MAX_PASSAGE_GAIN,
    }


def _is_meaningful_edit(question: str, original: str, features: Features) -> bool:
    """Return whether `question` is `original` with a few words inserted or replaced, which change what it asks.

    The shared words make such a pair look alike to the embedder and the reranker, so only entailment can accept it.
    """
    matcher = SequenceMatcher(None, stem_words(original), stems := stem_words(question), autojunk=False)
    edits = [
        (operation, stems[start:end]) for operation, _, _, start, end in matcher.get_opcodes() if operation != "equal"
    ]
    content_edits = [operation for operation, new_stems in edits if not all(map(is_stop_word, new_stems))]
    if len(edits) != 1 or not content_edits or matcher.ratio() < _MIN_EDIT_RATIO:
        return False
    entailment = min(features["forward_entailment"], features["backward_entailment"])
    return entailment < _compute_log_odds(_MIN_ENTAILMENT_BY_EDIT[content_edits[0]])


def _compute_similarities(index: HybridIndex, question: str, originals: Sequence[str]) -> list[float] | None:
    embedder = index.encoders.embedder
    if embedder is None or not embedder.supports_script(question):
        return None
    vector, *original_vectors = embedder.embed_texts([question, *originals])
    return [embedder.rescale_cosine(vector, float(vector @ other)) for other in original_vectors]


def _compute_log_odds(probability: float) -> float:
    return math.log((probability + _PROBABILITY_MARGIN) / (1 - probability + _PROBABILITY_MARGIN)) / 3


def _compute_passage_gain(index: HybridIndex, question: str, original: str, passage_text: str) -> float:
    """Return how much better the reranker finds that `passage_text` answers `question` than `original`."""
    reranker = index.encoders.select_reranker(question, passage_text) if passage_text else None
    if reranker is None:
        return 0
    texts = [passage_text[:_MAX_PASSAGE_CHARACTERS]]
    gain = reranker.score_texts(question, texts)[0] - reranker.score_texts(original, texts)[0]
    return max(-_MAX_PASSAGE_GAIN, min(gain, _MAX_PASSAGE_GAIN))


def _find_absent_literals(index: HybridIndex, text: str, other_text: str, kinds: Sequence[TermKind]) -> list[str]:
    """Return the operators and the terms of `kinds` in `text` that `other_text` lacks."""
    literals = [term.text for term in extract_question_terms(index, text) if term.kind in kinds]
    other_symbols = extract_query_terms(other_text).symbols
    operators = [symbol for symbol in extract_query_terms(text).symbols if not any(map(str.isalnum, symbol))]
    absent_operators = [operator for operator in operators if operator not in other_symbols]
    return [literal for literal in literals if not _contains_literal(other_text, literal)] + absent_operators


def _contains_literal(text: str, literal: str) -> bool:
    flags = re.NOFLAG if literal.startswith("-") else re.IGNORECASE
    return re.search(rf"(?<![\w-]){re.escape(literal)}(?![\w-])", text, flags) is not None


def _has_exchanged_words(question: str, original: str) -> bool:
    """Return whether two words have changed sides of a preposition, as in "from A to B" and "from B to A"."""
    original_triples = set(_list_connected_words(original))
    return any(
        connective not in _SYMMETRIC_CONNECTIVES and (right, connective, left) in original_triples
        for left, connective, right in _list_connected_words(question)
    )


def _list_connected_words(text: str) -> list[tuple[str, str, str]]:
    """Return each two consecutive content stems that have stop words between them, with the first of those."""
    stems = stem_words(text)
    positions = [position for position, stem in enumerate(stems) if not is_stop_word(stem)]
    return [(stems[left], stems[left + 1], stems[right]) for left, right in pairwise(positions) if right > left + 1]
