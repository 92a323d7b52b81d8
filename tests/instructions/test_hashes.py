"""Known hashes from the first release. If one changes, existing audit logs and proposals no longer verify."""

import pytest

from scholiast.instructions.audit_log import AuditEntry
from scholiast.instructions.memories import MemoryNote
from scholiast.instructions.proposals import compute_proposal_id
from scholiast.instructions.revisions import Content, hash_text


def test_an_audit_entry_keeps_its_hash():
    entry = AuditEntry(
        id=7,
        decision=6,
        time=1700000000.5,
        kind="memory",
        name="0a1b2c3d",
        action="approve",
        base=None,
        revision="ab" * 32,
        author="compatible:scripted",
        approver="Zoë",
        conversation="c0ffee",
        proposal="0123456789",
        contradicts="11111111 22222222",
        previous="cd" * 32,
    )
    assert entry.compute_hash() == "c30b1a33702263f8a6853b4a476df27ca01ffa3534786a4d12c2cf3ac524d6ec"


def test_content_keeps_its_checksum():
    files = {"SKILL.md": "Fire the kiln to 1222 °C.\n", "logo.png": "\0\udcff"}
    content = Content(files, {"source": "a", "ref": None})
    assert hash_text(content.serialize()) == "0e37d6235a503981ef319853d625cd32915ae4b44dd476786cf92191ffc71b7d"
    assert Content.deserialize(content.serialize()) == content


@pytest.mark.parametrize(
    ("note", "expected_checksum"),
    [
        (
            MemoryNote("Zoë drinks oolong", "user", "2026-01-02", "/work", "2027-03-04"),
            "12652850631ac6215d01a0a5085d2836bb2ea097021b53ba4d63bf0f8ab54199",
        ),
        (
            MemoryNote("The kiln is electric", "work", "2026-01-02"),
            "06f980599bb19736d7a610612d307b185335595ed88ea0c17b8379a60fe02eb4",
        ),
    ],
)
def test_a_memory_keeps_its_checksum(note, expected_checksum):
    assert hash_text(note.to_content().serialize()) == expected_checksum
    assert MemoryNote.from_content(note.to_content()) == note


def test_a_proposal_keeps_its_id():
    assert compute_proposal_id(12, "skill", "publish", None, "ab" * 32) == "f6f7049b4c"
