"""The reader for source code and configuration files: one block for each top-level definition.

The same rules apply to every language. They rely on a common layout: a definition starts in the first column, and its
body is indented.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from scholiast.documents.decoding import decode_text
from scholiast.documents.document import Document
from scholiast.documents.verbatim import VerbatimBuilder

_MODIFIERS = (
    r"(?:(?:export|default|public|private|protected|internal|static|final|abstract|sealed|data|async|unsafe"
    r"|local|declare|typedef|pub(?:\(\w+\))?) +)*"
)
_DEFINITION_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        _MODIFIERS + r"(?:def|class|function\*?|fn|fun|sub|interface|trait|impl(?:<[^>]*>)?|type|module|mod|object"
        r"|defmodule|message|service|func(?: \([^)]*\))?) +([\w$]+(?:(?:\.|::|-)\w+)*)",
        _MODIFIERS + r"(?:struct|enum|union) +(\w+) *(?:[{<:(]|$)",
        _MODIFIERS + r"(?:const|let|var) +([\w$]+) *= *(?:async +)?(?:function\b|\([^()]*\) *(?:=>|:))",
        r"(?i)create +(?:or +replace +)?(?:(?:unique|materialized|temp|temporary|unlogged) +)?"
        r"(?:table|view|index|function|procedure|trigger|type|sequence|schema) +"
        r"(?:if +not +exists +)?([\w.\"]+)",
        r"\[\[?([\w.\"' :*-]+)\]\]?$",  # a TOML or INI section
    )
]
# These match a definition only if a body follows: a C or shell function, a YAML key, a Make target.
_BODY_HEADER_PATTERNS = [
    re.compile(r"(?:[\w:<>,]+[ *&]+){0,6}([\w:~]+) ?\([^;]*(?:\{|\)|,)$"),
    re.compile(r"(\w[\w./-]*):(?!=)"),
]
_CONTROL_KEYWORDS = {"if", "for", "while", "switch", "else", "try", "except", "finally", "with", "elif", "catch"}
_CONTINUATION_PATTERN = re.compile(r"[\s{})\]]|(?i:end|fi|done|esac|else|elif|except|finally|begin)\b")
_PREAMBLE_PREFIXES = ("#", "//", "/*", " *", "--", ";", "@", "template")  # comments, decorators and templates
_MULTILINE_STRING_DELIMITERS = ('"""', "'''", "$$")
_MAX_SIGNATURE_LENGTH = 200


def read_source_code(data: bytes) -> Document:
    """Parse `data` into code blocks, with the name of each definition as its heading."""
    builder = VerbatimBuilder(decode_text(data))
    names_by_start = dict(_find_block_starts(builder.lines))
    boundaries = sorted({0, *names_by_start, len(builder.lines)})
    is_in_definition = False
    for start, stop in pairwise(boundaries):
        name = names_by_start.get(start, "")
        if name or is_in_definition:
            builder.add_section_boundary(start, 1, name)
        is_in_definition = bool(name)
        builder.add_block("code", start, stop)
    return builder.build_document()


def _find_block_starts(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the index of the first line of each top-level block, and the name that it defines or an empty string."""
    preamble_start = 0  # the first of the comment and decorator lines directly above the current line
    open_delimiter = ""  # text inside a multiline string may start in the first column
    for index, line in enumerate(lines):
        if not open_delimiter and line and not _CONTINUATION_PATTERN.match(line):
            next_line = lines[index + 1] if index + 1 < len(lines) else ""
            if name := _parse_definition_name(line, next_line):
                yield preamble_start, name
            elif index > 0 and not lines[index - 1].strip():
                yield index, ""
        if open_delimiter or not line.startswith(_PREAMBLE_PREFIXES):
            preamble_start = index + 1
        open_delimiter = _update_open_delimiter(line, open_delimiter)


def _update_open_delimiter(line: str, open_delimiter: str) -> str:
    """Return the delimiter of the multiline string that is open after `line`, or an empty string."""
    if open_delimiter:
        return "" if line.count(open_delimiter) % 2 else open_delimiter
    for delimiter in _MULTILINE_STRING_DELIMITERS:
        # Shell and Make have other uses for $$, so it counts only where it opens an SQL function body.
        if line.count(delimiter) % 2 and (delimiter != "$$" or line.rstrip().lower().endswith("as $$")):
            return delimiter
    return ""


def _parse_definition_name(line: str, next_line: str) -> str:
    signature = line[:_MAX_SIGNATURE_LENGTH].rstrip()
    if signature.partition(" ")[0] in _CONTROL_KEYWORDS:
        return ""
    has_body = next_line.startswith((" ", "\t", "{", "- "))
    patterns = _DEFINITION_PATTERNS + _BODY_HEADER_PATTERNS if has_body else _DEFINITION_PATTERNS
    for pattern in patterns:
        match = pattern.match(signature)
        if match and match[1] not in _CONTROL_KEYWORDS:
            return match[1].replace('"', "").strip()
    return ""
