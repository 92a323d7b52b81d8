import pytest
from support.document_factories import list_block_sections

from scholiast.documents.registry import read_document


def test_each_definition_includes_its_comments_and_has_a_heading():
    text = 'import os\n\n# Why\n@cache\ndef f():\n    x = """\n\ndef no():\n"""\n\n    return x\n\nY = 1\n'
    assert list_block_sections(read_document(text.encode(), ".py")) == [
        ("", "import os"),
        ("f", text[text.index("#") : text.index("\n\nY")]),
        ("", "Y = 1"),
    ]


@pytest.mark.parametrize(
    ("suffix", "text", "name"),
    [
        (".go", "func (s *Server) Start() {\n\trun()\n}", "Start"),
        (".rs", "pub(crate) async fn load() {\n}", "load"),
        (".ts", "export const add = (a, b) => a + b", "add"),
        (".c", "static int *parse(char *s)\n{\n  return 0;\n}", "parse"),
        (".sql", "CREATE TABLE IF NOT EXISTS app.users (\n  id int\n);", "app.users"),
        (".toml", "[tool.ruff]\nline-length = 1", "tool.ruff"),
        (".yaml", "services:\n  db: {}", "services"),
    ],
)
def test_definition_names_are_parsed_in_common_languages(suffix, text, name):
    assert list_block_sections(read_document(text.encode(), suffix)) == [(name, text)]
