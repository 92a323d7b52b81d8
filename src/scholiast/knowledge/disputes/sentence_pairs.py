"""Comparing two sentences without their context. Both functions download the entailment model on first use."""

from functools import cache

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import Home, resolve_expert_name
from scholiast.core.settings.schema import SearchSettings
from scholiast.entailment.checker import EntailmentChecker
from scholiast.knowledge.disputes.judging import Conflict, ConflictJudge, find_template_conflict, find_value_conflict
from scholiast.knowledge.disputes.passages import extract_identifiers, extract_terms
from scholiast.knowledge.disputes.subjects import differ_only_in_subject
from scholiast.search.encoders import EncoderLoader


def conflict(a: str, b: str) -> Conflict | None:
    """Return how the sentences `a` and `b` differ about the same fact, or None if both can be true.

    Raises:
        ScholiastError: If the entailment model cannot check them.
    """
    first_identifiers, second_identifiers = extract_identifiers(a), extract_identifiers(b)
    if first_identifiers - second_identifiers and second_identifiers - first_identifiers:
        return None
    if template_conflict := find_template_conflict(a, b):
        return template_conflict
    if differ_only_in_subject(a, b):
        return None
    judge = _create_judge()
    result = judge.find_conflict(a, b)
    if result and not _are_related(judge, a, b):
        result = None
    _require_checked(judge)
    return result


def agree(a: str, b: str) -> bool:
    """Return whether the sentence `b` states the same fact as the sentence `a`, with all its names and values.

    Raises:
        ScholiastError: If the entailment model cannot check them.
    """
    judge = _create_judge()
    is_entailed = judge.check_pair(b, a).verdict == "entailed"
    if not is_entailed and extract_terms(a) <= extract_terms(b):  # `b` may give a value with less precision
        is_entailed = judge.check_pair(a, b).verdict == "entailed"
    _require_checked(judge)
    return is_entailed


def _are_related(judge: ConflictJudge, first: str, second: str) -> bool:
    """The model reads unrelated sentences as contradictions, so they must share most terms or be found relevant."""
    first_terms, second_terms = extract_terms(first), extract_terms(second)
    if len(first_terms & second_terms) >= len(first_terms ^ second_terms) or find_value_conflict(first, second):
        return True
    return any(judge.check_pair(*pair).verdict == "contradicted" for pair in ((first, second), (second, first)))


def _create_judge() -> ConflictJudge:
    settings = Home.locate().load_expert_settings(resolve_expert_name(None)).search
    return ConflictJudge(EntailmentChecker(settings.entailment_model, _create_encoders(settings.reranker)), "download")


@cache
def _create_encoders(reranker_name: str) -> EncoderLoader:
    return EncoderLoader(SearchSettings(embedder="", reranker=reranker_name))


def _require_checked(judge: ConflictJudge) -> None:
    if judge.skip_reasons:
        raise ScholiastError(f"The sentences were not checked: {judge.skip_reasons[0]}.")
