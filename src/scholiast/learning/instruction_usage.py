"""The record of which skills and memories each run used. This module writes the `instruction_uses` table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, case, func, insert, select

from scholiast.instructions.revisions import InstructionKind
from scholiast.store.schema.conversations import runs
from scholiast.store.schema.learning import instruction_uses
from scholiast.store.schema.usage import model_usage


@dataclass(frozen=True)
class SkillUse:
    """One run that loaded a skill."""

    name: str
    revision: str
    passed: bool | None  # None if the run finished and has no verdict
    token_count: int
    cost: float | None  # None if the cost of any model call is unknown


def save_instruction_uses(
    connection: Connection, run_id: int, revisions: Mapping[tuple[InstructionKind, str], str]
) -> None:
    """Record that the run `run_id` used `revisions`, which is keyed by instruction kind and name."""
    rows = [
        {"run": run_id, "kind": kind, "name": name, "revision": revision}
        for (kind, name), revision in revisions.items()
    ]
    connection.execute(insert(instruction_uses), rows)


def list_used_skill_names(connection: Connection, run_ids: Sequence[int]) -> set[str]:
    """Return the names of the skills that any run in `run_ids` loaded."""
    uses = instruction_uses.c
    return set(connection.scalars(select(uses.name).where(uses.kind == "skill", uses.run.in_(run_ids))))


def load_last_use_times(connection: Connection) -> dict[str, float]:
    """Return, by instruction name, the start time of the latest run that used it."""
    name = instruction_uses.c.name
    query = select(name, func.max(runs.c.started)).join_from(instruction_uses, runs).group_by(name)
    return dict(connection.execute(query).all())


def list_skill_uses(connection: Connection, name: str | None = None) -> list[SkillUse]:
    """Return the uses of the skill `name`, or of all skills, ordered by name and then by run."""
    uses = instruction_uses.c
    usage = model_usage.c
    token_count = select(func.sum(usage.input_tokens + usage.output_tokens)).where(usage.run == runs.c.id)
    is_fully_priced = func.count() == func.count(usage.cost)
    cost = select(case((is_fully_priced, func.coalesce(func.sum(usage.cost), 0.0)))).where(usage.run == runs.c.id)
    query = (
        select(uses.name, uses.revision, runs.c.status, runs.c.verdict, token_count.label("tokens"), cost.label("cost"))
        .join_from(instruction_uses, runs)
        .where(uses.kind == "skill")
        .order_by(uses.name, runs.c.id)
    )
    if name:
        query = query.where(uses.name == name)
    return [
        SkillUse(row.name, row.revision, _compute_outcome(row.status, row.verdict), row.tokens or 0, row.cost)
        for row in connection.execute(query)
    ]


def _compute_outcome(status: str | None, verdict: str | None) -> bool | None:
    if status != "done":
        return False
    return verdict == "passed" if verdict else None
