"""Interpret the instructions of Word fields, which DOCX and RTF share."""

import re
import sys

from scholiast.documents.inline_formatting import format_fraction, format_operand, format_subscript, format_superscript
from scholiast.documents.office.content import PAGE_NUMBER_PLACEHOLDER
from scholiast.documents.symbol_fonts import decode_symbol_text

_HYPERLINK_PATTERN = re.compile(r'\s*HYPERLINK\s+"([^"]+)"', re.IGNORECASE)
_SYMBOL_PATTERN = re.compile(r"(0x[0-9a-f]{1,5}|[1-9]\d{0,5})\b", re.IGNORECASE)
_FONT_SWITCH_PATTERN = re.compile(r'\\f\s*(?:"([^"]+)"|(\w+))')
_EQUATION_SWITCH_PATTERN = re.compile(r"\\(f|r|s ?\\up|s ?\\do) ?\d{0,3} ?\(([^()]*)\)", re.IGNORECASE)
_PAGE_FIELD_NAMES = ("PAGE", "NUMPAGES", "SECTIONPAGES")
_MAX_EQUATION_LENGTH = 1000


def parse_link_target(instruction: str) -> str:
    """Return the address in `instruction` if it is a HYPERLINK field, or else an empty string."""
    match = _HYPERLINK_PATTERN.match(instruction)
    return match[1] if match else ""


def evaluate_field(instruction: str, *, is_page_margin: bool) -> str | None:
    """Return the text that the field `instruction` displays, or None if it displays its stored result."""
    name, _, arguments = instruction.strip().partition(" ")
    arguments = arguments.strip()
    match name.upper():
        case field_name if is_page_margin and field_name in _PAGE_FIELD_NAMES:
            return PAGE_NUMBER_PLACEHOLDER
        case "SYMBOL" if (code := _SYMBOL_PATTERN.match(arguments)) and int(code[1], 0) <= sys.maxunicode:
            font = _FONT_SWITCH_PATTERN.search(arguments)
            return decode_symbol_text(chr(int(code[1], 0)), (font[1] or font[2]) if font else "")
        case "MACROBUTTON" | "GOTOBUTTON":
            return arguments.partition(" ")[2]
        case "EQ":
            return _EQUATION_SWITCH_PATTERN.sub(_render_equation_switch, arguments[:_MAX_EQUATION_LENGTH])
    return None


def _render_equation_switch(match: re.Match[str]) -> str:
    switch, content = match[1].lower(), match[2]
    first, _, last = content.rpartition(";" if ";" in content else ",")
    if switch == "f":
        return f" {format_fraction(first, last)}"
    if switch == "r":
        return f"{format_superscript(first)}√{format_operand(last)}"
    return format_superscript(content) if switch.endswith("up") else format_subscript(content)
