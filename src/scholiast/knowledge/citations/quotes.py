"""Finding the quotations in a claim, which must occur word for word in a source."""

import re

from scholiast.knowledge.citations.claims import normalize_wording
from scholiast.knowledge.spans import BlockSpan, split_block

QUOTATION_PATTERN = re.compile(
    r'(?<![\w"])"(?=\S)[^"\n]{1,2000}"|“[^“”]{1,2000}”|„[^„“”]{1,2000}[“”]|«[^«»]{1,2000}»|「[^「」]{1,2000}」'
    r"|(?<!\w)['‘](?=\w)(?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,2000}['’](?!\w)"
)

_MIN_QUOTE_WORDS = 4  # a shorter quotation is usually a term or a value
_OMISSION_PATTERN = re.compile(r"\.\.\.|…|\[[^\[\]]*\]")


def extract_quote_fragments(claim: str) -> list[str]:
    """Return the normalized sentences of the quotations in `claim`, split further at each omission."""
    fragments = []
    for match in QUOTATION_PATTERN.finditer(claim):
        quote = match[0][1:-1]
        if len(quote.split()) < _MIN_QUOTE_WORDS:
            continue
        for part in _OMISSION_PATTERN.split(quote):
            spans = split_block(part, BlockSpan("paragraph", 0, len(part)), len(part))
            fragments += [normalize_wording(part[span.start : span.end]) for span in spans]
    return [fragment for fragment in fragments if fragment]


def contains_fragment(wording: str, fragment: str) -> bool:
    """Return whether `wording` contains `fragment` as whole words. Both are results of `normalize_wording`."""
    return f" {fragment} " in f" {wording} "


def remove_quotation_marks(claim: str) -> str:
    """Return `claim` without the marks around its quotations."""
    return QUOTATION_PATTERN.sub(lambda match: match[0][1:-1], claim)
