"""A cheap filter before the citation check, so that a turn that cites nothing imports and loads nothing for it."""

import json
import re

# Each alternative matches a superset of one form that `knowledge.citations` parses.
_HINT_REGEXES = (
    r"""(?:[“„«「‘]|(?<!\w)["'])\S{1,200}(?: \S{1,200}){3}|^[ \t]*>""",  # a quotation
    r"(?<!\w)\[[^ ]|\[\^|§|\((?:(?-i:[A-Z])[^\s()]{0,200} |per |according )",  # a footnote, a link or a title
    r"\b(?:source|reference|citation)s?[*_ ]*(?:[:|]|$)|\b(?:section|chapter|page) \d",  # a label or a locator
    r"(?:[(—–]|--|\b(?:according to|per|see|as \w+ in)\b|(?:^|\. )(?:from|in|based on)\b)"
    r"[^\n]{0,400}?(?:\w\.[a-z]|https?:)",  # a file name or a URL after a cue
    r"\w\.[a-z][^\n]{0,200}? (?:say|state|note|reads|explain|warn|confirm|specifies|mention|puts)",  # or before one
)


def may_cite(text: str) -> bool:
    """Return whether `text` can contain a citation or a quotation. JSON cannot, and a marker would invalidate it."""
    if not any(re.search(regex, text, re.IGNORECASE | re.MULTILINE) for regex in _HINT_REGEXES):
        return False
    try:
        return not isinstance(json.loads(text), dict | list)
    except ValueError, RecursionError:
        return True
