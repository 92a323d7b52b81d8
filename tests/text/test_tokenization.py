from hypothesis import given, settings, strategies as st

from scholiast.text.tokenization import SYMBOL_ANALYZER, WORD_ANALYZER, extract_index_terms, normalize_for_search

FRAGMENTS = [" ", "\n", "\x1c", "\u2003", *".$\\_-/+%>'", "Running", "é", "e\u0301", "東京", "m²", "☃", "42", "x" * 50]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join))
def test_index_terms_are_those_that_the_index_analyzers_produce(text):
    normalized = normalize_for_search(text)
    assert extract_index_terms(text) == {*WORD_ANALYZER.analyze(normalized), *SYMBOL_ANALYZER.analyze(normalized)}
