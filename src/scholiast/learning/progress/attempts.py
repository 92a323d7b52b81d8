"""Loading first attempts: the first turn of a conversation, which no earlier turn or correction can have helped."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, func, select

from scholiast.learning.run_evidence import MANUAL_VERDICT_CHECK
from scholiast.store.database import split_into_batches
from scholiast.store.schema.conversations import conversations, messages, runs
from scholiast.store.schema.usage import model_usage

_MAX_ATTEMPTS = 5000  # the latest ones


@dataclass(frozen=True)
class Attempt:
    """A finished first turn. Its steps, tokens and cost include those of its subagents."""

    request: str
    workspace: str
    time: float
    is_job: bool
    checks: tuple[str, ...] | None  # None if the run ended before its checks could run
    passed: bool
    is_idle: bool  # it changed no file, so its checks of the workspace may pass on an earlier attempt's work
    model: str
    steps: int
    tokens: int
    cost: float | None  # None if a call had no price


def load_first_attempts(connection: Connection) -> list[Attempt]:
    """Return the first attempts, oldest first.

    A teaching session is left out, as it adds hints. So is a run that no model answered, as during an outage.
    """
    rows = _select_first_runs(connection)
    subagent_runs = _load_subagent_runs(connection, rows)
    run_ids = [row.id for row in rows] + [child.id for children in subagent_runs.values() for child in children]
    usage_by_run = _load_usage(connection, run_ids)
    attempts = []
    for row in rows:
        if row.id not in usage_by_run or row.request is None:
            continue
        own_runs = [row, *subagent_runs[row.id]]
        usage = [usage_by_run[run.id] for run in own_runs if run.id in usage_by_run]
        is_priced = all(each.priced_count == each.call_count for each in usage)
        check_results = row.check_results or {}
        checks = {check["check"] for check in check_results.get("checks", ())} - {MANUAL_VERDICT_CHECK}
        has_changed_files = check_results.get("changed_files", row.steps > 1)  # earlier versions did not store it
        attempt = Attempt(
            request=row.request,
            workspace=row.workspace,
            time=row.started,
            is_job=row.origin == "job",
            checks=tuple(sorted(checks)) if checks or row.status == "done" else None,
            passed=row.status == "done" and row.verdict == "passed" and not check_results.get("tampered"),
            is_idle=not has_changed_files and any(map(_reads_workspace, checks)),
            model=usage_by_run[row.id].model,
            steps=sum(run.steps for run in own_runs),
            tokens=sum(int(each.tokens) for each in usage),
            cost=sum(each.cost for each in usage) if is_priced else None,
        )
        attempts.append(attempt)
    return attempts


def _reads_workspace(check: str) -> bool:
    """`check` is the string form of a `Check`. A JSON check reads a file if it is written as FILE:FIELD=VALUE."""
    kind, _, value = check.partition(": ")
    return kind in ("command", "file") or (kind == "json" and ":" in value.partition("=")[0])


def _select_first_runs(connection: Connection) -> Sequence[Row[Any]]:
    other_runs = runs.alias()
    is_same_conversation = other_runs.c.conversation == runs.c.conversation
    has_earlier_run = select(other_runs.c.id).where(is_same_conversation, other_runs.c.id < runs.c.id).exists()
    next_run_id = select(func.min(other_runs.c.id)).where(is_same_conversation, other_runs.c.id > runs.c.id)
    first_message = (
        select(messages.c.text)
        .where(messages.c.conversation == runs.c.conversation, messages.c.role == "user")
        .order_by(messages.c.id)
        .limit(1)
    )
    has_imported_messages = select(messages.c.id).where(
        messages.c.conversation == runs.c.conversation, messages.c.id < runs.c.id
    )
    query = (
        select(
            runs,
            *conversations.c["workspace", "origin"],
            next_run_id.label("next_run_id"),
            first_message.label("request"),
        )
        .join_from(runs, conversations)
        .where(conversations.c.parent.is_(None), conversations.c.origin != "teach")
        .where(runs.c.status.is_not(None), runs.c.started.is_not(None))
        .where(~has_earlier_run, ~has_imported_messages.exists())
        .order_by(runs.c.id.desc())
        .limit(_MAX_ATTEMPTS)
    )
    return connection.execute(query).all()[::-1]


def _load_subagent_runs(connection: Connection, first_runs: Sequence[Row[Any]]) -> dict[int, list[Row[Any]]]:
    """Return the runs of the subagents that each of `first_runs` started, by its id."""
    first_runs_by_conversation = {row.conversation: row for row in first_runs}
    query = select(runs.c.id, runs.c.steps, conversations.c.parent).join_from(runs, conversations)
    subagent_runs: dict[int, list[Any]] = defaultdict(list)
    for row in connection.execute(query.where(conversations.c.parent.is_not(None))):
        first_run = first_runs_by_conversation.get(row.parent)
        if first_run and (first_run.next_run_id is None or row.id < first_run.next_run_id):
            subagent_runs[first_run.id].append(row)
    return subagent_runs


def _load_usage(connection: Connection, run_ids: Sequence[int]) -> dict[int, Row[Any]]:
    usage = model_usage.c
    query = select(
        usage.run,
        func.min(usage.model).label("model"),
        func.count().label("call_count"),
        func.count(usage.cost).label("priced_count"),
        func.sum(usage.input_tokens + usage.output_tokens).label("tokens"),
        func.sum(usage.cost).label("cost"),
    ).group_by(usage.run)
    return {
        row.run: row
        for batch in split_into_batches(run_ids)
        for row in connection.execute(query.where(usage.run.in_(batch)))
    }
