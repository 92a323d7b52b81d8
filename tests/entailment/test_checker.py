"""Judging pairs of texts with the real entailment model."""

import json

import pytest

from scholiast.core.settings.schema import SearchSettings
from scholiast.entailment.checker import EntailmentChecker
from scholiast.search.encoders import EncoderLoader

pytestmark = pytest.mark.slow

DEFAULT_SETTINGS = SearchSettings()
PARAPHRASE = ("Business class is not permitted on any route.", "You can't fly business class.")
EXPECTED_VERDICTS = {
    PARAPHRASE: "entailed",
    ("The timeout is 120 seconds.", "The timeout is 2 minutes."): "entailed",
    ("The freezer is kept at -18 degrees.", "The freezer is kept at 18 degrees."): "contradicted",
    ("The fee is €50.", "The fee is $50."): "contradicted",
    ("Feedback is off by default.", "Feedback is on by default."): "contradicted",
    ("The backup runs before midnight.", "The backup runs after midnight."): "contradicted",
    ("A man is playing the guitar.", "The cat sleeps on the sofa."): "neutral",
    ("", "The cat sleeps on the sofa."): "neutral",
    ("Die Probezeit beträgt sechs Monate.", "Die Probezeit dauert sechs Monate."): "not_checked",
    ("Библиотека закрыта по понедельникам.", "The library is closed on Mondays."): "not_checked",
    ("The door is open. " * 200 + "Now it is closed.", "The door is open."): "not_checked",
}


def create_checker(model_name=DEFAULT_SETTINGS.entailment_model):
    return EntailmentChecker(model_name, EncoderLoader(DEFAULT_SETTINGS))


def test_verdict_depends_on_meaning_values_relevance_language_and_length():
    judgements = create_checker().check_pairs(list(EXPECTED_VERDICTS))
    assert [judgement.verdict for judgement in judgements] == list(EXPECTED_VERDICTS.values())
    assert judgements[2].reason == "18 degrees differs from -18 degrees"


def test_quantized_graph_matches_the_float_model():
    """The expected probabilities are from the same checkpoint in 32-bit floats, on a pair that it is unsure of."""
    [judgement] = create_checker().check_pairs([("Tea is green.", "The car is fast.")])
    assert (judgement.entailment, judgement.contradiction) == pytest.approx((0.34, 0.17), abs=0.06)


@pytest.mark.parametrize(("model_name", "reason"), [("", "is disabled"), ("nobody/none", "is not downloaded")])
def test_without_the_model_only_the_same_text_is_entailed(model_name, reason):
    pairs = [PARAPHRASE, ("Ink is  blue.", "Ink is blue.")]
    paraphrase, same_text = create_checker(model_name).check_pairs(pairs, download=False)
    assert paraphrase.verdict == "not_checked"
    assert reason in paraphrase.reason
    assert same_text.verdict == "entailed"


def test_checkpoint_of_another_architecture_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    (tmp_path / "model.safetensors").touch()
    [judgement] = create_checker(str(tmp_path)).check_pairs([PARAPHRASE])
    assert judgement.verdict == "not_checked"
    assert "not a DeBERTa-v3 checkpoint" in judgement.reason
