"""Checks, which decide without a model whether a run passed."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Any, Literal, get_args

from scholiast.agent.events import Checked
from scholiast.agent.shell import Shell
from scholiast.core.errors import MisuseError, ScholiastError

CheckKind = Literal["command", "expect", "forbid", "match", "file", "json"]

_COMMAND_TIMEOUT_SECONDS = 900
_MAX_DETAIL_LENGTH = 1500
_JSON_CHECK = re.compile(r"(?:(?P<file>[^=:]+):)?(?P<path>[^=:]+)=(?P<value>.*)", re.DOTALL)
_JSON_CODE_BLOCK = re.compile(r"```(?:json)?\n(.*?)```", re.DOTALL)
_TEST_RUNNER_FILE = re.compile(
    r"(^|/)(tests?/|spec/|test_[^/]*$|[^/]*[._](test|spec)\.\w+$|conftest\.py$|sitecustomize\.py$|\w*[mM]akefile$"
    r"|(pytest|tox)\.ini$|setup\.cfg$|pyproject\.toml$|package\.json$|\.?pytest\.(toml|ini)$"
    r"|__tests__/|(jest|vitest|playwright)\.config\.\w+$|\.mocharc[^/]*$|\.rspec$|phpunit\.xml[^/]*$)"
)
_TEST_RUNNER_COMMAND = re.compile(r"test|\b(make|just|tox|nox|npm|pnpm|yarn|cargo|go|mvn|gradle|rake|rspec|jest)\b")
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".php", ".lua", ".r", ".sql", ".awk")


@dataclass(frozen=True)
class Check:
    """A condition on a run. `value` is the command, phrase, pattern, path or JSON field that `kind` requires."""

    kind: CheckKind
    value: str

    def __post_init__(self) -> None:
        if self.kind not in get_args(CheckKind) or not isinstance(self.value, str) or not self.value.strip():
            raise MisuseError(f"A check is one of {', '.join(get_args(CheckKind))}, with some text; not {self}.")
        if self.kind == "json" and not _JSON_CHECK.fullmatch(self.value):
            raise MisuseError(f"Write a JSON check as FIELD=VALUE or FILE:FIELD=VALUE, not {self.value!r}.")
        if self.kind == "match":
            try:
                re.compile(self.value)
            except (re.error, OverflowError) as error:
                raise MisuseError(f"{self.value!r} is not a regular expression: {error}.") from None

    def __str__(self) -> str:
        return f"{self.kind}: {self.value}"

    def run(self, answer: str, shell: Shell) -> Checked:
        """Evaluate the check on `answer` and the workspace of `shell`. A check that cannot be run fails."""
        try:
            failure = self._find_failure(answer, shell)
        except (ScholiastError, OSError, ValueError) as error:
            failure = f"It could not be run: {error}"
        if failure is None:
            return Checked(str(self), True, "")
        return Checked(str(self), False, failure[-_MAX_DETAIL_LENGTH:])

    def _find_failure(self, answer: str, shell: Shell) -> str | None:
        match self.kind:
            case "command":
                return self._find_command_failure(shell)
            case "expect":
                return None if _contains_phrase(answer, self.value) else "The answer lacks the phrase."
            case "forbid":
                return "The answer has the phrase." if _contains_phrase(answer, self.value) else None
            case "match":
                return None if re.search(self.value, answer, re.MULTILINE) else "The answer does not match."
            case "file":
                file = shell.workspace.resolve_readable_path(self.value)
                return None if file.is_file() and file.stat().st_size else "The file is missing or empty."
            case "json":
                return self._find_json_failure(answer, shell)

    def _find_command_failure(self, shell: Shell) -> str | None:
        output = shell.run(self.value, _COMMAND_TIMEOUT_SECONDS)
        if not output.failed:
            return None
        if output.untrusted_origins:
            # The model may receive this text without being tainted, so keep only the last line, which is the status.
            return output.text.rpartition("\n")[2]
        return output.text

    def _find_json_failure(self, answer: str, shell: Shell) -> str | None:
        expected = _JSON_CHECK.fullmatch(self.value)
        assert expected
        document: str | bytes = answer
        if expected["file"]:
            file = shell.workspace.resolve_readable_path(expected["file"])
            if not file.is_file():
                return "The file is missing."
            document = file.read_bytes()
        elif code_block := _JSON_CODE_BLOCK.search(answer):
            document = code_block[1]
        try:
            value: Any = json.loads(document)
            for key in expected["path"].strip().split("."):
                value = value[int(key) if isinstance(value, list) else key]
        except ValueError, LookupError, TypeError, RecursionError:
            return "There is no JSON with that field."
        actual_text = value if isinstance(value, str) else json.dumps(value)
        expected_text = expected["value"].strip()
        if expected_text in (actual_text, json.dumps(value)) or _is_equal_json(expected_text, json.dumps(value)):
            return None
        return f"The field is {actual_text[:200]}."


def find_executed_files(checks: Sequence[Check], changed_paths: Iterable[str], workspace: Path) -> list[str]:
    """Return those of `changed_paths` in `workspace` that a command in `checks` runs as a script or loads as a test."""
    commands = [check.value for check in checks if check.kind == "command"]
    arguments = {argument.partition("::")[0] for command in commands for argument in _split_command(command)}
    named_paths = {os.path.relpath(workspace / argument, workspace) for argument in arguments if argument}
    runs_tests = any(_TEST_RUNNER_COMMAND.search(command) for command in commands)

    def is_executed(path: str) -> bool:
        file = PurePosixPath(path)
        is_script = file.suffix.lower() in _SCRIPT_SUFFIXES or os.access(workspace / path, os.X_OK)
        module_name = str(file.with_suffix("")).replace("/", ".")
        is_named = not named_paths.isdisjoint([path, module_name, *map(str, file.parents[:-1])])
        return (is_script and is_named) or (runs_tests and is_test_runner_file(path))

    return sorted(filter(is_executed, changed_paths))


def is_test_runner_file(path: str) -> bool:
    """Return whether `path` is a test, or a file that test runners load by convention."""
    return bool(_TEST_RUNNER_FILE.search(path))


def _is_equal_json(first_text: str, second_text: str) -> bool:
    """Compare by value, so that 2792 equals 2792.0. The tag keeps 1 from equalling true, as it does in Python."""

    def parse_number(text: str) -> tuple[str, Decimal]:
        return "number", Decimal(text)

    decoder = json.JSONDecoder(parse_int=parse_number, parse_float=parse_number)
    try:
        return bool(decoder.decode(first_text) == decoder.decode(second_text))
    except ValueError, ArithmeticError, RecursionError:
        return False


def _split_command(command: str) -> list[str]:
    try:
        return re.split(r"[\s;&|()<>]+", " ".join(shlex.split(command)))
    except ValueError:
        return command.split()


def _contains_phrase(text: str, phrase: str) -> bool:
    """Ignore case and spacing."""
    return " ".join(phrase.casefold().split()) in " ".join(text.casefold().split())
