"""Reviewing the pending proposals in a terminal, with one key for each decision."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from scholiast.cli.editing import edit_in_editor, print_edit_on_error
from scholiast.cli.keyboard import discard_repeated_keys, read_key
from scholiast.cli.output.console import print_message
from scholiast.cli.output.proposals import (
    print_applied_changes,
    print_clean_import_approval,
    print_pending_count,
    print_proposal,
    print_stopped_jobs_warning,
)
from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import format_count

if TYPE_CHECKING:
    from scholiast.expert import Expert
    from scholiast.learning.proposal_views import ProposalView

_APPROVAL_KEYS = ("a", "k", "e")
_SEPARATOR_WIDTH = 60


def review_queue(expert: Expert) -> None:
    """Offer to approve the clean imports together, then ask for a decision on each remaining proposal."""
    key = _review_clean_imports(expert)
    if key != "q":
        review_each_proposal(expert, follows_approval=key == "a")


def review_each_proposal(expert: Expert, follows_approval: bool = False) -> None:
    """Ask for a decision on each pending proposal. `follows_approval` is whether a key has just approved others."""
    summaries = expert.review.list_summaries()
    for number, summary in enumerate(summaries, 1):
        separator = f"\n── {number} of {len(summaries)} ".ljust(_SEPARATOR_WIDTH, "─")
        # Loaded only now, because an earlier decision may have rebased it or changed what it contradicts.
        proposal = expert.review.show(expert.review.find_rebased_id(summary.id))
        click.secho(f"{separator} {proposal.id}", dim=True)
        print_proposal(proposal)
        print_stopped_jobs_warning(expert, proposal)
        if follows_approval:
            discard_repeated_keys()
        key = _read_decision_key(proposal)
        if key == "q":
            break
        follows_approval = key in _APPROVAL_KEYS
        try:
            _apply_decision(expert, proposal, key)
        except ScholiastError as error:
            print_message(str(error), "red")
    print_pending_count(expert)


def _review_clean_imports(expert: Expert) -> str | None:
    """Return the key that was pressed, or None if there is no clean import to offer."""
    proposals = expert.review.list_clean_imports()
    if not proposals:
        return None
    counts_by_kind = Counter(proposal.kind for proposal in proposals)
    description = ", ".join(format_count(count, kind) for kind, count in counts_by_kind.items())
    click.echo(
        f"Imported and clean, with no high or medium finding, permission change or contradiction: {description}."
    )
    click.secho("[a]ccept them together  [s]ee each one  [q]uit", fg="cyan")
    key = read_key(("a", "s", "q"))
    if key == "a":
        print_clean_import_approval(expert.review.approve_clean([proposal.id for proposal in proposals]))
    return key


def _read_decision_key(proposal: ProposalView) -> str:
    labels_by_key = {"a": "[a]ccept"}
    if any(not contradicted.pending for contradicted in proposal.contradicts):
        labels_by_key["k"] = "[k]eep only this one"
    labels_by_key |= {"e": "[e]dit", "r": "[r]eject", "s": "[s]kip", "q": "[q]uit"}
    click.secho("\n" + "  ".join(labels_by_key.values()), fg="cyan")
    return read_key(labels_by_key)


def _apply_decision(expert: Expert, proposal: ProposalView, key: str) -> None:
    if key == "a":
        print_applied_changes(expert.review.approve(proposal.id))
    elif key == "k":
        _approve_and_remove_contradicted(expert, proposal)
    elif key == "r":
        reason = click.prompt("Reason (Enter for none)", "", show_default=False)
        expert.review.reject(proposal.id, reason, proposal.state)
    elif key == "e":
        _edit_and_approve(expert, proposal)


def _approve_and_remove_contradicted(expert: Expert, proposal: ProposalView) -> None:
    active_memories = [contradicted for contradicted in proposal.contradicts if not contradicted.pending]
    entries = expert.review.approve(
        proposal.id,
        keep="new",
        shown=[contradicted.memory for contradicted in active_memories],
        revisions=[contradicted.revision for contradicted in active_memories],
    )
    print_applied_changes(entries)


def _edit_and_approve(expert: Expert, proposal: ProposalView) -> None:
    files = expert.review.get_proposal_files(proposal.id)
    changed_paths = [path for path in files if f"+++ b/{path}\n" in proposal.diff]
    edited_files = files | {path: edit_in_editor(files[path]) for path in changed_paths}
    if edited_files != files and click.confirm("Approve it as you edited it?", default=True):
        with print_edit_on_error("\n".join(edited_files[path] for path in changed_paths)):
            print_applied_changes(expert.review.approve(proposal.id, edited_files))
