"""A renamed, moved or copied file inherits distrust, a low rating and a retraction."""

import shutil

import pytest
from support.model_responses import make_tool_call

from scholiast import Expert
from scholiast.store.tainted_files import TaintedFiles

pytestmark = pytest.mark.slow

TEXT = "# Kiln\n\nThe gas kiln is fired to cone ten on Fridays.\n\nOpen the damper fully before lighting the burners.\n"
UNRELATED_TEXT = "# Clay\n\nStoneware is wedged twice before it is thrown.\n"


def rename_file(root):
    return (root / "a/kiln.md").rename(root / "a/oven.md")


def move_directory(root):
    return (root / "a").rename(root / "b") / "kiln.md"


def copy_directory(root):
    return shutil.copytree(root / "a", root / "b") / "kiln.md"


def rename_and_edit_file(root):
    path = rename_file(root)
    path.write_text(TEXT.replace("Fridays", "Mondays") + "\nWear gloves.\n")
    return path


OPERATIONS = [rename_file, move_directory, copy_directory, rename_and_edit_file]


@pytest.fixture
def root(write_files):
    return write_files({"a/kiln.md": TEXT, "clay.md": UNRELATED_TEXT})


def get_labels(expert, path):
    source = expert.sources.show(str(path))
    return source.trust, source.quality


def is_tainted_by_reading(model, expert, path):
    model.queue_responses(make_tool_call("read_file", path=str(path)), "Read.")
    conversation_id = expert.run("Read it.").conversation
    return any(turn.trust == "untrusted" for turn in expert.conversations.show(conversation_id).turns)


@pytest.mark.parametrize("scope", ["a", "a/kiln.md"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_distrust_and_a_low_rating_are_inherited(model, expert, root, operation, scope):
    expert.study(root)
    expert.sources.trust(str(root / scope), trusted=False)
    expert.sources.rate(str(root / scope), "low")
    path = operation(root)
    assert is_tainted_by_reading(model, expert, path)
    expert.study(root)
    assert get_labels(expert, path) == ("untrusted", "low")
    assert get_labels(expert, root / "clay.md") == ("trusted", "normal")


@pytest.mark.parametrize("operation", OPERATIONS)
def test_taint_of_a_file_written_by_a_tainted_conversation_is_inherited(
    model, expert, write_files, directory, operation
):
    expert.sources.trust(str(write_files({"inbox.md": UNRELATED_TEXT}) / "inbox.md"), trusted=False)
    model.queue_responses(
        make_tool_call("read_file", path="inbox.md"),
        make_tool_call("write_file", path="a/kiln.md", content=TEXT),
        "Done.",
    )
    expert.run("Summarise the inbox.")
    path = operation(directory)
    with Expert.open("other") as other_expert:
        other_expert.study(path)
        assert get_labels(other_expert, path)[0] == "untrusted"
    assert is_tainted_by_reading(model, expert, path.rename(directory / "last.md"))


@pytest.mark.postgres
def test_retraction_applies_to_a_renamed_and_edited_file_until_reinstated(expert, root):
    expert.study(root)
    expert.credence.retractions.retract("kiln.md")
    path = rename_and_edit_file(root)
    assert [(skipped.source, skipped.reason) for skipped in expert.study(root).skipped] == [(str(path), "retracted")]
    expert.credence.retractions.reinstate("kiln.md")
    assert expert.study(root).added == 1


@pytest.mark.postgres
def test_owner_can_override_inherited_distrust(model, expert, root):
    expert.sources.trust(str(root / "a"), trusted=False)  # before any study
    path = move_directory(root)
    expert.study(root)
    assert get_labels(expert, path)[0] == "untrusted"
    expert.sources.trust(str(path.parent))
    path = path.rename(path.with_name("checked.md"))
    expert.study(root)
    assert get_labels(expert, path)[0] == "trusted"
    assert not is_tainted_by_reading(model, expert, path)
    expert.sources.trust(str(path.parent), trusted=False)
    assert get_labels(expert, path)[0] == "untrusted"


def test_trusted_copy_of_a_tainted_file_stays_trusted_after_an_edit(expert, root, home):
    TaintedFiles(home).mark_paths([root / "a/kiln.md"])
    path = rename_file(root)
    expert.study(root)
    expert.sources.trust(str(path))
    path.write_text(TEXT + "\nChecked.\n")
    expert.study(root)
    assert get_labels(expert, path)[0] == "trusted"


def test_similar_file_does_not_inherit_distrust_while_the_original_exists(expert, root, write_files):
    expert.study(root)
    expert.sources.trust("kiln.md", trusted=False)
    expert.study(write_files({"corrected.md": TEXT.replace("ten", "six")}))
    assert get_labels(expert, "corrected.md")[0] == "trusted"


def test_uploaded_copy_of_a_tainted_file_is_untrusted(expert, root, home):
    TaintedFiles(home).mark_paths([root / "a/kiln.md"])
    expert.study_upload("copy.md", TEXT.encode())
    assert get_labels(expert, "copy.md")[0] == "untrusted"


@pytest.mark.postgres
def test_rule_without_signatures_is_inherited_after_a_rename(expert, root, execute_sql):
    """Earlier releases stored rules without content signatures."""
    expert.study(root)
    execute_sql(f"INSERT INTO trust_rules VALUES ('{root / 'a'}', false)")
    path = move_directory(root)
    expert.study(root)
    assert get_labels(expert, path)[0] == "untrusted"
