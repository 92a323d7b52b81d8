"""Runs git outside the sandbox, in repositories whose content is not trusted."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from scholiast.core.errors import ScholiastError

# Hooks and the file system monitor run programs that the repository chooses.
_SAFE_CONFIG = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false")
# If inherited, these would redirect git to another repository.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitExecutionError(ScholiastError):
    """Git is not installed, or it timed out. `stdout` is the output up to the timeout."""

    def __init__(self, message: str, stdout: bytes = b"") -> None:
        super().__init__(message)
        self.stdout = stdout


def build_git_command(directory: str | Path, *arguments: str, config: Sequence[str] = ()) -> list[str]:
    """Return the command that runs git in `directory` with hooks disabled. `config` adds `key=value` settings."""
    command = ["git", "-C", str(directory)]
    for setting in (*_SAFE_CONFIG, *config):
        command += ["-c", setting]
    return [*command, *arguments]


def get_git_environment() -> dict[str, str]:
    """Return this process's environment without the variables that select a repository."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}


def run_git(
    directory: str | Path,
    *arguments: str,
    config: Sequence[str] = (),
    environment: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout_seconds: float | None = None,
    start_new_session: bool = False,
) -> subprocess.CompletedProcess[bytes]:
    """Run git with `arguments` in `directory`, and capture its output. The caller checks the exit code.

    Args:
        config: Additional `key=value` settings.
        environment: The complete environment. The default is `get_git_environment()`.
        stdin: The bytes to write to standard input.
        timeout_seconds: The time after which git is killed.
        start_new_session: Detach from the terminal, so that ssh cannot prompt.

    Raises:
        GitExecutionError: Git is not installed, or `timeout_seconds` elapsed.
    """
    try:
        return subprocess.run(
            build_git_command(directory, *arguments, config=config),
            env=get_git_environment() if environment is None else environment,
            input=stdin,
            capture_output=True,
            timeout=timeout_seconds,
            start_new_session=start_new_session,
        )
    except FileNotFoundError:
        raise GitExecutionError("This needs git, which is not installed. Install it, and try again.") from None
    except subprocess.TimeoutExpired as error:
        message = f"git {arguments[0]} did not finish in {timeout_seconds} seconds."
        raise GitExecutionError(message, error.stdout or b"") from None
