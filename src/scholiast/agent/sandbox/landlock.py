"""The backend for Linux without bubblewrap or user namespaces: Landlock for files, and seccomp for sockets."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from scholiast.agent.sandbox.launcher import (
    PROBE_COMMAND,
    Invocation,
    Launcher,
    LaunchRequest,
    build_directory_variables,
    run_probe,
)
from scholiast.agent.sandbox.path_policy import is_within

_LAUNCHER_SCRIPT = Path(__file__).with_name("landlock_launcher.py")
_LIBRARIES = ("landlockpy", "seccompy")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# The rest of /proc would show the command lines of other processes.
_PROC_FILES = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/filesystems")
_SIGNAL_SCOPE_ABI = 6


class LandlockLauncher(Launcher):
    can_restrict_subpaths = False

    @classmethod
    def is_available(cls) -> bool:
        return run_probe(_build_arguments({"read": ["/"]}, PROBE_COMMAND, has_network=False))

    @classmethod
    def describe_limits(cls) -> list[str]:
        from landlockpy import abi_version

        lines = [
            "Commands run in a sandbox: Landlock. Bubblewrap, which needs user namespaces, has none of its limits.",
            "Landlock cannot mask a credential file in the workspace, so each command there needs consent.",
            "Changes to git's hooks and configuration and to .scholiast.toml are reverted after a command, not denied.",
            "A command can read the metadata of files outside the workspace, and change their modes and timestamps.",
            "Commands have $TMPDIR instead of /tmp, and no loopback network, /proc/PID, /dev/shm or pseudoterminal.",
        ]
        if abi_version() < _SIGNAL_SCOPE_ABI:
            lines.append("Before Linux 6.12, a command can send a signal to any of your processes, by its id.")
        return lines

    def build_invocation(self, arguments: Sequence[str], request: LaunchRequest) -> Invocation:
        hidden_paths = [*self._policy.secret_paths, *request.masked_files]
        readable_paths = list(_PROC_FILES)
        for root in self._policy.readable_paths:
            readable_paths += _exclude_paths(root, hidden_paths)
        if request.skill_directory:
            readable_paths.append(request.skill_directory)
        rules = {
            "list": [root for root in self._policy.readable_paths if root not in hidden_paths],
            "read": readable_paths,
            "write": [*self._policy.writable_paths, *_DEVICES],
            "temporary": [str(self._temporary_directory)],
        }
        environment = build_directory_variables(self._temporary_directory)
        return Invocation(_build_arguments(rules, arguments, self._policy.has_network), environment)


def _exclude_paths(root: str, hidden_paths: Sequence[str]) -> Iterator[str]:
    """Yield the largest subtrees of `root` that contain none of `hidden_paths`. Landlock has no deny rule."""
    if any(is_within(root, path) for path in hidden_paths):
        return
    if not any(is_within(path, root) for path in hidden_paths):
        yield root
        return
    with suppress(OSError):
        for entry in list(os.scandir(root)):
            if not entry.is_symlink():
                yield from _exclude_paths(entry.path, hidden_paths)


def _build_arguments(rules: dict[str, list[str]], command: Sequence[str], has_network: bool) -> list[str]:
    specs = filter(None, map(find_spec, _LIBRARIES))
    import_paths = [str(Path(spec.origin).parent.parent) for spec in specs if spec.origin]
    options = json.dumps({"import_paths": import_paths, "has_network": has_network})
    rule_arguments = [f"{access}={path}" for access, paths in rules.items() for path in paths]
    return [sys.executable, "-I", "-S", str(_LAUNCHER_SCRIPT), options, *rule_arguments, "--", *command]
