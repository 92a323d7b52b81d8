import shutil

import pytest

pytestmark = pytest.mark.slow

FILES = {
    "notes/kiln.md": "# Kiln\n\nThe bisque firing takes 8 hours.",
    "notes/glaze/celadon.md": "# Celadon\n\nCeladon is a green glaze.",
    "notes/glaze/tenmoku.md": "# Tenmoku\n\nTenmoku is a brown glaze.",
}


def list_labels(expert):
    return {source.id: (source.trust, source.quality, source.studied) for source in expert.sources.list()}


@pytest.mark.postgres
def test_renamed_directory_keeps_its_sources_labels_and_embeddings(expert, write_files):
    directory = write_files(FILES)
    expert.study(directory / "notes")
    expert.sources.rate(str(directory / "notes"), "high")
    expert.sources.trust(str(directory / "notes/glaze"), trusted=False)
    expert.sources.trust(str(directory / "notes/glaze/celadon.md"))
    expected_labels = list_labels(expert)
    (directory / "notes").rename(directory / "pottery")
    report = expert.study(directory / "pottery")
    assert (report.added, report.updated, report.embedded) == (0, 3, 0)
    assert list_labels(expert) == expected_labels
    write_files({"pottery/glaze/ash.md": "Ash makes a runny glaze."})
    assert not expert.study().failed
    assert (expert.sources.show("ash.md").trust, expert.sources.show("ash.md").quality) == ("untrusted", "high")


def test_edits_and_deletions_in_a_renamed_directory_are_applied(expert, write_files):
    directory = write_files(FILES)
    expert.study(directory / "notes")
    (directory / "notes").rename(directory / "pottery")
    (directory / "pottery/glaze/tenmoku.md").unlink()
    write_files({"pottery/kiln.md": "# Kiln\n\nThe bisque firing takes 12 hours."})
    report = expert.study(directory / "pottery")
    assert (report.added, report.updated, report.removed) == (0, 2, 1)


def test_moved_file_keeps_its_rating_and_its_siblings_stay_stored(expert, write_files):
    directory = write_files(FILES)
    expert.study(directory / "notes")
    expert.sources.rate(str(directory / "notes"), "high")
    (directory / "other").mkdir()
    (directory / "notes/kiln.md").rename(directory / "other/firing.md")
    shutil.rmtree(directory / "notes")
    report = expert.study(directory / "other")
    assert (report.added, report.updated, report.removed) == (0, 1, 0)
    assert expert.sources.show("firing.md").quality == "high"


def test_copy_is_not_a_move(expert, write_files):
    directory = write_files(FILES)
    expert.study(directory / "notes")
    shutil.copytree(directory / "notes", directory / "copy")
    assert expert.study(directory / "copy").added == 3
