"""The answer and citation types, which extractive and generated answers share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from scholiast.conversations.citation_checks import CitationCheck
from scholiast.documents.document import BlockKind
from scholiast.knowledge.excerpts import Excerpt
from scholiast.knowledge.locators import find_span_origin
from scholiast.knowledge.retrieval import RankedPassage, SearchHit
from scholiast.knowledge.spans import is_prose
from scholiast.search.hybrid_index import HybridIndex
from scholiast.store.trust import TrustLabel, TrustRules

_NEAREST_HIT_COUNT = 3


@dataclass(frozen=True)
class Quote:
    """A span of a source. `quote` is exactly the source's stored text from `start` to `end`."""

    source: str
    title: str
    heading: str
    page: int | None
    quote: str
    start: int
    end: int
    trust: TrustLabel
    locator: str = field(default="", kw_only=True)  # such as "row 12" or "slide 3"
    is_ocr: bool = field(default=False, kw_only=True)  # whether the text was recognized in an image

    def overlaps_range(self, source: str, start: int, end: int) -> bool:
        """Return whether this quote overlaps the span from `start` to `end` in `source`."""
        return self.source == source and self.start < end and start < self.end


@dataclass(frozen=True)
class Citation(Quote):
    """A quote that supports an answer."""

    kind: BlockKind
    columns: str  # the table header, if the quote starts with a table row
    # The part of a longer quote that matches the question best, as offsets within `quote`.
    highlight: tuple[int, int] | None = None


@dataclass(frozen=True)
class DisputeNotice:
    """A dispute that affected an answer."""

    dispute: str  # the dispute's id
    state: str
    remark: str  # the explanation that is shown with the answer


@dataclass(frozen=True)
class FeedbackNotice:
    """An entry of the owner's feedback that affected an answer."""

    id: str
    question: str  # the question that the feedback was given for, of which the asked one may be a paraphrase
    remark: str  # the explanation, which is also one of the answer's notes


@dataclass(frozen=True)
class Answer:
    """The result of `Expert.ask`."""

    status: Literal["answered", "disputed", "unknown"]
    text: str
    citations: tuple[Citation, ...] = ()
    nearest: tuple[SearchHit, ...] = ()  # the top search hits, if `status` is "unknown"
    degraded: tuple[str, ...] = ()  # warnings about reduced search quality
    unsupported: tuple[str, ...] = ()  # the chat model's sentences that their citations do not support
    author: str = ""  # the chat model that wrote `text`; empty for an extractive answer
    contests: tuple[DisputeNotice, ...] = ()  # the disputes that affected the answer
    missing_terms: tuple[str, ...] = ()  # the question's key terms that no source contains
    unanswered_parts: tuple[str, ...] = ()  # the parts of a multi-part question that were declined
    superseded: tuple[str, ...] = ()  # the sources that were not quoted because they are copies or older versions
    notes: tuple[str, ...] = ()  # the sentences of `text` that are not quotes, such as a corrected spelling
    citation_checks: tuple[CitationCheck, ...] = ()  # the verdict on each claim that the chat model wrote
    feedback: tuple[FeedbackNotice, ...] = ()  # the owner's feedback that affected the answer

    @property
    def is_inconclusive(self) -> bool:
        """Whether a degraded search found no answer, which does not show that the sources have none."""
        return self.status == "unknown" and bool(self.degraded)


def create_unknown_answer(index: HybridIndex, ranking: Sequence[RankedPassage], trust_rules: TrustRules) -> Answer:
    """Return an answer with the status "unknown", which offers the top passages of `ranking` instead."""
    degraded = index.list_degradation_warnings()
    if not len(index.keyword_index):
        text = "I don't know: I have studied nothing yet."
    elif degraded:
        text = "I don't know yet: I found no answer, but the search is degraded, so the sources may still have one."
    else:
        text = "I don't know: nothing that I have studied settles this."
    nearest_hits = tuple(passage.to_search_hit(trust_rules) for passage in ranking[:_NEAREST_HIT_COUNT])
    return Answer("unknown", text, nearest=nearest_hits, degraded=degraded)


def create_citation(excerpts: list[Excerpt], trust_rules: TrustRules) -> Citation:
    """Return the citation that spans `excerpts`, which must be adjacent in one passage."""
    first_excerpt = excerpts[0]
    last_excerpt = excerpts[-1]
    hit = first_excerpt.passage.to_search_hit(trust_rules)
    origin = find_span_origin(first_excerpt.passage.row.locators, first_excerpt.start, last_excerpt.end)
    return Citation(
        source=hit.source,
        title=hit.title,
        heading=hit.heading,
        page=hit.page,
        quote=hit.text[first_excerpt.start : last_excerpt.end],
        start=hit.start + first_excerpt.start,
        end=hit.start + last_excerpt.end,
        trust=hit.trust,
        locator=origin.locator,
        is_ocr=origin.is_ocr,
        kind=first_excerpt.kind,
        columns=first_excerpt.columns,
    )


def format_numbered_quote(citation: Citation, number: int) -> str:
    """Return the quote of `citation`, with its table header if it has one, followed by the marker `[number]`."""
    quote = f"{citation.columns}\n{citation.quote}" if citation.columns else citation.quote
    needs_line_break = not is_prose(citation.kind) or quote.endswith(("```", "|"))
    separator = "\n" if needs_line_break else " "
    return f"{quote}{separator}[{number}]"
