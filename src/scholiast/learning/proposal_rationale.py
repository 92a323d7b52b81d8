"""Why a proposal was made."""

from scholiast.instructions.authors import OWNER
from scholiast.instructions.proposals import Proposal
from scholiast.learning.screening.findings import truncate_quote


def format_rationale(proposal: Proposal) -> str:
    """Return the recorded origin of `proposal`, followed by the model's own reason if it gave one."""
    origin = _format_origin(proposal)
    if proposal.details.rationale:
        return f'{origin} The model\'s reason: "{proposal.details.rationale}"'
    return origin


def _format_origin(proposal: Proposal) -> str:
    details = proposal.details
    if details.import_batch:
        return f"It was imported from {details.import_source}."
    if details.needs_second_approver:
        return f"{proposal.proposer} made this change, and it needs a second approver."
    if proposal.author == OWNER:
        return "It was written as a note."
    if not details.evidence:
        if details.task:
            return f'The model proposed it during this task: "{truncate_quote(details.task)}"'
        return f"It was submitted by {proposal.author}, with no evidence."
    evidence = details.evidence[0]
    quote = truncate_quote(evidence.quote)
    if evidence.source == OWNER:
        return f'The model took it from this message: "{quote}"'
    if evidence.source == "task":
        return f'The model proposed it after this task: "{quote}"'
    return f'It is based on {evidence.source}: "{quote}"'
