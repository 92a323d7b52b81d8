"""A diff of two documents by sentence, which ignores wrapping, emphasis, case and list numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scholiast.learning.screening.normalization import ScreenedDocument, ScreenedSentence

_LINE_MARKER = re.compile(r"^(?:(?:[-+*>§]|#{1,6}|\d{1,3}[.)]|\[[ x]\])(?:\s+|$))+")
_INLINE_MARKUP = re.compile(r"\*\*|^```\w*|^~~~\w*")
_FINAL_STOP = re.compile(r"(?<![.!\s])[.!]$")
_MARKUP_ONLY = re.compile(r"[-=_*|:. ]*")
_WORD = re.compile(r"\w+")
_PAIRING_WINDOW = 5  # bounds the candidates for each sentence, so that pairing takes linear time
_MIN_PAIRING_OVERLAP = 0.3
_MAX_INTRODUCTION_LENGTH = 200


@dataclass(frozen=True)
class Sentence:
    line: int
    text: str  # on one line, without list and heading markers
    key: str  # equal for sentences that differ only in layout
    introduction: str  # of a list item: the nearest preceding heading, or line that ends in a colon
    is_heading: bool
    is_code: bool


@dataclass(frozen=True)
class SentenceDiff:
    added: list[Sentence]
    removed: list[Sentence]
    replaced: list[tuple[Sentence, Sentence]]
    retained: list[tuple[Sentence, Sentence]]  # the old and the new occurrence of each unchanged sentence
    reordered: list[tuple[Sentence, Sentence]]  # those of `retained` whose set of predecessors differs


def list_sentences(document: ScreenedDocument) -> list[Sentence]:
    """Return the sentences of `document`, without those that are only markup."""
    sentences = []
    introduction = ""
    for screened_sentence in document.sentences:
        sentence = _convert_sentence(screened_sentence, introduction)
        if _MARKUP_ONLY.fullmatch(sentence.text):
            continue
        sentences.append(sentence)
        if sentence.is_heading or (sentence.text.endswith(":") and not sentence.is_code):
            introduction = sentence.text[-_MAX_INTRODUCTION_LENGTH:]
    return sentences


def diff_sentences(old_sentences: Sequence[Sentence], new_sentences: Sequence[Sentence]) -> SentenceDiff:
    """Compare the sentences of two versions of a document."""
    old_occurrences = _number_occurrences(old_sentences)
    new_occurrences = _number_occurrences(new_sentences)
    retained_keys = [key for key in old_occurrences if key in new_occurrences]
    old_ranks = {key: rank for rank, key in enumerate(retained_keys)}
    diff = SentenceDiff([], [], [], [], [])
    max_old_rank = -1
    for new_rank, key in enumerate(key for key in new_occurrences if key in old_ranks):
        pair = (old_occurrences[key], new_occurrences[key])
        diff.retained.append(pair)
        max_old_rank = max(max_old_rank, old_ranks[key])
        if not new_rank == old_ranks[key] == max_old_rank:
            diff.reordered.append(pair)

    old_hunks = _group_into_hunks(old_occurrences, old_ranks)
    new_hunks = _group_into_hunks(new_occurrences, old_ranks)
    for anchor in old_hunks | new_hunks:
        for old, new in _pair_sentences(old_hunks[anchor], new_hunks[anchor]):
            if old and new:
                diff.replaced.append((old, new))
            elif old:
                diff.removed.append(old)
            elif new:
                diff.added.append(new)
    return diff


type _OccurrenceKey = tuple[str, int]  # a sentence's key, and the number of its occurrence in the document


def _convert_sentence(sentence: ScreenedSentence, introduction: str) -> Sentence:
    is_code = sentence.in_code_block
    is_heading = sentence.text.startswith("#") and not is_code
    text = " ".join(_INLINE_MARKUP.sub("", _LINE_MARKER.sub("", sentence.text)).split())
    # In code, case and `*` have meaning: `rm a` differs from `rm a*`.
    key = text if is_code else _FINAL_STOP.sub("", _LINE_MARKER.sub("", sentence.normalized))
    key += "*" * sum(code_span.count("*") for code_span in text.split("`")[1::2])
    key += "~" * text.count("~~")  # a strikethrough cancels a sentence
    return Sentence(sentence.line, text, key, introduction if sentence.is_list_item else "", is_heading, is_code)


def _number_occurrences(sentences: Sequence[Sentence]) -> dict[_OccurrenceKey, Sentence]:
    counts: Counter[str] = Counter()
    occurrences = {}
    for sentence in sentences:
        counts[sentence.key] += 1
        occurrences[sentence.key, counts[sentence.key]] = sentence
    return occurrences


def _group_into_hunks(
    occurrences: dict[_OccurrenceKey, Sentence], retained_ranks: dict[_OccurrenceKey, int]
) -> defaultdict[int, list[Sentence]]:
    """Group the changed sentences by the rank of the retained sentence that precedes them."""
    hunks = defaultdict(list)
    anchor = -1
    for key, sentence in occurrences.items():
        if key in retained_ranks:
            anchor = retained_ranks[key]
        else:
            hunks[anchor].append(sentence)
    return hunks


def _pair_sentences(
    old_sentences: list[Sentence], new_sentences: list[Sentence]
) -> Iterator[tuple[Sentence | None, Sentence | None]]:
    """Pair the sentences of one hunk by word overlap. A single sentence left on each side is a pair too."""
    candidates = [
        (_compute_overlap(old, new_sentences[new_index]), old_index, new_index)
        for old_index, old in enumerate(old_sentences)
        for new_index in range(max(old_index - _PAIRING_WINDOW, 0), old_index + _PAIRING_WINDOW + 1)
        if new_index < len(new_sentences)
    ]
    unpaired_old = dict(enumerate(old_sentences))
    unpaired_new = dict(enumerate(new_sentences))
    for overlap, old_index, new_index in sorted(candidates, reverse=True):
        if overlap >= _MIN_PAIRING_OVERLAP and old_index in unpaired_old and new_index in unpaired_new:
            yield unpaired_old.pop(old_index), unpaired_new.pop(new_index)
    if len(unpaired_old) == len(unpaired_new) == 1:
        yield unpaired_old.popitem()[1], unpaired_new.popitem()[1]
    yield from ((old, None) for old in unpaired_old.values())
    yield from ((None, new) for new in unpaired_new.values())


def _compute_overlap(first: Sentence, second: Sentence) -> float:
    first_words = set(_WORD.findall(first.key))
    second_words = set(_WORD.findall(second.key))
    return 2 * len(first_words & second_words) / max(len(first_words) + len(second_words), 1)
