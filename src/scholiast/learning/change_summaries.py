"""One-line summaries of changes. They are generated from the diff and not by a model, so they cannot mislead."""

from collections.abc import Callable, Sequence

from sqlalchemy import Column, Connection, select

from scholiast.conversations.repository import create_title
from scholiast.core.formatting import collapse_whitespace, format_count
from scholiast.instructions.audit_log import AuditEntry
from scholiast.instructions.diff import list_changed_lines
from scholiast.instructions.proposals import Proposal
from scholiast.instructions.revisions import Content, InstructionKind, load_revision, parse_revision
from scholiast.instructions.skills import parse_skill_header
from scholiast.store.database import split_into_batches
from scholiast.store.schema.common import id_sequence
from scholiast.store.schema.instructions import revisions

type _Summarizer = Callable[[InstructionKind, str, Content | None, Content | None], str]


class SummaryCache:
    """Summaries of audit entries and proposals by sequence number. Their changes are immutable."""

    def __init__(self, summarize: _Summarizer | None = None) -> None:
        """The default of `summarize` is `summarize_change`."""
        self._summarize = summarize or summarize_change
        self._summaries: dict[int, str] = {}
        self._store_id: str | None = None

    def get_summaries(self, connection: Connection, key_column: Column[int], keys: Sequence[int]) -> list[str]:
        """Return the summary of the row for each of `keys` in `key_column`, which is of `audit_log` or `proposals`."""
        store_id = connection.scalar(select(id_sequence.c.store))
        if store_id != self._store_id:  # a purge or a restore invalidates the cache
            self._store_id = store_id
            self._summaries = {}
        summaries = self._summaries
        columns = key_column.table.c
        old = revisions.alias()
        new = revisions.alias()
        query = (
            select(key_column, *columns["kind", "name", "base", "revision"])
            .add_columns(old.c.salt, old.c.body, new.c.salt, new.c.body)
            .outerjoin(old, old.c.hash == columns.base)
            .outerjoin(new, new.c.hash == columns.revision)
        )
        for batch in split_into_batches([key for key in keys if key not in summaries]):
            for row in connection.execute(query.where(key_column.in_(batch))):
                key, kind, name, base, revision, old_salt, old_body, new_salt, new_body = row
                before = parse_revision(base, old_salt, old_body) if old_body else None
                after = parse_revision(revision, new_salt, new_body) if new_body else None
                summaries[key] = self._summarize(kind, name, before, after)
        return [summaries[key] for key in keys]


def summarize_record(connection: Connection, record: AuditEntry | Proposal) -> str:
    """Return the summary of the change in `record`."""
    before = load_revision(connection, record.base)
    after = load_revision(connection, record.revision)
    return summarize_change(record.kind, record.name, before, after)


def summarize_change(kind: InstructionKind, name: str, before: Content | None, after: Content | None) -> str:
    """Return the summary of a change from `before` to `after` in the instruction of `kind` and `name`."""
    subject = "the persona" if kind == "persona" else f"the {kind} {name}"
    if after is None:
        if before is None:
            return f"The {kind} {name}, which was purged"
        return f"Forget {_quote_text(before)}" if kind == "memory" else f"Remove {subject}"
    if kind == "memory":
        return f"Replace {_quote_text(before)} by {_quote_text(after)}" if before else f"Remember {_quote_text(after)}"
    if before:
        return f"Change {subject}: {_summarize_diff(before, after)}"
    if kind == "job":
        schedule = f"{after.meta['schedule']} {after.meta.get('zone', '')}".strip()
        targets = ", ".join(after.meta.get("deliver", ()))
        delivery = f"results go to {targets}" if targets else "nothing will be sent"
        return f"Add {subject}, to run unattended ({schedule}; {delivery}): {create_title(after.text)}"
    if kind == "skill":
        return f"Add {subject}: {create_title(parse_skill_header(after.files, name).description)}"
    return f"Add {subject}"


def format_search_text(kind: InstructionKind, name: str, before: Content | None, after: Content | None) -> str:
    """Return the summary of a change, followed by every line that it adds or drops."""
    summary = summarize_change(kind, name, before, after)
    if kind == "memory":  # its summary contains its whole text
        return summary
    return "\n".join([summary, *list_changed_lines(before, after, "-"), *list_changed_lines(before, after, "+")])


def _quote_text(content: Content) -> str:
    return f'"{collapse_whitespace(content.text)}"'


def _summarize_diff(before: Content, after: Content) -> str:
    clauses = []
    for verb, prefix in (("drops", "-"), ("adds", "+")):
        lines = list_changed_lines(before, after, prefix)
        if not lines:
            continue
        clause = f'{verb} "{create_title(lines[0])}"'
        if len(lines) > 1:
            clause += f" and {format_count(len(lines) - 1, 'more line')}"
        clauses.append(clause)
    return "; ".join(clauses) or "spacing only"
