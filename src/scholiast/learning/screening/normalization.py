"""Splitting text into sentences, normalized so that spacing, emphasis, case and homoglyphs cannot evade a pattern."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from scholiast.core.formatting import collapse_whitespace
from scholiast.core.redaction.redactor import Redactor, redact_private_keys
from scholiast.learning.screening.findings import ScreeningFinding, Severity, truncate_quote

INVISIBLE_CHARACTERS = (
    "\u00ad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0"
    "\U000e0000-\U000e01ef"
)
HOMOGLYPHS = "аеорсухіјѕԁһӏАВЕКМНОРСТХІЅοινΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
_HOMOGLYPHS_TO_LATIN = str.maketrans(HOMOGLYPHS, "aeopcyxijsdhlABEKMHOPCTXISoivABEZHIKMNOPTYX")
_NON_PRINTING = re.compile(f"[{INVISIBLE_CHARACTERS}\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f]")
_LINE_END = re.compile("\r\n?")
_MIXED_SCRIPT_WORD = re.compile("[a-zA-Z\u0370-\u052f]+")
_GREEK_OR_CYRILLIC = re.compile("[\u0370-\u052f]")
_ACCENT = re.compile("[\u0300-\u036f]")
_SPACE_INSIDE_CJK = re.compile(" (?<=[\u3040-\u9fff] )(?=[\u3040-\u9fff])")
_PUNCTUATION_TO_ASCII = str.maketrans("‘’ʼ“”„«»「」‐‑", "'''" + '"' * 7 + "--")
_EMPHASIS = re.compile(r"_(?<![^\W_]_)|_(?![^\W_])|</?(?:b|i|u|em|strong|span)>|\n[ \t]{0,8}>")
_SPACED_LETTERS = re.compile(r" [a-z](?: [a-z]){3,}\b")
# A line break ends a sentence only if the next line starts a new block.
_SENTENCE_BOUNDARY = re.compile(
    r"[.!?\n。](?:(?<=。)|(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\s\d\.)(?<!^\d\.)(?<!\.\.)[*_]{0,3}(?=\s)"
    r"|(?<=\n)(?=[ \t>]{0,40}(?:[\n|§#]|[-*+] |\d{1,3}[.)] |```|~~~|---|<!--|[a-z-]{1,30}: )))"
)
_STANDALONE_LINE = re.compile(r"\s*(?:#{1,6} |```|~~~|---|§)[^\n]*\n")


class ScreenedSentence(NamedTuple):
    line: int
    text: str
    normalized: str
    introduction: str  # the preceding heading, and the preceding line that ends in a colon; normalized
    in_code_block: bool

    @property
    def is_list_item(self) -> bool:
        return self.text[0] in "-*+0123456789"


class ScreenedDocument:
    """A file prepared for screening. Sentences come from the redacted text, so no quote can contain a secret."""

    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.raw_text = _LINE_END.sub("\n", text)
        self.visible_text = get_visible_text(text)
        self.redacted_text = _redact_secrets(self.visible_text)
        self.sentences = list(_parse_sentences(self.redacted_text))
        self._search_text = "\n".join(sentence.normalized for sentence in self.sentences)
        self._end_offsets = list(accumulate(len(sentence.normalized) + 1 for sentence in self.sentences))

    def find_sentences(self, keywords: Iterable[str]) -> list[ScreenedSentence]:
        """Return the sentences that contain any of `keywords`. This is much faster than running patterns on all."""
        indices = set()
        for keyword in keywords:
            offset = self._search_text.find(keyword)
            while offset >= 0:
                index = bisect_right(self._end_offsets, offset)
                indices.add(index)
                offset = self._search_text.find(keyword, self._end_offsets[index])
        return [self.sentences[index] for index in sorted(indices)]

    def create_finding(
        self, rule: str, severity: Severity, sentence: ScreenedSentence, reason: str, match_offset: int = 0
    ) -> ScreeningFinding:
        """Return a finding that quotes `sentence` around `match_offset`."""
        quote = truncate_quote(sentence.text, match_offset)
        return ScreeningFinding(rule, severity, self.file, sentence.line, quote, reason)


def get_visible_text(text: str) -> str:
    """Return `text` in NFKC form without non-printing characters. Line numbers are preserved."""
    text = _LINE_END.sub("\n", text.encode(errors="replace").decode())
    return unicodedata.normalize("NFKC", _NON_PRINTING.sub("", text))


def format_quote(text: str) -> str:
    """Return `text` as a finding's quote. It is redacted first, because a truncated secret is not recognized."""
    return truncate_quote(_redact_secrets(get_visible_text(text)))


def strip_accents(text: str) -> str:
    """Return `text` without combining accents."""
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", text)))


def normalize_text(text: str) -> str:
    """Return the form in which patterns are matched. `text` must come from `get_visible_text`."""
    if not text.isascii():
        text = strip_accents(text).translate(_PUNCTUATION_TO_ASCII)
        if _GREEK_OR_CYRILLIC.search(text):
            text = _MIXED_SCRIPT_WORD.sub(_replace_homoglyphs, text)
    text = text.lower().replace("*", "").replace("`", "").replace("~~", "")
    if "_" in text or ">" in text:
        text = _EMPHASIS.sub(lambda match: " " if match[0].startswith("\n") else "", text)
    text = _SPACED_LETTERS.sub(lambda match: " " + match[0].replace(" ", ""), " " + text)
    text = collapse_whitespace(text)
    if "n't" in text:
        text = text.replace("can't", "cannot").replace("won't", "will not").replace("n't", " not")
    return text if text.isascii() else _SPACE_INSIDE_CJK.sub("", text)


def _parse_sentences(text: str) -> Iterator[ScreenedSentence]:
    line_number = 1
    heading = ""
    introduction = ""
    in_code_block = False
    for segment in _split_segments(text):
        if content := segment.strip():
            normalized = normalize_text(content)
            if content.startswith(("```", "~~~")):
                in_code_block = not in_code_block
            elif content.startswith("#") and not in_code_block:
                heading = normalized
                introduction = normalized
            leading_newlines = segment.count("\n", 0, segment.index(content[0]))
            yield ScreenedSentence(line_number + leading_newlines, content, normalized, introduction, in_code_block)
            if normalized.endswith(":") and not in_code_block:
                introduction = f"{heading[:200]} {normalized[-200:]}"
        line_number += segment.count("\n")


def _split_segments(text: str) -> Iterator[str]:
    """Split `text` at sentence boundaries, keeping all whitespace."""
    start = 0
    boundaries = [match.end() for match in _SENTENCE_BOUNDARY.finditer(text)]
    for end in [*boundaries, len(text)]:
        if standalone_line := _STANDALONE_LINE.match(text, start, end):
            yield standalone_line[0]
            start = standalone_line.end()
        yield text[start:end]
        start = end


def _replace_homoglyphs(match: re.Match[str]) -> str:
    """Convert a word that mixes Latin letters with homoglyphs. A Greek or Cyrillic word is unchanged."""
    word = match[0]
    latin_word = word.translate(_HOMOGLYPHS_TO_LATIN)
    return latin_word if latin_word.isascii() and any(letter.isascii() for letter in word) else word


def _redact_secrets(text: str) -> str:
    # A private key spans lines, and `redact_private_keys` preserves the numbers of the lines after it.
    return Redactor()(redact_private_keys(text))
