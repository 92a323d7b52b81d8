from support.document_factories import list_block_contents, list_block_sections, list_block_texts

from scholiast.documents.registry import read_document


def read_rst_text(text):
    return read_document(text.encode(), ".rst")


def test_heading_levels_follow_the_order_in_which_adornments_appear():
    document = read_rst_text("====\n:mod:`os`\n====\n\nA\n-\n\n``Two``\n-------\n\nx\n\nSub\n~~~\n\ny\n\nEnd\n---\n\nz")
    assert document.title == "os"
    assert list_block_sections(document)[-3:] == [("os > Two", "x"), ("os > Two > Sub", "y"), ("os > End", "z")]


def test_definition_is_a_section_until_its_indentation_ends():
    text = "API\n===\n\n.. class:: A\n\n   Of A.\n\n   .. method:: f(x)\n\n      Of f.\n\n   More.\n\nAfter."
    assert list_block_sections(read_rst_text(text)) == [
        ("API > A", "Of A."),
        ("API > A > f(x)", "Of f."),
        ("API > A", "More."),
        ("API", "After."),
    ]


def test_literal_blocks_and_code_directives_are_code():
    text = "Run::\n\n   a\n\n   b\n\n.. code-block:: sh\n   :linenos:\n\n   ls\n\nDone."
    assert list_block_contents(read_rst_text(text)) == [
        ("paragraph", "Run::"),
        ("code", "a\n\n   b"),
        ("code", "ls"),
        ("paragraph", "Done."),
    ]


def test_table_block_starts_at_its_header():
    assert list_block_contents(read_rst_text("== ==\na  b\n== ==\n1  2\n\n3  4\n== ==\n\nAfter.")) == [
        ("table", "a  b\n== ==\n1  2\n\n3  4\n== =="),
        ("paragraph", "After."),
    ]


def test_navigation_comments_and_includes_create_no_block(tmp_path):
    (tmp_path / "other").write_text("Included words")
    text = f".. toctree::\n\n   one\n\n.. a comment\n   more\n\n.. include:: {tmp_path}/other\n\n.. note:: Kept."
    assert list_block_texts(read_rst_text(text)) == [".. note:: Kept."]
