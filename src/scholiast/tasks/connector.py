"""Runs Procrastinate's `JobManager` synchronously, inside one of the store's transactions.

Procrastinate's own worker is not used: it runs synchronous tasks in threads, which Ctrl-C does not interrupt. Its own
connectors are not used either: they would not report an unavailable server as a `StoreError`.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import closing
from typing import Any, Self

from procrastinate import BaseConnector
from psycopg.types.json import Jsonb
from sqlalchemy import Connection


class TransactionConnector(BaseConnector):
    """A Procrastinate connector for an open SQLAlchemy `connection`. Its async methods block."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get_sync_connector(self) -> Self:
        return self

    def execute_query_all(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        parameters = {name: _adapt_parameter(value) for name, value in arguments.items()}
        result = self._connection.exec_driver_sql(query, parameters)
        if not result.returns_rows:
            return []
        return [dict(row) for row in result.mappings()]

    def execute_query_one(self, query: str, **arguments: Any) -> dict[str, Any]:
        return self.execute_query_all(query, **arguments)[0]

    def execute_query(self, query: str, **arguments: Any) -> None:
        self.execute_query_all(query, **arguments)

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return self.execute_query_all(query, **arguments)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        return self.execute_query_one(query, **arguments)

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        self.execute_query(query, **arguments)


def run_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on this thread. `asyncio.run` would defer Ctrl-C until a blocked query returns."""
    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(coroutine)


def _adapt_parameter(value: Any) -> Any:
    """Convert each dict in `value` to JSONB, including those in arrays (lists) and composite values (tuples)."""
    if isinstance(value, dict):
        return Jsonb(value)
    if isinstance(value, list):
        return [_adapt_parameter(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_adapt_parameter(item) for item in value)
    return value
