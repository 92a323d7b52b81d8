"""Render character formatting that changes the meaning of text: scripts, strikeout, note marks and checkboxes."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

type ScriptPosition = Literal["baseline", "superscript", "subscript"]

_SCRIPT_CHARACTERS = "0123456789+-−–‑=()"
_SUPERSCRIPT_TABLE = str.maketrans(_SCRIPT_CHARACTERS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁻⁼⁽⁾")
_SUBSCRIPT_TABLE = str.maketrans(_SCRIPT_CHARACTERS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₋₌₍₎")
# Text that has the same meaning on the baseline: reference symbols, trademarks and bracketed note marks.
_POSITION_INDEPENDENT_PATTERN = re.compile(r"[*†‡§¶®™©℠°ºª′″'’,.⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻]+|(?:\[[^\[\]]+\][,–-]? ?)+")
_ORDINAL_SUFFIX_PATTERN = re.compile(r"st|nd|rd|th|er|re|ère|ème", re.IGNORECASE)
_CHECKBOX_PATTERN = re.compile("[☐☑☒🗹🗷]\ufe0f?")
_ATOMIC_OPERAND_PATTERN = re.compile(r"\d+(?:[.,]\d+)?|[^\W\d_]|\([^()]*\)")
_MIN_SCRIPT_OFFSET = 4
_MAX_OFFSET_SCRIPT_LENGTH = 6
_MEANINGFUL_BULLETS = frozenset("☐☑☒🗹🗷□❑❒✓✔✗✘")


class TextRun(NamedTuple):
    """A piece of a paragraph with uniform formatting."""

    text: str
    position: ScriptPosition = "baseline"
    is_struck: bool = False


def join_runs(runs: Iterable[TextRun]) -> str:
    """Return the text of `runs` without the struck-out ones, with scripts and checkboxes rendered.

    Adjacent runs in one position form one script, so that "1", "." and "5" give "^(1.5)".
    """
    live_runs = (run for run in runs if run.text and not run.is_struck)
    fragments: list[str] = []
    for position, group in groupby(live_runs, key=lambda run: run.position):
        text = "".join([run.text for run in group])
        if position == "superscript":
            text = format_superscript(text, fragments[-1] if fragments else "")
        elif position == "subscript":
            text = format_subscript(text)
        fragments.append(text)
    return replace_checkbox_symbols("".join(fragments).replace("\N{NON-BREAKING HYPHEN}", "-"))


def get_script_position(text: str, position: ScriptPosition, baseline_offset: int) -> ScriptPosition:
    """Return `position`, unless `text` is short and `baseline_offset`, in half-points, raises or lowers it clearly."""
    if position != "baseline" or abs(baseline_offset) < _MIN_SCRIPT_OFFSET or len(text) > _MAX_OFFSET_SCRIPT_LENGTH:
        return position
    return "superscript" if baseline_offset > 0 else "subscript"


def separate_equation(equation: str, preceding_runs: Sequence[TextRun]) -> str:
    """Return `equation`, after a space if it would fuse with a number that ends `preceding_runs`, as in 2 1/4."""
    follows_digit = bool(preceding_runs) and preceding_runs[-1].text[-1:].isdecimal()
    return f" {equation}" if follows_digit and equation[:1].isdecimal() else equation


def format_superscript(text: str, preceding_text: str = "") -> str:
    """Return `text` in Unicode superscript digits and signs, or else as "^(text)".

    An ordinal suffix stays on the baseline if `preceding_text` ends with a digit, as in "21st".
    """
    if preceding_text[-1:].isdecimal() and _ORDINAL_SUFFIX_PATTERN.fullmatch(text.rstrip(" ,.")):
        return text
    return _format_script(text, _SUPERSCRIPT_TABLE, "^")


def format_subscript(text: str) -> str:
    """Return `text` in Unicode subscript digits and signs, or else as "_(text)"."""
    return _format_script(text, _SUBSCRIPT_TABLE, "_")


def format_note_mark(label: str) -> str:
    """Return the mark of the footnote or endnote `label`, for both the reference and the note."""
    return f"[{label.strip()}]"


def format_checkbox(is_checked: bool) -> str:
    """Return "[x]" if `is_checked`, or else "[ ]"."""
    return "[x]" if is_checked else "[ ]"


def replace_checkbox_symbols(text: str) -> str:
    """Return `text` with each ballot box character replaced by the result of `format_checkbox`."""
    if text.isascii():
        return text
    return _CHECKBOX_PATTERN.sub(lambda match: format_checkbox(match[0][0] != "☐"), text)


def format_bullet(symbol: str) -> str:
    """Return the list marker for the bullet `symbol`: a dash, followed by `symbol` if it is a box or a check mark."""
    return f"- {replace_checkbox_symbols(symbol)}" if symbol in _MEANINGFUL_BULLETS else "-"


def format_operand(expression: str) -> str:
    """Return `expression`, in parentheses unless it is one number, one letter or already parenthesized."""
    expression = expression.strip()
    return expression if _ATOMIC_OPERAND_PATTERN.fullmatch(expression) else f"({expression})"


def format_fraction(numerator: str, denominator: str) -> str:
    """Return a fraction on one line, as in "1/4" or "(a+b)/2". The caller separates it from an adjacent digit."""
    return f"{format_operand(numerator)}/{format_operand(denominator)}"


def _format_script(text: str, table: dict[int, int], operator: str) -> str:
    content = text.strip()
    if not content or _POSITION_INDEPENDENT_PATTERN.fullmatch(content):
        return text
    has_unicode_form = all(ord(character) in table for character in content)
    script = content.translate(table) if has_unicode_form else f"{operator}({content})"
    return text.replace(content, script, 1)  # keeps the surrounding whitespace
