"""What an expert has spent on chat models, and how much of each budget remains."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from sqlalchemy import Connection, Row, func, select

from scholiast.core.settings.schema import Settings
from scholiast.models.messages import Model, Usage
from scholiast.models.usage_repository import sum_usage_by_model
from scholiast.store.database import Database
from scholiast.store.schema.usage import model_usage

BudgetState = Literal[
    "available",
    "exhausted",  # nothing remains, or less than the latest call used
    "unpriced",  # a call had no price, so a limit in dollars cannot be enforced and refuses every call
]


@dataclass(frozen=True)
class BudgetStatus:
    setting: str
    period: Literal["run", "day", "month"]
    unit: Literal["tokens", "dollars"]
    limit: float
    used: float | None  # None for the limit of a run
    state: BudgetState
    resets: date | None


@dataclass(frozen=True)
class UsageTotal:
    purpose: str
    calls: int
    tokens: int
    cost: float  # of the calls with a known price
    unpriced_calls: int


@dataclass(frozen=True)
class SpendingReport:
    days: int
    purposes: tuple[UsageTotal, ...]
    total: UsageTotal
    budgets: tuple[BudgetStatus, ...]


def create_spending_report(
    database: Database, settings: Settings, get_model: Callable[[], Model], days: int
) -> SpendingReport:
    """Return the usage of the last `days` days, and the state of each budget in `settings`.

    `get_model` is called only to price earlier calls to the chat model, as `BudgetTracker` does.
    """
    with database.read() as connection:
        purposes = _sum_usage_by_purpose(connection, date.today() - timedelta(days - 1))
        budgets = _list_budget_statuses(connection, settings, get_model)
    total = UsageTotal(
        purpose="all",
        calls=sum(each.calls for each in purposes),
        tokens=sum(each.tokens for each in purposes),
        cost=sum(each.cost for each in purposes),
        unpriced_calls=sum(each.unpriced_calls for each in purposes),
    )
    return SpendingReport(days, tuple(purposes), total, tuple(budgets))


def _sum_usage_by_purpose(connection: Connection, since: date) -> list[UsageTotal]:
    usage = model_usage.c
    query = select(
        usage.purpose,
        func.count(),
        func.sum(usage.input_tokens + usage.output_tokens),
        func.coalesce(func.sum(usage.cost), 0.0),
        func.count(usage.cost),
    )
    query = query.where(usage.day >= since.isoformat()).group_by(usage.purpose).order_by(usage.purpose)
    return [
        UsageTotal(purpose, call_count, int(tokens), cost, call_count - priced_count)
        for purpose, call_count, tokens, cost, priced_count in connection.execute(query)
    ]


def _list_budget_statuses(
    connection: Connection, settings: Settings, get_model: Callable[[], Model]
) -> list[BudgetStatus]:
    def get_amount(row: Row[Any], unit: str) -> float | None:
        usage = Usage(int(row.input_tokens), int(row.output_tokens), int(row.cached_tokens), row.cost)
        if unit == "tokens":
            return usage.tokens
        if usage.cost is None and row.model == settings.model.name:
            return get_model().compute_cost(usage)
        return usage.cost

    today = date.today()
    month_start = today.replace(day=1)
    periods: dict[Literal["run", "day", "month"], tuple[date | None, date | None]] = {
        "run": (None, None),
        "day": (today, today + timedelta(1)),
        "month": (month_start, (month_start + timedelta(31)).replace(day=1)),
    }
    units: tuple[Literal["tokens", "dollars"], ...] = ("tokens", "dollars")
    latest_call = connection.execute(select(model_usage).order_by(model_usage.c.id.desc()).limit(1)).first()
    statuses = []
    for period, (start, reset_date) in periods.items():
        for unit in units:
            limit = getattr(settings.budget, f"{period}_{unit}")
            if limit is None:
                continue
            rows = sum_usage_by_model(connection, start, None) if start else []
            amounts = [get_amount(row, unit) for row in rows]
            used = sum(amount or 0 for amount in amounts)
            latest_amount = (get_amount(latest_call, unit) or 0) if latest_call and rows else 0
            is_free = unit == "dollars" and not used  # a limit of $0 allows a model that costs nothing
            state: BudgetState = "available"
            if None in amounts:
                state = "unpriced"
            elif not is_free and (used >= limit or used + latest_amount > limit):
                state = "exhausted"
            setting = f"budget.{period}_{unit}"
            statuses.append(BudgetStatus(setting, period, unit, limit, used if start else None, state, reset_date))
    return statuses
