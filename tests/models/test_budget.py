import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_model_server import FakeError, FakeReply

from scholiast import Expert


@pytest.mark.parametrize("limit", ["day_tokens = 5000", "month_dollars = 0.05"])
@pytest.mark.postgres
def test_a_call_in_progress_counts_against_the_budget_until_its_usage_is_recorded(model, write_config, run_cli, limit):
    write_config(f"[model]\ninput_price = 10\noutput_price = 10\n[budget]\n{limit}")
    arrived = threading.Event()
    release = threading.Event()

    def respond_after_release(request):
        arrived.set()
        release.wait(60)
        return FakeReply("Hello.", prompt_tokens=100)

    model.queue_responses(respond_after_release)
    model.default = "Hello."
    with Expert.open() as expert, ThreadPoolExecutor() as pool:
        first = pool.submit(expert.run, "Hi.")
        assert arrived.wait(60)
        try:
            assert "budget." in run_cli("run", "Hi.", "--json", status=1).json["reason"]
            assert len(model.requests) == 1
        finally:
            release.set()
        assert first.result().status == "done"
        assert [(summary.calls, summary.input_tokens) for summary in expert.usage()] == [(1, 100)]
        assert expert.run("Hi.").status == "done"


def test_a_rejected_call_costs_nothing(model, write_config, run_cli):
    write_config("[budget]\nday_tokens = 5000")
    model.default = FakeError(400)
    run_cli("run", "Hi.", status=1)
    assert model.requests
    assert run_cli("usage", "--json").json == []
