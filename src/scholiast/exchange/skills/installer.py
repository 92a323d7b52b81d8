"""Installing third-party skills, proposing their updates, and reproducing a lock file."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from scholiast.core.errors import ItemFailure, ScholiastError
from scholiast.core.settings.schema import SkillSettings
from scholiast.documents.decoding import decode_text
from scholiast.exchange.repository import list_proposals_by_id, list_proposals_by_name
from scholiast.exchange.skills.signatures import SignaturePolicy, SkillManifest, describe_mismatch, hash_files
from scholiast.exchange.skills.upstream import (
    BUNDLED_SOURCE,
    UPSTREAM_DIGEST_KEY,
    Upstream,
    compute_files_digest,
    describe_stripped_files,
    open_upstream,
)
from scholiast.instructions.audit_log import AuditEntry
from scholiast.instructions.proposal_details import Evidence, ProposalDetails
from scholiast.instructions.proposals import Proposal, ProposalState, transition_proposal
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, Change, Content, load_revision
from scholiast.instructions.skills import MAX_SKILL_FILE_BYTES
from scholiast.instructions.snapshot import Instruction
from scholiast.learning.proposal_pipeline import ProposalPipeline
from scholiast.learning.proposal_views import ChangePreview, ProposalView, create_change_preview, create_proposal_view

_UPDATE_AUTHOR = "upstream"
_UNDECIDED_STATES: tuple[ProposalState, ...] = ("pending", "archived")
_ORIGIN_KEYS = ("source", "path", "ref", "signer")

type _UpstreamOpener = Callable[[str, str | None], Upstream]


@dataclass(frozen=True)
class InstallCandidate:
    name: str
    change: Change
    preview: ChangePreview
    notes: tuple[str, ...]  # its origin, its signer, and the steps that stripping scripts breaks


@dataclass
class InstallPlan:
    """The skills that can be installed. None is active until it is passed to `SkillInstaller.accept`."""

    skills: list[InstallCandidate] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    failed: list[ItemFailure] = field(default_factory=list)


@dataclass
class SkillUpdateReport:
    proposals: list[ProposalView] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    failed: list[ItemFailure] = field(default_factory=list)


class _LockEntry(BaseModel):
    files: dict[str, str] = {}  # hashes, by path
    source: str = ""
    path: str = "."
    ref: str | None = None
    commit: str | None = None
    keep_scripts: bool = False
    signer: str | None = None

    def create_signature_policy(self, signers_file: Path | None) -> SignaturePolicy:
        """A skill that was installed with a signature must still have one."""
        was_signed = bool(self.signer)
        return SignaturePolicy(signers_file, requires_signature=was_signed, allows_unverified=not was_signed)


class _LockFile(BaseModel):
    skills: dict[str, _LockEntry]


@dataclass(frozen=True)
class SkillInstaller:
    """Exposed as `Expert.installer`. In each method, `signers` overrides the setting `skills.allowed_signers`."""

    instructions: InstructionRepository
    pipeline: ProposalPipeline
    settings: SkillSettings

    def offer(
        self,
        source: str | Path,
        only: Sequence[str] = (),
        ref: str | None = None,
        keep_scripts: bool = False,
        signers: str | Path | None = None,
        unverified: bool = False,
    ) -> InstallPlan:
        """Return a plan to install the skills in `source`. An invalid skill does not affect the others.

        Args:
            source: A git URL, a directory or "bundled".
            only: The names of the skills to include. The default is all.
            ref: The branch, tag or commit to read.
            keep_scripts: Keep executable files.
            unverified: Accept skills that no allowed signer has signed.
        """
        plan = InstallPlan()
        signers_file = self._resolve_signers_file(signers)
        policy = SignaturePolicy(signers_file, requires_signature=bool(signers_file), allows_unverified=unverified)
        paths_by_name: dict[str, str] = {}
        with open_upstream(str(source), ref) as upstream:
            for directory in upstream.list_skill_directories():
                path = directory.relative_to(upstream.root).as_posix()
                try:
                    name, content = upstream.read_skill(path, policy, keep_scripts, ref)
                    if only and name not in only:
                        continue
                    if paths_by_name.setdefault(name, path) != path:
                        raise ScholiastError(f"The name {name} collides with that of {paths_by_name[name]}.")
                    self._add_to_plan(plan, name, content)
                except (ScholiastError, OSError) as error:
                    if not only or directory.name in only or path == ".":
                        plan.failed.append(ItemFailure(path, str(error)))
        failed_names = {Path(failure.source).name for failure in plan.failed}
        for name in sorted(set(only) - paths_by_name.keys() - failed_names):
            plan.failed.append(ItemFailure(name, f"{upstream.source} has no such skill."))
        return plan

    def offer_lock(self, lock: str | Path, signers: str | Path | None = None) -> InstallPlan:
        """Return a plan to install the skills in the file `lock`, at their recorded commits.

        A skill without a source is read from the `skills` directory next to the lock file.
        """
        lock_path = Path(lock).expanduser().resolve()
        signers_file = self._resolve_signers_file(signers)
        entries = _read_lock_file(lock_path)
        plan = InstallPlan()
        with _create_caching_opener() as open_source:
            for name, entry in entries.items():
                try:
                    current = self.instructions.get_instruction("skill", name)
                    if current and hash_files(current.content.files) == entry.files:
                        plan.unchanged.append(name)
                    else:
                        content = _read_locked_skill(name, entry, lock_path.parent, open_source, signers_file)
                        self._add_to_plan(plan, name, content)
                except (ScholiastError, OSError) as error:
                    plan.failed.append(ItemFailure(name, str(error)))
        return plan

    def accept(self, skills: Sequence[InstallCandidate]) -> list[AuditEntry]:
        """Activate `skills` as one decision of the owner, and return the audit log entries."""
        if not skills:
            return []
        return self.instructions.approval.apply_changes("install", [skill.change for skill in skills])

    def update(self, *names: str, signers: str | Path | None = None) -> SkillUpdateReport:
        """Propose the upstream changes to the skills in `names`, or to all. They are never auto-approved."""
        with self.instructions.open_snapshot() as snapshot:
            installed_skills = {
                skill.name: skill
                for skill in snapshot.list_instructions("skill")
                if UPSTREAM_DIGEST_KEY in skill.content.meta
            }
        signers_file = self._resolve_signers_file(signers)
        report = SkillUpdateReport()
        with _create_caching_opener() as open_source:
            for name in names or installed_skills:
                try:
                    if name not in installed_skills:
                        raise ScholiastError("No active, installed skill has this name.")
                    skill = installed_skills[name]
                    if content := _fetch_update(skill, open_source, signers_file):
                        proposal = self._propose_update(skill, content)
                        report.proposals.append(create_proposal_view(self.instructions, proposal))
                    else:
                        report.unchanged.append(name)
                except (ScholiastError, OSError) as error:
                    report.failed.append(ItemFailure(name, str(error)))
        return report

    def _propose_update(self, skill: Instruction, content: Content) -> Proposal:
        # Only an identical update is deduplicated. `enqueue_verified_proposal` would also merge a near duplicate, but
        # one changed word may be the fix for what was rejected.
        with self.instructions.database.read() as connection:
            states: tuple[ProposalState, ...] = (*_UNDECIDED_STATES, "rejected")
            earlier_updates = list_proposals_by_name(connection, skill.name, _UPDATE_AUTHOR, states)
            for earlier in earlier_updates:
                if earlier.base != skill.revision:
                    continue
                earlier_content = load_revision(connection, earlier.revision)
                if earlier_content and earlier_content.files == content.files:
                    return earlier
        notes = _create_notes(content, skill)
        details = ProposalDetails(
            evidence=tuple(Evidence(note, _UPDATE_AUTHOR, None, None, time.time()) for note in notes),
            is_supported_by_quote=False,  # prevents auto-approval
        )
        change = Change("skill", skill.name, skill.revision, content)
        proposal = self.pipeline.create_unverified_proposal(change, _UPDATE_AUTHOR, None, details)
        with self.instructions.database.write() as connection:
            earlier_ids = [earlier.id for earlier in earlier_updates]
            for superseded in list_proposals_by_id(connection, earlier_ids, _UNDECIDED_STATES):
                transition_proposal(connection, superseded, "merged", reason=f"The update {proposal.id} replaced it.")
            proposal = transition_proposal(connection, proposal, "pending")
        return self.pipeline.submit_for_review(proposal)

    def _add_to_plan(self, plan: InstallPlan, name: str, content: Content) -> None:
        current = self.instructions.get_instruction("skill", name)
        if current and current.content.files == content.files and _have_same_origin(current.content, content):
            plan.unchanged.append(name)
            return
        change = Change("skill", name, current.revision if current else None, content)
        preview = create_change_preview(self.instructions, change)
        plan.skills.append(InstallCandidate(name, change, preview, _create_notes(content, current)))

    def _resolve_signers_file(self, override: str | Path | None) -> Path | None:
        configured_path = override or self.settings.allowed_signers
        if not configured_path:
            return None
        path = Path(configured_path).expanduser().resolve()
        if not path.is_file():
            raise ScholiastError(
                f"There is no file of allowed signers at {path}. Correct --signers or skills.allowed_signers."
            )
        return path


@contextmanager
def _create_caching_opener() -> Iterator[_UpstreamOpener]:
    """Yield a function that fetches each source and ref only once, however many skills it contains."""
    with ExitStack() as stack:
        yield cache(lambda source, ref: stack.enter_context(open_upstream(source, ref)))


def _read_lock_file(path: Path) -> dict[str, _LockEntry]:
    with path.open("rb") as file:
        text = decode_text(file.read(MAX_SKILL_FILE_BYTES))
    try:
        return _LockFile.model_validate_json(text).skills
    except ValidationError:
        raise ScholiastError(f"{path} is not a skills.lock.") from None


def _read_locked_skill(
    name: str, entry: _LockEntry, lock_directory: Path, open_source: _UpstreamOpener, signers_file: Path | None
) -> Content:
    policy = entry.create_signature_policy(signers_file)
    if entry.source:
        upstream = open_source(entry.source, entry.commit)
        actual_name, content = upstream.read_skill(entry.path, policy, entry.keep_scripts, entry.ref)
    else:
        upstream = Upstream(str(lock_directory), lock_directory)
        actual_name, content = upstream.read_skill(f"skills/{name}", policy, keep_scripts=True, ref=None)
        content = replace(content, meta={})
    expected = SkillManifest(name=name, files=entry.files, evidence={})
    if mismatch := describe_mismatch(expected, actual_name, content.files):
        raise ScholiastError(f"The skill {name} is refused: {mismatch} does not match the lock.")
    return content


def _fetch_update(skill: Instruction, open_source: _UpstreamOpener, signers_file: Path | None) -> Content | None:
    """Return the upstream content of `skill`, or None if it equals the installed or the current files."""
    entry = _LockEntry(**skill.content.meta)
    policy = entry.create_signature_policy(signers_file)
    upstream = open_source(entry.source, entry.ref)
    upstream_name, content = upstream.read_skill(entry.path, policy, entry.keep_scripts, entry.ref)
    if upstream_name != skill.name:
        raise ScholiastError(f"It is now named {upstream_name} upstream. Install it again.")
    known_digests = (skill.content.meta[UPSTREAM_DIGEST_KEY], compute_files_digest(skill.content.files))
    return None if compute_files_digest(content.files) in known_digests else content


def _have_same_origin(first: Content, second: Content) -> bool:
    return all(first.meta.get(key) == second.meta.get(key) for key in _ORIGIN_KEYS)


def _create_notes(content: Content, current: Instruction | None) -> tuple[str, ...]:
    metadata = content.meta
    if not metadata:
        return ("From the directory next to the lock file.",)
    origin = metadata["source"]
    if metadata["commit"]:
        origin += f" at {metadata['commit'][:SHORT_HASH_LENGTH]}"
    notes = [f"From {origin}. Licence: {metadata['licence']}. Screening: {metadata['verdict']}."]
    if metadata["signer"]:
        usage = ", ".join(f"{count} {label}" for label, count in metadata["evidence"].items())
        notes.append(f"Signed by {metadata['signer']}, who reports: {usage}.")
    elif metadata["source"] != BUNDLED_SOURCE:
        notes.append("No allowed signer has signed it.")
    if current and current.content.meta.get("source") != metadata["source"]:
        notes.append(f"It replaces a skill of the same name from {current.content.meta.get('source', 'here')}.")
    elif current and current.content.meta.get(UPSTREAM_DIGEST_KEY) != compute_files_digest(current.content.files):
        notes.append("It undoes the changes that were made here since it was installed.")
    return (*notes, *describe_stripped_files(content))
