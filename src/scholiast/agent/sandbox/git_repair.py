"""Restores the refs that a command removed, so that every earlier commit stays reachable."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from scholiast.core.errors import ScholiastError
from scholiast.core.git import GitExecutionError, run_git

PRESERVED_REF_PREFIX = "refs/scholiast/preserved"
_STASH_REF = "refs/stash"
_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class GitRepair:
    message: str
    is_reverted: bool  # part of the command's effect was undone


def run_isolated_git(
    git_directory: str | Path,
    *arguments: str,
    object_directory: Path | None = None,
    timeout_seconds: float = _TIMEOUT_SECONDS,
) -> CompletedProcess[str]:
    """Run git on `git_directory` with fetching and history substitution disabled.

    If git is not installed or `timeout_seconds` elapse, the result has exit code 1 and the partial output.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {
        "GIT_DIR": str(git_directory),
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_GRAFT_FILE": os.devnull,
        "GIT_ALLOW_PROTOCOL": "none",
    }
    if object_directory:
        environment["GIT_OBJECT_DIRECTORY"] = str(object_directory)
    try:
        process = run_git(
            "/", *arguments, config=["core.quotePath=false"], environment=environment, timeout_seconds=timeout_seconds
        )
    except GitExecutionError as error:
        return CompletedProcess(arguments, 1, os.fsdecode(error.stdout), str(error))
    return CompletedProcess(arguments, process.returncode, os.fsdecode(process.stdout), os.fsdecode(process.stderr))


def has_valid_refs(git_directory: Path, object_directory: Path) -> bool:
    """Return whether git accepts `git_directory`, and each of its refs names an object in `object_directory`."""
    process = run_isolated_git(
        git_directory, "for-each-ref", "--format=%(objecttype)", object_directory=object_directory
    )
    return process.returncode == 0 and not process.stderr


def read_refs(git_directory: Path, object_directory: Path) -> dict[str, str]:
    """Return the object id of each direct ref, HEAD and stash entry in `git_directory`."""

    def read_output(*arguments: str) -> str:
        return run_isolated_git(git_directory, *arguments, object_directory=object_directory).stdout

    refs = {}
    for line in read_output("for-each-ref", "--format=%(refname) %(objectname) %(symref)").split("\n")[:-1]:
        name, object_id, symbolic_target = line.split(" ")
        if not symbolic_target:
            refs[name] = object_id
    if head := read_output("rev-parse", "--verify", "-q", "HEAD").strip():
        refs["HEAD"] = head
    if refs.pop(_STASH_REF, None):
        for object_id in read_output("rev-list", "--walk-reflogs", _STASH_REF).split():
            refs[f"stash/{object_id}"] = object_id
    return refs


def restore_refs(git_directory: Path, before: dict[str, str], after: dict[str, str]) -> list[GitRepair]:
    """Recreate the tags and unmerged branches of `before` that `after` lacks. Other lost tips get a new ref."""
    repairs = []
    current_branch = run_isolated_git(git_directory, "symbolic-ref", "-q", "HEAD").stdout.strip()
    for name, object_id in before.items():
        if after.get(name) == object_id:
            continue
        is_deleted = name.startswith("refs/") and name not in after
        is_always_kept = name.startswith("refs/tags/") or (is_deleted and name == current_branch)
        if not is_always_kept and _is_reachable(git_directory, object_id):
            continue
        if is_deleted and run_isolated_git(git_directory, "update-ref", name, object_id).returncode == 0:
            message = f"Restored {name} in {git_directory}: only the owner may delete it."
            repairs.append(GitRepair(message, is_reverted=True))
        else:
            repairs.append(_preserve_object(git_directory, name, object_id))
    return repairs


def remove_path(path: Path) -> None:
    """Delete the file, link or directory tree at `path`, if there is one."""
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _preserve_object(git_directory: Path, ref_name: str, object_id: str) -> GitRepair:
    label = "stash" if ref_name.startswith("stash/") else ref_name.removeprefix("refs/").replace("/", "-")
    preserved_ref = f"{PRESERVED_REF_PREFIX}/{label}-{object_id[:12]}"
    _remove_conflicting_files(git_directory, preserved_ref)
    process = run_isolated_git(git_directory, "update-ref", preserved_ref, object_id)
    if process.returncode:
        raise ScholiastError(f"Cannot preserve {object_id} in {git_directory}: {process.stderr.strip()}")
    return GitRepair(f"The previous {label} is kept as {preserved_ref}.", is_reverted=False)


def _is_reachable(git_directory: Path, object_id: str) -> bool:
    unreachable = run_isolated_git(git_directory, "rev-list", "--max-count=1", object_id, "--not", "--all")
    return unreachable.returncode == 0 and not unreachable.stdout


def _remove_conflicting_files(git_directory: Path, ref: str) -> None:
    """Remove a lock file, or a file in place of a parent directory, that would make `git update-ref` fail."""
    for parent in reversed(Path(ref).parents[:-2]):
        if (git_directory / parent).is_file():
            remove_path(git_directory / parent)
    if (git_directory / ref).parent.is_dir():
        remove_path(git_directory / f"{ref}.lock")
