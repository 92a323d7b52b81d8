"""The backend for macOS: a Seatbelt profile, applied by sandbox-exec. It has not been run on macOS."""

from collections.abc import Iterable, Sequence

from scholiast.agent.sandbox.launcher import (
    PROBE_COMMAND,
    Invocation,
    Launcher,
    LaunchRequest,
    build_directory_variables,
    run_probe,
)

_EXECUTABLE = "/usr/bin/sandbox-exec"
_SYSTEM_PATHS = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple"),
    *("/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select"),
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/fd", "/dev/dtracehelper")
_BASE_PROFILE = """(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.hostname" "kern.version" "kern.argmax" "kern.maxfilesperproc" "kern.usrstack64"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))"""
_NETWORK_PROFILE = """(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd" "com.apple.trustd.agent"
  "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.networkd"))"""


class SeatbeltLauncher(Launcher):
    @classmethod
    def is_available(cls) -> bool:
        return run_probe([_EXECUTABLE, "-p", f"{_BASE_PROFILE}\n(allow file-read*)", *PROBE_COMMAND])

    @classmethod
    def describe_limits(cls) -> list[str]:
        return [
            "Commands run in a sandbox: Seatbelt. This backend is untested.",
            "Credential files are unreadable instead of masked. A command can read the metadata of any file.",
            "Commands have $TMPDIR instead of /tmp, and no loopback network or pseudoterminal.",
            "A process that starts its own process group outlives its command, still confined.",
        ]

    def build_invocation(self, arguments: Sequence[str], request: LaunchRequest) -> Invocation:
        readable_paths = [*_SYSTEM_PATHS, *self._policy.readable_paths]
        if request.skill_directory:
            readable_paths.append(request.skill_directory)
        writable_paths = [*self._policy.writable_paths, str(self._temporary_directory), *_DEVICES]
        hidden_paths = [*self._policy.secret_paths, *request.masked_files]
        # Rules match paths, so renaming a parent directory would remove the protection of its content.
        unmovable_parents = self._policy.find_writable_parents([*hidden_paths, *request.read_only_paths])

        profile = _ProfileBuilder()
        if self._policy.has_network:
            profile.rules.append(_NETWORK_PROFILE)
        profile.add_rule("allow file-read*", "subpath", readable_paths)
        profile.add_rule("allow file-read* file-write*", "subpath", writable_paths)
        profile.add_rule("deny file-write*", "subpath", request.read_only_paths)
        profile.add_rule("deny file-read* file-read-data file-write*", "subpath", hidden_paths)
        profile.add_rule("deny file-write-unlink", "literal", sorted(unmovable_parents))
        prefix = [_EXECUTABLE, "-p", "\n".join(profile.rules), *profile.definitions, "--"]
        return Invocation([*prefix, *arguments], build_directory_variables(self._temporary_directory))


class _ProfileBuilder:
    """A later rule overrides an earlier one. Paths are passed as parameters, so they are never parsed as rules."""

    def __init__(self) -> None:
        self.rules = [_BASE_PROFILE]
        self.definitions: list[str] = []

    def add_rule(self, action: str, filter_name: str, paths: Iterable[str]) -> None:
        for path in paths:
            parameter = f"PATH_{len(self.definitions)}"
            self.definitions.append(f"-D{parameter}={path}")
            self.rules.append(f'({action} ({filter_name} (param "{parameter}")))')
