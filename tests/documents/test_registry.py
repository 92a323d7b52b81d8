import subprocess
import sys

import pytest

from scholiast.documents.registry import READERS, get_reader_suffix, get_suffix_for_media_type, is_code_suffix


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("Guide.MD", ".md"),
        ("README", ".txt"),
        ("LICENSE-MIT", ".txt"),
        ("Makefile", ".mk"),
        ("Dockerfile.dev", ".dockerfile"),
        ("json.rst.txt", ".rst"),
        ("notes.v2.txt", ".txt"),
        ("app.min.js", None),
        ("app.js.map", None),
        ("package-lock.json", None),
        ("uv.lock", None),
        ("logo.svg", None),
        ("a.mp3", None),
        ("~$report.docx", None),
        ("a.out", None),
        ("pdf", None),
    ],
)
def test_filename_determines_the_reader_suffix(name, suffix):
    assert get_reader_suffix(name) == suffix


def test_media_type_is_matched_without_its_parameters():
    assert get_suffix_for_media_type("Text/HTML; charset=utf-8") == ".html"
    assert get_suffix_for_media_type("audio/mpeg") is None


@pytest.mark.parametrize("reader", READERS.values(), ids=list(READERS))
def test_registered_reader_loads_and_its_media_types_select_it(reader):
    assert callable(reader.load_function())
    assert set(reader.media_types.values()) <= set(reader.suffixes.split())


def test_configuration_files_are_code_and_prose_files_are_not():
    assert is_code_suffix(".PY")
    assert is_code_suffix(".yaml")
    assert not is_code_suffix(".md")
    assert not is_code_suffix("")


@pytest.mark.slow
def test_importing_the_registry_loads_no_parser():
    script = "import sys, scholiast.documents.registry; print(*sys.modules)"
    module_names = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"pypdfium2", "selectolax", "markdown_it"}.isdisjoint(module_names.split())
