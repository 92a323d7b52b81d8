"""The preferred backend on Linux: each command gets its own namespaces, from bubblewrap."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from scholiast.agent.sandbox.credentials import GIT_ENVIRONMENT, CredentialMasker
from scholiast.agent.sandbox.launcher import (
    PROBE_COMMAND,
    Invocation,
    Launcher,
    LaunchRequest,
    build_directory_variables,
    run_probe,
)
from scholiast.agent.sandbox.mounts import MountPlanner
from scholiast.agent.sandbox.path_policy import PathPolicy

_ISOLATION_OPTIONS = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_PROBE_OPTIONS = ("--ro-bind", "/", "/", "--proc", "/proc", "--", *PROBE_COMMAND)
_NAMESPACE_OPTIONS = ("--unshare-user", "--unshare-net", "--dev-bind", "/", "/")
_SKILL_MOUNT_POINT = "/.scholiast/skills"


class BubblewrapLauncher(Launcher):
    skill_mount_point = _SKILL_MOUNT_POINT

    def __init__(self, policy: PathPolicy, temporary_directory: Path, credentials: CredentialMasker) -> None:
        super().__init__(policy, temporary_directory, credentials)
        self._executable = shutil.which("bwrap") or "bwrap"
        self._mount_planner = MountPlanner(policy, temporary_directory)
        self._namespace_descriptors = ExitStack()
        self._network_prefix: list[str] | None = None  # set by the first background command

    @classmethod
    def is_available(cls) -> bool:
        executable = shutil.which("bwrap")
        return executable is not None and run_probe([executable, *_ISOLATION_OPTIONS, *_PROBE_OPTIONS])

    @classmethod
    def describe_limits(cls) -> list[str]:
        lines = ["Commands run in a sandbox: bubblewrap."]
        if not shutil.which("nsenter"):
            lines.append("nsenter (util-linux) is missing, so commands cannot connect to a background process.")
        return lines

    def build_invocation(self, arguments: Sequence[str], request: LaunchRequest) -> Invocation:
        environment = build_directory_variables("/tmp")
        replacements = self._credentials.write_masks(request.masked_files)
        if replacements:
            environment |= GIT_ENVIRONMENT
        if request.skill_directory:
            replacements[_SKILL_MOUNT_POINT] = request.skill_directory
        if request.is_background and self._network_prefix is None and not self._policy.has_network:
            self._network_prefix = self._create_shared_network()
        prefix = self._network_prefix or []
        options = list(_ISOLATION_OPTIONS)
        if prefix or self._policy.has_network:
            options.append("--share-net")
        options += self._mount_planner.build_arguments(request.read_only_paths, replacements)
        return Invocation([*prefix, self._executable, *options, "--", *arguments], environment)

    def close(self) -> None:
        self._namespace_descriptors.close()

    def _create_shared_network(self) -> list[str]:
        """Create a loopback-only network namespace, so that later commands can connect to a background server.

        Return the command prefix that enters it, or [] if that fails. File descriptors keep it alive, not a process.
        """
        nsenter = shutil.which("nsenter")
        if nsenter is None:
            return []
        prefix = [nsenter, "--preserve-credentials"]
        namespace_command = [self._executable, *_NAMESPACE_OPTIONS, "--", "/bin/sh", "-c", "echo $$; read line"]
        with subprocess.Popen(
            namespace_command, cwd="/", env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as namespace_process:
            assert namespace_process.stdout
            try:
                process_id = int(namespace_process.stdout.readline())
                for namespace in ("user", "net"):
                    descriptor = os.open(f"/proc/{process_id}/ns/{namespace}", os.O_RDONLY)
                    self._namespace_descriptors.callback(os.close, descriptor)
                    prefix.append(f"--{namespace}=/proc/{os.getpid()}/fd/{descriptor}")
            except OSError, ValueError:
                return []
        is_usable = run_probe([*prefix, self._executable, *_ISOLATION_OPTIONS, "--share-net", *_PROBE_OPTIONS])
        return prefix if is_usable else []
