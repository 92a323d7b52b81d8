"""The daily notification that lists the proposals awaiting review."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scholiast.core.paths import write_private_file
from scholiast.learning.review import ReviewService

_MIN_INTERVAL_SECONDS = 86_400


def send_digest_if_due(state_path: Path, review: ReviewService, send: Callable[[str, str], bool]) -> None:
    """Send a digest at most once a day, and only if a proposal was not in the previous one.

    `state_path` records the previous digest. `send` takes a title and a body, and returns whether it delivered them.
    """
    state = _load_state(state_path)
    if abs(time.time() - state["time"]) < _MIN_INTERVAL_SECONDS:
        return
    proposals = review.list_summaries()
    if all(proposal.id in state["ids"] for proposal in proposals):
        return
    lines = []
    for proposal in proposals:
        label = "PERMISSION CHANGE: " if proposal.nature == "authority" else ""
        lines.append(f"{proposal.id} {label}{proposal.summary}")
    is_delivered = send(f"{len(proposals)} to review", "\n".join(lines))
    delivered_ids = [proposal.id for proposal in proposals] if is_delivered else []
    write_private_file(state_path, json.dumps({"time": time.time(), "ids": delivered_ids}).encode())


def _load_state(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError, ValueError:
        return {"time": 0, "ids": []}
