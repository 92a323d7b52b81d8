"""The owner's operations on skills, and usage statistics for each revision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection, func, select

from scholiast.core.errors import ItemFailure, MisuseError, NotFoundError, ScholiastError
from scholiast.instructions.audit_log import AuditEntry, get_instruction_history
from scholiast.instructions.diff import format_diff
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, Change, Content, load_revision
from scholiast.instructions.skills import SKILL_FILE, find_skill_directories, parse_skill_header, read_skill_directory
from scholiast.learning.instruction_usage import SkillUse, list_skill_uses
from scholiast.learning.proposal_views import ChangePreview, create_change_preview
from scholiast.learning.screening import count_words
from scholiast.learning.staleness import NO_REVISION, check_revision
from scholiast.store.schema.instructions import instructions


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    revision: str
    enabled: bool


@dataclass(frozen=True)
class SkillDetail(Skill):
    words: int  # the word count
    fields: dict[str, object]  # all of the front matter
    files: dict[str, str]
    edited: tuple[str, ...]  # the paths in the working copy that differ from the approved revision


@dataclass(frozen=True)
class SkillStatistics:
    """The runs that loaded one revision of a skill."""

    name: str
    revision: str
    uses: int
    checked: int  # the number of runs with a known outcome
    passed: int
    pass_rate: float | None
    tokens: int
    cost: float | None


@dataclass(frozen=True)
class SkillChangeSet:
    """Changes to skills that are prepared but not yet applied."""

    changes: tuple[Change, ...]
    previews: tuple[ChangePreview, ...]
    failed: tuple[ItemFailure, ...]


class SkillService:
    """The operations of `scholiast skills`. A revision can be shortened to a prefix."""

    def __init__(self, repository: InstructionRepository) -> None:
        self._repository = repository

    def list(self) -> Sequence[Skill]:
        """Return all skills by name, including the disabled ones."""
        columns = instructions.c
        latest_ids = select(func.max(columns.id)).where(columns.kind == "skill").group_by(columns.name)
        with self._repository.database.read() as connection:
            rows = connection.execute(select(instructions).where(columns.id.in_(latest_ids)).order_by(columns.name))
            return [Skill(row.name, row.text, row.revision[:SHORT_HASH_LENGTH], row.until is None) for row in rows]

    def show(self, name: str, revision: str | None = None) -> SkillDetail:
        """Return `revision` of the skill `name`, by default the latest."""
        history = self._load_history(name)
        last_entry = history[-1]
        revision_hash, content = self._find_revision(history, revision)
        header = parse_skill_header(content.files, last_entry.name)
        return SkillDetail(
            name=last_entry.name,
            description=header.description,
            revision=revision_hash[:SHORT_HASH_LENGTH],
            enabled=last_entry.revision == revision_hash,
            words=count_words(content.text),
            fields=header.fields,
            files=content.files,
            edited=tuple(self._repository.working_copy.list_edited_paths(("skill", last_entry.name))),
        )

    def prepare_add(self, path: str | Path, revisions: Sequence[str] | None = None) -> SkillChangeSet:
        """Read `path`: a skill's file, a skill's directory, or a directory of skills. Nothing is changed yet.

        A caller that will not show the previews passes `revisions`: those that it saw of the skills that it replaces.
        """
        root = Path(path).expanduser().resolve()
        if not root.exists():
            raise ScholiastError(f"There is no {root}.")
        is_single_file = root.is_file() and root.name.lower() != SKILL_FILE.lower()
        search_root = root.parent if root.is_file() else root
        skill_paths = [root] if is_single_file else find_skill_directories(search_root)
        if not skill_paths:
            raise ScholiastError(f"There is no {SKILL_FILE} in {root}.")
        changes = []
        failures = []
        paths_by_name: dict[str, Path] = {}
        for skill_path in skill_paths:
            try:
                files = read_skill_directory(skill_path)
                name = parse_skill_header(files, skill_path.stem if is_single_file else skill_path.name).name
                if paths_by_name.setdefault(name, skill_path) != skill_path:
                    raise ScholiastError(f"The name {name} collides with that of {paths_by_name[name]}.")
                if change := self._create_change(name, files):
                    if change.base and revisions is not None:
                        self.check_revision(name, revisions)
                    changes.append(change)
            except (ScholiastError, OSError) as error:
                failures.append(ItemFailure(str(skill_path), str(error)))
        return self._create_change_set(changes, failures)

    def prepare_working_copy_import(self, name: str) -> SkillChangeSet:
        """Prepare the import of the edits to the skill `name` in the working copy."""
        name = name.lower()
        with self._repository.working_copy.synchronize():
            files = self._read_working_copy(name)
        active_skill = self._repository.get_instruction("skill", name)
        return self.prepare_edit(name, files, active_skill.revision if active_skill else NO_REVISION)

    def prepare_edit(self, name: str, files: dict[str, str], base: str = "") -> SkillChangeSet:
        """Prepare a change of the skill `name` to `files`. `base` is the revision that the edit started from."""
        declared_name = parse_skill_header(files, name).name
        if declared_name != name:
            raise MisuseError(f"The front matter names {declared_name}, not {name}. To rename a skill, add it anew.")
        change = self._create_change(name, files, is_edit=True)
        self.check_revision(name, [base])
        return self._create_change_set([change] if change else [])

    def apply_changes(self, change_set: SkillChangeSet, action: str = "add") -> Sequence[AuditEntry]:
        """Apply `change_set` as one decision, which is logged as `action`."""
        return self._repository.approval.apply_changes(action, change_set.changes)

    def add(self, path: str | Path, revisions: Sequence[str] = ()) -> SkillChangeSet:
        """Add the skills at `path` without a preview. `revisions` is as for `prepare_add`."""
        change_set = self.prepare_add(path, revisions)
        self.apply_changes(change_set)
        return change_set

    def disable(self, name: str, revision: str = "") -> bool:
        """Disable the skill `name`, and return whether it was enabled. `revision` is the one that the caller saw."""
        last_entry = self._load_history(name)[-1]

        def check_skill(connection: Connection) -> None:
            if revision:  # disabling overwrites no text, so it needs no revision
                check_revision(connection, "skill", last_entry.name, [revision])

        change = Change("skill", last_entry.name, last_entry.revision, None)
        return bool(self._repository.approval.apply_changes("disable", [change], precondition=check_skill))

    def restore(self, name: str, revision: str | None = None, base: str = "") -> None:
        """Activate `revision` of the skill `name`, by default the latest. An edit on disk is moved to `edited/`.

        `base` is the current revision as the caller saw it, or "none" if the skill was disabled.
        """
        history = self._load_history(name)
        last_entry = history[-1]
        restored_revision, content = self._find_revision(history, revision)

        def check_skill(connection: Connection) -> None:
            if base or last_entry.revision not in (None, restored_revision):
                check_revision(connection, "skill", last_entry.name, [base])

        change = Change("skill", last_entry.name, last_entry.revision, content)
        self._repository.approval.apply_changes("restore", [change], precondition=check_skill)
        self._repository.working_copy.reset_files("skill", last_entry.name)

    def diff(self, name: str, old: str | None = None, new: str | None = None) -> str:
        """Return the diff of the skill `name` from the revision `old` to the revision `new`, by default the latest.

        Without `old`, return the edit in the working copy if there is one, or else the last change.
        """
        history = self._load_history(name)
        last_entry = history[-1]
        _, new_content = self._find_revision(history, new)
        if old:
            _, old_content = self._find_revision(history, old)
            return format_diff(old_content, new_content)
        if last_entry.revision and self._repository.working_copy.list_edited_paths(("skill", last_entry.name)):
            return format_diff(new_content, replace(new_content, files=self._read_working_copy(last_entry.name)))
        with self._repository.database.read() as connection:
            before = load_revision(connection, last_entry.base)
            return format_diff(before, load_revision(connection, last_entry.revision))

    def stats(self, name: str | None = None) -> Sequence[SkillStatistics]:
        """Return the statistics of each used revision of the skill `name`, or of all skills.

        A run that failed or was stopped counts as checked and not passed. Its whole cost counts for each of its skills.
        """
        stored_name = self._load_history(name)[-1].name if name else None
        uses_by_revision: dict[tuple[str, str], list[SkillUse]] = {}
        with self._repository.database.read() as connection:
            for use in list_skill_uses(connection, stored_name):
                uses_by_revision.setdefault((use.name, use.revision), []).append(use)
        return [_compute_statistics(uses) for uses in uses_by_revision.values()]

    def check_revision(self, name: str, revisions: Sequence[str]) -> None:
        """Raise `ConflictError` if the caller's `revisions` of the skill `name` are stale.

        Call it after reading the base of a change: the approval service refuses the change if that base moves again.
        """
        with self._repository.database.read() as connection:
            check_revision(connection, "skill", name, revisions)

    def _create_change(self, name: str, files: dict[str, str], is_edit: bool = False) -> Change | None:
        """Return None if `files` are those of the active revision."""
        active_skill = self._repository.get_instruction("skill", name)
        if active_skill is None:
            return Change("skill", name, None, Content(files))
        if active_skill.content.files == files:
            return None
        metadata = active_skill.content.meta if is_edit else {}  # an edited skill keeps the record of its source
        return Change("skill", name, active_skill.revision, Content(files, metadata))

    def _create_change_set(self, changes: Sequence[Change], failures: Sequence[ItemFailure] = ()) -> SkillChangeSet:
        previews = tuple(create_change_preview(self._repository, change) for change in changes)
        return SkillChangeSet(tuple(changes), previews, tuple(failures))

    def _read_working_copy(self, name: str) -> dict[str, str]:
        return read_skill_directory(self._repository.working_copy.directory / "skills" / name)

    def _load_history(self, name: str) -> Sequence[AuditEntry]:
        with self._repository.database.read() as connection:
            history = get_instruction_history(connection, "skill", name.lower().encode(errors="replace").decode())
        if not history:
            raise NotFoundError(f"There is no skill {name}. `scholiast skills` lists them.")
        return history

    def _find_revision(self, history: Sequence[AuditEntry], prefix: str | None) -> tuple[str, Content]:
        """Return the hash and content of the latest revision in `history` that starts with `prefix`."""
        with self._repository.database.read() as connection:
            for entry in reversed(history):
                if not entry.revision or not entry.revision.startswith(prefix or ""):
                    continue
                if content := load_revision(connection, entry.revision):
                    return entry.revision, content
        name = history[0].name
        if prefix:
            raise NotFoundError(f"The skill has no revision {prefix}. `scholiast skills history {name}` lists them.")
        raise NotFoundError(f"The skill {name} was purged.")


def _compute_statistics(uses: Sequence[SkillUse]) -> SkillStatistics:
    outcomes = [use.passed for use in uses if use.passed is not None]
    known_costs = [use.cost for use in uses if use.cost is not None]
    pass_count = outcomes.count(True)
    return SkillStatistics(
        name=uses[0].name,
        revision=uses[0].revision[:SHORT_HASH_LENGTH],
        uses=len(uses),
        checked=len(outcomes),
        passed=pass_count,
        pass_rate=pass_count / len(outcomes) if outcomes else None,
        tokens=sum(use.token_count for use in uses),
        cost=sum(known_costs) if len(known_costs) == len(uses) else None,
    )
