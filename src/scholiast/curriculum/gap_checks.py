"""Checking the plan against the sources: whether they answer a question, and how well they cover a topic."""

import json
import math
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, func, select

from scholiast.curriculum.grading import is_answer_correct
from scholiast.curriculum.term_variants import find_term_variants, replace_terms
from scholiast.knowledge.answers import Answer
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.query_terms import extract_question_terms
from scholiast.knowledge.retrieval import RankedPassage, compute_heading_match, rank_passages
from scholiast.search.hybrid_index import SearchQuery
from scholiast.store.schema.sources import answer_feedback, passages

PROBABLE_ANSWER_PREFIX = "Probably answered in"
OTHER_WORDING_PREFIX = "The sources may use"

_RANKED_PASSAGE_COUNT = 8
_VARIANT_PASSAGE_COUNT = 40
_MAX_QUOTE_CHARACTERS = 300
_MAX_SHORT_QUESTION_WORDS = 8
_MIN_RELEVANT_SEGMENT_COUNT = 2  # with fewer, the coverage of a topic is thin
_MIN_RELEVANT_LOGIT = -1.0
_MIN_HEADING_MATCH = 0.5
_MIN_PASSAGE_SIMILARITY = 0.35
_MIN_TERM_COVERAGE = 0.8  # the test of relevance if there is no reranker


class CheckCache:
    """The ids of the plan items that were checked against the current sources. It is derived, like an index."""

    def __init__(self, knowledge_base: KnowledgeBase) -> None:
        self._path: Path = knowledge_base.database.directory / "index" / "plan-checks.json"
        with knowledge_base.database.read() as connection:
            self._revision = _compute_revision(connection)
        self.checked_ids: set[int] = set()
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._path.read_bytes())
            if stored["revision"] == self._revision:
                self.checked_ids = set(stored["ids"])

    def save(self) -> None:
        with suppress(OSError):
            self._path.write_text(json.dumps({"revision": self._revision, "ids": sorted(self.checked_ids)}))


def is_gap_closed_by(knowledge_base: KnowledgeBase, answer: Answer, expected_answers: Sequence[str]) -> bool:
    """Return whether `answer` settles a whole question, with one of its `expected_answers` if it has any."""
    if expected_answers:
        return is_answer_correct(answer, expected_answers, knowledge_base.entailment)
    return answer.status == "answered" and not answer.unanswered_parts


def describe_missed_question(
    knowledge_base: KnowledgeBase, question: str, answer: Answer, answer_question: Callable[[str], Answer]
) -> str:
    """Return the passage that probably answers `question`, or its terms that no source has, or an empty string.

    A term is not missing if a nearby passage has another form of it. `answer_question` then gets the question with that
    form. Common words are left out, because the sources may have their synonyms.
    """
    index = knowledge_base.index
    # In a long question, a name is usually an instance of something that the sources state in general terms.
    ignored_kinds = ("common_word", "name") if len(question.split()) > _MAX_SHORT_QUESTION_WORDS else ("common_word",)
    terms = [
        term
        for term in extract_question_terms(index, question)
        if term.text in answer.missing_terms and term.kind not in ignored_kinds
    ]
    variants = {}
    # An identifier or a name must match exactly: "Austin" is not a form of "Austinville". An acronym is no such name.
    if words := [
        term.text for term in terms if term.kind == "rare_word" or (term.kind == "name" and term.text.isupper())
    ]:
        query = index.add_synonyms(index.prepare_query(question))
        with knowledge_base.database.read() as connection:
            ranking = rank_passages(connection, index, query, _VARIANT_PASSAGE_COUNT, rerank=False)
        variants = find_term_variants(words, [passage.text_with_context for passage in ranking])
    if missing_texts := [term.text for term in terms if term.text not in variants]:
        return f"No source mentions {', '.join(missing_texts)}."
    if not variants:
        return ""
    rewritten_answer = answer_question(replace_terms(question, variants))
    if not is_gap_closed_by(knowledge_base, rewritten_answer, ()):
        substitutions = ", ".join(f"“{variant}” for “{term}”" for term, variant in variants.items())
        return f"{OTHER_WORDING_PREFIX} {substitutions}."
    citation = rewritten_answer.citations[0]
    quote = textwrap.shorten(citation.quote, _MAX_QUOTE_CHARACTERS, placeholder=" …")
    return f"{PROBABLE_ANSWER_PREFIX} {citation.title}: “{quote}” If so, give that passage with `feedback`."


def describe_low_coverage(knowledge_base: KnowledgeBase, topic: str) -> str:
    """Describe the low coverage of `topic` in the sources, or return an empty string if it is sufficient."""
    index = knowledge_base.index
    query = index.add_synonyms(index.prepare_query(topic))
    with knowledge_base.database.read() as connection:
        ranking = rank_passages(connection, index, query, _RANKED_PASSAGE_COUNT)
    if any(_is_about_topic(query, passage) for passage in ranking):
        return ""
    relevant_count = sum(
        query.compute_coverage(segment.terms) >= _MIN_TERM_COVERAGE
        or passage.rerank_logits.get(segment, -math.inf) >= _MIN_RELEVANT_LOGIT
        for passage in ranking
        for segment in passage.segments
    )
    if relevant_count >= _MIN_RELEVANT_SEGMENT_COUNT:
        return ""
    return "The sources mention it only once." if relevant_count else "No passage is about it."


def _is_about_topic(query: SearchQuery, passage: RankedPassage) -> bool:
    """Return whether the topic `query` is the subject of all of `passage`, by its heading or by its meaning."""
    is_relevant = any(logit >= _MIN_RELEVANT_LOGIT for logit in passage.rerank_logits.values())
    is_similar = passage.features.get("similarity", 0) >= _MIN_PASSAGE_SIMILARITY
    return compute_heading_match(query, passage) >= _MIN_HEADING_MATCH or (is_relevant and is_similar)


def _compute_revision(connection: Connection) -> list[int | None]:
    """Return a value that changes whenever passages or active feedback are added or removed."""
    passage_query = select(func.count(), func.max(passages.c.id))
    feedback_query = select(func.count(), func.max(answer_feedback.c.id)).where(answer_feedback.c.state == "active")
    return [*connection.execute(passage_query).one(), *connection.execute(feedback_query).one()]
