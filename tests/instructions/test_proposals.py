import json
from typing import get_args

import pytest

from scholiast.instructions.errors import ConflictError
from scholiast.instructions.proposal_details import Evidence, ModelReview, ProposalDetails
from scholiast.instructions.proposals import TRANSITIONS, ProposalState, can_transition

# Every key that the first release stored, each with a value that is not the default.
STORED_DETAILS = {
    "evidence": [{"quote": "I drink tea.", "source": "owner", "conversation": "c0ffee", "message": 3, "time": 1.5}],
    "owner_alone": True,
    "plain": False,
    "unfounded": True,
    "spent": 0.25,
    "quiet": True,
    "passing": True,
    "asked": True,
    "task": "Publish.",
    "checks": [{"check": "expect: Done", "passed": True, "detail": ""}],
    "case": {"task": "Publish.", "checks": [["expect", "Done"]], "snapshot": "ab"},
    "tampered": ["check.sh"],
    "replay": [{"task": "Publish.", "before": False, "after": True, "vacuous": False, "note": ""}],
    "opinion": {"by": "a model", "verdict": "accept", "reason": "Supported."},
    "batch": "hermes-0a1b2c",
    "source": "MEMORY.md",
    "clean": True,
    "audited": True,
    "findings": [{"rule": "authority", "level": "high", "file": "a", "line": 1, "quote": "b", "reason": "c"}],
}


def test_details_keep_their_stored_keys():
    details = ProposalDetails.from_json(STORED_DETAILS)
    assert details.evidence == (Evidence("I drink tea.", "owner", "c0ffee", 3, 1.5),)
    assert details.model_review == ModelReview("a model", "accept", "Supported.")
    assert json.loads(json.dumps(details.to_json())) == STORED_DETAILS


def test_a_missing_or_null_key_takes_its_default():
    assert ProposalDetails.from_json({"checks": None, "case": None, "tampered": None}) == ProposalDetails()


def test_only_a_pending_or_archived_proposal_can_be_approved():
    assert set(TRANSITIONS) == set(get_args(ProposalState))
    assert {state for state in TRANSITIONS if can_transition(state, "approved")} == {"pending", "archived"}


@pytest.mark.slow
@pytest.mark.postgres
def test_a_stale_copy_cannot_change_the_state_of_a_decided_proposal(expert):
    repository = expert.services.instructions
    [view] = expert.teach.learn_from_note("The kiln is electric.").lessons
    stale_copy = repository.find_proposal(view.id)
    expert.review.reject(view.id)
    with pytest.raises(ConflictError, match="from rejected to archived"):
        repository.transition_proposal(stale_copy, "archived")
    assert expert.review.show(view.id).state == "rejected"
