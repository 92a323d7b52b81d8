"""A membership test whose values are one parameter, so that a statement is compiled and prepared only once.

An expanding `IN` parameter is rendered again for each execution, which takes longer than a lookup by primary key.
"""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Dialect, TypeDecorator, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import NullType


def create_membership_condition(column: ColumnElement[Any], parameter_name: str) -> ColumnElement[bool]:
    """Return the condition that `column` is in the parameter `parameter_name`: any number of integers or strings."""
    return _ArrayMembership(column, bindparam(parameter_name, type_=_ArrayType())).as_comparison(1, 2)


class _ArrayType(TypeDecorator[Iterable[Any]]):
    impl = NullType
    cache_ok = True

    def process_bind_param(self, value: Iterable[Any] | None, dialect: Dialect) -> list[Any] | str:
        values = list(value or ())
        return json.dumps(values) if dialect.name == "sqlite" else values


class _ArrayMembership(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


@compiles(_ArrayMembership)
def _compile_for_postgres(element: _ArrayMembership, compiler: SQLCompiler, **options: Any) -> str:
    column, array = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY({array})"


@compiles(_ArrayMembership, "sqlite")
def _compile_for_sqlite(element: _ArrayMembership, compiler: SQLCompiler, **options: Any) -> str:
    column, array = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({array}))"
