"""The reStructuredText reader, with Sphinx's directives. It parses line by line and never executes a directive."""

import re

from scholiast.core.formatting import collapse_whitespace
from scholiast.documents.decoding import decode_text
from scholiast.documents.document import BlockKind, Document
from scholiast.documents.verbatim import VerbatimBuilder

_CODE_DIRECTIVES = {
    *("code", "code-block", "sourcecode", "parsed-literal", "doctest", "testcode", "testoutput", "math"),
    *("productionlist", "ipython"),
}
_IGNORED_DIRECTIVES = {
    *("toctree", "contents", "index", "include", "literalinclude", "raw", "image", "highlight", "meta"),
    *("currentmodule", "sectionauthor", "moduleauthor", "codeauthor", "tabularcolumns", "default-role"),
    *("role", "sectnum", "testsetup", "testcleanup", "program", "autosummary", "default-domain", "module"),
}
_DEFINITION_DIRECTIVES = {
    *("function", "method", "class", "exception", "attribute", "property", "data", "decorator", "describe"),
    *("classmethod", "staticmethod", "abstractmethod", "coroutinefunction", "coroutinemethod", "object"),
    *("option", "cmdoption", "envvar", "confval", "macro", "type", "member", "var", "struct", "enum"),
}
_CONTAINER_DIRECTIVES = {"only", "container", "glossary", "table", "list-table", "figure", "hlist", "rst-class", "tabs"}

_ADORNMENT_PATTERN = re.compile(r"([!-/:-@\[-`{-~])\1+")
_DIRECTIVE_PATTERN = re.compile(r"\.\. +(?:\w+:)?(?P<name>[\w-]+) ?::(?: +(?P<argument>.*)|$)")
_OPTION_PATTERN = re.compile(r":[\w-]+:(?: |$)")
_LIST_MARKER_PATTERN = re.compile(r"(?:[-*+•]|(?:\d{1,3}|#)[.)]|\((?:\d{1,3}|#|[a-z])\)) +")
_GRID_TABLE_BORDER_PATTERN = re.compile(r"\+[-=][-=+]*\+")
_SIMPLE_TABLE_BORDER_PATTERN = re.compile(r"=+(?: +=+)+")
_LINK_PATTERN = re.compile(r"<([^<>\s]+)>`_|:doc:`(?:[^`<]*<)?([^`<>]+)>?`")
_ROLE_PATTERN = re.compile(r":[\w:-]{1,40}:`[~!]?([^`<]*)(?:<[^`]*)?`|`([^`<]+)(?:<[^`]*)?`_+")
_EMPHASIS_PATTERN = re.compile(r"``|(?<![\w*\\])\*{1,2}(\w[^*]*)(?<![ ,])\*{1,2}(?!\w)|\\(.)")
_MAX_LABEL_LENGTH = 500


def read_rst(data: bytes) -> Document:
    """Parse `data` as reStructuredText. Sections and Sphinx object definitions become headings."""
    builder = VerbatimBuilder(decode_text(data))
    _RstParser(builder).parse_document()
    return builder.build_document(builder.get_title_heading())


class _RstParser:
    """Each `_parse_` method adds the construct at the line index `start` and returns the index of the line after it."""

    def __init__(self, builder: VerbatimBuilder) -> None:
        self._builder = builder
        padded_lines = [*builder.lines, "", ""]  # so that every rule can look two lines ahead
        self._lines = [line.strip() for line in padded_lines]
        self._indents = [len(line) - len(line.lstrip()) for line in map(str.expandtabs, padded_lines)]
        self._adornment_styles: list[tuple[str, bool]] = []  # in order of first use, which determines the level
        self._section_level = 0
        self._open_definition_indents: list[int] = []

    def parse_document(self) -> None:
        index = 0
        while index < len(self._builder.lines):
            index = self._parse_block(index) if self._lines[index] else index + 1

    def _parse_block(self, start: int) -> int:
        line = self._lines[start]
        self._close_definitions(start)
        if line == ".." or line.startswith(".. "):
            return self._parse_explicit_markup(start)
        if stop := self._parse_section_title(start):
            return stop
        if _GRID_TABLE_BORDER_PATTERN.fullmatch(line) or _SIMPLE_TABLE_BORDER_PATTERN.fullmatch(line):
            return self._parse_table(start)
        if line.startswith(">>>"):
            return self._add_block("code", start, self._find_blank_line(start))
        is_transition = len(line) > 3 and _ADORNMENT_PATTERN.fullmatch(line)
        if is_transition or line in (":orphan:", ":nosearch:") or line.startswith(":tocdepth:"):
            return start + 1
        return self._parse_paragraph(start, start)

    def _parse_section_title(self, start: int) -> int | None:
        has_overline = bool(_ADORNMENT_PATTERN.fullmatch(self._lines[start]))
        title_index = start + 1 if has_overline else start
        title = self._lines[title_index]
        underline = self._lines[title_index + 1]
        if not title or not _ADORNMENT_PATTERN.fullmatch(underline) or len(underline) < min(len(title), 4):
            return None
        if self._indents[start] or underline == "::":
            return None
        style = (underline[0], has_overline)
        if style not in self._adornment_styles:
            self._adornment_styles.append(style)
        self._section_level = self._adornment_styles.index(style) + 1
        stop = title_index + 2
        self._builder.add_block("heading", start, stop, level=self._section_level, label=_strip_markup(title))
        return stop

    def _parse_table(self, start: int) -> int:
        stop = self._find_blank_line(start)
        # A simple table may have blank lines between its rows. It ends at a border that precedes a blank line.
        is_simple_table = self._lines[start].startswith("=")
        while is_simple_table and not _SIMPLE_TABLE_BORDER_PATTERN.fullmatch(self._lines[stop - 1]):
            if not self._lines[stop + 1] or self._indents[stop + 1] < self._indents[start]:
                break
            stop = self._find_blank_line(stop + 1)
        return self._add_block("table", start + 1, stop)  # a table block starts at its header, below the top border

    def _parse_paragraph(self, start: int, text_start: int) -> int:
        """Add a paragraph or list item and its literal block. `start` precedes `text_start` after a directive."""
        first_line = self._lines[text_start]
        list_marker = _LIST_MARKER_PATTERN.match(first_line)
        stop = self._find_paragraph_end(text_start, is_item=bool(list_marker))
        if first_line != "::" or start != text_start:
            self._add_block("item" if list_marker else "paragraph", start, stop)
        last_line = self._lines[stop - 1]
        if not last_line.endswith("::") or (_DIRECTIVE_PATTERN.fullmatch(last_line) and last_line.count("::") == 1):
            return stop
        indent = self._indents[stop - 1]
        if list_marker and stop == text_start + 1:
            indent += list_marker.end()
        return self._add_block("code", stop, self._find_indented_block_end(stop, indent))

    def _parse_explicit_markup(self, start: int) -> int:
        line = self._lines[start]
        if line.startswith(".. ["):  # a footnote or a citation
            return self._parse_paragraph(start, start)
        if line == ".." and not self._lines[start + 1]:  # an empty comment has no body
            return start + 1
        directive = _DIRECTIVE_PATTERN.match(line)
        if not directive or directive["name"].lower() in _IGNORED_DIRECTIVES:  # or a comment, target or substitution
            return self._find_indented_block_end(start + 1, self._indents[start])
        return self._parse_directive(start, directive["name"].lower(), directive["argument"])

    def _parse_directive(self, start: int, name: str, argument: str | None) -> int:
        if name in _DEFINITION_DIRECTIVES and argument:
            return self._parse_definition(start)
        indent = self._indents[start]
        body_start = self._skip_options(start)
        if name in _CODE_DIRECTIVES:
            code_start = start if name == "math" else body_start
            return self._add_block("code", code_start, self._find_indented_block_end(body_start, indent))
        if name == "csv-table":
            return self._add_block("table", body_start, self._find_indented_block_end(body_start, indent))
        if name in _CONTAINER_DIRECTIVES:
            if name.endswith("table") and argument:
                self._add_block("paragraph", start, start + 1)
            return body_start
        # The name of any other directive, such as an admonition, qualifies its text, so both form one block.
        text_start = body_start + 1
        if not self._lines[body_start] and self._indents[text_start] > indent:
            first_character = self._lines[text_start][:1]
            if first_character.isalnum() or first_character in ("`", ":"):
                return self._parse_paragraph(start, text_start)
        return self._parse_paragraph(start, start)

    def _parse_definition(self, start: int) -> int:
        """Add one heading for all the signatures that share a description."""
        signatures = []
        stop = start
        while directive := _DIRECTIVE_PATTERN.match(self._lines[stop]):
            if directive["name"].lower() not in _DEFINITION_DIRECTIVES:
                break
            signatures.append(directive["argument"] or "")
            # Further signatures are aligned with the first. A description is indented less.
            argument_column = self._indents[stop] + directive.start("argument")
            min_signature_indent = min(argument_column, self._indents[start] + 6)
            stop += 1
            while self._lines[stop] and self._indents[stop] >= min_signature_indent:
                signatures.append(self._lines[stop])
                stop += 1
        self._open_definition_indents.append(self._indents[start])
        level = self._section_level + len(self._open_definition_indents)
        self._builder.add_block("heading", start, stop, level=level, label=_join_signatures(signatures))
        while self._is_option(stop, self._indents[start]):
            stop += 1
        return stop

    def _add_block(self, kind: BlockKind, start: int, stop: int) -> int:
        links = [] if kind == "code" else _extract_links(self._builder.get_text(start, stop))
        self._builder.add_block(kind, start, stop, links=links)
        return stop

    def _close_definitions(self, index: int) -> None:
        open_indents = self._open_definition_indents
        previous_depth = len(open_indents)
        while open_indents and self._indents[index] <= open_indents[-1]:
            open_indents.pop()
        if len(open_indents) < previous_depth:
            self._builder.add_section_boundary(index, self._section_level + len(open_indents) + 1)

    def _find_blank_line(self, start: int) -> int:
        return self._lines.index("", start)

    def _find_paragraph_end(self, start: int, *, is_item: bool) -> int:
        # The cells of one list-table row, `* - a` and then `- b`, stay in one block.
        is_table_row = self._lines[start].startswith("* -")
        stop = start + 1
        while (line := self._lines[stop]) and not line.startswith(".. "):
            is_cell = is_table_row and self._indents[stop] > self._indents[start]
            if is_item and not is_cell and _LIST_MARKER_PATTERN.match(line):
                break
            stop += 1
        return stop

    def _find_indented_block_end(self, start: int, indent: int) -> int:
        """Return the index after the last line of the block at `start` that is indented by more than `indent`."""
        stop = start
        for index in range(start, len(self._lines)):
            if self._lines[index]:
                if self._indents[index] <= indent:
                    break
                stop = index + 1
        return stop

    def _skip_options(self, start: int) -> int:
        """Return the index after the options of the directive at `start`, including their continuation lines."""
        index = start + 1
        while self._is_option(index, self._indents[start]):
            option_indent = self._indents[index]
            index += 1
            while self._lines[index] and self._indents[index] > option_indent:
                index += 1
        return index

    def _is_option(self, index: int, directive_indent: int) -> bool:
        return self._indents[index] > directive_indent and bool(_OPTION_PATTERN.match(self._lines[index]))


def _extract_links(text: str) -> list[str]:
    if ">`_" not in text and ":doc:" not in text:
        return []
    return [url or document_name for url, document_name in _LINK_PATTERN.findall(text)]


def _join_signatures(signatures: list[str]) -> str:
    """Join `signatures` with commas, rejoining a line that ends in a backslash or a comma with the next."""
    label = ", ".join(filter(None, signatures)).replace("\\, ", "").replace(",, ", ", ")
    return " ".join(label.replace("\\", "").split())


def _strip_markup(text: str) -> str:
    for pattern in (_ROLE_PATTERN, _EMPHASIS_PATTERN):
        text = pattern.sub(lambda match: match[1] or match[2] or "", text[:_MAX_LABEL_LENGTH])
    return collapse_whitespace(text)
