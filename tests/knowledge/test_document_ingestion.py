"""How ingestion stores and reports what the document readers return."""

from dataclasses import replace

import pytest

from scholiast import ScholiastError
from scholiast.documents.registry import READERS

pytestmark = pytest.mark.slow

KILN_CSV = "Kiln,Temperature\nBertha,1260 °C\nOtto,980 °C\nMaren,1100 °C\n"
EMAIL = """From: ana@example.org
Subject: Kiln
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary=b

--b

The kiln is serviced in March.
--b
Content-Type: application/gzip
Content-Disposition: attachment; filename=logs.gz
Content-Transfer-Encoding: base64

H4sIAAAAAAAAAwMAAAAAAAAAAAA=
--b--
"""


def test_quoted_row_cites_its_own_row(expert, write_files, run_cli):
    expert.study(write_files({"kilns.csv": KILN_CSV}))
    assert expert.search("Otto")[0].locator == "row 2 to row 4"
    citation = expert.ask("What is the temperature of the kiln Otto?").citations[0]
    assert (citation.locator, citation.is_ocr) == ("row 3", False)
    assert "kilns.csv, row 3" in run_cli("ask", "What is the temperature of the kiln Otto?").stdout


def test_unread_part_is_reported_by_each_study_and_by_sources(expert, write_files, run_cli):
    directory = write_files({"service.eml": EMAIL})
    [warning] = expert.study(directory).warnings
    assert "logs.gz" in warning.reason
    assert "logs.gz" in run_cli("study").stderr
    assert "logs.gz" in run_cli("sources").stderr
    assert expert.sources.show("service.eml").warnings == (warning.reason,)


def test_unsupported_format_is_named_by_path_url_upload_and_scan(expert, directory, site):
    data = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
    (directory / "plan.ppt").write_bytes(data)
    url = site.add_page("/plan.ppt", data, Content_Type="application/octet-stream")
    report = expert.study(directory / "plan.ppt", url)
    for outcome in [*report.failed, *expert.study(directory).skipped]:
        assert ".ppt" in outcome.reason
        assert "unsupported format" in outcome.reason
    assert len(report.failed) == 2
    with pytest.raises(ScholiastError, match=r"\.ppt .* unsupported format"):
        expert.study_upload("plan.ppt", data)


def test_download_keeps_cookies_across_redirects_and_uses_the_http_charset(expert, site):
    url = site.add_page("/kiln", "<p>Печь горячая.".encode("koi8-r"), Content_Type="text/html; charset=KOI8-R")
    site.required_cookies["/kiln"] = "session=1"
    assert not expert.study(url).failed
    assert expert.sources.show(url).text == "Печь горячая."


@pytest.mark.postgres
def test_files_urls_and_uploads_are_parsed_again_when_their_reader_changes(expert, write_files, site, monkeypatch):
    page = "<p>The kiln is hot.</p>"
    current_reader = READERS["html"]
    monkeypatch.setitem(READERS, "html", replace(READERS["text"], version=current_reader.version - 1))
    directory = write_files({"kiln.html": page, "glaze.md": "Celadon is green."})
    expert.study(directory, site.add_page("/kiln", page))
    expert.study_upload("upload.html", page.encode())
    expert.sources.rate("kiln.html", "high")
    monkeypatch.setitem(READERS, "html", current_reader)
    report = expert.study()
    assert (report.updated, report.unchanged) == (3, 1)
    assert expert.sources.show("upload.html").text == "The kiln is hot."
    assert expert.sources.show("kiln.html").quality == "high"
    assert expert.study().updated == 0


def test_upload_with_a_secret_is_not_stored_and_must_be_uploaded_again(expert, monkeypatch):
    data = b"The token is ghp_" + b"a1B2c3" * 6
    expert.study_upload("notes.txt", data)
    monkeypatch.setitem(READERS, "text", replace(READERS["text"], version=READERS["text"].version + 1))
    [warning] = expert.study().warnings
    assert "Upload it again" in warning.reason
