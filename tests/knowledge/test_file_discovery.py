import os

import pytest

from scholiast import Expert

pytestmark = pytest.mark.slow

PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\n" + "A1b2" * 16 + "\n-----END PRIVATE KEY-----\n"


def test_skipped_entries_are_reported_with_reasons(directory, write_files):
    write_files({".gitignore": "build/\n*.txt\n!keep.txt\n!\n", "sub/.gitignore": "draft.md\n", ".env": "A=1"})
    write_files(dict.fromkeys(["build/out.md", "log.txt", "keep.txt", "sub/draft.md", "draft.md"], "Words."))
    write_files({"id_rsa": PRIVATE_KEY, "deploy.md": PRIVATE_KEY, "credentials.json": "{}", "photo.psd": b"\x89PNG"})
    (directory / "sub/loop").symlink_to(directory)
    (directory / "link_to_env.md").symlink_to(directory / ".env")
    os.mkfifo(directory / "pipe.md")
    with Expert.open(home=directory / "home") as expert:
        report = expert.study(directory)
        locations = [source.source for source in expert.sources.list()]
    assert locations == [f"{directory}/draft.md", f"{directory}/keep.txt"]
    assert report.failed == []
    assert {os.path.basename(entry.source): entry.reason for entry in report.skipped} == {
        **dict.fromkeys([".gitignore", ".env"], "hidden"),
        **dict.fromkeys(["build", "log.txt", "draft.md"], "ignored by git"),
        **dict.fromkeys(["id_rsa", "deploy.md", "credentials.json", "link_to_env.md"], "key file"),
        "photo.psd": "unsupported format .psd",
        "pipe.md": "not a regular file",
        "loop": "link loop",
        "home": "Scholiast's home",
    }


def test_new_ignore_rule_in_a_parent_directory_removes_the_source(expert, write_files):
    directory = write_files({".git/HEAD": "", "docs/kiln.md": "Fire it.", "docs/glaze.md": "Dip it."})
    expert.study(directory / "docs")
    write_files({".gitignore": "/docs/glaze.md\n"})
    report = expert.study(directory / "docs")
    assert (report.added, report.updated, report.unchanged, report.removed) == (0, 0, 1, 1)


def test_ignored_directory_is_ingested_when_given_explicitly(expert, write_files):
    directory = write_files({".git/HEAD": "", ".gitignore": "build/\n", "build/html/kiln.md": "Fire it."})
    assert expert.study(directory / "build/html").added == 1
