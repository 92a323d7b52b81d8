"""Tracking the usage of chat models, and refusing a call that would exceed a budget."""

import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import date, timedelta

from sqlalchemy import Connection

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import BudgetSettings
from scholiast.models.concurrent_calls import ConcurrentCallLimiter
from scholiast.models.messages import (
    ContextOverflowError,
    Model,
    ModelEvent,
    Notice,
    Reply,
    Request,
    Usage,
    estimate_tokens,
)
from scholiast.models.redaction import RequestRedactor
from scholiast.models.truncation import TruncationDetector
from scholiast.models.usage_repository import (
    delete_usage_record,
    insert_usage_record,
    sum_usage_by_day,
    sum_usage_by_model,
    update_usage_record,
)
from scholiast.store.database import Database

FILED_TASK_PURPOSE = "filed task"  # a copy, for a `Payer`, of a call that another expert has recorded

_DEFAULT_MAX_OUTPUT_TOKENS = 16_384  # applies under a budget, unless model.max_output_tokens is set
_MIN_OUTPUT_TOKENS = 16  # OpenAI accepts no lower limit
_CHARACTERS_PER_TOKEN = 4


class BudgetError(ScholiastError):
    """The call was not made, because of a budget."""


@dataclass(frozen=True)
class UsageSummary:
    expert: str
    day: str
    purpose: str
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None  # None if any of the calls had no known price


@dataclass(frozen=True)
class Payer:
    """An expert that has filed a task for another, and is also charged for that task's calls."""

    expert: str
    database: Database
    budget: BudgetSettings


class BudgetTracker:
    """The only caller of a chat model: it redacts each request, enforces `budget` and records the usage.

    It serves one run at a time. The calls of a consulted expert or a subagent also count against the run of `parent`.
    """

    def __init__(
        self,
        database: Database,
        budget: BudgetSettings,
        model: Model,
        parent: BudgetTracker | None = None,
        *,
        redactor: Redactor,
    ) -> None:
        self._request_redactor = RequestRedactor(redactor)
        self._truncation_detector = TruncationDetector()
        self._database = database
        self._budget = budget
        self._parent = parent
        self.model = model
        self.run_id: int | None = None
        self.usage = Usage()  # of the current run
        self.shares_budget_across_runs = False  # if true, the budget of one run covers all of this tracker's runs
        self._previous_runs_usage = Usage()
        self._is_distributed_run = False
        self._max_calls: int | None = None
        self._child_call_limiter = ConcurrentCallLimiter()
        self._child_usage_lock = threading.Lock()
        self._payer_trackers: dict[str, BudgetTracker] = {}  # by expert name
        self._redactor = redactor

    def add_payers(self, payers: Iterable[Payer]) -> None:
        """Record each later call for `payers` too, and enforce their daily and monthly budgets."""
        for payer in payers:
            budget = replace(payer.budget, run_tokens=None, run_dollars=None)
            tracker = BudgetTracker(payer.database, budget, self.model, redactor=self._redactor)
            self._payer_trackers[payer.expert] = tracker

    def create_child(self, redactor: Redactor) -> BudgetTracker:
        """Return a tracker for a subagent, with the model and the budget of this one."""
        return BudgetTracker(self._database, self._budget, self.model, self, redactor=redactor)

    def start_run(self, run_id: int) -> None:
        """Attribute the following calls to `run_id`, and reset `usage`."""
        if self.shares_budget_across_runs:
            self._previous_runs_usage += self.usage
        else:
            self._previous_runs_usage = Usage()
        self.run_id = run_id or None
        self.usage = Usage()

    def join_run(self, run_id: int, max_calls: int | None) -> None:
        """Join the run `run_id` of other processes. Its budget and `max_calls` apply to all of them together."""
        self.run_id = run_id
        self._max_calls = max_calls
        self._is_distributed_run = True

    @contextmanager
    def transfer_run_budget(self, fraction: float) -> Iterator[dict[str, float]]:
        """Yield `fraction` of this run's remaining budget, by setting name. If the block succeeds, it is spent."""
        used = self._previous_runs_usage + self.usage
        limits: dict[str, float] = {}
        transferred = Usage()
        if self._budget.run_tokens is not None:
            tokens = int(max(self._budget.run_tokens - used.tokens, 0) * fraction)
            limits["budget.run_tokens"] = tokens
            transferred += Usage(tokens)
        if self._budget.run_dollars is not None:
            dollars = max(self._budget.run_dollars - (used.cost or 0), 0) * fraction
            limits["budget.run_dollars"] = dollars
            transferred += Usage(cost=dollars)
        yield limits
        self._previous_runs_usage += transferred

    def get_run_totals(self, connection: Connection | None = None) -> tuple[int, Usage]:
        """Return the call count and the usage of the current run, summed over all processes."""
        return self._load_totals(None, connection)

    def stream_reply(self, request: Request, purpose: str) -> Iterator[ModelEvent]:
        """Yield the model's events for `request`, and record the usage under `purpose`. May raise `BudgetError`."""
        request = self._request_redactor.redact_request(request)
        prompt_usage = Usage(estimate_tokens(request))
        max_output_tokens = request.max_output_tokens or self.model.max_output_tokens or _DEFAULT_MAX_OUTPUT_TOKENS
        with self._admit_call(replace(prompt_usage, output_tokens=max_output_tokens)):
            yield from self._stream_within_budget(request, purpose, prompt_usage, max_output_tokens)

    def request_reply(self, request: Request, purpose: str) -> Reply:
        """Like `stream_reply`, but return only the final reply to `request`."""
        [reply] = (event for event in self.stream_reply(request, purpose) if isinstance(event, Reply))
        return reply

    def _admit_call(self, max_usage: Usage) -> AbstractContextManager[None]:
        if self._parent is None:
            return nullcontext()
        return self._parent._child_call_limiter.admit_call(max_usage, self._is_affordable)

    def _is_affordable(self, usage: Usage) -> bool:
        try:
            self._get_remaining_tokens(self.model, usage)
        except BudgetError:
            return False
        return True

    def _stream_within_budget(
        self, request: Request, purpose: str, prompt_usage: Usage, max_output_tokens: int
    ) -> Iterator[ModelEvent]:
        remaining_tokens, reservation_id = self._reserve_budget(purpose, prompt_usage, max_output_tokens)
        if remaining_tokens < math.inf:
            request = replace(request, max_output_tokens=int(min(remaining_tokens, max_output_tokens)))
        unrecorded_characters = 0  # the provider bills for a reply even if it never finishes
        try:
            for event in self.model.stream(request):
                if isinstance(event, Reply):
                    # Reset before the write, so that `finally` cannot record the call again if the write fails.
                    unrecorded_characters = 0
                    record_id = reservation_id
                    reservation_id = None
                    self._record_usage(purpose, event.usage, record_id)
                    yield from self._reject_truncated_prompt(request, event.usage)
                elif not isinstance(event, Notice):
                    unrecorded_characters += len(event.text)
                elif unrecorded_characters:  # the attempt was interrupted, and the reservation now covers the retry
                    partial_usage = self._estimate_usage(prompt_usage, unrecorded_characters // _CHARACTERS_PER_TOKEN)
                    unrecorded_characters = 0
                    self._record_usage(purpose, partial_usage, None)
                yield event
        finally:
            if unrecorded_characters:
                partial_usage = self._estimate_usage(prompt_usage, unrecorded_characters // _CHARACTERS_PER_TOKEN)
                self._record_usage(purpose, partial_usage, reservation_id)
            elif reservation_id:
                with self._database.write() as connection:
                    delete_usage_record(connection, reservation_id)

    def _reject_truncated_prompt(self, request: Request, usage: Usage) -> Iterator[Notice]:
        try:
            self._truncation_detector.check_usage(self.model.name, request, usage)
        except ContextOverflowError:
            yield Notice("The server truncated the prompt, so its reply is discarded.")
            raise

    def _reserve_budget(self, purpose: str, prompt_usage: Usage, max_output_tokens: int) -> tuple[float, int | None]:
        """Return the output tokens that the budgets allow, and the id of the reservation if one was made.

        If other processes share a limit, the call's maximum usage is recorded in the transaction that checks the
        limit, and corrected when the call ends.
        """
        if not self._has_shared_limit():
            return self._get_remaining_tokens(self.model, prompt_usage), None
        with self._database.write() as connection:
            if self._max_calls is not None:
                call_count, _ = self.get_run_totals(connection)
                if call_count >= self._max_calls:
                    raise BudgetError(f"The limit on calls ({self._max_calls}) is reached.")
            remaining_tokens = self._get_remaining_tokens(self.model, prompt_usage, connection)
            max_usage = self._estimate_usage(prompt_usage, int(min(remaining_tokens, max_output_tokens)))
            return remaining_tokens, insert_usage_record(connection, purpose, self.model.name, self.run_id, max_usage)

    def _has_shared_limit(self) -> bool:
        budget = self._budget
        limits = [self._max_calls, budget.day_tokens, budget.day_dollars, budget.month_tokens, budget.month_dollars]
        if self._is_distributed_run:
            limits += [budget.run_tokens, budget.run_dollars]
        return any(limit is not None for limit in limits)

    def _estimate_usage(self, prompt_usage: Usage, output_tokens: int) -> Usage:
        usage = replace(prompt_usage, output_tokens=output_tokens)
        return replace(usage, cost=self.model.compute_cost(usage))

    def _record_usage(self, purpose: str, usage: Usage, reservation_id: int | None) -> None:
        self.usage += usage
        if self._parent:
            with self._parent._child_usage_lock:
                self._parent.usage += usage
        # A run stores the reply next, and that commit syncs this one too.
        begin_write = self._database.write_without_sync if self.run_id else self._database.write
        with begin_write() as connection:
            if reservation_id:
                update_usage_record(connection, reservation_id, usage)
            else:
                insert_usage_record(connection, purpose, self.model.name, self.run_id, usage)
        self._charge_payers(self.model.name, usage)

    def _charge_payers(self, model_name: str, usage: Usage) -> None:
        if self._parent:
            self._parent._charge_payers(model_name, usage)
        for tracker in self._payer_trackers.values():
            with tracker._database.write() as connection:
                insert_usage_record(connection, FILED_TASK_PURPOSE, model_name, None, usage)

    def _get_remaining_tokens(self, model: Model, prompt_usage: Usage, connection: Connection | None = None) -> float:
        """Return how many output tokens of `model` every budget allows after `prompt_usage`, or raise `BudgetError`."""
        remaining_tokens = self._parent._get_remaining_tokens(model, prompt_usage) if self._parent else math.inf
        for expert, tracker in self._payer_trackers.items():
            try:
                remaining_tokens = min(remaining_tokens, tracker._get_remaining_tokens(model, prompt_usage))
            except BudgetError as error:
                raise BudgetError(f"The expert {expert} filed this task, and is charged for it. {error}") from None
        budget = self._budget
        today = date.today()
        for period, since, token_limit, dollar_limit in (
            ("run", None, budget.run_tokens, budget.run_dollars),
            ("day", today, budget.day_tokens, budget.day_dollars),
            ("month", today.replace(day=1), budget.month_tokens, budget.month_dollars),
        ):
            if token_limit is None and dollar_limit is None:
                continue
            if since or self._is_distributed_run:
                _, used = self._load_totals(since, connection)
            else:
                used = self._previous_runs_usage + self.usage
            if token_limit is not None:
                remaining_tokens = min(remaining_tokens, token_limit - used.tokens - prompt_usage.tokens)
                if remaining_tokens < _MIN_OUTPUT_TOKENS:
                    raise _create_budget_error(f"{period}_tokens", f"{token_limit:,} tokens", f"{used.tokens:,}")
            if dollar_limit is not None:
                affordable_tokens = _compute_affordable_tokens(model, prompt_usage, used, dollar_limit, period)
                remaining_tokens = min(remaining_tokens, affordable_tokens)
        return remaining_tokens

    def _load_totals(self, since: date | None, connection: Connection | None) -> tuple[int, Usage]:
        """Return the call count and the usage from the day `since` on, or of the current run if `since` is None."""
        with nullcontext(connection) if connection else self._database.read() as active_connection:
            rows = sum_usage_by_model(active_connection, since, self.run_id)
        total_usage = Usage()
        for row in rows:
            usage = Usage(row.input_tokens, row.output_tokens, row.cached_tokens, row.cost)
            if usage.cost is None and row.model == self.model.name:  # the owner may have set a price since the call
                usage = replace(usage, cost=self.model.compute_cost(usage))
            total_usage += usage
        return sum(row.calls for row in rows), total_usage


def list_usage_summaries(database: Database, expert: str, days: int) -> list[UsageSummary]:
    """Return the usage in `database` over the last `days` days, today included, labelled with the name `expert`."""
    with database.read() as connection:
        rows = sum_usage_by_day(connection, date.today() - timedelta(days - 1))
    return [UsageSummary(expert, **row._asdict()) for row in rows]


def _compute_affordable_tokens(
    model: Model, prompt_usage: Usage, used: Usage, dollar_limit: float, period: str
) -> float:
    prompt_cost = model.compute_cost(prompt_usage)
    output_token_cost = model.compute_cost(Usage(output_tokens=1))
    if prompt_cost is None or output_token_cost is None or used.cost is None:
        unpriced_subject = model.name if prompt_cost is None else "some earlier calls"
        raise BudgetError(
            f"budget.{period}_dollars cannot be enforced, since the price of {unpriced_subject} is unknown. "
            "Set model.input_price and model.output_price, or give the budget in tokens."
        )
    remaining_dollars = dollar_limit - used.cost - prompt_cost
    if remaining_dollars < output_token_cost * _MIN_OUTPUT_TOKENS:
        raise _create_budget_error(f"{period}_dollars", f"${dollar_limit:g}", f"${used.cost:.4f}")
    return remaining_dollars / output_token_cost if output_token_cost else math.inf


def _create_budget_error(setting: str, limit: str, used: str) -> BudgetError:
    return BudgetError(f"The next call would exceed the budget of {limit} (budget.{setting}); {used} are spent.")
