"""The interface of the sandbox backends: bubblewrap, Landlock and Seatbelt."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from scholiast.agent.sandbox.credentials import CredentialMasker
from scholiast.agent.sandbox.path_policy import PathPolicy

HOME_DIRECTORY_NAME = ".home"  # inside the temporary directory
PROBE_COMMAND = ("/bin/sh", "-c", ":")


@dataclass(frozen=True)
class LaunchRequest:
    """The restrictions of one command, in addition to the `PathPolicy`."""

    read_only_paths: Sequence[str]
    masked_files: Sequence[str]
    skill_directory: str | None  # on the host
    is_background: bool


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    environment: dict[str, str]


class Launcher(ABC):
    """Confines the commands of one sandbox to `policy`. They can also write to `temporary_directory`."""

    can_restrict_subpaths: ClassVar[bool] = True  # can protect or hide a path inside a writable directory
    skill_mount_point: ClassVar[str | None] = None  # None if commands see the skill directory at its host path

    def __init__(self, policy: PathPolicy, temporary_directory: Path, credentials: CredentialMasker) -> None:
        self._policy = policy
        self._temporary_directory = temporary_directory
        self._credentials = credentials

    @classmethod
    @abstractmethod
    def is_available(cls) -> bool:
        """Return whether a probe command succeeds on this machine."""

    @classmethod
    @abstractmethod
    def describe_limits(cls) -> list[str]:
        """Return the lines that `doctor` prints: the backend's name, then the protections that it lacks."""

    @abstractmethod
    def build_invocation(self, arguments: Sequence[str], request: LaunchRequest) -> Invocation:
        """Return the command line that confines `arguments`, and the environment variables to add."""

    def close(self) -> None:  # noqa: B027 (most backends hold no resources)
        """Release the resources that the sandbox's commands shared."""


def build_directory_variables(temporary_directory: str | Path) -> dict[str, str]:
    """Return HOME and TMPDIR for a command that sees its temporary directory at `temporary_directory`."""
    return {"HOME": f"{temporary_directory}/{HOME_DIRECTORY_NAME}", "TMPDIR": str(temporary_directory)}


def run_probe(arguments: Sequence[str]) -> bool:
    """Return whether the command `arguments` exits with status 0."""
    try:
        process = subprocess.run(arguments, cwd="/", env={}, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return False
    return process.returncode == 0
