"""Moves the undecided patches of a skill onto its active revision, if they change other lines."""

from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from sqlalchemy import Connection

from scholiast.core.errors import ScholiastError
from scholiast.instructions.proposal_details import ReplayResult
from scholiast.instructions.proposals import Proposal, create_proposal, list_proposals, transition_proposal
from scholiast.instructions.revisions import Change, Content, load_revision
from scholiast.instructions.skills import parse_skill_header
from scholiast.instructions.snapshot import InstructionSnapshot
from scholiast.store.schema.instructions import proposals


class _Hunk(NamedTuple):
    start: int  # with `end`, the replaced range of the base's lines
    end: int
    lines: list[str]


def rebase_proposals(connection: Connection, skill_name: str) -> None:
    """Replace each outdated proposal for `skill_name` that merges cleanly with a proposal against the active revision.

    The replacement has its own id, so an approval is still of exact bytes against an exact base.
    """
    active_revision = InstructionSnapshot(connection).get_revision("skill", skill_name)
    active_content = load_revision(connection, active_revision)
    if active_content is None:
        return
    outdated_proposals = list_proposals(
        connection,
        proposals.c.kind == "skill",
        proposals.c.name == skill_name,
        proposals.c.state.in_(["pending", "archived"]),
        proposals.c.base != active_revision,
    )
    for proposal in outdated_proposals:
        if proposal.details.import_batch:  # it may depend on another import that is still pending
            continue
        content = _merge_proposal(connection, proposal, active_content)
        if content == active_content:
            transition_proposal(connection, proposal, "merged", reason=f"The skill {skill_name} has this change.")
        elif content:
            _replace_proposal(connection, proposal, Change("skill", skill_name, active_revision, content))


def merge_texts(base: str, active: str, proposed: str) -> str | None:
    """Apply the changes from `base` to both `active` and `proposed`. Return None if they change the same line."""
    base_lines = base.split("\n")
    active_hunks = _list_hunks(base_lines, active.split("\n"))
    proposed_hunks = [hunk for hunk in _list_hunks(base_lines, proposed.split("\n")) if hunk not in active_hunks]
    merged_lines: list[str] = []
    index = 0
    for hunk in sorted([*active_hunks, *proposed_hunks], key=lambda hunk: (hunk.start, hunk.end)):
        if hunk.start < index:
            return None
        merged_lines += [*base_lines[index : hunk.start], *hunk.lines]
        index = hunk.end
    return "\n".join([*merged_lines, *base_lines[index:]])


def _list_hunks(old_lines: list[str], new_lines: list[str]) -> list[_Hunk]:
    opcodes = SequenceMatcher(None, old_lines, new_lines, autojunk=False).get_opcodes()
    return [
        _Hunk(old_start, old_end, new_lines[new_start:new_end])
        for operation, old_start, old_end, new_start, new_end in opcodes
        if operation != "equal"
    ]


def _merge_proposal(connection: Connection, proposal: Proposal, active: Content) -> Content | None:
    base = load_revision(connection, proposal.base)
    proposed = load_revision(connection, proposal.revision)
    if base is None or proposed is None or proposed.meta != base.meta:
        return None
    files = dict(active.files)
    for path in base.files | proposed.files:
        base_text, active_text, proposed_text = (content.files.get(path) for content in (base, active, proposed))
        if proposed_text in (base_text, active_text):
            continue
        if proposed_text is None and active_text == base_text:
            del files[path]
            continue
        merged_text = proposed_text if active_text == base_text else None
        if base_text and active_text and proposed_text and "\0" not in base_text:
            merged_text = merge_texts(base_text, active_text, proposed_text)
        if merged_text is None:
            return None
        files[path] = merged_text
    try:
        parse_skill_header(files, proposal.name)
    except ScholiastError:
        return None
    return replace(active, files=files)


def _replace_proposal(connection: Connection, proposal: Proposal, change: Change) -> None:
    """The validation results are for the old base, so they are discarded. The next reflection repeats them."""
    note = "Not yet replayed on the active revision."
    details = replace(
        proposal.details,
        rebased_from=proposal.id,
        permission_changes=None,
        model_review=None,
        replay_results=tuple(
            ReplayResult(task, note=note) for task in dict.fromkeys(old.task for old in proposal.details.replay_results)
        ),
    )
    replacement = create_proposal(
        connection,
        change,
        state="pending",
        change_type=proposal.change_type,
        priority=proposal.priority,
        author=proposal.author,
        details=details,
        conversation=proposal.conversation,
        run=proposal.run,
        proposer=proposal.proposer,
    )
    reason = f"Conflict: the skill has changed since. The same edit of its active revision is {replacement.id}."
    transition_proposal(connection, proposal, "merged", reason=reason)
