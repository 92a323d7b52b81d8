"""Retrieving the numbered passages from which a chat model writes an answer."""

import re
from collections.abc import Sequence

from scholiast.core.errors import ScholiastError
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.feedback.guidance import Guidance
from scholiast.knowledge.retrieval import RankedPassage, rank_passages
from scholiast.knowledge.sections import (
    PAGE_CHARACTERS,
    Section,
    find_enclosing_section,
    find_section,
    load_page_passages,
)
from scholiast.store.trust import TrustRules

_RANKING_LIMIT = 20
_FOLLOW_UP_PASSAGE_COUNT = 4
_MAX_EVIDENCE_CHARACTERS = 24_000
_EVIDENCE_NUMBER_PATTERN = re.compile(r"\[?(\d{1,4})\]?[.,:]?(?:\s+|$)")
_TRAILING_COMMENT_PATTERN = re.compile(r"\(for .*\)$")  # copied from the examples in the prompt


class EvidenceCollector:
    """Retrieves the passages that the model sees. A passage keeps its number in every later request."""

    def __init__(self, knowledge_base: KnowledgeBase, guidance: Guidance) -> None:
        """The passages that `guidance` confirms come first, and those that it rejects are never evidence."""
        self.passages: list[RankedPassage] = []
        self.request_log: list[str] = []  # a line for the model about each of its evidence requests
        self._knowledge_base = knowledge_base
        self._guidance = guidance
        for number in self._add_passages(guidance.confirmed_passages):
            self.request_log.append(f"The owner confirmed that [{number}] answers this question.")

    @property
    def is_full(self) -> bool:
        return sum(len(passage.row.text) for passage in self.passages) >= _MAX_EVIDENCE_CHARACTERS

    def add_search_results(self, text: str, passage_count: int) -> None:
        """Add the top `passage_count` passages for the query `text` that are not evidence yet."""
        index = self._knowledge_base.index
        query = index.prepare_query(text)
        with self._knowledge_base.database.read() as connection:
            ranking = rank_passages(connection, index, query, _RANKING_LIMIT)
        evidence_ids = {passage.row.id for passage in self.passages}
        ranking = [passage for passage in ranking if not self._guidance.is_passage_rejected(passage)]
        self._add_passages([passage for passage in ranking if passage.row.id not in evidence_ids][:passage_count])

    def run_request(self, keyword: str, argument: str) -> None:
        """Add the evidence for the model's line `keyword`: `argument`, and record the outcome in `request_log`."""
        if keyword == "SEARCH":
            self.add_search_results(argument, _FOLLOW_UP_PASSAGE_COUNT)
            self.request_log.append(f"Already searched: {argument}")
            return
        numbers = self._add_passages(self._read_passages(keyword, argument))
        outcome = f"gave, in reading order, {' '.join(f'[{number}]' for number in numbers)}"
        self.request_log.append(f"{keyword}: {argument} {outcome if numbers else 'gave nothing'}")

    def _read_passages(self, keyword: str, argument: str) -> list[RankedPassage]:
        """Return the passages for a READ or NEXT line, or none if `argument` identifies no section."""
        number_match = _EVIDENCE_NUMBER_PATTERN.match(argument)
        number = int(number_match[1]) if number_match else 0
        row = self.passages[number - 1].row if 0 < number <= len(self.passages) else None
        reference = argument[number_match.end() :] if number_match else argument
        reference = _TRAILING_COMMENT_PATTERN.sub("", reference).strip(' "“”')
        with self._knowledge_base.database.read() as connection:
            if keyword == "NEXT":
                rows = load_page_passages(connection, Section(row.source), row.start + len(row.text)) if row else []
                rows = rows[:_FOLLOW_UP_PASSAGE_COUNT]
            elif row and not reference:
                section = find_enclosing_section(connection, row.source, row.start)
                # In a section that is longer than a page, the page is centered on the evidence.
                rows = load_page_passages(connection, section)
                if all(other.id != row.id for other in rows):
                    rows = load_page_passages(connection, section, row.start - PAGE_CHARACTERS // 2)
            else:
                trust_rules = TrustRules(connection, self._knowledge_base.file_marks)
                try:
                    section = find_section(connection, trust_rules, row.location if row else None, reference)
                except ScholiastError:
                    return []
                rows = load_page_passages(connection, section)
        return [RankedPassage(passage_row, 0) for passage_row in rows]

    def _add_passages(self, passages: Sequence[RankedPassage]) -> list[int]:
        """Add the new ones of `passages` until the evidence is full. Return the numbers of those that are evidence."""
        number_by_id = {passage.row.id: number for number, passage in enumerate(self.passages, 1)}
        for passage in passages:
            if (
                passage.row.id not in number_by_id
                and not self.is_full
                and not self._guidance.is_passage_rejected(passage)
            ):
                self.passages.append(passage)
                number_by_id[passage.row.id] = len(self.passages)
        return [number_by_id[passage.row.id] for passage in passages if passage.row.id in number_by_id]
