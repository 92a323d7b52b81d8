from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from support.document_factories import make_pdf

from scholiast import Expert

pytestmark = pytest.mark.slow

DOCUMENTS = {
    "server.md": """# Ledgerd

Ledgerd keeps accounts for small shops. It was first written in a bakery.

## flush_delay

Sets how long a write may wait in memory. The default is 45 seconds.

## max_clients

Sets how many tills may connect. The default is 12.

## Backups

Backups are cheap. To make a backup, run:

```sh
ledgerd dump --all > books.bak
```

## Upgrading

An upgrade takes three steps:

1. Stop the service.
2. Replace the binary.
3. Replay the journal.

## Limits

| item | limit |
|---|---|
| accounts | 50,000 |
| currencies | 16 |
| attachment size | 8 MB |
""",
    "film.md": "# Salt Harbour\n\nSalt Harbour is a 1961 drama film directed by Imre Valkonen.",
    "director.md": "# Imre Valkonen\n\nImre Valkonen was born in Tartu and trained as a painter.",
    "ops.md": "# 运维手册\n\n数据库每天凌晨三点自动备份。日志保留三十天。",
    "staff.csv": "name;role;desk\nAna;accountant;4\nBruno;driver;9\n",
    "manual.pdf": make_pdf(
        [
            *(f"{topic} is covered here." for topic in ["Ink", "Paper", "Glue", "Wire", "Felt", "Tape"]),
            "The printer's fuse is rated at 5 amperes.",
        ]
    ),
}
DOCUMENT_WORDS = " ".join(text for text in DOCUMENTS.values() if isinstance(text, str)).split()


@pytest.fixture(scope="module")
def shop_expert(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    for name, content in DOCUMENTS.items():
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with Expert.open("shop", tmp_path_factory.mktemp("home")) as expert:
        assert not expert.study(directory).failed
        yield expert


def test_heading_disambiguates_similar_sentences(shop_expert):
    answer = shop_expert.ask("What is the default of max_clients?")
    assert answer.status == "answered"
    assert "The default is 12." in answer.text
    assert "45" not in answer.text
    assert answer.citations[0].heading == "Ledgerd > max_clients"


def test_code_block_is_quoted_with_its_introduction(shop_expert):
    quote = shop_expert.ask("How do I make a backup?").citations[0].quote
    assert quote.endswith("To make a backup, run:\n\n```sh\nledgerd dump --all > books.bak\n```")


def test_list_is_quoted_with_all_its_items(shop_expert):
    quote = shop_expert.ask("What are the steps of an upgrade?").citations[0].quote
    assert quote.startswith("An upgrade takes")
    assert quote.endswith("3. Replay the journal.")


def test_table_row_is_cited_with_its_header(shop_expert):
    citation = shop_expert.ask("What is the limit on attachment size?").citations[0]
    assert citation.columns == "| item | limit |"
    assert citation.quote == "| attachment size | 8 MB |"


def test_csv_record_is_quoted(shop_expert):
    assert "driver" in shop_expert.ask("What is Bruno's role?").citations[0].quote


def test_citation_has_the_stored_page_number(shop_expert):
    citation = shop_expert.ask("What is the printer's fuse rated at?").citations[0]
    assert Path(citation.source).name == "manual.pdf"
    assert citation.page == 7


def test_multi_hop_question_cites_both_documents(shop_expert):
    answer = shop_expert.ask("Where was the director of the film Salt Harbour born?")
    assert {Path(citation.source).name for citation in answer.citations} == {"film.md", "director.md"}


def test_script_unsupported_by_the_encoders_is_answered_by_keywords(shop_expert):
    assert "三十天" in shop_expert.ask("日志保留多久？").text
    assert shop_expert.ask("法国的首都是哪里？").status == "unknown"


@pytest.mark.parametrize("question", ["What is the boiling point of mercury?", "Who painted the Sistine Chapel?"])
def test_unanswerable_question_returns_unknown_with_the_nearest_hits(shop_expert, question):
    answer = shop_expert.ask(question)
    assert answer.status == "unknown"
    assert answer.citations == ()
    assert answer.nearest


def test_answer_reports_an_empty_knowledge_base(expert):
    assert "studied nothing" in expert.ask("Why?").text


@given(st.lists(st.sampled_from(DOCUMENT_WORDS), min_size=1, max_size=6))
def test_quotes_are_exact_spans_within_the_length_limit(shop_expert, words):
    citations = shop_expert.ask(" ".join(words)).citations
    assert sum(len(citation.quote) for citation in citations) <= 900
    for citation in citations:
        source_text = shop_expert.sources.show(citation.source).text
        assert citation.quote != ""
        assert source_text[citation.start : citation.end] == citation.quote


@pytest.mark.postgres
def test_question_about_another_product_is_not_answered(expert, write_files):
    manual = "# PostgreSQL\n\nTo configure replication, set wal_level to replica and restart."
    expert.study(write_files({"a.md": manual}))
    assert expert.ask("How do I configure replication in PostgreSQL?").status == "answered"
    assert expert.ask("How do I configure replication in MariaDB?").status == "unknown"
