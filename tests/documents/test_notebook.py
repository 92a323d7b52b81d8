import json

import pytest
from support.document_factories import list_block_sections, list_block_texts

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document


def read_cells(*cells):
    return read_document(json.dumps({"nbformat": 4, "cells": cells}).encode(), ".ipynb")


def read_output(output):
    return read_cells({"cell_type": "code", "source": "", "outputs": [output]})


def test_sections_continue_across_cells_and_blocks_name_their_cell():
    document = read_cells(
        {"cell_type": "markdown", "source": ["# Hives\n", "## Weights"]},
        {"cell_type": "code", "source": "print(3)", "outputs": [{"output_type": "stream", "text": ["1\r", "3\n"]}]},
    )
    assert document.title == "Hives"
    assert list_block_sections(document) == [
        ("Hives > Weights", "```\nprint(3)\n```"),
        ("Hives > Weights", "```\n3\n```"),
    ]
    assert [block.locator for block in document.blocks[-2:]] == ["cell 2", "output of cell 2"]


def test_table_output_is_read_once_from_its_html():
    html = "<table><thead><tr><th><th>kg</thead><tr><th>A<td>31</table>"
    document = read_output({"data": {"text/html": html, "text/plain": "kg\nA 31"}})
    assert list_block_texts(document) == ["|  | kg |\n| A | 31 |"]


def test_error_output_has_its_name_and_message():
    document = read_output({"ename": "KeyError", "evalue": "'kg'", "traceback": ["\x1b[31mlong"]})
    assert document.text == "```\nKeyError: 'kg'\n```"


def test_images_are_named_in_a_warning_and_their_data_is_omitted():
    encoded_image = "iVBORw0K" * 100
    output = {"data": {"image/png": encoded_image, "text/plain": "<Figure size 640x480 with 1 Axes>"}}
    document = read_cells(
        {"cell_type": "markdown", "source": f"![Map](data:image/png;base64,{encoded_image})"},
        {"cell_type": "code", "source": "", "outputs": [output]},
    )
    assert document.text == "![Map](data:…)"
    assert document.warnings == ("The images in the output of cell 2 were not read.",)


def test_version_3_is_read():
    cells = [{"cell_type": "heading", "source": "T"}, {"cell_type": "code", "input": "1+1", "outputs": [{"text": "2"}]}]
    document = read_document(json.dumps({"nbformat": 3, "worksheets": [{"cells": cells}]}).encode(), ".ipynb")
    assert list_block_sections(document) == [("T", "```\n1+1\n```"), ("T", "```\n2\n```")]


@pytest.mark.parametrize("data", [b'{"cells": [', b"[]", b'{"nbformat": 4, "cells": [1]}'])
def test_invalid_notebook_is_rejected(data):
    with pytest.raises(ScholiastError, match="notebook"):
        read_document(data, ".ipynb")
