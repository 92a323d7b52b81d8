"""Turning a chat model's reply into an answer in which each claim has checked citations or a verdict marker."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from scholiast.conversations.citation_checks import CitationCheck, format_verdict_marker
from scholiast.knowledge.answers import Answer, Citation, create_citation, create_unknown_answer
from scholiast.knowledge.citations.claims import extract_claim, is_lead_in
from scholiast.knowledge.citations.sentences import Sentence, insert_markers, split_sentences
from scholiast.knowledge.citations.support import Support, SupportChecker, create_citation_check
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.excerpts import group_adjacent_excerpts
from scholiast.knowledge.retrieval import RankedPassage
from scholiast.knowledge.written_answers.markers import remove_citation_markers, remove_page_references
from scholiast.store.trust import TrustRules


def create_cited_answer(
    knowledge_base: KnowledgeBase, reply_text: str, evidence: Sequence[RankedPassage], trust_rules: TrustRules
) -> Answer:
    """Check each claim of `reply_text` against the passages of `evidence` that it cites by number.

    If that leaves no citation, the status is "unknown".
    """
    index = knowledge_base.index
    checker = SupportChecker[RankedPassage](knowledge_base.entailment, index.keyword_index.compute_idf)
    text, marker_positions = remove_citation_markers(remove_page_references(reply_text, evidence))
    sentences = split_sentences(text)
    citation_numbers: dict[Citation, int] = {}
    markers: dict[Sentence, str] = {}
    checks: list[CitationCheck] = []
    for sentence, numbers in zip(sentences, _assign_numbers(text, sentences, marker_positions), strict=True):
        passages = [evidence[number - 1] for number in dict.fromkeys(numbers) if 0 < number <= len(evidence)]
        support = _check_sentence(checker, text, sentence, passages)
        if support is None:
            continue
        checks.append(create_citation_check(text[sentence.start : sentence.end], support))
        marker = ""
        if support.verdict != "unsupported":
            for group in group_adjacent_excerpts(list(support.excerpts)):
                citation = create_citation(group, trust_rules)
                marker += f"[{citation_numbers.setdefault(citation, len(citation_numbers) + 1)}]"
        if support.verdict != "supported":
            marker = f"{marker} {format_verdict_marker(support.verdict)}".lstrip()
        markers[sentence] = marker
    if citation_numbers:
        answer = Answer("answered", "", tuple(citation_numbers), degraded=index.list_degradation_warnings())
    else:
        answer = create_unknown_answer(index, evidence, trust_rules)
    return replace(
        answer,
        text=insert_markers(text, markers).strip(),
        unsupported=tuple(check.sentence for check in checks if check.verdict == "unsupported"),
        citation_checks=tuple(checks),
    )


def _assign_numbers(
    text: str, sentences: Sequence[Sentence], marker_positions: Sequence[tuple[int, int]]
) -> list[list[int]]:
    """Return the evidence numbers of each of `sentences`, from the (offset, number) pairs in `marker_positions`.

    A sentence without a marker takes those of the next one in its block, or of the block that it introduces.
    Failing that, it takes those of its own introduction.
    """
    if not sentences:
        return []
    starts = [sentence.start for sentence in sentences]
    numbers: list[list[int]] = [[] for _ in sentences]
    for offset, number in marker_positions:
        numbers[max(bisect_left(starts, offset) - 1, 0)].append(number)
    is_introduction = [text.endswith(":", 0, sentence.end) for sentence in sentences]
    for index in reversed(range(len(sentences) - 1)):
        if is_introduction[index] or sentences[index].block_index == sentences[index + 1].block_index:
            numbers[index] = numbers[index] or numbers[index + 1]
    for index in range(1, len(sentences)):
        if is_introduction[index - 1] or sentences[index - 1].block_index == sentences[index].block_index:
            numbers[index] = numbers[index] or numbers[index - 1]
    return numbers


def _check_sentence(
    checker: SupportChecker[RankedPassage], text: str, sentence: Sentence, passages: Sequence[RankedPassage]
) -> Support[RankedPassage] | None:
    """Return None if `sentence` is not a claim. A code block is cited only if it is verbatim."""
    if sentence.kind == "code":
        excerpts = checker.find_code(text[sentence.start : sentence.end], passages)
        return Support("supported", excerpts=excerpts) if excerpts else None
    claim = extract_claim(text, sentence)
    if not claim:
        return None
    support = checker.check_claim(claim, passages) if passages else Support("unsupported", "it cites no evidence")
    if support.verdict != "supported":
        return None if is_lead_in(claim) and not support.is_contradicted else support
    # The claim keeps each further citation that supports it independently.
    excerpts = list(support.excerpts)
    for passage in passages:
        if all(excerpt.passage is not passage for excerpt in excerpts):
            further_support = checker.check_claim(claim, [passage])
            if further_support.verdict == "supported":
                excerpts += further_support.excerpts
    return replace(support, excerpts=excerpts)
