"""Rename tables and columns to standard terms. No row of the audit log changes, so its hash chain is intact."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

RENAMED_TABLES = {
    "asked": "asked_questions",
    "claims_read": "claim_extraction_state",
    "compared": "dispute_scan_state",
    "deep_reads": "llm_extractions",
    "ledger": "audit_log",
    "merges": "concept_merges",
    "names": "source_names",
    "orders": "instructions",
    "qualities": "source_ratings",
    "removals": "index_deletions",
    "rulings": "resolutions",
    "sealed": "held_out_items",
    "sittings": "exam_results",
    "slots": "job_runs",
    "spend": "model_usage",
    "texts": "source_texts",
    "trust": "trust_rules",
    "uses": "instruction_uses",
}
_RENAMED_COLUMNS = [
    ("claim_extraction_state", "edition", "algorithm_version"),
    ("dispute_scan_state", "edition", "algorithm_version"),
    ("dispute_scan_state", "tick", "passage"),
    ("proposals", "nature", "change_type"),
    ("proposals", "routine", "auto_approvable"),
    ("proposals", "stakes", "priority"),
    ("runs", "trial", "check_results"),
]


def upgrade() -> None:
    inherited_rules = sa.table("inherited_rules", sa.column("rule_table"))
    for old_name, new_name in RENAMED_TABLES.items():
        op.rename_table(old_name, new_name)
        _rename_indexes_and_constraints(old_name, new_name)
        op.execute(inherited_rules.update().where(inherited_rules.c.rule_table == old_name).values(rule_table=new_name))
    for table_name, old_name, new_name in _RENAMED_COLUMNS:
        op.alter_column(table_name, old_name, new_column_name=new_name)


def _rename_indexes_and_constraints(old_name: str, new_name: str) -> None:
    """Their names contain the table's name, and later migrations find them by that convention."""
    inspector = sa.inspect(op.get_bind())
    indexes = [index for index in inspector.get_indexes(new_name) if not index.get("duplicates_constraint")]
    unique_constraints = inspector.get_unique_constraints(new_name)
    if op.get_context().dialect.name == "postgresql":
        primary_key = inspector.get_pk_constraint(new_name)
        for constraint in (primary_key, *unique_constraints, *inspector.get_foreign_keys(new_name)):
            name = str(constraint["name"])
            op.execute(f'ALTER TABLE {new_name} RENAME CONSTRAINT "{name}" TO "{name.replace(old_name, new_name, 1)}"')
    elif unique_constraints:  # SQLite can rename a constraint only by copying its table
        with op.batch_alter_table(new_name) as batch:
            for unique_constraint in unique_constraints:
                name = str(unique_constraint["name"])
                batch.drop_constraint(name, type_="unique")
                batch.create_unique_constraint(name.replace(old_name, new_name, 1), unique_constraint["column_names"])
    for index in indexes:
        name = str(index["name"])
        op.drop_index(name)
        op.create_index(name.replace(old_name, new_name, 1), new_name, list(map(str, index["column_names"])))
