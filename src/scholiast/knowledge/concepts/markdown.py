"""Markdown for exported pages: escaping, front matter, and quotes with footnotes."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from scholiast.core.formatting import collapse_whitespace, format_position
from scholiast.knowledge.concepts.pages import Claim

UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")

_MARKUP_PATTERN = re.compile(r"[\\`*\[\]<#~$^{]|%(?=%)|=(?==)|&(?=#|\w+;)|(?<![^\W_])_|_(?![^\W_])|^[-+>]|:(?=//)")
_PLAIN_TEXT_PATTERN = re.compile(r"[A-Za-z/][A-Za-z0-9 ,.;'\"()/-]*")  # much faster to test than `_MARKUP_PATTERN`
_LIST_NUMBER_PATTERN = re.compile(r"^(\d+)([.)] )")
_LABEL_DIGEST_CHARACTERS = 8
_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False)


class _Footnote(NamedTuple):
    label: str
    definition: str  # the Markdown line
    source_entry: str  # the YAML item in the front matter


class Footnotes:
    """Collects the citations of one file, with one footnote for each location."""

    def __init__(self) -> None:
        self._footnotes: dict[str, _Footnote] = {}

    def render_quote(self, quote: str, source: str, heading: str, position: str) -> str:
        """Return `quote`, escaped and in quotation marks, with a reference to the footnote of its location."""
        footnote = _create_footnote(source, heading, position)
        self._footnotes[footnote.label] = footnote
        return f"“{escape_markdown(quote)}”[^{footnote.label}]"

    def render_claim(self, claim: Claim) -> str:
        position = format_position(claim.page, claim.locator, claim.is_ocr)
        quote = self.render_quote(claim.quote, claim.source, claim.heading, position)
        if not claim.author:
            return quote
        return f"{escape_markdown(claim.text)} (worded by {escape_markdown(claim.author)}) {quote}"

    def render_definitions(self) -> list[str]:
        return [footnote.definition for footnote in self._footnotes.values()]

    def render_source_entries(self) -> list[str]:
        return [footnote.source_entry for footnote in self._footnotes.values()]


@lru_cache(maxsize=8192)
def escape_markdown(text: str) -> str:
    """Return `text` on one line, with everything escaped that CommonMark or Obsidian treats as markup."""
    line = collapse_whitespace(text)
    if _PLAIN_TEXT_PATTERN.fullmatch(line):
        return line
    escaped_line = _MARKUP_PATTERN.sub(r"\\\g<0>", " ".join(UNPRINTABLE_PATTERN.sub(" ", line).split()))
    return _LIST_NUMBER_PATTERN.sub(r"\1\\\2", escaped_line)  # a leading number would start an ordered list


def render_location(source: str, heading: str, position: str) -> str:
    return escape_markdown(", ".join(filter(None, (source, heading, position))))


def render_front_matter(fields: Mapping[str, str | Sequence[str]], footnotes: Footnotes | None = None) -> str:
    """Return the nonempty `fields` as YAML front matter. A generated page also passes its `footnotes`."""
    lines = [f"{name}: {_render_yaml_value(value)}" for name, value in fields.items() if value]
    if footnotes:
        lines.append("generated:\n  by: process:scholiast-export")
        if entries := footnotes.render_source_entries():
            lines += ["sources:", *entries]
    return "\n".join(["---", *lines, "---"])


def _render_yaml_value(value: str | Sequence[str]) -> str:
    """JSON is valid YAML once its unprintable characters are escaped, and far faster to write than with PyYAML."""
    return UNPRINTABLE_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", _JSON_ENCODER.encode(value))


@lru_cache(maxsize=4096)
def _create_footnote(source: str, heading: str, position: str) -> _Footnote:
    digest = hashlib.sha256(f"{source} {heading} {position}".encode()).hexdigest()
    label = f"s-{digest[:_LABEL_DIGEST_CHARACTERS]}"
    definition = f"[^{label}]: {render_location(source, heading, position)}"
    return _Footnote(label, definition, f"- id: {label}\n  resource: {_render_resource(source)}")


@lru_cache(maxsize=16384)
def _render_resource(source: str) -> str:
    """A plain path would be interpreted as relative to the bundle, so it becomes a URI."""
    return _render_yaml_value(Path(source).as_uri() if Path(source).is_absolute() else source)
