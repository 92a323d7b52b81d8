"""Runs a test suite in any language, and interprets its JUnit XML report."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from scholiast.agent.shell import Shell
from scholiast.core.errors import ScholiastError

_REPORT_FILE_NAME = "scholiast-junit.xml"
_TIMEOUT_SECONDS = 1800
_MAX_REPORT_BYTES = 100 << 20
_OUTPUT_TAIL_LENGTH = 800
_TRACEBACK_TAIL_LENGTH = 500
MESSAGE_EXCERPT_LENGTH = 200
COMMAND_CASE_NAME = "the test command"  # represents a failed command whose report has no failed case
_HARNESS_ERROR = re.compile(r"\b(SyntaxError|IndentationError|fixture '.*' not found|command not found)")
_MISSING_NAME_ERROR = re.compile(
    r"(?:cannot import name|No module named|has no attribute|NameError: name|Cannot find module) '([^'\n]+)'"
    r"|([\w.]+)\)? is not (?:defined|a function|a constructor)"
)
_MODULE_EXTENSION = re.compile(r"\.[cm]?[jt]sx?$")
_STACK_FRAME = re.compile(r"^[ \t]+at .*\n?", re.MULTILINE)
_GROUP_SEPARATOR = re.compile(r"::| > ")
_ASSERTION = re.compile(r"assert|expect|should|\brequire\.|\bt\.(Error|Fatal|Fail)|\bverify\b", re.IGNORECASE)
_TEST_DECLARATION = re.compile(r"^\s*(func Test|@Test|#\[test\]|(it|test|describe)(\.\w+)*\s*[('\"`])", re.MULTILINE)


@dataclass(frozen=True)
class CaseResult:
    """The result of one test case."""

    name: str  # its class or file, "::", and its own name
    outcome: Literal["passed", "failure", "error", "skipped"]
    message: str

    @property
    def is_failed(self) -> bool:
        return self.outcome in ("failure", "error")


def run_test_suite(shell: Shell, command: str) -> list[CaseResult]:
    """Run `command`, with `{junit}` replaced by the path of a report, and return the cases in that report."""
    report_path = shell.workspace.path / _REPORT_FILE_NAME
    report_path.unlink(missing_ok=True)
    output = shell.run(command.replace("{junit}", _REPORT_FILE_NAME), _TIMEOUT_SECONDS)
    output_tail = output.text[-_OUTPUT_TAIL_LENGTH:]
    try:
        if report_path.is_symlink() or not report_path.is_file() or report_path.stat().st_size > _MAX_REPORT_BYTES:
            raise ScholiastError(f"The test command wrote no JUnit XML to {{junit}}. Its output: {output_tail}")
        cases = [_parse_case(element) for element in ElementTree.parse(report_path).iter("testcase")]
    except ElementTree.ParseError as error:
        raise ScholiastError(f"The test command's report is not XML: {error}") from None
    finally:
        report_path.unlink(missing_ok=True)
    # A crash at exit or a coverage threshold fails the command, but no case. Some runners also fail with no tests.
    if output.failed and cases and not any(case.is_failed for case in cases):
        cases.append(CaseResult(COMMAND_CASE_NAME, "error", output_tail))
    return cases


def find_cases(cases: Sequence[CaseResult], test_name: str) -> list[CaseResult]:
    """Return the `cases` of `test_name`. A parametrized test has several.

    The most specific match wins: the qualified name, the case's own name, then the name with or without its groups.
    """
    own_name = _strip_class_name(test_name)
    flat_name = _flatten_name(test_name)
    return (
        [case for case in cases if case.name == test_name]
        or [case for case in cases if own_name in _list_own_names(case)]
        or [case for case in cases if _flatten_name(case.name).endswith(flat_name)]
    )


def check_expected_failure(case: CaseResult, interfaces: str) -> str:
    """Return "" if `case` fails because the behaviour is missing, and otherwise describe the problem.

    An undefined name is an acceptable cause only if the contract's `interfaces` mention it.
    """
    if case.outcome == "passed":
        return "it passes already"
    if case.outcome == "skipped":
        return "it is skipped"
    if _HARNESS_ERROR.search(case.message):
        is_harness_broken = True
    elif match := _MISSING_NAME_ERROR.search(case.message):
        qualified_name = _MODULE_EXTENSION.sub("", match[1] or match[2])
        name = re.split(r"[./]", qualified_name)[-1]
        is_harness_broken = not name or not re.search(rf"\b{re.escape(name)}\b", interfaces)
    else:
        is_harness_broken = case.outcome == "error"
    if is_harness_broken:
        return f"it fails from a broken harness ({case.message[:MESSAGE_EXCERPT_LENGTH]})"
    return ""


def has_assertion(test_name: str, test_sources: Mapping[str, str]) -> bool:
    """Return whether `test_name` contains an assertion. `test_sources` maps each path to its source code."""
    name = _strip_parameters(_strip_class_name(test_name))
    for path, source in test_sources.items():
        search_source = _has_python_assertion if path.endswith(".py") else _has_textual_assertion
        if search_source(name, source):
            return True
    return False


def _has_python_assertion(function_name: str, source: str) -> bool:
    functions = {
        node.name: node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    return function_name in functions and _contains_assertion(functions[function_name], functions)


def _contains_assertion(function: ast.AST, helpers: Mapping[str, ast.AST]) -> bool:
    """Search `function`, and recursively the `helpers` that it calls."""
    for node in ast.walk(function):
        if isinstance(node, ast.Assert):
            if any(isinstance(part, ast.Name) for part in ast.walk(node.test)):  # `assert False` tests nothing
                return True
        elif isinstance(node, ast.Call):
            callee = ast.unparse(node.func).rpartition(".")[2]
            if callee.startswith("assert") or callee in ("raises", "warns"):
                return True
            if callee in helpers:
                other_helpers = {name: helper for name, helper in helpers.items() if name != callee}
                if _contains_assertion(helpers[callee], other_helpers):
                    return True
    return False


def _has_textual_assertion(test_name: str, source: str) -> bool:
    """For languages that are not parsed: search from `test_name` to the next test declaration."""
    words = test_name.split(" ")
    # Some runners prefix a test's name with those of its groups, so each suffix is tried, longest first.
    suffixes = [re.escape(" ".join(words[index:])) for index in range(len(words))]
    string_literals = [f"['\"`]{suffix}['\"`]" for suffix in suffixes]
    for pattern in (*string_literals, *suffixes):
        if name_match := re.search(pattern, source):
            next_test = _TEST_DECLARATION.search(source, name_match.end())
            body_end = next_test.start() if next_test else len(source)
            return bool(_ASSERTION.search(source[name_match.end() : body_end]))
    return False


def _list_own_names(case: CaseResult) -> tuple[str, str]:
    own_name = _strip_class_name(case.name)
    return own_name, _strip_parameters(own_name)


def _flatten_name(name: str) -> str:
    """Runners differ in how they join groups. The leading space makes a suffix match start at a word."""
    return " " + _GROUP_SEPARATOR.sub(" ", name)


def _strip_class_name(name: str) -> str:
    return name.rpartition("::")[2]


def _strip_parameters(name: str) -> str:
    return name.partition("[")[0]


def _parse_case(element: ElementTree.Element) -> CaseResult:
    name = f"{element.get('classname', '')}::{element.get('name', '')}"
    if element.find("skipped[@type='todo']") is not None:  # Node also reports its failure, but exits with 0
        return CaseResult(name, "skipped", "it is marked todo")
    for outcome in ("error", "failure", "skipped"):
        child = element.find(outcome)
        if child is not None:
            traceback = _STACK_FRAME.sub("", child.text or "").strip()
            message = child.get("message") or traceback[-_TRACEBACK_TAIL_LENGTH:]
            return CaseResult(name, outcome, message)
    return CaseResult(name, "passed", "")
