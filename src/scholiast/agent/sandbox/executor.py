"""Prepares a conversation's commands for the sandbox, and records the workspace's state before each."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path

from scholiast.agent.sandbox.bubblewrap import BubblewrapLauncher
from scholiast.agent.sandbox.credentials import CredentialMasker
from scholiast.agent.sandbox.file_tracking import ProtectedPaths, WorkspaceScanner
from scholiast.agent.sandbox.git_mirror import GitMirrorManager
from scholiast.agent.sandbox.guard import WorkspaceGuard
from scholiast.agent.sandbox.landlock import LandlockLauncher
from scholiast.agent.sandbox.launcher import HOME_DIRECTORY_NAME, Invocation, Launcher, LaunchRequest
from scholiast.agent.sandbox.path_policy import PathPolicy, is_within, resolve_existing_paths
from scholiast.agent.sandbox.protected_files import ProtectedFiles, capture_protected_files
from scholiast.agent.sandbox.recovery import CommandRecord, WorkspaceBaseline, find_running_baseline
from scholiast.agent.sandbox.seatbelt import SeatbeltLauncher
from scholiast.agent.workspace import Workspace
from scholiast.core.git import run_git
from scholiast.core.settings.schema import GrantSettings

NO_SANDBOX_MESSAGE = "This machine has no sandbox, which needs bubblewrap, Landlock (Linux 6.2 or later) or macOS."

_INHERITED_VARIABLES = (
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "PYENV_VERSION"),
)
_LAUNCHERS_BY_PLATFORM: dict[str, Sequence[type[Launcher]]] = {
    "linux": (BubblewrapLauncher, LandlockLauncher),
    "darwin": (SeatbeltLauncher,),
}


class Sandbox:
    """Confines commands to `workspace`, plus what `grants` allows. Its temporary files persist until `close`."""

    def __init__(self, workspace: Workspace, grants: GrantSettings) -> None:
        self._workspace = workspace
        self._grants = grants
        self._resources = ExitStack()
        self._mirror_manager = GitMirrorManager(workspace.home)
        self.skill_directory: str | None = None
        self.scanner = WorkspaceScanner(workspace)
        self.credentials = CredentialMasker(workspace, grants, self.scanner)
        self.skill_variables: dict[str, str] = {}  # added to the environment of each command

    @property
    def is_confined(self) -> bool:
        """If false, a command has all of the user's privileges, and the caller must ask for consent first."""
        return is_sandbox_available()

    def find_exposed_paths(self) -> list[str]:
        """Return the secret paths that the backend cannot hide, because they are inside a writable directory."""
        if self._launcher is None or self._launcher.can_restrict_subpaths:
            return []
        paths = [*self._policy.secret_paths, *self.credentials.find_masked_files()]
        if self.skill_directory:
            paths.append(self.skill_directory)
        return list(filter(self._policy.is_writable, paths))

    def ensure_skill_directory(self) -> tuple[Path, str]:
        """Return a directory that commands can only read: its path on the host, and its path in the sandbox."""
        self.skill_directory = self.skill_directory or str(self._create_temporary_directory("scholiast-skills-"))
        mount_point = self._launcher.skill_mount_point if self._launcher else None
        return Path(self.skill_directory), mount_point or self.skill_directory

    @contextmanager
    def prepare_command(
        self, command: str, record: CommandRecord, is_background: bool
    ) -> Iterator[tuple[Invocation, WorkspaceGuard]]:
        """Yield the invocation of the shell `command`, and the guard that must repair the workspace after it.

        `record` must be open. It receives what is needed to clean up if this process is killed.
        """
        can_restrict = self._launcher is not None and self._launcher.can_restrict_subpaths
        protected_paths = self.scanner.find_protected_paths()
        masked_files = self.credentials.find_masked_files()
        with ExitStack() as resources:
            mirrors = []
            read_only_repositories = []
            if is_background and can_restrict:
                # A later repair could not distinguish the command's changes to git history from the owner's.
                read_only_repositories = list(self.scanner.repositories)
            else:
                mirrors = resources.enter_context(self._mirror_manager.synchronize(self.scanner, can_restrict))
            read_only_paths: list[str | Path] = [*protected_paths, *read_only_repositories]
            for mirror in mirrors:
                read_only_paths += mirror.read_only_paths
            invocation = self._build_invocation(command, read_only_paths, masked_files, is_background)

            protected_files = ProtectedFiles()
            if self._launcher and not can_restrict:
                # A concurrent command may have changed the files, so its baseline takes precedence. It can start or
                # end during the copy, so the lookup is done on both sides.
                running_baseline = find_running_baseline(self._workspace)
                protected_files = self._copy_protected_files(protected_paths)
                if running_baseline := running_baseline or find_running_baseline(self._workspace):
                    protected_paths = running_baseline.protected_paths
                    protected_files = running_baseline.protected_files
            baseline = WorkspaceBaseline(protected_paths, mirrors, protected_files, read_only_repositories)
            record.save(baseline)
            scanner = self.scanner
            mirror_manager = self._mirror_manager
            if is_background:  # neither is thread-safe
                scanner = WorkspaceScanner(self._workspace)
                resources.callback(scanner.close)
                mirror_manager = GitMirrorManager(self._workspace.home)
            yield invocation, WorkspaceGuard(baseline, record, scanner, mirror_manager)

    def redact_output(self, command: str, output: str, is_background: bool) -> str:
        """Replace the values of credential files in the `output` of `command`."""
        if is_background:  # a file that was created or replaced after the command started is not masked
            self.credentials.find_masked_files()
        has_masks = not is_background and self._launcher is not None and self._launcher.can_restrict_subpaths
        return self.credentials.redact_command_output(command, output, is_confined=has_masks)

    def close(self) -> None:
        self.credentials.close()
        self.scanner.close()
        self._resources.close()

    def _build_invocation(
        self, command: str, read_only_paths: Iterable[str | Path], masked_files: Iterable[str], is_background: bool
    ) -> Invocation:
        arguments = [shutil.which("bash", path="/usr/bin:/bin") or "/bin/sh", "-c", command]
        inherited_names = (*_INHERITED_VARIABLES, *self._grants.env)
        environment = {name: os.environ[name] for name in inherited_names if name in os.environ}
        environment |= {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "HOME": str(Path.home())}
        environment |= self.skill_variables
        if is_background:
            environment["PYTHONUNBUFFERED"] = "1"  # otherwise output to a pipe appears only at exit
        if self._launcher is None:
            return Invocation(arguments, environment)
        existing_paths = list(resolve_existing_paths(map(str, read_only_paths)))
        if self.skill_directory:
            existing_paths.append(self.skill_directory)
        request = LaunchRequest(
            read_only_paths=[path for path in existing_paths if path not in self._policy.writable_paths],
            masked_files=list(filter(self._policy.is_visible, masked_files)),
            skill_directory=self.skill_directory,
            is_background=is_background,
        )
        invocation = self._launcher.build_invocation(arguments, request)
        return Invocation(invocation.arguments, environment | invocation.environment)

    def _copy_protected_files(self, protected_paths: ProtectedPaths) -> ProtectedFiles:
        """Copy the existing `protected_paths` and their link targets, if a command can write to them."""
        roots = set()
        for path in filter(os.path.lexists, protected_paths):
            roots |= {os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name)}
        workspace_path = str(self._workspace.path)
        writable_roots = [
            root for root in roots if self._policy.is_writable(root) and not is_within(workspace_path, root)
        ]
        return capture_protected_files(writable_roots)

    def _create_temporary_directory(self, prefix: str) -> Path:
        directory = tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)
        return Path(self._resources.enter_context(directory)).resolve()

    @cached_property
    def _policy(self) -> PathPolicy:
        return PathPolicy(self._workspace, self._grants)

    @cached_property
    def _launcher(self) -> Launcher | None:
        launcher_class = _find_launcher(os.environ.get("PATH", ""))
        if not launcher_class:
            return None
        temporary_directory = self._create_temporary_directory("scholiast-")
        _create_sandbox_home(temporary_directory / HOME_DIRECTORY_NAME, self._policy.readable_paths)
        launcher = launcher_class(self._policy, temporary_directory, self.credentials)
        self._resources.callback(launcher.close)
        return launcher


def describe_sandbox() -> list[str]:
    """Return the name of this machine's backend, followed by its limits."""
    launcher_class = _find_launcher(os.environ.get("PATH", ""))
    return launcher_class.describe_limits() if launcher_class else [f"{NO_SANDBOX_MESSAGE} Each command will ask."]


def is_sandbox_available() -> bool:
    """Return whether commands can be confined on this machine."""
    return bool(_find_launcher(os.environ.get("PATH", "")))


def _create_sandbox_home(sandbox_home: Path, readable_paths: Sequence[str]) -> None:
    """Link the readable parts of the user's home, because toolchains look for their files under HOME."""
    sandbox_home.mkdir()
    user_home = Path.home().resolve()
    paths_in_home = (path for path in map(Path, readable_paths) if user_home in path.parents)
    for name in {path.relative_to(user_home).parts[0] for path in paths_in_home}:
        (sandbox_home / name).symlink_to(user_home / name)
    git_config = sandbox_home / ".gitconfig"
    if shutil.which("git") and not git_config.is_symlink():
        git_config.write_text(_render_git_identity(), encoding="utf-8")


def _render_git_identity() -> str:
    """Return a git configuration with only the user's name and email address. The rest may contain tokens."""
    process = run_git(".", "config", "--global", "--includes", "--get-regexp", r"^user\.(name|email)$")
    config = "[user]\n"
    for line in process.stdout.decode(errors="replace").splitlines():
        key, _, value = line.removeprefix("user.").partition(" ")
        escaped_value = value.replace("\\", "\\\\").replace('"', '\\"')
        config += f'{key} = "{escaped_value}"\n'
    return config


@cache
def _find_launcher(search_path: str) -> type[Launcher] | None:
    """Return the first backend that works on this machine. `search_path` is the value of PATH, as the cache key."""
    return next(
        (launcher for launcher in _LAUNCHERS_BY_PLATFORM.get(sys.platform, ()) if launcher.is_available()), None
    )
