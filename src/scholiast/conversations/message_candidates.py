"""The first stage of message search: retrieve messages from the index, add their neighbors, and score both.

A query often resembles a question whose answer is in an adjacent message, so scores propagate to neighboring messages.
"""

import math
import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from scholiast.conversations import search_queries
from scholiast.conversations.search_queries import MessageContext, MessageSummary
from scholiast.search.hybrid_index import HybridIndex, SearchQuery
from scholiast.text.dates import TimeRange, find_time_range
from scholiast.text.tokenization import stem_words

_EXTENDED_CANDIDATE_COUNT = 600  # used when over a third of the candidates are repetitive or excluded
_MAX_TIME_RANGE_IDS = 20_000  # if a time range has more messages, the whole index is searched and then filtered
_UNMATCHED_IN_RANGE_SCORE = 0.1

# Adjustments to a candidate's retrieval score, which is at most 1.
_NEIGHBOR_WEIGHTS = {-2: 0.1, -1: 0.2, 1: 0.2, 2: 0.2}  # the fraction added to the message at each offset
_REPLY_WEIGHT = 0.4  # the further fraction that a question adds to the next message
_CONVERSATION_WEIGHT = 0.6
_NAMED_SPEAKER_BONUS = 0.4
_TIME_RANGE_BONUS = 0.6
_ROLE_BONUSES = {"user": 0.05, "tool": -0.2, "system": -0.2}
_OWNER_BONUS = 0.15
_REPETITION_WEIGHT = -0.1
_LENGTH_WEIGHT = 0.3
_FULL_SCORE_LENGTH = 250  # the character count that receives all of `_LENGTH_WEIGHT`

_TEMPLATE_PREFIX_LENGTH = 250
_MAX_UNPENALIZED_REPETITIONS = 3
_NUMBER_PATTERN = re.compile(r"\d\w*")
_QUESTION_MARKS = "?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}"


@dataclass(frozen=True)
class MessageCandidates:
    """The best retrieved messages for one query, and their neighbors. Every key is a message id."""

    messages: dict[int, MessageSummary]
    contexts: dict[int, MessageContext]  # only of the retrieved messages
    retrieval_scores: dict[int, float]  # only of the retrieved messages
    repetition_factors: dict[int, float]  # only of the messages whose text recurs
    eligible_ids: list[int]  # those that may be results: the others are excluded, or outside the time filter
    named_speakers: set[str]
    time_range: TimeRange | None

    def compute_scores(self) -> dict[int, float]:
        """Return the first-stage score of each eligible message."""
        scores = defaultdict(float, self.retrieval_scores)
        for message_id, retrieval_score in self.retrieval_scores.items():
            context = self.contexts[message_id]
            for offset, neighbor_id in context.neighbor_ids.items():
                scores[neighbor_id] += _NEIGHBOR_WEIGHTS[offset] * retrieval_score
            if context.next_id and has_question(self.messages[message_id].prefix):
                scores[context.next_id] += _REPLY_WEIGHT * retrieval_score
        conversation_scores = self.compute_conversation_scores()
        return {
            message_id: scores[message_id] + self._compute_bonus(self.messages[message_id], conversation_scores)
            for message_id in self.eligible_ids
        }

    def compute_conversation_scores(self) -> dict[int, float]:
        """Return the highest retrieval score in each conversation, by the conversation's id."""
        scores: dict[int, float] = defaultdict(float)
        for message_id, retrieval_score in self.retrieval_scores.items():
            conversation_id = self.messages[message_id].conversation_id
            scores[conversation_id] = max(scores[conversation_id], retrieval_score)
        return scores

    def compute_prior(self, message: MessageSummary) -> float:
        """Return the adjustment for the role, the author and the repetitions of `message`."""
        prior = _ROLE_BONUSES.get(message.role, 0) + _REPETITION_WEIGHT * self.repetition_factors.get(message.id, 0)
        return prior + _OWNER_BONUS if message.trust == "owner" else prior

    def _compute_bonus(self, message: MessageSummary, conversation_scores: dict[int, float]) -> float:
        bonus = self.compute_prior(message) + _CONVERSATION_WEIGHT * conversation_scores[message.conversation_id]
        if message.speaker in self.named_speakers:
            bonus += _NAMED_SPEAKER_BONUS
        if is_in_range(message, self.time_range):
            bonus += _TIME_RANGE_BONUS
        return bonus + _LENGTH_WEIGHT * compute_length_score(message)


def has_question(text: str) -> bool:
    """Return whether `text` contains a question mark."""
    return any(mark in text for mark in _QUESTION_MARKS)


def is_in_range(message: MessageSummary, time_range: TimeRange | None) -> bool:
    """Return whether `message` has a time in `time_range`. No message is in the range None."""
    return time_range is not None and message.time is not None and time_range.start <= message.time < time_range.end


def compute_length_score(message: MessageSummary) -> float:
    """Return the length of `message`, from 0 for empty text to 1 for `_FULL_SCORE_LENGTH` characters or more."""
    return min(len(message.prefix) / _FULL_SCORE_LENGTH, 1)


class CandidateRetriever:
    """Retrieves the candidates for one query. Without `time_filter`, a date in the query selects the time range."""

    def __init__(
        self,
        connection: Connection,
        index: HybridIndex,
        query: SearchQuery,
        time_filter: TimeRange | None = None,
        excluded_ids: Container[int] = (),
    ) -> None:
        self._connection = connection
        self._index = index
        self._query = query
        self._time_filter = time_filter
        self._time_range = time_filter or find_time_range(query.text, date.today())
        self._excluded_ids = excluded_ids

    def retrieve_candidates(self, count: int) -> MessageCandidates:
        """Return the best `count` messages and as many in the time range, with the neighbors of all of them."""
        for search_count in (count, max(count, _EXTENDED_CANDIDATE_COUNT)):
            scores = self._search_index(search_count)
            retrieved = search_queries.load_summaries(self._connection, scores)
            repetition_factors = self._compute_repetition_factors(retrieved)
            excluded_count = sum(message_id in self._excluded_ids for message_id in scores)
            if len(repetition_factors) + excluded_count <= len(scores) / 3:
                break
        for message_id, factor in repetition_factors.items():
            scores[message_id] /= 1 + factor
        contexts = search_queries.load_contexts(self._connection, self._select_best_ids(retrieved, scores, count))
        ids = set(contexts)
        for context in contexts.values():
            ids.update(context.neighbor_ids.values())
        messages = {message_id: message for message_id, message in retrieved.items() if message_id in ids}
        messages |= search_queries.load_summaries(self._connection, ids - messages.keys())
        return MessageCandidates(
            messages=messages,
            contexts=contexts,
            retrieval_scores={message_id: scores[message_id] for message_id in contexts},
            repetition_factors=repetition_factors,
            eligible_ids=[message.id for message in messages.values() if self._is_eligible(message)],
            named_speakers=self._find_named_speakers(messages),
            time_range=self._time_range,
        )

    def _search_index(self, count: int) -> dict[int, float]:
        if self._time_range is None:
            return self._index.find_candidates(self._query, count)
        range_ids = search_queries.list_ids_in_range(self._connection, self._time_range, _MAX_TIME_RANGE_IDS)
        range_scores = self._index.find_candidates(self._query, count, allowed_ids=range_ids) if range_ids else {}
        if not range_scores:  # no term matches, as in "what did we do yesterday"
            range_scores = dict.fromkeys(range_ids[:count], _UNMATCHED_IN_RANGE_SCORE)
        if self._time_filter:
            if len(range_ids) < _MAX_TIME_RANGE_IDS:
                return range_scores
            count *= 4  # the filter will discard some of the global results
        global_scores = self._index.find_candidates(self._query, count)
        return {message_id: score / 2 for message_id, score in range_scores.items()} | global_scores

    def _compute_repetition_factors(self, messages: dict[int, MessageSummary]) -> dict[int, float]:
        """Return a logarithmic factor for each message whose text recurs with only its numbers changed.

        A message that shares a number with the query is exempt.
        """
        query_numbers = set(_NUMBER_PATTERN.findall(self._query.text))
        ids_by_template = defaultdict(list)
        for message_id, message in messages.items():
            text = message.prefix[:_TEMPLATE_PREFIX_LENGTH]
            if not query_numbers or query_numbers.isdisjoint(_NUMBER_PATTERN.findall(text)):
                ids_by_template[_NUMBER_PATTERN.sub("", text)].append(message_id)
        factors: dict[int, float] = {}
        for group in ids_by_template.values():
            if len(group) > _MAX_UNPENALIZED_REPETITIONS:
                factors |= dict.fromkeys(group, math.log(len(group) / _MAX_UNPENALIZED_REPETITIONS))
        return factors

    def _select_best_ids(self, messages: dict[int, MessageSummary], scores: dict[int, float], count: int) -> set[int]:
        """Return the best `count` eligible messages, and the best `count` of those in the time range."""
        ranked_ids = [message.id for message in messages.values() if self._is_eligible(message)]
        ranked_ids.sort(key=lambda message_id: (scores[message_id], message_id), reverse=True)
        range_ids = [message_id for message_id in ranked_ids if is_in_range(messages[message_id], self._time_range)]
        return {*ranked_ids[:count], *range_ids[:count]}

    def _is_eligible(self, message: MessageSummary) -> bool:
        if message.id in self._excluded_ids:
            return False
        return self._time_filter is None or is_in_range(message, self._time_filter)

    def _find_named_speakers(self, messages: dict[int, MessageSummary]) -> set[str]:
        authors = {(message.speaker, message.role) for message in messages.values()}
        person_names = {speaker for speaker, role in authors if role not in (speaker, "tool")}
        return {name for name in person_names if self._query.compute_coverage(stem_words(name))}
