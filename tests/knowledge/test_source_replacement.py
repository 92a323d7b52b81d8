"""The conditions under which new content replaces or deletes a stored source."""

import pytest

from scholiast import ScholiastError

pytestmark = pytest.mark.slow

TEXT = "Celadon turns green in a reducing kiln."
PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\n" + "A1b2" * 16 + "\n-----END PRIVATE KEY-----\n"
TEXTLESS_HTML = "<html><body><script>render()</script></body></html>"


@pytest.mark.postgres
def test_upload_replaces_different_content_only_with_the_replace_flag(expert):
    expert.study_upload("README.md", TEXT.encode())
    assert expert.study_upload("README.md", TEXT.encode()).unchanged == 1
    with pytest.raises(ScholiastError, match="different upload"):
        expert.study_upload("README.md", b"Another project.")
    assert expert.sources.show("README.md").text == TEXT
    assert expert.study_upload("README.md", b"Another project.", replace=True).updated == 1


def test_unusable_upload_keeps_the_stored_text(expert):
    expert.study_upload("withdrawn.md", b"Lead glazes are safe.")
    expert.credence.retractions.retract("withdrawn.md")
    expert.study_upload("notes.md", TEXT.encode())
    for data in (b"", b" \n", PRIVATE_KEY.encode(), b"Lead glazes are safe."):
        report = expert.study_upload("notes.md", data, replace=True)
        assert report.failed or report.skipped
        assert expert.sources.show("notes.md").text == TEXT


def test_page_or_export_without_text_keeps_the_stored_text(expert, site, write_files):
    url = site.add_page("/glazes", f"<p>{TEXT}</p>")
    expert.study(url, write_files({"export.html": f"<p>{TEXT}</p>"}))
    site.add_page("/glazes", TEXTLESS_HTML)
    write_files({"export.html": TEXTLESS_HTML})
    report = expert.study()
    assert len(report.failed) == 2
    assert report.removed == 0
    assert len(expert.sources.list()) == 2
