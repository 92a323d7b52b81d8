"""A model's review of a proposal, based on the diff, the evidence, the run and the replay."""

from typing import Literal

from scholiast.core.errors import ScholiastError
from scholiast.core.prompts import create_prompt_loader
from scholiast.instructions.proposal_details import ModelReview
from scholiast.learning.proposal_views import ProposalView
from scholiast.learning.run_evidence import RunRecord
from scholiast.learning.run_rendering import render_run, truncate_middle
from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import Message, Request
from scholiast.models.structured import StructuredOutput, request_structured_output

_load_prompt = create_prompt_loader(__file__)

_MAX_DIFF_LENGTH = 12_000
_MAX_QUOTES = 3
_MAX_RUN_BYTES = 2000
_MAX_TASK_BYTES = 100
_MAX_REPLAY_BYTES = 1200
_MAX_REASON_LENGTH = 600
_USAGE_PURPOSE = "second opinion"  # stored with each model call, and shown by `scholiast usage`


class _ReviewOutput(StructuredOutput):
    reason: str
    verdict: Literal["accept", "doubt", "reject"]


def request_model_review(
    proposal: ProposalView, run: RunRecord | None, budget_tracker: BudgetTracker, reviewer_name: str, persona: str
) -> ModelReview:
    """Have the model of `budget_tracker` review `proposal` as `persona`, and attribute it to `reviewer_name`.

    `run` produced the proposal, and is omitted if it read untrusted text. A failed request is returned as a review
    with the verdict "none".
    """
    lines = [f"Change to a {proposal.kind}:\n{proposal.diff[:_MAX_DIFF_LENGTH]}", "Evidence:"]
    lines += [f'- {evidence.source}: "{evidence.quote}"' for evidence in proposal.evidence[:_MAX_QUOTES]]
    lines += [f"- check {'passed' if check.passed else 'failed'}: {check.check}" for check in proposal.checks]
    if run and not run.tainted_by:
        lines.append(f"The run:\n{render_run(run, 1, _MAX_RUN_BYTES)}")
    if proposal.replay:
        replay_lines = [
            f'- "{truncate_middle(result.task, _MAX_TASK_BYTES)}": {result.note or result.format_outcome()}'
            for result in proposal.replay
        ]
        lines += ["Replay, before and after the change:", truncate_middle("\n".join(replay_lines), _MAX_REPLAY_BYTES)]
    system_prompt = f"{persona}\n\n{_load_prompt('model_review')}".strip()
    request = Request(system_prompt, [Message("user", "\n".join(lines))])
    try:
        output = request_structured_output(_ReviewOutput, budget_tracker, request, _USAGE_PURPOSE)
    except ScholiastError as error:
        return ModelReview(reviewer_name, "none", str(error))
    return ModelReview(reviewer_name, output.verdict, output.reason[:_MAX_REASON_LENGTH])
