"""Keeps a proposal out of the review queue if it duplicates a memory, or an undecided or rejected proposal."""

import re
import time
from collections.abc import Sequence, Set
from dataclasses import replace

from sqlalchemy import Connection

from scholiast.instructions.authors import OWNER
from scholiast.instructions.proposal_details import Evidence
from scholiast.instructions.proposals import Proposal, list_proposals, transition_proposal, update_proposal
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Content, load_revision
from scholiast.learning.screening import added_words
from scholiast.store.schema.instructions import proposals

_MAX_DIFFERING_WORD_RATIO = 0.2  # between two duplicate changes to a skill, relative to the words that they add
_MAX_CANDIDATES = 300
_NUMBER_OR_NEGATION = re.compile(r"\d+|\b(?:not?|never|without)\b|n't")


def find_duplicate_texts(repository: InstructionRepository, proposal: Proposal) -> set[str]:
    """Return the texts that a memory `proposal` duplicates, among its own, its base's and those of other proposals.

    It runs models, so call it outside a write transaction.
    """
    if proposal.kind != "memory":
        return set()
    with repository.database.read() as connection:
        content = load_revision(connection, proposal.revision)
        others = [other for other in _list_comparable_proposals(connection, proposal) if other.base == proposal.base]
        revisions = [proposal.base, *(other.revision for other in others)]
        texts = [other.text for revision in revisions if (other := load_revision(connection, revision))]
    if content is None:
        return set()
    relations = repository.memory_comparator.find_relations(texts, content.text) if texts else {}
    return {content.text, *(texts[index] for index, relation in relations.items() if relation == "duplicate")}


def merge_duplicate_proposal(connection: Connection, proposal: Proposal, duplicate_texts: Set[str]) -> Proposal | None:
    """If the unverified `proposal` is a duplicate, mark it as merged and return it. Otherwise return None.

    Its evidence moves to the proposal that it duplicates, unless that was rejected. `duplicate_texts` is the result
    of `find_duplicate_texts`.
    """
    base = load_revision(connection, proposal.base)
    content = load_revision(connection, proposal.revision)
    if proposal.kind == "memory" and base and base.text in duplicate_texts:
        return transition_proposal(connection, proposal, "merged", reason=f"It repeats the memory {proposal.name}.")
    original = _find_original(connection, proposal, base, content, duplicate_texts)
    if original is None:
        return None
    evidence = proposal.details.evidence
    if original.state != "rejected":
        _add_evidence(connection, original, evidence)
        reason = f"It repeats {original.id}."
    elif any(item.source == OWNER and item.time > original.time for item in evidence):
        return None  # the owner has restated it since the rejection
    else:
        reason = f"It repeats {original.id}, which was rejected."
    details = replace(proposal.details, evidence=())
    return transition_proposal(connection, proposal, "merged", reason=reason, details=details)


def merge_repeated_proposals(repository: InstructionRepository, approved: Proposal) -> None:
    """Mark as merged the unverified proposals that the `approved` proposal has made redundant."""
    is_unverified = (proposals.c.kind == approved.kind) & (proposals.c.state == "lead")
    with repository.open_snapshot() as snapshot:
        active = snapshot.get_instruction(approved.kind, approved.name)
        candidates = [
            (other, content)
            for other in list_proposals(snapshot.connection, is_unverified, latest=_MAX_CANDIDATES)
            if (content := load_revision(snapshot.connection, other.revision))
        ]
    if active is None or not candidates:
        return
    relations = {}
    if approved.kind == "memory":
        texts = [content.text for _, content in candidates]
        relations = repository.memory_comparator.find_relations(texts, active.content.text)
    duplicate_ids = [
        other.id
        for index, (other, content) in enumerate(candidates)
        if other.base in (None, approved.base)
        and (content.files == active.content.files or relations.get(index) == "duplicate")
    ]
    with repository.database.write() as connection:
        for other in list_proposals(connection, is_unverified, proposals.c.id.in_(duplicate_ids)):
            transition_proposal(connection, other, "merged", reason=f"It repeats {approved.id}, which was approved.")


def _find_original(
    connection: Connection, proposal: Proposal, base: Content | None, content: Content | None, duplicate_texts: Set[str]
) -> Proposal | None:
    """Return the newest proposal that `proposal`, a change from `base` to `content`, duplicates."""
    for other in reversed(_list_comparable_proposals(connection, proposal)):
        other_content = load_revision(connection, other.revision)
        if proposal.kind == "memory" and content and other_content:
            # New memories have random names, so only the base is compared.
            is_duplicate = proposal.base == other.base and other_content.text in duplicate_texts
        else:
            is_duplicate = _is_duplicate(proposal, other, base, content, other_content)
        if is_duplicate:
            return other
    return None


def _list_comparable_proposals(connection: Connection, proposal: Proposal) -> Sequence[Proposal]:
    has_comparable_state = proposals.c.state.in_(["pending", "checking", "archived", "rejected"])
    return list_proposals(connection, proposals.c.kind == proposal.kind, has_comparable_state, latest=_MAX_CANDIDATES)


def _is_duplicate(
    proposal: Proposal, other: Proposal, base: Content | None, content: Content | None, other_content: Content | None
) -> bool:
    has_same_target = (proposal.name, proposal.base) == (other.name, other.base)
    if content is None or other_content is None:
        return has_same_target and content == other_content
    if not has_same_target or proposal.change_type != other.change_type:
        return False
    if _find_numbers_and_negations(content) != _find_numbers_and_negations(other_content):
        return False
    differing_word_count = added_words(content.text, other_content.text) + added_words(other_content.text, content.text)
    return differing_word_count <= _MAX_DIFFERING_WORD_RATIO * added_words(base.text if base else "", content.text)


def _find_numbers_and_negations(content: Content) -> set[str]:
    return set(_NUMBER_OR_NEGATION.findall(content.text.lower()))


def _add_evidence(connection: Connection, proposal: Proposal, evidence: tuple[Evidence, ...]) -> None:
    """Add `evidence` to `proposal` and reset its age. An archived proposal returns to the queue."""
    evidence_by_message = {(item.conversation, item.message): item for item in proposal.details.evidence + evidence}
    details = replace(proposal.details, evidence=tuple(evidence_by_message.values()))
    if proposal.state == "checking":
        update_proposal(connection, proposal, details=details, time=time.time())
    else:
        transition_proposal(connection, proposal, "pending", details=details, time=time.time())
