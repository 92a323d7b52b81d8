"""Writes trust rules and quality ratings, and the signatures of the content that they cover."""

import os
from collections.abc import Callable, Iterable, Mapping

from sqlalchemy import Connection, Table, delete, insert, select, update

from scholiast.store.database import split_into_batches
from scholiast.store.locations import find_narrowest_rule, is_within_scope
from scholiast.store.schema.source_history import inherited_rules, source_signatures
from scholiast.store.schema.sources import source_texts, sources, trust_rules
from scholiast.store.schema.verification import source_ratings
from scholiast.text.signatures import FileContent, read_content


def set_rule(connection: Connection, table: Table, scope: str, **values: object) -> None:
    """Store the owner's rule for `scope` in `table`.

    Inherited rules within `scope` are updated to `values` too, because they would otherwise override it.
    """
    _replace_rule(connection, table, scope, values)
    inherited_scopes = connection.scalars(
        select(inherited_rules.c.scope).where(inherited_rules.c.rule_table == table.name)
    )
    nested_scopes = [inherited_scope for inherited_scope in inherited_scopes if is_within_scope(inherited_scope, scope)]
    for scopes in split_into_batches(nested_scopes):
        connection.execute(update(table).where(table.c.scope.in_(scopes)).values(**values))


def set_inherited_rule(connection: Connection, table: Table, scope: str, **values: object) -> None:
    """Store a rule with `values` for `scope` in `table`, and record that it is inherited, not set by the owner."""
    _replace_rule(connection, table, scope, values)
    connection.execute(insert(inherited_rules).values(rule_table=table.name, scope=scope))


def copy_rules(connection: Connection, new_paths: Mapping[str, str], new_directories: Mapping[str, str]) -> None:
    """Give moved files and directories their previous rules. `new_paths` and `new_directories` are by old path.

    A rule that is already at a new path takes precedence.
    """
    for table, column_name in ((trust_rules, "trusted"), (source_ratings, "level")):
        rules = {row.scope: row._mapping[column_name] for row in connection.execute(select(table))}
        inherited_query = select(inherited_rules.c.scope).where(inherited_rules.c.rule_table == table.name)
        inherited_scopes = set(connection.scalars(inherited_query))
        for scope, value in list(rules.items()):
            new_scope = new_paths.get(scope) or _map_to_new_directory(scope, new_directories)
            if new_scope and new_scope not in rules:
                if scope in inherited_scopes:
                    set_inherited_rule(connection, table, new_scope, **{column_name: value})
                else:
                    _replace_rule(connection, table, new_scope, {column_name: value})
                rules[new_scope] = value
        # A file can leave the scope of a rule on a directory that did not move.
        for old_path, new_path in new_paths.items():
            value = find_narrowest_rule(rules, old_path)
            if value not in (None, True) and find_narrowest_rule(rules, new_path) is None:
                set_inherited_rule(connection, table, new_path, **{column_name: value})


def record_source_signatures(connection: Connection, is_covered: Callable[[str], bool]) -> None:
    """Record the current version of each source for whose origin `is_covered` is true, unless it is recorded."""
    signature_query = select(source_signatures.c.origin).where(
        source_signatures.c.origin == sources.c.origin, source_signatures.c.checksum == sources.c.checksum
    )
    unrecorded_rows = connection.execute(
        select(*sources.c["id", "origin", "checksum"]).where(~signature_query.exists())
    )
    source_ids = {(row.origin, row.checksum): row.id for row in unrecorded_rows if is_covered(row.origin)}
    for (origin, checksum), source_id in source_ids.items():
        text = connection.execute(select(source_texts.c.text).where(source_texts.c.source == source_id)).scalar_one()
        # The agent's file tools see the file's bytes, which differ from the text for formats such as HTML.
        file_content = read_content(origin) if os.path.isabs(origin) else None
        _insert_signatures(connection, origin, checksum, [FileContent.from_text(text), file_content])


def record_file_signatures(connection: Connection, paths: Iterable[str]) -> None:
    """Record the signatures of the files at `paths`, whether or not they were ingested."""
    for path in filter(str.isprintable, paths):
        _insert_signatures(connection, path, "", [read_content(path)])


def _map_to_new_directory(path: str, new_directories: Mapping[str, str]) -> str | None:
    for old_directory, new_directory in new_directories.items():
        if is_within_scope(path, old_directory):
            return new_directory + path.removeprefix(old_directory)
    return None


def _insert_signatures(connection: Connection, origin: str, checksum: str, contents: list[FileContent | None]) -> None:
    query = select(source_signatures.c.digest).where(
        source_signatures.c.origin == origin, source_signatures.c.checksum == checksum
    )
    digests = set(connection.scalars(query))
    for content in contents:
        if content and content.digest not in digests:
            digests.add(content.digest)
            row = {"origin": origin, "checksum": checksum, "digest": content.digest}
            connection.execute(insert(source_signatures).values(**row, sample=content.compute_sample()))


def _replace_rule(connection: Connection, table: Table, scope: str, values: dict[str, object]) -> None:
    connection.execute(
        delete(inherited_rules).where(inherited_rules.c.rule_table == table.name, inherited_rules.c.scope == scope)
    )
    connection.execute(delete(table).where(table.c.scope == scope))
    connection.execute(insert(table).values(scope=scope, **values))
