"""The experts of a home: listing, creating, changing, renaming, removing and restoring them."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from scholiast.core.errors import NotFoundError, ScholiastError
from scholiast.core.paths import Home, create_private_directory, resolve_expert_name, write_private_file
from scholiast.core.settings.files import (
    load_file_settings,
    load_settings,
    read_settings_file,
    render_updated_settings,
)
from scholiast.core.settings.schema import ModelSettings, Settings, apply_overrides
from scholiast.core.settings.validation import validate_overrides
from scholiast.instructions.audit_log import find_chain_errors, get_head_entry
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change
from scholiast.models.budget import FILED_TASK_PURPOSE, UsageSummary, list_usage_summaries
from scholiast.store.backends import connect_database, list_stored_experts, open_database
from scholiast.store.database import Database
from scholiast.store.expert_lock import ExpertInUseError, acquire_exclusive_lock, acquire_shared_lock
from scholiast.store.tainted_files import TaintedFiles

_SERVER_KEYS = ("base_url", "api_key")


@dataclass(frozen=True)
class ExpertProfile:
    name: str
    model: str
    tools: tuple[str, ...]
    consult: tuple[str, ...]
    persona: str


@dataclass(frozen=True)
class BackupRestoreReport:
    name: str
    head: str  # the hash of the audit log's last entry
    replaced: str | None  # the location of the data that the restore replaced
    warnings: list[str]


class ExpertRegistry:
    def __init__(self, home: Home) -> None:
        self._home = home

    def list_names(self) -> list[str]:
        return list_stored_experts(self._home)

    def get_profile(self, name: str) -> ExpertProfile:
        with (
            self._lock_existing(name) as name,
            self._open_instructions(name) as repository,
            repository.open_snapshot() as snapshot,
        ):
            settings = repository.settings
            persona = snapshot.get_persona().strip()
        return ExpertProfile(name, settings.model.name, settings.agent.tools, settings.agent.consult, persona)

    def create_expert(self, name: str, settings: Mapping[str, Any], persona: str | None = None) -> ExpertProfile:
        """Create the expert `name` with `persona` and with `settings`, whose keys have the form `table.key`."""
        with acquire_shared_lock(self._home, resolve_expert_name(name)):
            name = self._resolve_unused_name(name)
            self._write_configuration(name, settings, persona)
            open_database(self._home, name).close()
        return self.get_profile(name)

    def update_expert(self, name: str, settings: Mapping[str, Any], persona: str | None = None) -> ExpertProfile:
        """Change the `settings` of the expert `name`, such as `model.name`, and its `persona` unless that is None."""
        with self._lock_existing(name) as name:
            self._write_configuration(name, settings, persona)
        return self.get_profile(name)

    def update_home_settings(self, settings: Mapping[str, Any]) -> Path:
        """Change the home's `settings`, which are the defaults of every expert. Return the path of the file.

        If the provider or the base URL changes, each expert with its own API key or base URL keeps its model settings.
        """
        path = self._home.path / "config.toml"
        old_settings = load_file_settings([path])
        new_settings = apply_overrides(old_settings, validate_overrides(settings))
        if _identify_server(new_settings.model) != _identify_server(old_settings.model):
            for expert_path in self._home.path.glob("experts/*/config.toml"):
                self._pin_model_settings(expert_path)
        self._update_settings_file(path, settings)
        return path

    def rename_expert(self, old_name: str, new_name: str) -> None:
        """Rename the expert `old_name`. Raises `ExpertInUseError` if any process has it open."""
        old_name = self.resolve_existing_name(old_name)
        new_name = self._resolve_unused_name(new_name)
        with acquire_exclusive_lock(self._home, old_name), acquire_exclusive_lock(self._home, new_name):
            self.resolve_existing_name(old_name)  # either name can have changed while the locks were awaited
            self._resolve_unused_name(new_name)
            self._reject_sqlite_name_conflict(old_name, new_name)
            open_database(self._home, old_name).rename(new_name)
            self._home.get_expert_directory(old_name).rename(self._home.get_expert_directory(new_name))
            self._replace_consult_references(old_name, [new_name])

    def remove_expert(self, name: str) -> Path | None:
        """Delete the expert `name` with all its data. Return the directory that its backups were moved to, if any.

        Raises `ExpertInUseError` if any process has the expert open.
        """
        from scholiast.store.backup_files import preserve_backups

        name = self.resolve_existing_name(name)
        with acquire_exclusive_lock(self._home, name):
            self.resolve_existing_name(name)  # it can have been renamed while the lock was awaited
            self._reject_sqlite_name_conflict(name)
            backup_directory = preserve_backups(self._home, name)
            self._replace_consult_references(name, [])  # otherwise a later expert of that name could be consulted
            if self._home.database_url:  # an SQLite file is deleted with the directory, even if it is corrupt
                open_database(self._home, name).drop()
            shutil.rmtree(self._home.get_expert_directory(name))
        return backup_directory

    def restore_backup(
        self, path: str | os.PathLike[str], name: str | None = None, replace: bool = False
    ) -> BackupRestoreReport:
        """Create the expert `name` from the archive `path`. `name` defaults to the name in the archive.

        An existing expert is overwritten only if `replace` is true.
        """
        from scholiast.store.restore import install_staged_database, read_manifest, stage_backup

        archive_path = Path(path).expanduser().resolve()
        manifest = read_manifest(archive_path)
        name = resolve_expert_name(name or manifest.expert)
        expected_head = manifest.head

        def reject_existing_expert() -> None:
            if not replace and name in self.list_names():
                raise ScholiastError(f"There is already an expert {name}. Give --replace, or another name with -e.")

        def verify_audit_log(connection: Connection) -> None:
            if chain_error := next(find_chain_errors(connection), None):
                raise ScholiastError(f"{archive_path} is not restored. {chain_error}")
            if get_head_entry(connection)[1] != expected_head:
                raise ScholiastError(
                    f"{archive_path} is not restored. Its audit log does not end where its manifest says."
                )

        reject_existing_expert()
        with stage_backup(archive_path, manifest, self._home) as staged, self._lock_for_restore(name):
            with staged.read() as connection:
                verify_audit_log(connection)
            paused_jobs, expected_head = _pause_jobs(staged)
            reject_existing_expert()  # the expert can have been created during staging
            # These precede the database, so that the expert never exists without its restrictions.
            TaintedFiles(self._home.path).mark_paths(manifest.untrusted)
            warnings = self._restore_settings(name, manifest.config, staged.directory)
            replaced = install_staged_database(staged, self._home, name, verify_audit_log)
        if manifest.left_out:
            warnings.append(f"The backup does not contain: {', '.join(manifest.left_out)}.")
        if paused_jobs:
            warnings.append(
                f"These jobs are paused, since they may still run elsewhere: {', '.join(paused_jobs)}. "
                "To start one: scholiast jobs resume NAME"
            )
        try:
            with self._lock_existing(name), self._open_instructions(name) as repository:
                repository.working_copy.repair_files()
        except (ScholiastError, OSError) as error:
            warnings.append(f"The expert is restored, but its files are not yet written out. {error}")
        return BackupRestoreReport(name, expected_head, replaced, warnings)

    def list_usage(self, days: int, only: str | None = None) -> list[UsageSummary]:
        """Return the model usage of the last `days` days, for the expert `only` or else for all experts.

        A filed task's calls are recorded for its assignee and for its filer. The list for all experts has them once.
        """
        rows = []
        names = [self.resolve_existing_name(only)] if only else self.list_names()
        for name in names:
            with self._lock_existing(name), closing(open_database(self._home, name)) as database:
                rows += list_usage_summaries(database, name, days)
        return rows if only else [row for row in rows if row.purpose != FILED_TASK_PURPOSE]

    def resolve_existing_name(self, name: str) -> str:
        """Return `name` in its normal form, or raise `NotFoundError` if there is no such expert."""
        name = resolve_expert_name(name)
        if name not in self.list_names():
            raise NotFoundError(f"There is no expert {name}. `scholiast experts` lists them.")
        return name

    @contextmanager
    def _lock_existing(self, name: str) -> Iterator[str]:
        """Prevent the expert's removal, after which opening its database would recreate it. Yields its name."""
        with acquire_shared_lock(self._home, self.resolve_existing_name(name)):
            yield self.resolve_existing_name(name)

    @contextmanager
    def _lock_for_restore(self, name: str) -> Iterator[None]:
        """An intact database is overwritten in one transaction, which is safe while it is open.

        A damaged one is replaced with a new one, and an open expert would continue to write to the old one.
        """
        with ExitStack() as locks:
            try:
                locks.enter_context(acquire_exclusive_lock(self._home, name, timeout=0))
            except ExpertInUseError:
                shared_lock = locks.enter_context(ExitStack())
                shared_lock.enter_context(acquire_shared_lock(self._home, name))
                if name not in self.list_names() or self._is_damaged(name):
                    shared_lock.close()
                    locks.enter_context(acquire_exclusive_lock(self._home, name))
            yield

    def _is_damaged(self, name: str) -> bool:
        with closing(connect_database(self._home, name)) as database:
            return bool(database.check_integrity())

    def _restore_settings(self, name: str, text: str, staging_directory: Path) -> list[str]:
        """Write the backup's settings `text`, and return warnings. Existing settings stay, as they contain the keys."""
        import tomlkit

        path = self._home.get_expert_directory(name) / "config.toml"
        content = text.encode(errors="replace")
        if not text or (path.exists() and path.read_bytes() == content):
            return []
        staged_path = staging_directory / path.name
        write_private_file(staged_path, content)
        inactive_path = create_private_directory(path.parent) / "config.restored.toml"
        if path.exists() or not _is_valid_settings_file(staged_path):
            write_private_file(inactive_path, content)
            return [f"The backup's settings are not active. They are in {inactive_path}."]
        _, tables = read_settings_file(staged_path)
        unsafe_names = _list_unsafe_tables(tables)
        safe_tables = {table_name: table for table_name, table in tables.items() if table_name not in unsafe_names}
        write_private_file(path, tomlkit.dumps(safe_tables).encode())
        if unsafe_names:
            write_private_file(inactive_path, content)
        return [
            f"The backup's [{table_name}] settings are not active. Read them in {inactive_path}."
            for table_name in unsafe_names
        ]

    def _reject_sqlite_name_conflict(self, *names: str) -> None:
        """A PostgreSQL expert shares its directory with any SQLite expert of the same name."""
        if not self._home.database_url:
            return
        sqlite_names = list_stored_experts(replace(self._home, database_url=""))
        for name in names:
            if name in sqlite_names:
                raise ScholiastError(
                    f"This machine also has a SQLite expert {name}, in the same directory. "
                    "First rename or remove that one, with SCHOLIAST_DATABASE_URL unset."
                )

    def _resolve_unused_name(self, name: str) -> str:
        name = resolve_expert_name(name)
        if name in self.list_names():
            raise ScholiastError(f"There is already an expert {name}. Choose another name.")
        return name

    def _write_configuration(self, name: str, settings: Mapping[str, Any], persona: str | None) -> None:
        for consulted_name in settings.get("agent.consult", ()):
            self.resolve_existing_name(consulted_name)
        directory = self._home.get_expert_directory(name)
        if settings:
            self._update_settings_file(directory / "config.toml", settings)
        if settings.get("model.api_key"):
            self._pin_model_settings(directory / "config.toml")
        create_private_directory(directory)
        if persona is not None:
            with self._open_instructions(name) as repository:
                repository.approval.apply_changes("edit", [repository.create_persona_change(persona)])

    def _pin_model_settings(self, path: Path) -> None:
        """If the expert's settings file `path` has an API key or a base URL, add the `[model]` keys that it inherits.

        Otherwise a change of the home's server would pair one server's key with the address of another.
        """
        model = load_file_settings([self._home.path / "config.toml", path]).model
        own_values = read_settings_file(path)[1].get("model", {})
        if not model.name or not any(map(own_values.get, _SERVER_KEYS)):
            return
        default_values = asdict(ModelSettings())
        inherited_settings = {
            f"model.{key}": value
            for key, value in asdict(model).items()
            if key not in own_values and (key in _SERVER_KEYS or value != default_values[key])
        }
        if inherited_settings:
            self._update_settings_file(path, inherited_settings)

    @contextmanager
    def _open_instructions(self, name: str) -> Iterator[InstructionRepository]:
        directory = self._home.get_expert_directory(name)
        with closing(open_database(self._home, name)) as database:
            yield InstructionRepository(database, self._home.load_expert_settings(name), directory)

    def _replace_consult_references(self, old_name: str, new_names: list[str]) -> None:
        for name in self.list_names():
            consulted_names = [entry.lower() for entry in self._home.load_expert_settings(name).agent.consult]
            if old_name in consulted_names:
                remaining_names = [entry for entry in consulted_names if entry != old_name]
                path = self._home.get_expert_directory(name) / "config.toml"
                self._update_settings_file(path, {"agent.consult": remaining_names + new_names})

    def _update_settings_file(self, path: Path, settings: Mapping[str, Any]) -> None:
        text = render_updated_settings(path, settings)
        create_private_directory(path.parent)
        write_private_file(path, text.encode())


def _identify_server(settings: ModelSettings) -> tuple[str, str]:
    return settings.name.partition(":")[0], settings.base_url


def _is_valid_settings_file(path: Path) -> bool:
    try:
        load_settings([path], {})
    except ScholiastError:
        return False
    return True


def _list_unsafe_tables(tables: Mapping[str, Any]) -> list[str]:
    """An archive can come from anyone, and these would run its commands, open the sandbox or leak the owner's keys."""
    names = [name for name in ("grants", "mcp", "gateway") if name in tables]
    return names + [name for name in ("model", "search") if "base_url" in tables.get(name, ())]


def _pause_jobs(database: Database) -> tuple[list[str], str]:
    """Pause the active jobs. Returns their names and the audit log's new head."""
    repository = InstructionRepository(database, Settings(), database.directory)
    with repository.open_snapshot() as snapshot:
        active_jobs = [job for job in snapshot.list_instructions("job") if not job.content.meta.get("paused")]
    changes = [
        Change("job", job.name, job.revision, replace(job.content, meta={**job.content.meta, "paused": True}))
        for job in active_jobs
    ]
    if changes:
        repository.approval.apply_changes("pause", changes)
    with database.read() as connection:
        return [job.name for job in active_jobs], get_head_entry(connection)[1]
