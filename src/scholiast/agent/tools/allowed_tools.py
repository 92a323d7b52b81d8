"""Parses a skill's `allowed-tools`, and matches tool calls against it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, Self
from urllib.parse import urlsplit

from scholiast.agent.shell_syntax import split_simple_commands
from scholiast.agent.workspace import Workspace
from scholiast.models.messages import JsonObject

_FIELD_NAMES = ("allowed-tools", "allowed_tools")
_ENTRY = re.compile(r"([^\s,()\"'\[\]]+)(?:\(((?:[^()]|\([^()]*\))*)(\)?))?")
_FILE_TOOLS = ("read_file", "write_file", "patch", "search_files")
# The tool names of Claude Code and the toolset names of Hermes, in lower case, and the tools that they map to.
_TOOLS_BY_ALIAS = {
    "bash": ("terminal",),
    "read": ("read_file",),
    "write": ("write_file",),
    "edit": ("patch",),
    "multiedit": ("patch",),
    "grep": ("search_files",),
    "glob": ("search_files",),
    "ls": ("search_files",),
    "webfetch": ("web_extract",),
    "websearch": ("web_search",),
    "task": ("delegate_task",),
    "agent": ("delegate_task",),
    "delegation": ("delegate_task",),
    "file": _FILE_TOOLS,
    "files": _FILE_TOOLS,
    "web": ("web_*",),
    "browser": ("browser_*",),
    "knowledge": ("knowledge_*",),
    "archive": ("session_search",),
}


@dataclass(frozen=True)
class _Rule:
    tool_patterns: tuple[str, ...]
    argument_pattern: str | None  # the text in parentheses


@dataclass(frozen=True)
class AllowedTools:
    text: str
    _rules: tuple[_Rule, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse entries such as `Read`, `Bash(git log:*)` and `web_search`. An invalid entry allows nothing."""
        rules = []
        for entry in _ENTRY.finditer(text):
            name, argument_pattern, closing_parenthesis = entry.groups()
            if argument_pattern is None or closing_parenthesis:
                rules.append(_Rule(_resolve_tool_name(name), argument_pattern))
        return cls(text, tuple(rules))

    def allows_call(self, tool_name: str, arguments: JsonObject, workspace: Workspace | None) -> bool:
        """Return whether an entry matches the call of `tool_name` with `arguments`."""
        names = ("process", "terminal") if tool_name == "process" else (tool_name.lower(),)
        patterns = [
            rule.argument_pattern
            for rule in self._rules
            if any(fnmatchcase(name, pattern) for name in names for pattern in rule.tool_patterns)
        ]
        if not patterns:
            return False
        if None in patterns or "*" in patterns or tool_name == "process":
            return True
        argument_patterns = [pattern.strip() for pattern in patterns if pattern]
        if tool_name == "terminal":
            return _matches_command(str(arguments.get("command")), argument_patterns)
        if tool_name == "web_extract":
            urls = arguments.get("urls")
            return isinstance(urls, list) and all(_matches_url(str(url), argument_patterns) for url in urls)
        if tool_name in _FILE_TOOLS and workspace:
            return _matches_path(str(arguments.get("path") or "."), argument_patterns, workspace)
        return False


def get_allowed_tools_text(fields: Mapping[str, Any]) -> str | None:
    """Return the `allowed-tools` of the front matter `fields` as one string, or None if it is absent or blank."""
    value = next((fields[name] for name in _FIELD_NAMES if name in fields), None)
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(value) if value else None


def _resolve_tool_name(name: str) -> tuple[str, ...]:
    name = name.lower()
    if name.startswith("mcp__"):  # mcp__SERVER__TOOL, or mcp__SERVER for all of its tools
        server, _, tool = name.removeprefix("mcp__").partition("__")
        return (f"mcp_{server}_{tool or '*'}",)
    return _TOOLS_BY_ALIAS.get(name, (name,))


def _matches_command(command: str, patterns: list[str]) -> bool:
    """Return whether each simple command in `command` matches a pattern. A final `:*` or ` *` is any arguments."""
    simple_commands = split_simple_commands(command)
    if not simple_commands:
        return False
    expressions = []
    for pattern in patterns:
        prefix = re.sub(r"[: ]\*\Z", "", pattern)
        unquoted_prefix = " ".join(re.sub("[\"']", "", prefix).split())
        expression = ".*".join(map(re.escape, unquoted_prefix.split("*")))
        expressions.append(expression if prefix == pattern else f"{expression}( .*)?")
    return all(
        any(re.fullmatch(expression, simple_command, re.DOTALL) for expression in expressions)
        for simple_command in simple_commands
    )


def _matches_url(url: str, patterns: list[str]) -> bool:
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return any(fnmatchcase(host, pattern.removeprefix("domain:").lower()) for pattern in patterns)


def _matches_path(path: str, patterns: list[str], workspace: Workspace) -> bool:
    """Match the real `path` against glob `patterns`, which are relative to `workspace`."""
    if "\0" in path:
        return False
    real_path = os.path.realpath(workspace.path / os.path.expanduser(path))
    relative_path = PurePath(os.path.relpath(real_path, workspace.path))
    for pattern in patterns:
        glob = pattern.lstrip("/") if "/" in pattern else f"**/{pattern}"
        if relative_path.full_match(glob) or relative_path == PurePath(glob.removesuffix("/**")):
            return True
    return False
