"""Files that the owner mentions as `@path`."""

import json

import pytest
from PIL import Image

from scholiast.agent.events import FileAttached


@pytest.fixture
def send_message(model, expert):
    """Return a function that runs one turn, and returns the attached paths, the result and the request as JSON."""
    model.default = "Noted."

    def run_turn(prompt, piped=""):
        with expert.converse() as conversation:
            events = list(conversation.send(prompt, piped))
        paths = [event.path for event in events if isinstance(event, FileAttached)]
        return paths, events[-1], json.dumps(model.requests[-1]["messages"])

    return run_turn


def test_mentioned_files_are_attached_once_and_are_not_the_owners_text(send_message, write_files, expert):
    write_files({"a.md": "Cone six.", "kiln notes.md": "Fire slowly.", "example.org": "Not mentioned."})
    paths, result, request = send_message('Ask @alice or bob@example.org about @a.md, (@a.md) and @"kiln notes.md".')
    assert paths == ["a.md", "kiln notes.md"]
    assert result.notices == ()
    assert "Cone six." in request
    assert "Fire slowly." in request
    messages = expert.conversations.show(result.conversation).turns
    assert [message.trust for message in messages if message.role == "user"] == ["owner", "trusted", "trusted"]


def test_the_path_and_secret_rules_of_read_file_apply(send_message, write_files, directory):
    (directory.parent / "outside.txt").write_text("Private text.")
    (directory / "link.txt").symlink_to(directory.parent / "outside.txt")
    write_files({".env": "DB_PASS=correcthorse\n"})
    paths, result, request = send_message("Read @../outside.txt @link.txt @missing.txt @.env")
    assert paths == [".env"]
    assert len(result.notices) == 3
    assert "Private text." not in request
    assert "correcthorse" not in request


def test_an_untrusted_file_taints_and_untrusted_text_attaches_nothing(send_message, write_files, directory, expert):
    write_files({"page.md": "Downloaded text. See @other.md", "other.md": "Other text."})
    expert.services.tainted_files.mark_paths([directory / "page.md"])
    paths, result, _ = send_message("Read @page.md", piped="Read @other.md")
    assert paths == ["page.md"]
    assert str(directory / "page.md") in result.tainted_by


def test_an_image_is_attached(send_message, directory, monkeypatch):
    monkeypatch.setattr("scholiast.documents.ocr.is_ocr_installed", lambda: False)  # loading its models takes seconds
    Image.new("RGB", (8, 8), "red").save(directory / "glaze.png")
    _, _, request = send_message("Describe @glaze.png")
    assert "data:image/png;base64," in request
