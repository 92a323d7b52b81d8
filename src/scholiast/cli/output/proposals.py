"""Printing proposals, the state of the review queue, and the results of decisions."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.changes import format_headline, print_change_preview, print_labeled_row
from scholiast.cli.output.console import format_hint, print_failures, print_message, print_text
from scholiast.core.formatting import format_count, replace_control_characters
from scholiast.instructions.authors import format_evidence_source

if TYPE_CHECKING:
    from scholiast.expert import Expert
    from scholiast.instructions.audit_log import AuditEntry
    from scholiast.instructions.proposal_details import ReplayResult
    from scholiast.learning.proposal_views import ProposalView
    from scholiast.learning.reflection_queue import ReflectionReport
    from scholiast.learning.review import ProposalSummary
    from scholiast.learning.teaching import TeachingResult

_MAX_REPLAY_TASK_LENGTH = 80
_MODEL_VERDICT_COLORS = {"reject": "red", "doubt": "yellow", "accept": "green"}
_CHECK_OUTCOMES = {True: "passed", False: "failed", None: "not run"}
_NOTICE_LABELS = {"pending": "Proposed", "checking": "Being replayed", "approved": "Auto-approved by your policy"}
_BACKLOG_LABELS = {
    "checking": "still being replayed",
    "blocked": "blocked by a replay",
    "lead": "unverified",
    "archived": "archived",
}


def print_proposal(proposal: ProposalView) -> None:
    """Print the change in `proposal`, followed by its evidence, validation results and author."""
    print_change_preview(proposal)
    if proposal.state != "pending":
        print_labeled_row(_format_state(proposal.state), proposal.reason, "yellow")
    print_labeled_row("why", proposal.rationale)
    for evidence in proposal.evidence:
        source = format_evidence_source(evidence.source, evidence.conversation)
        origin = str(datetime.fromtimestamp(evidence.time).date())
        if evidence.conversation:
            origin += f", in {evidence.conversation}"
        print_labeled_row("evidence", f'{source}: "{evidence.quote}" ({origin})')
    _print_validation_results(proposal)
    author = proposal.author_name
    if proposal.proposer and proposal.proposer != author:
        author += f", for {proposal.proposer}"
    print_labeled_row("author", author)
    if proposal.decider:
        print_labeled_row("decided by", proposal.decider)


def print_proposal_list(proposals: Sequence[ProposalView | ProposalSummary]) -> None:
    """Print the id and the headline of each of `proposals`, and the reason for its state if there is one."""
    for proposal in proposals:
        click.echo(f"{click.style(proposal.id, fg='cyan')}  {format_headline(proposal)}")
        if proposal.reason or proposal.conflict:
            reason = proposal.reason or "it conflicts with a later change"
            print_text(f"{'':12}{_format_state(proposal.state)}: {reason}", dim=True)


def print_proposal_notice(proposal: ProposalView) -> None:
    """Print the state and the headline of `proposal` on one line of standard error."""
    state_label = _NOTICE_LABELS.get(proposal.state, _format_state(proposal.state).capitalize())
    prefix = click.style(f"{state_label} ({proposal.id}):", fg="cyan")
    reason = click.style(replace_control_characters(proposal.reason), dim=True)
    click.echo(f"{prefix} {format_headline(proposal)} {reason}", err=True)


def print_conversation_proposals(expert: Expert, conversation_id: str) -> None:
    """Print the proposals from the conversation `conversation_id`, and the length of the review queue."""
    if expert.count_proposals(conversation_id):  # Most conversations have none, and need not load the review service.
        for proposal in expert.review.list_conversation_proposals(conversation_id):
            print_proposal_notice(proposal)
    if pending_count := expert.count_proposals().get("pending"):
        print_message(f"{format_count(pending_count, 'proposal')} waiting: scholiast review", "cyan")


def print_pending_count(expert: Expert) -> None:
    """Print the number of pending proposals of `expert`."""
    pending_count = expert.count_proposals().get("pending", 0)
    print_message(f"{format_count(pending_count, 'proposal')} waiting.")


def print_backlog_counts(expert: Expert) -> None:
    """Print how many undecided proposals of `expert` are in each state other than pending."""
    counts = expert.count_proposals()
    parts = [
        f"{counts[state]} {label} (--state {state})" for state, label in _BACKLOG_LABELS.items() if counts.get(state)
    ]
    if parts:
        print_message(f"Also: {', '.join(parts)}.")


def print_applied_changes(entries: Sequence[AuditEntry]) -> None:
    """Print the effect of each of the audit log's `entries`, with the command that undoes it."""
    for entry in entries:
        state = "active" if entry.revision else "removed"
        click.echo(format_hint(f"The {entry.kind} {entry.name} is {state}. {_format_undo_hint(entry)}"))
        if entry.contradicts:
            print_contradiction_warning(entry.contradicts)


def print_clean_import_approval(entries: Sequence[AuditEntry]) -> None:
    """Print the number of `entries`, which were approved together, with the command that undoes them."""
    summary = f"Approved {format_count(len(entries), 'clean proposal')}."
    if entries:
        summary += f" {_format_undo_hint(entries[0])}"
    click.echo(format_hint(summary))


def print_contradiction_warning(memory_ids: str) -> None:
    """Warn that a new memory contradicts the active memories `memory_ids`."""
    print_message(f"It contradicts {memory_ids}. Both stay active until you run: scholiast memory keep ID", "yellow")


def print_stopped_jobs_warning(expert: Expert, proposal: ProposalView) -> None:
    """Warn if approving `proposal` would, or could, remove an instruction that jobs are pinned to."""
    if job_names := expert.jobs.find_jobs_stopped_by(proposal):
        cause = "Keeping only the new one" if proposal.contradicts else "This"
        print_message(f"{cause} would stop these jobs until they are upgraded: {', '.join(job_names)}", "yellow")


def print_learning_model_warning(expert: Expert) -> None:
    """Warn if a model other than the main one writes the proposals of `expert`."""
    if model_name := expert.settings.learning.model:
        print_message(
            f"{model_name}, not the main model, will write this expert's skills and memories (learning.model).",
            "yellow",
        )


def print_reflection_report(report: ReflectionReport) -> None:
    """Print the proposals, the dropped proposals and the failures in `report`."""
    proposals = report.lessons
    print_proposal_list(proposals)
    for message in report.dropped:
        print_message(message, "red")
    print_failures(report.failed)
    click.echo(f"Reflected on {format_count(report.runs, 'run')}: {format_count(len(proposals), 'proposal')}.")


def print_teaching_result(result: TeachingResult) -> None:
    """Print the proposals in `result`, or the reason why there are none."""
    proposals = result.lessons
    print_proposal_list(proposals)
    if result.status != "proposed":
        print_message(f"Nothing is proposed. {result.reason}", "red" if result.status == "failed" else "yellow")
    elif any(proposal.state == "pending" for proposal in proposals):
        print_message("To decide: scholiast review")


def _print_validation_results(proposal: ProposalView) -> None:
    for result in proposal.checks:
        color = "green" if result.passed else "red"
        print_labeled_row("check", f"{_CHECK_OUTCOMES[result.passed]}: {result.check}", color)
    if proposal.tampered:
        print_labeled_row("check", f"The run changed what a check executes: {', '.join(proposal.tampered)}", "red")
    for replay in proposal.replay:
        outcome = replay.note or replay.format_outcome()
        print_labeled_row("replay", f'{outcome} "{replay.task[:_MAX_REPLAY_TASK_LENGTH]}"', _get_replay_color(replay))
    if model_review := proposal.opinion:
        text = f"{model_review.verdict}: {model_review.reason} ({model_review.by})"
        print_labeled_row("model review", text, _MODEL_VERDICT_COLORS.get(model_review.verdict))
    elif proposal.conversation and proposal.state == "pending":
        print_labeled_row("model review", "not done yet")


def _get_replay_color(replay: ReplayResult) -> str:
    if replay.after:
        return "green"
    return "red" if replay.is_regression else "yellow"


def _format_state(state: str) -> str:
    """Return the display name of a stored proposal state."""
    return "unverified" if state == "lead" else state


def _format_undo_hint(entry: AuditEntry) -> str:
    return f"To undo: scholiast undo {entry.hash[:8]}"
