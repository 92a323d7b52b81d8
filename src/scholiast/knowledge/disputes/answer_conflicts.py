"""Applying disputes to an answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from scholiast.knowledge.answers import Answer, Citation, DisputeNotice, format_numbered_quote
from scholiast.knowledge.disputes.judging import ConflictKind
from scholiast.knowledge.disputes.passages import extract_name_terms, extract_terms
from scholiast.knowledge.disputes.repository import Dispute, DisputeSide
from scholiast.search.keyword_index import KeywordIndex
from scholiast.text.tokenization import stem_words

_QUESTION_PATTERNS: dict[ConflictKind, re.Pattern[str]] = {
    "date": re.compile(r"^\W*(\w+ )?when\b|\b(what|which) (year|date|day|month|time)\b|\bdate of\b", re.IGNORECASE),
    "number": re.compile(r"\bhow (many|much|long|old|far|big|large|tall|high|deep|wide|often)\b", re.IGNORECASE),
    "name": re.compile(r"^\W*(\w+ )?(who|whom|whose|where)\b", re.IGNORECASE),
}
_MIN_QUESTION_COVERAGE = 0.5  # the IDF-weighted fraction of the question's terms that the two sides must contain
_KIND_DESCRIPTIONS = {"number": "a number", "date": "a date", "name": "a name", "negation": "whether this is so"}


def get_requested_kind(question: str) -> ConflictKind | None:
    """Return whether `question` asks for a date, a number or a name, or None if its wording does not say."""
    return next((kind for kind, pattern in _QUESTION_PATTERNS.items() if pattern.search(question)), None)


def is_relevant_to_question(question: str, answer: Answer, dispute: Dispute, keyword_index: KeywordIndex) -> bool:
    """Return whether `dispute` affects the `answer` to `question`.

    For example, a dispute over when a school was founded does not affect who founded it.
    """
    requested_kind = get_requested_kind(question)
    if requested_kind and dispute.kind != "negation" and (requested_kind == "name") != (dispute.kind == "name"):
        return False
    if requested_kind == "number" and dispute.kind == "date":
        return False
    if _selects_one_side(question, dispute):
        return False
    if all(_get_citation_index(side, answer) < len(answer.citations) for side in dispute.sides):
        return True  # the answer would contradict itself
    quote_terms = extract_terms(" ".join(f"{side.columns} {side.quote}" for side in dispute.sides))
    known_terms = {stem for side in dispute.sides for stem in stem_words(f"{side.title} {side.heading} {side.quote}")}
    # Names identify the subject, which the choice of citation has already settled. The other terms say what is asked,
    # except those that occur in no source.
    question_terms = extract_terms(question)
    asked_terms = filter(keyword_index.get_document_frequency, question_terms - extract_name_terms(question))
    weights = {term: keyword_index.compute_idf(term) for term in asked_terms}
    covered_weight = sum(weight for term, weight in weights.items() if term in known_terms | quote_terms)
    return bool(question_terms & quote_terms) and covered_weight >= _MIN_QUESTION_COVERAGE * sum(weights.values())


def is_between_versions(dispute: Dispute, answer: Answer) -> bool:
    """Return whether `dispute` is open, and is with an older version of a section that `answer` quotes."""
    first_side, second_side = dispute.sides
    has_older_side = any(side.source in answer.superseded for side in (*dispute.sides, *dispute.versions))
    is_same_section = re.sub(r"\d", "", first_side.heading) == re.sub(r"\d", "", second_side.heading)
    return dispute.state == "open" and has_older_side and is_same_section


def apply_disputes(question: str, answer: Answer, disputes: Sequence[Dispute]) -> Answer:
    """Replace the disputed statements in the citations of `answer` with the valid sides of `disputes`.

    The result consists of quotes, because the text of a chat model was based on one side.
    """
    rejected_quotes = {dispute.sides[2 - dispute.kept].quote for dispute in disputes if dispute.kept}
    # With three or more sides, a dispute that involves an already rejected side is obsolete.
    active_disputes = [
        dispute
        for dispute in disputes
        if dispute.kept or all(side.quote not in rejected_quotes for side in dispute.sides)
    ]
    sides = [
        side
        for dispute in active_disputes
        for number, side in enumerate(dispute.sides, 1)
        if dispute.kept in (None, number) and side.quote not in rejected_quotes
    ]
    if not sides:  # the resolutions cancel each other out
        active_disputes = [replace(dispute, state="open", kept=None) for dispute in disputes]
        sides = [side for dispute in active_disputes for side in dispute.sides]
    sides.sort(key=lambda side: _get_citation_index(side, answer))  # the answer ranked better-rated sources first
    side_citations = {side.quote: _create_citation(side) for side in sides}
    citations = (*side_citations.values(), *_list_undisputed_citations(question, answer, disputes))
    notices = tuple(DisputeNotice(dispute.id, dispute.state, _format_remark(dispute)) for dispute in active_disputes)
    remarks = "\n".join(dict.fromkeys(notice.remark for notice in notices))
    quotes = [format_numbered_quote(citation, number) for number, citation in enumerate(citations, 1)]
    is_open = any(dispute.state == "open" for dispute in active_disputes)
    paragraphs = [remarks, *quotes] if is_open else [*quotes, remarks]
    return Answer(
        status="disputed" if is_open else "answered",
        text="\n\n".join([*paragraphs, *answer.notes]),
        citations=citations,
        degraded=answer.degraded,
        contests=notices,
        missing_terms=answer.missing_terms,
        unanswered_parts=answer.unanswered_parts,
        notes=answer.notes,
        feedback=answer.feedback,
    )


def _selects_one_side(question: str, dispute: Dispute) -> bool:
    """Return whether `question` has a number, such as that of an invoice, that names only one of the sources."""
    numbered_terms = {stem for stem in stem_words(question) if any(map(str.isdigit, stem))}
    labels = [f"{PurePath(side.source).stem} {side.title} {side.heading}" for side in dispute.sides + dispute.versions]
    return len({frozenset(numbered_terms.intersection(stem_words(label))) for label in labels}) > 1


def _list_undisputed_citations(question: str, answer: Answer, disputes: Sequence[Dispute]) -> Iterator[Citation]:
    """Yield the citations without a disputed statement, and the rest of the others if it answers another part."""
    quotes = {side.quote for dispute in disputes for side in (*dispute.sides, *dispute.versions)}
    statement_pattern = re.compile("|".join(map(re.escape, sorted(quotes, key=len, reverse=True))))
    uncovered_terms = extract_terms(question).difference(stem_words(" ".join(quotes)))
    for citation in answer.citations:
        if any(citation.quote in quote for quote in quotes):
            continue
        remainders = [remainder.strip() for remainder in statement_pattern.split(citation.quote)]
        if len(remainders) == 1:
            if not any(_overlaps_side(citation, dispute) for dispute in disputes):
                yield citation
            continue
        for remainder in remainders:
            if extract_terms(remainder) & uncovered_terms - extract_terms(f"{citation.title} {citation.heading}"):
                start = citation.start + citation.quote.index(remainder)
                yield replace(citation, quote=remainder, start=start, end=start + len(remainder), highlight=None)


def _overlaps_side(citation: Citation, dispute: Dispute) -> bool:
    return any(
        citation.overlaps_range(side.source, side.start, side.end) for side in (*dispute.sides, *dispute.versions)
    )


def _get_citation_index(side: DisputeSide, answer: Answer) -> int:
    """Return the index of the first citation of `answer` that overlaps `side`, or the number of citations."""
    for index, citation in enumerate(answer.citations):
        if side.overlaps_range(citation.source, citation.start, citation.end):
            return index
    return len(answer.citations)


def _format_remark(dispute: Dispute) -> str:
    if dispute.state == "kept":
        return "Another source differs, and the owner kept this side."
    if dispute.state == "scoped":
        return f"Both hold, by the owner's decision: {dispute.scope}"
    remark = f"The sources disagree on {_KIND_DESCRIPTIONS[dispute.kind]}."
    if dispute.versions:
        remark += f" These are the two newest values, and {len(dispute.versions)} more of the sources have others."
    return remark


def _create_citation(side: DisputeSide) -> Citation:
    return Citation(
        source=side.source,
        title=side.title,
        heading=side.heading,
        page=side.page,
        quote=side.quote,
        start=side.start,
        end=side.end,
        trust=side.trust,
        kind="table" if side.columns else "paragraph",
        columns=side.columns,
        locator=side.locator,
        is_ocr=side.is_ocr,
    )
