"""The git worktree and branch of a build."""

from collections.abc import Collection, Sequence
from pathlib import Path

from scholiast.build.node_modules import find_package_directories, link_packages
from scholiast.core.errors import ScholiastError
from scholiast.core.git import run_git

_CACHE_DIRECTORIES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
_FALLBACK_IDENTITY = ("user.name=Scholiast", "user.email=scholiast@localhost")


def get_git_output(directory: Path | str, *arguments: str, config: Sequence[str] = ()) -> str:
    """Run git in `directory` and return its output, or raise `ScholiastError` if it fails."""
    process = run_git(directory, *arguments, config=("commit.gpgSign=false", *config))
    output = process.stdout.decode(errors="replace")
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip() or output.strip()
        raise ScholiastError(f"git {arguments[0]} failed: {cause}")
    return output


def _to_pathspecs(paths: Sequence[str | Path]) -> list[str]:
    return [f":(literal){path}" for path in paths]


class Worktree:
    """A worktree of `repository` at `path`, with `branch` checked out."""

    def __init__(self, repository: str, path: str, branch: str) -> None:
        self.path = Path(path)
        self._repository = repository
        self._branch = branch
        self._package_directories: list[Path] = []  # relative to the repository

    def open(self) -> str:
        """Create the worktree if it does not exist, and return the branch's commit."""
        if not (self.path / ".git").exists():
            if self._is_checked_out_in_other_worktree():
                raise ScholiastError(f"You have {self._branch} checked out. Switch to another branch, and resume.")
            # --force: git may still have a stale registration of this worktree.
            get_git_output(self._repository, "worktree", "add", "--force", str(self.path), self._branch)
        tracked_paths = get_git_output(self.path, "ls-tree", "-r", "--name-only", "-z", "HEAD").split("\0")[:-1]
        self._package_directories = find_package_directories(Path(self._repository).resolve(), tracked_paths)
        return self._get_head_commit()

    def list_package_paths(self) -> list[str]:
        """Return the repository's directories of installed packages, which commands in the worktree must read."""
        return [str(Path(self._repository, directory)) for directory in self._package_directories]

    def close(self) -> None:
        """Remove the worktree, so that the owner can check out the branch."""
        if self.path.exists():
            get_git_output(self._repository, "worktree", "remove", "--force", "--force", str(self.path))

    def discard_changes(self) -> None:
        """Reset to the last commit, and delete untracked and ignored files."""
        get_git_output(self.path, "reset", "--hard", "--quiet")
        get_git_output(self.path, "clean", "-ffdxq")
        self._link_packages()

    def revert_paths(self, paths: Sequence[str]) -> None:
        """Reset `paths`, which `list_changed_paths` returned, to the last commit."""
        get_git_output(self.path, "restore", "--source=HEAD", "--staged", "--worktree", "--", *_to_pathspecs(paths))

    def create_snapshot(self) -> str:
        """Return the git tree of the worktree's current content."""
        self.list_changed_paths()
        return get_git_output(self.path, "write-tree").strip()

    def restore_snapshot(self, tree: str) -> None:
        """Replace the worktree's content with `tree`, without a commit."""
        self.list_changed_paths()  # stages new files, so that git deletes them
        get_git_output(self.path, "read-tree", "--reset", "-u", tree)

    def back_up_changes(self) -> str:
        """Store the uncommitted changes as a commit outside the branch, and return its ref."""
        arguments = ("commit-tree", self.create_snapshot(), "-p", "HEAD", "-m", f"Uncommitted work on {self._branch}")
        commit = get_git_output(self.path, *arguments, config=self._get_identity_config()).strip()
        ref = f"refs/scholiast/backups/{commit[:12]}"
        get_git_output(self.path, "update-ref", ref, commit)
        return ref

    def list_changed_paths(self) -> list[str]:
        """Stage all changes, and return the paths whose content differs from the last commit.

        Ignored files and caches are deleted first, so that they cannot conceal a change.
        """
        get_git_output(self.path, "clean", "-ffdXq")
        get_git_output(self.path, "clean", "-ffdq", "--", *(f":(glob)**/{name}/**" for name in _CACHE_DIRECTORIES))
        if self._package_directories:  # they may not be ignored
            get_git_output(self.path, "clean", "-ffdxq", "--", *_to_pathspecs(self._package_directories))
        get_git_output(self.path, "add", "--all")
        self._link_packages()
        return get_git_output(self.path, "diff", "--cached", "--name-only", "--no-renames", "-z").split("\0")[:-1]

    def commit(self, message: str, only_paths: Collection[str] | None = None) -> str:
        """Commit any changes, or those to `only_paths`, with `message`. Return the branch's commit."""
        paths = self.list_changed_paths()
        pathspecs = []
        if only_paths is not None:
            paths = [path for path in paths if path in only_paths]
            pathspecs = _to_pathspecs(paths)
        if paths:
            config = self._get_identity_config()
            get_git_output(self.path, "commit", "--quiet", "--message", message, "--", *pathspecs, config=config)
        return self._get_head_commit()

    def get_diff(self, base_commit: str, excluded_path: str) -> str:
        """Return the diff from `base_commit` to the last commit, without `excluded_path`."""
        pathspecs = (".", f":(exclude){excluded_path}")
        return get_git_output(
            self.path, "diff", "--no-ext-diff", "--no-textconv", base_commit, "HEAD", "--", *pathspecs
        )

    def write_file(self, relative_path: str, text: str) -> None:
        """Write `text` to `relative_path`, which must resolve to a path inside the worktree."""
        path = self.path / relative_path
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise ScholiastError(f"{relative_path} resolves to a path outside the repository. Remove the link.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")

    def _link_packages(self) -> None:
        for directory in self._package_directories:
            link_packages(Path(self._repository).resolve(), self.path.resolve(), directory)

    def _get_identity_config(self) -> Sequence[str]:
        has_identity = bool(get_git_output(self.path, "config", "--default", "", "user.email").strip())
        return () if has_identity else _FALLBACK_IDENTITY

    def _get_head_commit(self) -> str:
        return get_git_output(self.path, "rev-parse", "HEAD").strip()

    def _is_checked_out_in_other_worktree(self) -> bool:
        for description in get_git_output(self._repository, "worktree", "list", "--porcelain").split("\n\n"):
            lines = description.splitlines()
            if f"branch refs/heads/{self._branch}" in lines and f"worktree {self.path}" not in lines:
                return True
        return False
