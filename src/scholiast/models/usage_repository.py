"""The `model_usage` table, which has one row for each call to a chat model."""

from dataclasses import asdict
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, case, delete, func, insert, select, update

from scholiast.models.messages import Usage
from scholiast.store.database import allocate_ids
from scholiast.store.schema.usage import model_usage

_INSERT_RECORD = insert(model_usage)


def insert_usage_record(connection: Connection, purpose: str, model: str, run_id: int | None, usage: Usage) -> int:
    """Record a call to `model` that was made today, and return the record's id."""
    [record_id] = allocate_ids(connection, 1)
    row = {"id": record_id, "day": date.today().isoformat(), "purpose": purpose, "model": model, "run": run_id}
    connection.execute(_INSERT_RECORD, row | asdict(usage))
    return record_id


def update_usage_record(connection: Connection, record_id: int, usage: Usage) -> None:
    connection.execute(update(model_usage).where(model_usage.c.id == record_id).values(asdict(usage)))


def delete_usage_record(connection: Connection, record_id: int) -> None:
    connection.execute(delete(model_usage).where(model_usage.c.id == record_id))


def sum_usage_by_model(connection: Connection, since: date | None, run_id: int | None) -> list[Row[Any]]:
    """Sum the calls from the day `since` on, or those of `run_id` if `since` is None.

    Each model has one row for its calls with a cost, and another for those without.
    """
    condition = model_usage.c.day >= since.isoformat() if since else model_usage.c.run == run_id
    return list(connection.execute(_select_totals(condition, model_usage.c.model, model_usage.c.cost.is_(None))))


def sum_usage_by_day(connection: Connection, since: date) -> list[Row[Any]]:
    """Sum the calls from the day `since` on, grouped and sorted by day, purpose and model."""
    group_columns = (model_usage.c.day, model_usage.c.purpose, model_usage.c.model)
    query = _select_totals(model_usage.c.day >= since.isoformat(), *group_columns)
    return list(connection.execute(query.order_by(*group_columns)))


def _select_totals(condition: ColumnElement[bool], *group_columns: ColumnElement[Any]) -> Select[Any]:
    token_sums = [
        func.sum(model_usage.c[name]).label(name) for name in ("input_tokens", "output_tokens", "cached_tokens")
    ]
    has_all_costs = func.count(model_usage.c.cost) == func.count()
    cost = case((has_all_costs, func.sum(model_usage.c.cost))).label("cost")
    call_count = func.count().label("calls")
    return select(*group_columns, call_count, *token_sums, cost).where(condition).group_by(*group_columns)
