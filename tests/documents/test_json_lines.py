import pytest
from support.document_factories import list_block_texts

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document


def test_json_values_are_flattened_and_numbers_are_kept_verbatim():
    line = rb'{"v": 1.10, "n": 0, "db": {"up": false, "tags": ["a", "b"]}, "x": null, "s": "a\u0000\ud800"}'
    assert list_block_texts(read_document(line, ".jsonl")) == ["v: 1.10 | n: 0 | db.up: false | db.tags: a, b | s: a"]


@pytest.mark.parametrize("invalid_line", [b'{"a": ', b"[" * 100_000], ids=["truncated", "nested"])
def test_invalid_json_is_reported_with_its_line_number(invalid_line):
    with pytest.raises(ScholiastError, match="line 3"):
        read_document(b'{"a": 1}\n\n' + invalid_line, ".jsonl")
