import pytest
from support.document_factories import list_block_contents, list_block_texts

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document


@pytest.mark.parametrize(
    "text",
    [
        "name,role\nAna,DBA\n",
        "name;role\r\nAna;DBA",
        "name\trole\nAna\tDBA",
        "sep=;\nname;role\nAna;DBA",
        "Staff list\n\nname,role\n,\nAna,DBA\n\n",
        "Staff, 2024;\nname;role\nAna;DBA",
        '"name", "role"\n"Ana", "DBA"',
    ],
)
def test_row_is_parsed_as_a_record_in_any_csv_dialect(text):
    records = [text for kind, text in list_block_contents(read_document(text.encode(), ".csv")) if kind == "record"]
    assert records == ["name: Ana | role: DBA"]


def test_decimal_comma_is_not_detected_as_the_delimiter():
    assert list_block_texts(read_document(b"part;bar\nseal;1,5\npump;2,5", ".csv"))[0] == "part: seal | bar: 1,5"


def test_cell_may_be_large_and_contain_newlines():
    assert list_block_texts(read_document(b'a,b\n"x\ny",' + b"z" * 300_000, ".csv")) == ["a: x y | b: " + "z" * 300_000]


def test_empty_cells_are_omitted_and_extra_cells_are_kept():
    assert list_block_texts(read_document(b"a,b\n1,\n2,3\n4,5,6", ".csv")) == [
        "a: 1",
        "a: 2 | b: 3",
        "4 | 5 | 6",
    ]


def test_unclosed_quote_is_an_error_in_csv_and_literal_in_tsv():
    with pytest.raises(ScholiastError, match="line 3"):
        read_document(b'a,b\n1,2\n3,"x\n5,6\n', ".csv")
    assert list_block_texts(read_document(b'a\tb\n1\t"x\n2\ty', ".tsv")) == ['a: 1 | b: "x', "a: 2 | b: y"]


def test_ansi_color_codes_are_removed():
    assert list_block_texts(read_document(b"a,b\n\x1b[32mup\x1b[0m,2", ".csv")) == ["a: up | b: 2"]
