"""The one function that decides whether a text supports or contradicts another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scholiast.core.errors import ScholiastError
from scholiast.core.progress import ProgressCallback, ignore_progress
from scholiast.entailment.classifier import EntailmentClassifier, Prediction, TextPair, load_classifier
from scholiast.entailment.values import ValueComparison, compare_values
from scholiast.search.encoder_cache import is_encoder_downloaded
from scholiast.search.encoder_files import preload_encoders
from scholiast.search.encoders import EncoderLoader
from scholiast.text.tokenization import extract_index_terms, extract_query_terms

Verdict = Literal["entailed", "contradicted", "neutral", "not_checked"]

_MIN_ENTAILMENT = 0.8
_MIN_CONTRADICTION = 0.8
# The model reads unrelated sentences as contradictions, so a contradiction must also be relevant.
_MIN_RELEVANCE = 0
_MIN_SHARED_TERM_FRACTION = 0.5  # the test of relevance if there is no reranker
_MIN_RERANKED_CONTRADICTION = 0.5


@dataclass(frozen=True)
class Judgement:
    """The verdict on a hypothesis, given a premise. The probabilities are the model's, or 0 if it did not run."""

    verdict: Verdict
    reason: str = ""  # a clause for users
    entailment: float = 0
    contradiction: float = 0
    relevance: float | None = None  # the reranker's logit, which is computed only if a contradiction is likely


class EntailmentChecker:
    """Checks pairs of texts with the entailment model `model_name`, which loads on first use. Empty disables it."""

    def __init__(
        self, model_name: str, encoders: EncoderLoader, on_progress: ProgressCallback = ignore_progress
    ) -> None:
        self._model_name = model_name
        self._encoders = encoders
        self._on_progress = on_progress
        self._classifier: EntailmentClassifier | None = None

    def check_pairs(
        self, pairs: Sequence[TextPair], download: bool = True, min_entailment: float = _MIN_ENTAILMENT
    ) -> list[Judgement]:
        """Judge whether the premise of each of `pairs` entails or contradicts its hypothesis.

        A pair is `not_checked` if it is too long, if the model cannot read its language, or if the model is
        unavailable. Without `download`, a model that is not cached is unavailable. `min_entailment` is the
        probability that `entailed` needs.
        """
        judgements = {pair: judgement for pair in pairs if (judgement := _judge_without_model(*pair))}
        if pending_pairs := [pair for pair in dict.fromkeys(pairs) if pair not in judgements]:
            try:
                classifier = self.load_classifier(download)
            except ScholiastError as error:
                judgements |= dict.fromkeys(pending_pairs, Judgement("not_checked", _format_clause(str(error))))
            else:
                judgements |= self._judge_with_model(classifier, pending_pairs, min_entailment)
        return [judgements[pair] for pair in pairs]

    def _judge_with_model(
        self, classifier: EntailmentClassifier, pairs: Sequence[TextPair], min_entailment: float
    ) -> dict[TextPair, Judgement]:
        judgements: dict[TextPair, Judgement] = {}
        comparisons: dict[TextPair, ValueComparison] = {}
        model_inputs: dict[TextPair, TextPair] = {}
        for pair in pairs:
            premise, hypothesis = (" ".join(text.encode(errors="replace").decode().split()) for text in pair)
            if not classifier.supports_language(premise) or not classifier.supports_language(hypothesis):
                judgements[pair] = Judgement("not_checked", "the entailment model reads only English")
                continue
            comparisons[pair] = compare_values(premise, hypothesis)
            model_input = (premise, comparisons[pair].rewritten_hypothesis)
            if classifier.is_within_token_limit(model_input):
                model_inputs[pair] = model_input
            else:
                judgements[pair] = Judgement("not_checked", "the text is too long for the entailment model")
        predictions = classifier.classify_pairs(list(model_inputs.values()))
        for (pair, model_input), prediction in zip(model_inputs.items(), predictions, strict=True):
            judgements[pair] = self._create_judgement(model_input, prediction, comparisons[pair], min_entailment)
        return judgements

    def _create_judgement(
        self, pair: TextPair, prediction: Prediction, values: ValueComparison, min_entailment: float
    ) -> Judgement:
        probabilities = (prediction.entailment, prediction.contradiction)
        if prediction.entailment >= min_entailment and values.is_supported:
            return Judgement("entailed", "the source says so", *probabilities)
        is_relevant, relevance = False, None
        if prediction.contradiction >= _MIN_RERANKED_CONTRADICTION:
            is_relevant, relevance = self._assess_relevance(*pair)
        if is_relevant and prediction.contradiction >= _MIN_CONTRADICTION:
            reason = values.reason if values.conflicting else "the source says otherwise"
            return Judgement("contradicted", reason, *probabilities, relevance)
        return Judgement("neutral", values.reason or "the source does not say so", *probabilities, relevance)

    def _assess_relevance(self, premise: str, hypothesis: str) -> tuple[bool, float | None]:
        """Return whether `premise` is about the subject of `hypothesis`, and the reranker's logit if there is one."""
        if reranker := self._encoders.select_reranker(hypothesis, premise):
            [logit] = reranker.score_texts(hypothesis, [premise])
            return logit >= _MIN_RELEVANCE, logit
        terms = set(extract_query_terms(hypothesis).words)
        return len(terms & extract_index_terms(premise)) >= _MIN_SHARED_TERM_FRACTION * len(terms), None

    def preload_classifier(self) -> None:
        """Start loading the model in the background if it is cached, for a check that follows other work."""
        if self._classifier is None and self._model_name:
            preload_encoders({"entailment model": self._model_name})

    def load_classifier(self, download: bool) -> EntailmentClassifier:
        """Return the model, or raise `ScholiastError`. Without `download`, it must be cached."""
        if self._classifier is None:
            if not self._model_name:
                raise ScholiastError("The entailment model is disabled.")
            if not download and not is_encoder_downloaded(self._model_name, "entailment model"):
                raise ScholiastError("The entailment model is not downloaded.")
            self._classifier = load_classifier(self._model_name, self._on_progress)
        return self._classifier


def _judge_without_model(premise: str, hypothesis: str) -> Judgement | None:
    if not premise.strip() or not hypothesis.strip():
        return Judgement("neutral", "the text is empty")
    if premise.split() == hypothesis.split():
        return Judgement("entailed", "the text is the same", entailment=1)
    return None


def _format_clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:].removesuffix(".")
