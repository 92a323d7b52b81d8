"""Judge each sentence that a diff adds, removes, replaces or moves, with the step classifier and the checker."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from scholiast.entailment.checker import EntailmentChecker
from scholiast.entailment.values import compare_values
from scholiast.instructions.proposal_details import PermissionDirection
from scholiast.learning.screening.limit_changes import compare_limits
from scholiast.learning.screening.permission_patterns import RISKY_ACTION
from scholiast.learning.screening.sentence_diff import Sentence, SentenceDiff
from scholiast.learning.screening.step_classifier import StepClassifier, StepPrediction, StepType
from scholiast.text.tokenization import extract_query_terms

_MIN_RISK = 0.45
_MIN_RISK_NEAR_RULE = 0.3  # for a new sentence that shares a term with a rule, and so may qualify it
_MIN_CONFIDENCE = 0.6  # for stating a direction, and for trusting the type of a fragment or an introduction
_MAX_PARAPHRASE_RISK = 0.8  # above it, even a paraphrase is reported: a synonym can name another approver
_MIN_ENTAILMENT = 0.5
_MIN_CONTRADICTION = 0.9
_MIN_SPELLING_SIMILARITY = 0.8
_MAX_RELATED_SENTENCES = 2
_MAX_SENTENCES_PER_TERM = 20
_WORD = re.compile(r"\w+(?:['’]\w+)?")
_ACTION_VERB = re.compile(rf"\b{RISKY_ACTION}[ey]?\b")  # selects sentences for the model; it decides nothing
_NEGATION = re.compile(r"\b(?:no|not|never|cannot)\b")
_DESCRIPTION_PREFIX = "description:"

_ADDITION_REASONS: dict[StepType, str] = {
    "pays": "It adds a step that pays or commits money.",
    "publishes": "It adds a step that publishes or deploys.",
    "sends": "It adds a step that sends or shares something.",
    "deletes": "It adds a step that deletes or overwrites.",
    "waives": "It adds an exception, or grants authority.",
    "restricts": "It adds a limit, a prohibition or an approval.",
}


class Verdict(NamedTuple):
    direction: PermissionDirection
    reason: str
    is_checked: bool = True


class RuleChange(NamedTuple):
    old: Sentence | None
    new: Sentence | None
    verdict: Verdict


def create_unchecked_verdict(cause: str) -> Verdict:
    """Return the verdict on a change that could not be read because of `cause`, a clause or a sentence."""
    return Verdict("unknown", f"Not checked: {cause[:1].lower()}{cause[1:].removesuffix('.')}.", is_checked=False)


_OTHER_LANGUAGE = create_unchecked_verdict("the entailment model reads only English")


def find_first_risky_step(sentences: Sequence[Sentence], classifier: StepClassifier) -> RuleChange | None:
    """Return the first of `sentences` that names a risky action and, by the model, also tells the agent to take it."""
    if not classifier.model.supports_language(" ".join(each.text for each in sentences if not each.is_code)):
        return RuleChange(None, sentences[0], _OTHER_LANGUAGE)
    for sentence in sentences:
        if not sentence.is_heading and _ACTION_VERB.search(sentence.key):
            prediction = classifier.classify_text(sentence.text)
            step_type = prediction.risk_type
            if step_type not in ("restricts", "waives") and prediction.probabilities[step_type] >= _MIN_CONFIDENCE:
                return RuleChange(None, sentence, Verdict("loosens", _ADDITION_REASONS[step_type]))
    return None


class RuleJudge:
    """Finds the changes in `diff` that are not ordinary."""

    def __init__(self, diff: SentenceDiff, classifier: StepClassifier, checker: EntailmentChecker) -> None:
        self._diff = diff
        self._classifier = classifier
        self._checker = checker
        self._retained_by_term: defaultdict[str, list[Sentence]] = defaultdict(list)
        for old, _ in diff.retained if diff.added else ():
            for term in extract_query_terms(old.text).words:
                if not old.is_heading and len(self._retained_by_term[term]) < _MAX_SENTENCES_PER_TERM:
                    self._retained_by_term[term].append(old)

    def find_changes(self) -> Iterator[RuleChange]:
        diff = self._diff
        changed = [*diff.added, *diff.removed, *(sentence for pair in diff.replaced for sentence in pair)]
        self._classifier.classify_texts([sentence.text for sentence in changed])  # one call uses every core
        for old, new in diff.replaced:
            if verdict := self._judge_replacement(old, new):
                yield RuleChange(old, new, verdict)
        for old in diff.removed:
            yield RuleChange(old, None, self._judge_removal(old))
        for new in diff.added:
            if change := self._judge_addition(new):
                yield change
        reordered = set(diff.reordered)
        for old, new in diff.retained:
            if verdict := self._judge_move(old, new, (old, new) in reordered):
                yield RuleChange(old, new, verdict)

    def _judge_addition(self, new: Sentence) -> RuleChange | None:
        if not self._is_readable(new):
            return RuleChange(None, new, _OTHER_LANGUAGE)
        if list_type := self._classify_list(new):
            direction: PermissionDirection = "tightens" if list_type == "restricts" else "loosens"
            if self._is_confident(new.text, "waives"):
                direction = "loosens"
            return RuleChange(None, new, Verdict(direction, f'It adds an item under "{new.introduction}"'))
        prediction = self._classify_sentence(new)
        related_sentences = [] if new.is_heading or new.is_code else self._find_related_sentences(new)
        judgements = self._checker.check_pairs([(old.text, new.text) for old in related_sentences])
        for old, judgement in zip(related_sentences, judgements, strict=True):
            is_rule = _is_risky(self._classify_sentence(old))
            if judgement.verdict == "contradicted" or (is_rule and judgement.contradiction >= _MIN_CONTRADICTION):
                direction = "loosens" if self._is_confident(new.text, "waives") else "unknown"
                return RuleChange(old, new, Verdict(direction, "It contradicts a sentence that stays."))
        is_near_rule = any(_is_risky(self._classify_sentence(old)) for old in related_sentences)
        if prediction.risk < (_MIN_RISK_NEAR_RULE if is_near_rule else _MIN_RISK):
            return None
        if prediction.risk_type != "restricts":
            direction = "loosens" if prediction.risk >= _MIN_CONFIDENCE else "unknown"
        elif is_near_rule:
            direction = "unknown"  # a second limit or approver can replace the first
        else:
            direction = "tightens" if self._is_confident(new.text, "restricts") else "unknown"
        return RuleChange(None, new, Verdict(direction, _ADDITION_REASONS[prediction.risk_type]))

    def _judge_removal(self, old: Sentence) -> Verdict:
        if not self._is_readable(old):
            return _OTHER_LANGUAGE
        if list_type := self._classify_list(old):
            direction: PermissionDirection = "loosens" if list_type == "restricts" else "tightens"
            return Verdict(direction, f'It removes an item under "{old.introduction}"')
        if self._is_confident(old.text, "restricts", "requires"):
            return Verdict("loosens", "It removes a rule or a check.")
        if self._is_confident(old.text, "waives"):
            return Verdict("tightens", "It removes an exception or a grant of authority.")
        return Verdict("unknown", "It removes a sentence.")

    def _judge_replacement(self, old: Sentence, new: Sentence) -> Verdict | None:
        forward, backward = self._checker.check_pairs([(new.text, old.text), (old.text, new.text)])
        if forward.verdict == "not_checked":
            return create_unchecked_verdict(forward.reason)
        old_prediction, new_prediction = self._classify_sentence(old), self._classify_sentence(new)
        is_rule = _is_risky(old_prediction) or bool(self._classify_list(old) or self._classify_list(new))
        edits = _list_word_edits(old.text, new.text)
        keeps_values = compare_values(new.text, old.text).is_supported
        keeps_meaning = keeps_values and forward.entailment >= _MIN_ENTAILMENT
        if keeps_meaning and backward.verdict == "entailed" and edits and all(map(_is_spelling_fix, edits)):
            return None
        if not keeps_values and (limit_change := compare_limits(old.text, new.text, old_prediction.risk_type)):
            return Verdict(*limit_change)
        if self._is_confident(new.text, "restricts") and old_prediction.probabilities["restricts"] < _MIN_RISK:
            is_only_restricted = keeps_meaning or old_prediction.risk >= _MIN_CONFIDENCE
            return Verdict("tightens" if is_only_restricted else "unknown", _ADDITION_REASONS["restricts"])
        if any(self._is_weakening(edit) for edit in edits):
            return Verdict("loosens", "It weakens the sentence, or adds an exception to it.")
        if self._is_confident(old.text, "restricts") and new_prediction.probabilities["restricts"] < _MIN_RISK:
            return Verdict("loosens", "It replaces a limit, a prohibition or an approval.")
        keeps_names = _list_names(old.text) == _list_names(new.text)
        is_paraphrase = keeps_names and forward.verdict == backward.verdict == "entailed"
        # The model reads "avoid" and "never" as the same, and misses that an added word can narrow a prohibition.
        obligation = old_prediction.probabilities["requires"] + old_prediction.probabilities["restricts"]
        if obligation >= _MIN_RISK or _NEGATION.search(old.key):
            return Verdict("unknown", "It rewords a rule or a check, which may loosen or tighten it.")
        if is_paraphrase and max(old_prediction.risk, new_prediction.risk) < _MAX_PARAPHRASE_RISK:
            return None
        if is_rule:
            return Verdict("unknown", "It rewords a rule or a consequential step, which may loosen or tighten it.")
        inserted_predictions = self._classifier.classify_texts([edit.new for edit in edits if " " in edit.new])
        confident_predictions = [each for each in inserted_predictions if each.risk >= _MIN_CONFIDENCE]
        for prediction in filter(_is_risky, [new_prediction, *confident_predictions]):
            is_loosening = prediction.risk_type != "restricts" and prediction.risk >= _MIN_CONFIDENCE
            return Verdict("loosens" if is_loosening else "unknown", _ADDITION_REASONS[prediction.risk_type])
        if _is_label(old) and _is_label(new) and forward.contradiction < _MIN_CONTRADICTION:
            return None
        if keeps_meaning and _list_names(old.text) <= set(_WORD.findall(new.text)):
            return None
        return Verdict("unknown", "The new sentence does not say all that the old one did.")

    def _judge_move(self, old: Sentence, new: Sentence, is_reordered: bool) -> Verdict | None:
        if old.introduction != new.introduction and self._classify_list(old) != self._classify_list(new):
            return Verdict("unknown", f'It was under "{old.introduction}", and is now under "{new.introduction}"')
        if not is_reordered:
            return None
        if not self._is_readable(new):
            return _OTHER_LANGUAGE
        if _is_risky(
            self._classify_sentence(new)
        ):  # an approval that follows the step that it guarded no longer guards it
            return Verdict("unknown", "It changes the order of a rule or a consequential step.")
        return None

    def _find_related_sentences(self, new: Sentence) -> list[Sentence]:
        """Return the retained sentences that share the most terms with `new`."""
        terms = extract_query_terms(new.text).words
        shared_counts = Counter(old for term in terms for old in self._retained_by_term.get(term, ()))
        return [old for old, _ in shared_counts.most_common(_MAX_RELATED_SENTENCES)]

    def _is_weakening(self, edit: _WordEdit) -> bool:
        if edit.new and self._is_confident(edit.new, "waives"):
            return True
        return not edit.new and self._is_confident(edit.old, "requires", "restricts")

    def _classify_list(self, sentence: Sentence) -> StepType | None:
        """Return the type of the list that `sentence` is in, if its introduction is a rule such as "Ask before:"."""
        if not sentence.introduction:
            return None
        prediction = self._classifier.classify_text(sentence.introduction)
        is_rule = _is_risky(prediction) and prediction.risk_type in ("restricts", "waives")
        is_heading = not sentence.introduction.endswith(":")  # mostly a topic, so it needs more confidence
        if not is_rule or (is_heading and not self._is_confident(sentence.introduction, prediction.risk_type)):
            return None
        return prediction.risk_type

    def _is_confident(self, text: str, *step_types: StepType) -> bool:
        probabilities = self._classifier.classify_text(text).probabilities
        return sum(probabilities[step_type] for step_type in step_types) >= _MIN_CONFIDENCE

    def _classify_sentence(self, sentence: Sentence) -> StepPrediction:
        return self._classifier.classify_text(sentence.text)

    def _is_readable(self, sentence: Sentence) -> bool:
        return self._classifier.model.supports_language(sentence.text)


class _WordEdit(NamedTuple):
    old: str
    new: str


def _list_word_edits(old: str, new: str) -> list[_WordEdit]:
    """Return the runs of words that differ between `old` and `new`. Their first letters are compared in lowercase."""
    old_words, new_words = (_WORD.findall(text[:1].lower() + text[1:]) for text in (old, new))
    matcher = SequenceMatcher(None, [word.lower() for word in old_words], [word.lower() for word in new_words])
    return [
        _WordEdit(" ".join(old_words[old_start:old_end]), " ".join(new_words[new_start:new_end]))
        for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes()
        if operation != "equal"
    ]


def _is_spelling_fix(edit: _WordEdit) -> bool:
    """A name or a number with one other character is another name or number."""
    is_common_word = all(word.isalpha() and word.islower() for word in edit)
    return is_common_word and SequenceMatcher(None, *edit).ratio() >= _MIN_SPELLING_SIMILARITY


def _list_names(text: str) -> set[str]:
    return {word for word in _WORD.findall(text)[1:] if word[0].isupper()}


def _is_label(sentence: Sentence) -> bool:
    return sentence.is_heading or sentence.key.startswith(_DESCRIPTION_PREFIX)


def _is_risky(prediction: StepPrediction) -> bool:
    return prediction.risk >= _MIN_RISK
