import os
import shutil
import signal
import threading

import pytest
from support.document_factories import make_pdf
from support.forked_process import start_script

from scholiast import Expert, ScholiastError
from scholiast.documents.registry import MAX_DOCUMENT_BYTES

pytestmark = pytest.mark.slow

KILN_TEXT = """# Kiln

## Firing

Stoneware is fired to 1260 degrees.

## Cooling

The door stays shut for twelve hours.
"""
GLAZE_TEXT = "# Glaze\n\nCeladon takes its green from iron.\n"
SELF_KILLING_INGESTION_SCRIPT = """
import os, signal, sys
from scholiast import Expert

directory, stage, done_count = sys.argv[1:]

def kill_at_progress(progress):
    if progress.stage == stage and progress.done >= int(done_count):
        os.kill(os.getpid(), signal.SIGKILL)

Expert.open(on_progress=kill_at_progress).study(directory)
"""


def get_nonzero_counts(report):
    counts = {name: getattr(report, name) for name in ("added", "updated", "unchanged", "removed")}
    return {name: count for name, count in counts.items() if count}


def join_search_results(expert, query):
    return " ".join(hit.text for hit in expert.search(query, limit=50))


def get_failure_reasons(report):
    return {os.path.basename(failure.source): failure.reason for failure in report.failed}


@pytest.mark.postgres
def test_second_ingestion_parses_and_embeds_nothing(expert, write_files):
    directory = write_files({"kiln.md": KILN_TEXT, "glaze.md": GLAZE_TEXT})
    first_report = expert.study(directory)
    assert get_nonzero_counts(first_report) == {"added": 2}
    assert first_report.embedded == 3
    second_report = expert.study(directory)
    assert get_nonzero_counts(second_report) == {"unchanged": 2}
    assert second_report.embedded == 0


@pytest.mark.postgres
def test_old_text_is_removed_and_only_edited_passages_are_embedded(expert, write_files):
    directory = write_files({"kiln.md": KILN_TEXT, "glaze.md": GLAZE_TEXT})
    expert.study(directory)
    (directory / "glaze.md").unlink()
    write_files({"kiln.md": KILN_TEXT.replace("1260 degrees", "cone ten, in a long reduction")})
    report = expert.study(directory)
    assert get_nonzero_counts(report) == {"updated": 1, "removed": 1}
    assert report.embedded == 1
    assert "1260" not in join_search_results(expert, "Stoneware 1260")
    assert "Celadon" not in join_search_results(expert, "Celadon")
    assert expert.ask("Where does celadon take its green from?").status == "unknown"
    shifted_hit = expert.search("door")[0]
    assert (directory / "kiln.md").read_text()[shifted_hit.start : shifted_hit.end] == shifted_hit.text


def test_edit_with_the_same_size_and_mtime_is_detected(expert, write_files):
    directory = write_files({"kiln.md": KILN_TEXT})
    os.utime(directory / "kiln.md", (1e9, 1e9))
    expert.study(directory)
    write_files({"kiln.md": KILN_TEXT.replace("1260", "1280")})
    os.utime(directory / "kiln.md", (1e9, 1e9))
    assert expert.study(directory).updated == 1


@pytest.mark.postgres
def test_rename_keeps_the_source_id_and_its_embeddings(expert, write_files):
    directory = write_files({"notes.txt": "Wedge the clay before throwing it."})
    expert.study(directory)
    [original_source] = expert.sources.list()
    (directory / "notes.txt").rename(directory / "preparation.txt")
    report = expert.study(directory)
    [renamed_source] = expert.sources.list()
    assert get_nonzero_counts(report) == {"updated": 1}
    assert report.embedded == 0
    assert renamed_source.id == original_source.id
    assert renamed_source.title == "preparation"
    assert [hit.source for hit in expert.search("wedge")] == [str(directory / "preparation.txt")]


def test_missing_directory_fails_and_removes_nothing(expert, write_files):
    directory = write_files({"kiln.md": KILN_TEXT})
    expert.study(directory)
    shutil.rmtree(directory)
    report = expert.study(directory)
    assert report.removed == 0
    assert "no such file" in report.failed[0].reason
    assert "study its new path" in report.failed[0].reason
    assert "1260" in join_search_results(expert, "stoneware")


def test_broken_directory_link_fails_and_removes_nothing(expert, directory, tmp_path):
    link_target = tmp_path / "drive"
    link_target.mkdir()
    (link_target / "kiln.md").write_text(KILN_TEXT)
    (directory / "link").symlink_to(link_target)
    expert.study(directory)
    shutil.rmtree(link_target)
    report = expert.study(directory)
    assert report.removed == 0
    assert list(get_failure_reasons(report)) == ["link"]


def test_deleting_the_last_file_removes_its_source(expert, write_files):
    directory = write_files({"kiln.md": KILN_TEXT})
    expert.study(directory)
    (directory / "kiln.md").unlink()
    assert expert.study(directory).removed == 1
    assert expert.search("stoneware") == []


@pytest.mark.postgres
def test_sync_keeps_other_directories_and_explicitly_given_files(expert, write_files):
    directory = write_files(
        {"docs/a.md": KILN_TEXT, "docs-old/b.md": GLAZE_TEXT, "Docs2/c.md": "Slip.", "docs/.plan.md": "Trim."}
    )
    expert.study(directory / "docs-old", directory / "Docs2", directory / "docs/.plan.md")
    assert expert.study(directory / "docs").removed == 0
    assert get_nonzero_counts(expert.study()) == {"unchanged": 4}


def test_unreadable_files_are_reported_and_retried_while_the_others_are_stored(expert, write_files):
    unreadable_pdfs = {
        "truncated.pdf": b"%PDF-1.4 torn",
        "encrypted.pdf": make_pdf(["x"], encrypted=True),
        "scan.pdf": make_pdf([""]),
    }
    directory = write_files({"kiln.md": KILN_TEXT, "blank.md": " \n", "__init__.py": "", **unreadable_pdfs})
    with open(directory / "huge.txt", "wb") as sparse_file:
        sparse_file.truncate(MAX_DOCUMENT_BYTES + 1)
    first_report = expert.study(directory)
    failure_reasons = get_failure_reasons(first_report)
    assert set(failure_reasons) == {*unreadable_pdfs, "blank.md", "huge.txt"}
    assert "limit" in failure_reasons["huge.txt"]
    assert first_report.added == 1
    write_files({"truncated.pdf": make_pdf(["Mended at last."])})
    second_report = expert.study(directory)
    assert get_nonzero_counts(second_report) == {"added": 1, "unchanged": 1}
    assert len(second_report.failed) == 4


def test_corrupted_file_keeps_its_stored_text(expert, write_files):
    expert.study(write_files({"guide.pdf": make_pdf(["Bisque firing comes first."])}))
    assert expert.study(write_files({"guide.pdf": b"%PDF-1.4 torn"})).failed
    assert "Bisque" in join_search_results(expert, "bisque")


def test_file_name_with_invalid_unicode_fails_only_that_file(expert, write_files):
    directory = write_files({"kiln.md": KILN_TEXT, os.fsdecode(b"caf\xe9.md"): GLAZE_TEXT})
    report = expert.study(directory)
    assert report.added == 1
    assert "rename" in report.failed[0].reason


def test_web_pages_are_fetched_synchronized_and_untrusted(expert, site):
    url = site.add_page("/kiln", "<h1>Kiln</h1><p>Stoneware is fired to 1260 degrees.</p>")
    report = expert.study(url + "#firing", site.url + "/missing")
    assert report.added == 1
    assert "404" in report.failed[0].reason
    assert [(hit.source, hit.trust) for hit in expert.search("stoneware")] == [(url, "untrusted")]
    site.add_page("/kiln", "<h1>Kiln</h1><p>Porcelain needs 1300 degrees.</p>")
    assert get_nonzero_counts(expert.study(url)) == {"updated": 1}
    site.add_page("/kiln", status=503)
    assert expert.study(url).failed
    assert "Porcelain" in join_search_results(expert, "porcelain")


def test_download_is_parsed_by_media_type_limited_in_size_and_stored_without_password(expert, site):
    pdf_url = site.add_page("/file", make_pdf(["One.", "Raku is pulled out hot."]), Content_Type="application/pdf")
    oversized_url = site.add_page("/big", Content_Length=MAX_DOCUMENT_BYTES + 1)
    report = expert.study(pdf_url.replace("//", "//ana:hunter2@"), oversized_url)
    assert "limit" in report.failed[0].reason
    top_hit = expert.search("raku")[0]
    assert top_hit.source == pdf_url
    assert top_hit.page == 2


def test_first_ingestion_requires_a_source(expert):
    with pytest.raises(ScholiastError, match="Name a file"):
        expert.study()


@pytest.mark.parametrize(("stage", "done_count"), [("Reading", 220), ("Embedding", 1)])
def test_killed_ingestion_is_searchable_and_resumes(write_files, stage, done_count):
    directory = write_files({f"{number:03}.md": f"Batch b{number} holds {number} bowls." for number in range(260)})
    assert start_script(SELF_KILLING_INGESTION_SCRIPT, directory, stage, done_count).wait() == -signal.SIGKILL
    with Expert.open() as expert:
        hits = expert.search("b190")
        assert "b190" in hits[0].text
        assert "not embedded yet" in hits.degraded[0]
        report = expert.study(directory)
        assert report.unchanged >= 200
        assert report.added + report.unchanged == 260
        assert report.passages == 260
        assert (report.embedded < 260) == (stage == "Embedding")
        assert expert.search("b190").degraded == ()


def test_watch_ingests_new_files(expert, write_files):
    stop_event = threading.Event()
    timeout_timer = threading.Timer(60, stop_event.set)
    timeout_timer.start()
    reports = expert.watch(write_files({"kiln.md": KILN_TEXT}), stop=stop_event)
    assert next(reports).added == 1
    write_files({"glaze.md": GLAZE_TEXT})
    assert next(reports).added == 1
    assert "Celadon" in join_search_results(expert, "celadon")
    timeout_timer.cancel()
    stop_event.set()
    assert list(reports) == []
