import pytest
from support.fake_model_server import FakeReply, FakeToolCall, RawResponse

from scholiast import Expert

PRICES = "[model]\ninput_price = 10\noutput_price = 20\n"


def call_tool_forever(request):
    return FakeReply(calls=[FakeToolCall("read_file", {"path": f"file{len(request['messages'])}"})])


@pytest.mark.slow
@pytest.mark.postgres
@pytest.mark.parametrize("period", ["run", "day", "month"])
@pytest.mark.parametrize("limit", ["tokens = 10000", "dollars = 0.1"])
def test_a_budget_stops_a_run_before_the_call_that_would_exceed_it(model, write_config, period, limit):
    write_config(f"{PRICES}[budget]\n{period}_{limit}")
    model.default = call_tool_forever
    with Expert.open() as expert:
        first = expert.run("Go.")
        second = expert.run("Go.")
    assert first.status == "stopped"
    assert f"budget.{period}_" in first.reason
    assert 6000 < first.usage.tokens <= 10_000
    assert first.usage.cost <= 0.1
    assert (second.steps > 1) == (period == "run")


def test_an_unknown_price_is_never_zero(model, run_cli):
    model.default = "Hello."
    assert "price" in run_cli("run", "Hi.", "--max-dollars", "5", status=1).stderr
    assert model.requests == []
    assert run_cli("run", "Hi.", "--json").json["usage"]["cost"] is None
    assert run_cli("usage", "--json").json[0]["cost"] is None
    assert "unknown" in run_cli("usage").stdout


def test_calls_made_before_a_price_was_given_count_at_that_price(model, expert, write_config):
    model.default = FakeReply("Hello.", prompt_tokens=1_000_000)
    expert.run("Hi.")
    write_config(f"{PRICES}[budget]\nday_dollars = 5")
    with Expert.open() as priced_expert:
        assert "$10.0" in priced_expert.run("Hi.").reason


def reply_at_max_length(request):
    """Reply with as many tokens as `max_tokens` allows."""
    usage = {"prompt_tokens": 100, "completion_tokens": request.get("max_tokens", 100_000)}
    return RawResponse([{"choices": [{"delta": {"content": "And on"}, "finish_reason": "length"}], "usage": usage}])


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["run_tokens = 10000", "day_tokens = 30000", "month_dollars = 0.6"])
def test_no_reply_is_long_enough_to_exceed_a_budget(model, write_config, limit):
    write_config(f"{PRICES}[budget]\n{limit}")
    model.default = reply_at_max_length
    with Expert.open() as expert:
        results = [expert.run("Go.") for _ in range(3)]
    assert "cut off" in results[0].reason
    assert 20_000 < sum(result.usage.tokens for result in results) <= 30_000


@pytest.mark.parametrize(("budget", "max_output_tokens"), [(4000, 100), (1_000_000, 50_000)])
def test_max_output_tokens_applies_under_a_budget(model, write_config, budget, max_output_tokens):
    write_config(f"[model]\nmax_output_tokens = {max_output_tokens}\n[budget]\nday_tokens = {budget}")
    model.default = reply_at_max_length
    with Expert.open() as expert:
        assert expert.run("Go.").usage.output_tokens == max_output_tokens


@pytest.mark.slow
def test_a_remaining_budget_below_the_minimum_reply_stops_the_call(model, write_config):
    model.default = reply_at_max_length
    with Expert.open(settings={"budget.run_tokens": 5000}) as expert:
        remaining_tokens = expert.run("Go.").usage.output_tokens
    with Expert.open(settings={"budget.run_tokens": 5000 - remaining_tokens + 8}) as expert:
        assert "budget.run_tokens" in expert.run("Go.").reason
        assert len(model.requests) == 1


@pytest.mark.slow
def test_usage_includes_an_interrupted_reply_and_its_retry(model, expert):
    model.queue_responses(RawResponse([{"choices": [{"delta": {"content": "word" * 1000}}]}]), "Whole.")
    result = expert.run("Go.")
    assert result.text == "Whole."
    assert result.usage.output_tokens > 1000
