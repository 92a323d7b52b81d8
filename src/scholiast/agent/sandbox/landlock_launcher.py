"""A program that confines itself with Landlock and seccomp, and then executes a command.

Usage: landlock_launcher.py OPTIONS_JSON ACCESS=PATH... -- COMMAND...

It starts once for each command, so it runs without site packages and imports nothing from Scholiast.
"""

import ctypes
import errno
import json
import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress

_MIN_ABI = 3  # Linux 6.2; earlier versions cannot deny truncation
_UNIX_SOCKET_ABI = 9
_CAPABILITY_VERSION_3 = 0x20080522
_X32_SYSCALL_BIT = 0x40000000
_INT_MASK = 0xFFFFFFFF
_SOCKET_TYPE_MASK = 0xF
_DENIED_SYSCALLS = (
    "setsid",  # the command's processes are found and killed by their session id
    "io_uring_setup",  # it can create sockets without socket(2)
    *("add_key", "keyctl", "request_key"),
    *("shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"),
    *("semget", "semop", "semtimedop", "semctl"),
)


def _restrict_paths(rules: Sequence[str]) -> None:
    """Deny all file access that `rules` do not allow."""
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope

    with Ruleset(handled_net=AccessNet.NONE, scoped=Scope.ABSTRACT_UNIX_SOCKET | Scope.SIGNAL) as ruleset:
        if ruleset.abi_version < _MIN_ABI:
            sys.exit(f"Landlock ABI {ruleset.abi_version} is older than the required version, {_MIN_ABI}.")
        write_access = ruleset.handled_fs & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.RESOLVE_UNIX)
        file_access = AccessFS.EXECUTE | AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
        access_by_name = {
            "list": AccessFS.READ_DIR,
            "read": AccessFS.READ_DIR | AccessFS.READ_FILE | AccessFS.EXECUTE,
            "write": write_access,
            "temporary": write_access | AccessFS.RESOLVE_UNIX,
        }
        for rule in rules:
            access_name, _, path = rule.partition("=")
            access = access_by_name[access_name]
            if os.path.realpath(path) == path:  # otherwise an earlier command replaced a component with a link
                with suppress(FileNotFoundError, PermissionError):
                    ruleset.allow_path(path, access if os.path.isdir(path) else access & file_access)
        ruleset.restrict()


def _restrict_syscalls(has_network: bool, has_unix_sockets: bool) -> None:
    """Deny the sockets and IPC that Landlock does not cover on every kernel."""
    from seccompy import ArgCmp, CmpOp, Filter
    from seccompy.syscalls import syscall_nr

    syscall_filter = Filter()
    if has_network:
        for family in (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK):
            syscall_filter.allow("socket", args={0: family})
    if has_unix_sockets:
        syscall_filter.allow("socket", args={0: socket.AF_UNIX})
        syscall_filter.allow("socketpair", args={0: socket.AF_UNIX})
    for socket_type in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):  # a datagram pair can send to any other socket
        type_condition = ArgCmp(1, CmpOp.MASKED_EQ, socket_type, _SOCKET_TYPE_MASK)
        syscall_filter.allow("socketpair", args=[ArgCmp(0, CmpOp.EQ, socket.AF_UNIX), type_condition])
    syscall_filter.errno("kill", errno.EPERM, args=[ArgCmp(0, CmpOp.MASKED_EQ, _INT_MASK, _INT_MASK)])  # pid -1
    denied_names = ("socket", "socketpair", *_DENIED_SYSCALLS)
    for name in denied_names:
        syscall_filter.errno(name, errno.EPERM)
    if os.uname().machine == "x86_64":  # the x32 ABI has the same architecture id, and other syscall numbers
        for name in ("kill", *denied_names):
            syscall_filter.errno(syscall_nr(name) | _X32_SYSCALL_BIT, errno.ENOSYS)
    syscall_filter.load()


def _drop_capabilities() -> None:
    """Clear the capabilities of root, as in a container. With no_new_privs, execve does not restore them."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    empty_sets = (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, empty_sets) < 0:
        sys.exit(f"capset failed: {os.strerror(ctypes.get_errno())}")


def main(arguments: list[str]) -> None:
    separator_index = arguments.index("--")
    options = json.loads(arguments[0])
    command = arguments[separator_index + 1 :]
    sys.path += options["import_paths"]
    from landlockpy import abi_version

    _restrict_syscalls(options["has_network"], has_unix_sockets=abi_version() >= _UNIX_SOCKET_ABI)
    _restrict_paths(arguments[1:separator_index])
    _drop_capabilities()
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(signal_number, signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
