"""Checking the citations and quotations in the final text of a run, a chat turn or a job."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from scholiast.conversations.citation_checks import CitationCheck, format_verdict_marker
from scholiast.knowledge.citations.cited_sentences import CitedSentence
from scholiast.knowledge.citations.claims import is_lead_in, normalize_wording
from scholiast.knowledge.citations.quotes import contains_fragment, extract_quote_fragments
from scholiast.knowledge.citations.run_evidence import RunEvidence, RunRecord, is_code_file, matches_location
from scholiast.knowledge.citations.sentences import insert_markers
from scholiast.knowledge.citations.support import NOT_ENTAILED_REASON, Support, SupportChecker, create_citation_check
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.excerpts import ExcerptSource
from scholiast.store.locations import is_url

_MAX_PASSAGES_PER_CLAIM = 3


def check_final_text(
    knowledge_base: KnowledgeBase, text: str, cited_sentences: Sequence[CitedSentence], record: RunRecord
) -> tuple[str, tuple[CitationCheck, ...]]:
    """Check `cited_sentences` of `text`. Return `text` with each that is not supported marked, and the checks."""
    knowledge_base.index.synchronize()
    checker = _FinalTextChecker(knowledge_base, record)
    checks = []
    markers = {}
    for cited in cited_sentences:
        if support := checker.check_sentence(cited):
            checks.append(create_citation_check(cited.claim, support))
            if support.verdict != "supported":
                markers[cited.sentence] = format_verdict_marker(support.verdict)
    return insert_markers(text, markers), tuple(checks)


class _FinalTextChecker:
    def __init__(self, knowledge_base: KnowledgeBase, record: RunRecord) -> None:
        self._record = record
        self._evidence = RunEvidence(knowledge_base, record)
        compute_idf = knowledge_base.index.keyword_index.compute_idf
        self._support_checker = SupportChecker[ExcerptSource](knowledge_base.entailment, compute_idf)

    def check_sentence(self, cited: CitedSentence) -> Support[ExcerptSource] | None:
        """Return None if `cited` turns out to cite nothing, such as a report on a file that the run wrote."""
        is_explicit = cited.is_attributed or any(reference.is_explicit for reference in cited.references)
        names = [name for name in cited.names if is_explicit or not self._is_written(name)]
        if names:
            return self._check_named_sources(cited, names, is_explicit)
        if cited.names:
            return None
        fragments = extract_quote_fragments(cited.claim)
        if not (cited.references or cited.is_attributed) and self._is_own_wording(fragments):
            return None
        passages: list[ExcerptSource] = self._evidence.list_read_passages()
        for query in fragments or [cited.claim]:
            passages += self._evidence.search_studied_passages(query)
        if self._support_checker.find_quoted_passages(cited.claim, passages) is None:
            return Support("unsupported", "the quote is in no source")
        return self._check_claim(cited, passages)

    def _check_named_sources(
        self, cited: CitedSentence, names: Sequence[str], is_explicit: bool
    ) -> Support[ExcerptSource] | None:
        has_quote = bool(extract_quote_fragments(cited.claim))
        passages: list[ExcerptSource] = []
        unread_names = []
        for name in names:
            named_passages = self._evidence.load_studied_passages(name) + self._evidence.list_read_passages(name)
            passages += named_passages
            if named_passages:
                continue
            if is_url(name) or self._is_existing_file(name):
                unread_names.append(name)
            elif is_explicit or has_quote or "/" in name or not is_code_file(name):  # "(Node.js)" names no file
                return Support("unsupported", f"{name} is neither a studied source nor a file in the workspace")
        support = self._check_claim(cited, passages) if passages else None
        if not unread_names or cited.is_conversational:
            return support
        reason = f"the run did not read {unread_names[0]}"
        if support and support.verdict == "unsupported":
            return support
        return Support("unsupported" if has_quote and not support else "not_checked", reason)

    def _check_claim(self, cited: CitedSentence, passages: Sequence[ExcerptSource]) -> Support[ExcerptSource] | None:
        # The passages that the model saw decide first, because the rest of a long source has look-alike sentences.
        seen_passages = [passage for passage in passages if passage.row.text in self._record.retrieved_text]
        support = self._check_best_passages(cited.claim, seen_passages)
        if support.verdict == "unsupported" and not support.is_contradicted:
            support = self._check_best_passages(cited.claim, passages)
        may_be_non_factual = is_lead_in(cited.claim) or cited.is_conversational
        if may_be_non_factual and support.verdict != "supported" and not support.is_contradicted:
            return None
        is_code = all(is_code_file(excerpt.passage.row.location) for excerpt in support.excerpts)
        if support.reason == NOT_ENTAILED_REASON and is_code:
            return replace(support, verdict="not_checked", reason="the entailment model does not read code")
        return support

    def _check_best_passages(self, claim: str, passages: Sequence[ExcerptSource]) -> Support[ExcerptSource]:
        checker = self._support_checker
        selected = checker.find_quoted_passages(claim, passages)
        return checker.check_claim(claim, selected or checker.select_passages(claim, passages, _MAX_PASSAGES_PER_CLAIM))

    def _is_own_wording(self, fragments: Sequence[str]) -> bool:
        """Return whether a quotation without attribution repeats a prompt or an argument of a tool."""
        return all(contains_fragment(self._other_wording, fragment) for fragment in fragments)

    @cached_property
    def _other_wording(self) -> str:
        return normalize_wording(self._record.other_text)

    def _is_written(self, name: str) -> bool:
        """Return whether the run wrote `name`, and it is not a studied source."""
        is_written = any(matches_location(name, path) for path in self._record.written_paths)
        return is_written and not self._evidence.load_studied_passages(name)

    def _is_existing_file(self, name: str) -> bool:
        """Return whether `name` is in the workspace, or a tool listed it. Nothing outside the workspace is probed."""
        if workspace := self._record.workspace:
            path = os.path.realpath(workspace / name)
            if path.startswith(f"{workspace}{os.sep}") and os.path.exists(path):
                return True
        return any(name in read_text.text for read_text in self._record.read_texts)
