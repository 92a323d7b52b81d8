"""The linear models that rank passages, choose quotes, decide whether to answer, and recognize paraphrases.

`benchmarks/fit_weights.py` fits `weights.json`, except that `benchmarks/feedback.py` fits the paraphrase model.
"""

import json
from pathlib import Path
from typing import Literal

type Features = dict[str, float]
type ModelName = Literal["passage", "segment", "confidence", "paraphrase"]

WEIGHTS_PATH = Path(__file__).with_name("weights.json")
WEIGHTS: dict[ModelName, dict[str, float]] = json.loads(WEIGHTS_PATH.read_bytes())


def compute_score(model: ModelName, features: Features) -> float:
    """Return the weighted sum of `features`. A feature that was added since the last fit has no weight."""
    weights = WEIGHTS[model]
    return sum(weights.get(name, 0) * value for name, value in features.items())
