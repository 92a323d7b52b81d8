"""Each table has one package that writes it. Purging, backups and restores cover every table, and are exempt."""

import ast
from pathlib import Path

import scholiast

PACKAGE_DIRECTORY = Path(scholiast.__file__).parent
OWNERS_BY_SCHEMA_MODULE = {
    "answer_threads": "knowledge",
    "build": "build",
    "concepts": "knowledge",
    "conversations": "conversations",
    "curriculum": "curriculum",
    "disputes": "knowledge",
    "instructions": "instructions",
    "jobs": "jobs",
    "learning": "learning",
    "search": "search",
    "source_history": "knowledge",
    "sources": "knowledge",
    "team": "instructions",
    "usage": "models",
    "verification": "knowledge",
}


def list_written_schema_modules(path):
    """Return the schema module of each table that the file at `path` passes to insert, update or delete."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    schema_modules_by_table = {
        alias.asname or alias.name: node.module.rpartition(".")[2]
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("scholiast.store.schema.")
        for alias in node.names
    }
    written_tables = [
        getattr(node.args[0], "id", None)
        for node in nodes
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("insert", "update", "delete")
    ]
    return {schema_modules_by_table[table] for table in written_tables if table in schema_modules_by_table}


def test_only_the_owning_package_writes_a_table():
    writers = {
        (schema_module, path.relative_to(PACKAGE_DIRECTORY).parts[0])
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        if not path.is_relative_to(PACKAGE_DIRECTORY / "store")
        and not path.is_relative_to(PACKAGE_DIRECTORY / "admin/purge")
        for schema_module in list_written_schema_modules(path)
    }
    assert writers == set(OWNERS_BY_SCHEMA_MODULE.items())
