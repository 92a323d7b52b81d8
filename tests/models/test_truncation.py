import pytest

from scholiast.models.messages import ContextOverflowError, Message, Request, Usage, estimate_tokens
from scholiast.models.truncation import TruncationDetector

PROMPT_MESSAGE = Message("user", "Read the file.")
RESULT_MESSAGE = Message("tool", "word " * 500)


def check_requests(*steps, model_name="compatible:m"):
    detector = TruncationDetector()
    for messages, usage in steps:
        detector.check_usage(model_name, Request("", messages), usage)


@pytest.mark.parametrize("text", ["word " * 6000, "数据库的备份，" * 6000, '{"id":12,"a":"b"},' * 2000], ids=len)
def test_too_few_reported_tokens_reveal_truncation(text):
    with pytest.raises(ContextOverflowError) as error_info:
        check_requests(([Message("user", text)], Usage(4096)))
    assert error_info.value.context_tokens == 4096


@pytest.mark.parametrize("word", ["информация ", "जानकारी ", "-" * 64 + "\n", " " * 64 + "x"], ids=len)
def test_text_with_many_bytes_in_each_token_is_not_truncated(word):
    check_requests(([Message("user", word * 5000)], Usage(5000)))


def test_missing_or_separately_cached_counts_are_not_truncation():
    messages = [Message("user", "1 2 3 " * 5000)]
    for usage in Usage(1), Usage(600, cached_tokens=30_000), Usage(estimate_tokens(Request("", messages))):
        check_requests((messages, usage))


def test_a_count_that_does_not_grow_with_the_history_reveals_truncation():
    steps = [([PROMPT_MESSAGE], Usage(4000)), ([PROMPT_MESSAGE, RESULT_MESSAGE], Usage(4050))]
    with pytest.raises(ContextOverflowError):
        check_requests(*steps)
    check_requests(*steps, model_name="openrouter:a/m")


def test_a_count_may_fall_after_a_compaction_or_when_reasoning_is_removed():
    check_requests(([PROMPT_MESSAGE], Usage(4000)), ([RESULT_MESSAGE], Usage(600)))
    history = [PROMPT_MESSAGE, Message("assistant", "Yes", provider_data={"issuer": {"thinking": "Hm."}})]
    check_requests((history, Usage(4000)), ([*history, PROMPT_MESSAGE], Usage(600)))
