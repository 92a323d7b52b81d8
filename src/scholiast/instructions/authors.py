"""The stored author of a change, and the name that is displayed for it."""

OWNER = "owner"  # the stored author of any text that a person wrote; it is hashed into the audit log

_EDIT_SUFFIX = f", edited by {OWNER}"


def mark_as_edited(author: str) -> str:
    """Return the stored author of a proposal by `author` that a person edited before approving it."""
    return author + _EDIT_SUFFIX


def format_evidence_source(source: str, conversation: str | None) -> str:
    """Return the label of evidence from `source`. The stored "owner" is a role, which would read as a second person."""
    if source != OWNER:
        return source
    return "message" if conversation else "note"


def format_author(author: str, proposer: str, approver: str = "") -> str:
    """Return `author` with the role "owner" replaced by a name, so that a person is always shown under one name.

    `proposer` is the person who submitted the text, and `approver` is the person who may have edited it.
    """
    original_author = author.removesuffix(_EDIT_SUFFIX)
    name = original_author
    if original_author == OWNER:
        name = proposer or OWNER
    if original_author == author:
        return name
    return f"{name}, edited by {approver or OWNER}"
