"""Compute the CSS properties that change the meaning of a page, from its own style sheets and `style` attributes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import collapse_whitespace

type Style = dict[str, str]
type _Priority = tuple[bool, tuple[int, int, int, int]]  # importance and specificity

# For each property, the values that change the text. Other values matter only where they override one of these.
_SIGNIFICANT_VALUES = {
    "display": re.compile("none"),
    "visibility": re.compile("hidden|collapse"),
    "font-size": re.compile(r"^0[a-z%]*$"),
    "text-decoration": re.compile("line-through"),
    "vertical-align": re.compile(r"super|sub|^-?[1-9]\d*%"),
    "top": re.compile(r"^-0?\.[3-9]\d*em"),  # raises text as a superscript
    "font-family": re.compile(r"^\W*(symbol|wingdings|webdings|zapf ?dingbats)"),
    "list-style": re.compile("alpha|latin|roman|decimal"),
    "content": re.compile(r"^\"[^\"]*[\u2610-\u2612\u2713-\u2718\u2705\u274c][^\"]*\"$"),
}
_PROPERTY_ALIASES = {"text-decoration-line": "text-decoration", "list-style-type": "list-style"}
# CSS without a match is not parsed.
_SIGNIFICANT_CSS_PATTERN = re.compile(
    r"display|visibility|font-size\s*:\s*0(?!\.)|line-through|vertical-align\s*:\s*(?:su|-?\d+%)|symbol|dings|dingbats"
    r"|list-style|content\s*:|(?<!-)top\s*:\s*-",
    re.IGNORECASE,
)
# A page is read as on a wide screen.
_SCREEN_QUERY_PATTERN = re.compile(r"(?:only )?(?:all|screen|)(?:(?: and )?\( ?min-width ?:[^()]*\))?")
_PSEUDO_ELEMENT_PATTERN = re.compile(r"::?(?:before|after)$")
_INLINE_SPECIFICITY = (1, 0, 0, 0)
_MAX_RULE_DEPTH = 10
_MAX_SELECTOR_TESTS = 200_000_000  # rules times elements
_MAX_MATCH_COUNT = 2_000_000


class StyledNode(NamedTuple):
    """An element with the winning value of each property that some element has a significant value for."""

    node: LexborNode
    style: Style

    def has_significant_value(self, name: str) -> bool:
        """Return whether the value of the property `name` changes the text, such as "none" for "display"."""
        return _is_significant(name, self.style.get(name, ""))


class _Declaration(NamedTuple):
    name: str
    value: str
    is_important: bool


class _Rule(NamedTuple):
    selector: str
    class_names: frozenset[str]  # a page without all of these has no match
    specificity: tuple[int, int, int, int]
    declaration: _Declaration


def compute_styles(page: LexborHTMLParser, linked_style_sheets: Sequence[str] = ()) -> list[StyledNode]:
    """Apply the cascade to `page`. Values are not inherited. Raise `ScholiastError` if it has too many rules."""
    embedded_style_sheets = [node.text() for node in page.tags("style") if is_screen_media(node.attrs.get("media"))]
    rules = [rule for text in (*linked_style_sheets, *embedded_style_sheets) for rule in _parse_style_sheet(text)]
    inline_declarations = [
        (node, declaration)
        for node in page.css("[style]")
        for declaration in _parse_style_attribute(node.attrs.get("style") or "")
    ]
    declarations = [*(rule.declaration for rule in rules), *(declaration for _, declaration in inline_declarations)]
    names = {name for name, value, _ in declarations if _is_significant(name, value)}

    matches: list[tuple[_Priority, LexborNode, _Declaration]] = []
    for rule in _filter_rules(page, [rule for rule in rules if rule.declaration.name in names]):
        priority = (rule.declaration.is_important, rule.specificity)
        matches += [(priority, node, rule.declaration) for node in _select_nodes(page, rule.selector)]
        if len(matches) > _MAX_MATCH_COUNT:
            raise ScholiastError(f"The page's style rules match over {_MAX_MATCH_COUNT:,} times. Split it up.")
    for node, declaration in inline_declarations:
        if declaration.name in names:
            matches.append(((declaration.is_important, _INLINE_SPECIFICITY), node, declaration))

    styled_nodes: dict[int, StyledNode] = {}
    for _, node, declaration in sorted(matches, key=lambda match: match[0]):  # a stable sort keeps the source order
        styled_nodes.setdefault(node.mem_id, StyledNode(node, {})).style[declaration.name] = declaration.value
    return list(styled_nodes.values())


def is_screen_media(media_queries: str | None) -> bool:
    """Return whether `media_queries`, from a `media` attribute or an @media rule, apply to a wide screen."""
    queries = (media_queries or "").lower().split(",")
    return any(_SCREEN_QUERY_PATTERN.fullmatch(collapse_whitespace(query)) for query in queries)


def _is_significant(name: str, value: str) -> bool:
    return bool(_SIGNIFICANT_VALUES[name].search(value))


def _filter_rules(page: LexborHTMLParser, rules: list[_Rule]) -> list[_Rule]:
    """Return the `rules` that can match in `page`, because each selector costs a traversal."""
    if not rules:
        return []
    class_values = {node.attrs.get("class") or "" for node in page.css("[class]")}
    class_names = set(" ".join(class_values).lower().split())
    rules = [rule for rule in rules if rule.class_names <= class_names]
    if len(rules) * page.raw_html.count(b"<") > _MAX_SELECTOR_TESTS:
        raise ScholiastError(f"The page is too large for its {len(rules)} style rules. Split it up.")
    return rules


def _select_nodes(page: LexborHTMLParser, selector: str) -> list[LexborNode]:
    try:
        return page.css(selector)
    except SelectolaxError:  # a browser also ignores a selector that it does not support
        return []


@lru_cache(maxsize=1024)
def _parse_style_attribute(text: str) -> tuple[_Declaration, ...]:
    return tuple(_parse_declarations(text)) if _SIGNIFICANT_CSS_PATTERN.search(text) or "decoration" in text else ()


@lru_cache(maxsize=8)  # the pages of a site or a book share their style sheets
def _parse_style_sheet(text: str) -> tuple[_Rule, ...]:
    if not _SIGNIFICANT_CSS_PATTERN.search(text):
        return ()
    import tinycss2

    text = text.replace("<![CDATA[", "").replace("]]>", "")
    return tuple(_convert_rules(tinycss2.parse_stylesheet(text, skip_comments=True, skip_whitespace=True), 0))


def _convert_rules(css_rules: list[Any], depth: int) -> Iterator[_Rule]:
    import tinycss2

    for css_rule in css_rules:
        if css_rule.type == "qualified-rule":
            declarations = list(_parse_declarations(css_rule.content))
            for tokens in _split_selector_list(css_rule.prelude) if declarations else ():
                yield from _create_rules(tokens, declarations)
        elif css_rule.type == "at-rule" and css_rule.content and depth < _MAX_RULE_DEPTH:
            keyword = css_rule.lower_at_keyword
            if keyword == "layer" or (keyword == "media" and is_screen_media(_serialize_tokens(css_rule.prelude))):
                yield from _convert_rules(tinycss2.parse_blocks_contents(css_rule.content), depth + 1)


def _parse_declarations(content: str | list[Any]) -> Iterator[_Declaration]:
    import tinycss2

    for item in tinycss2.parse_blocks_contents(content, skip_comments=True, skip_whitespace=True):
        if item.type != "declaration":
            continue
        name = _PROPERTY_ALIASES.get(item.lower_name, item.lower_name)
        if name in _SIGNIFICANT_VALUES:
            yield _Declaration(name, _serialize_tokens(item.value).lower(), item.important)


def _serialize_tokens(tokens: list[Any]) -> str:
    import tinycss2

    try:
        text: str = tinycss2.serialize(tokens)
    except RecursionError:  # thousands of nested brackets
        return ""
    return text.strip()


def _split_selector_list(tokens: list[Any]) -> list[list[Any]]:
    selectors: list[list[Any]] = [[]]
    for token in tokens:
        if token == ",":
            selectors.append([])
        else:
            selectors[-1].append(token)
    return selectors


def _create_rules(tokens: list[Any], declarations: list[_Declaration]) -> Iterator[_Rule]:
    """Yield a rule for each of `declarations`, with the selector that consists of `tokens`."""
    counts: defaultdict[str, int] = defaultdict(int)
    class_names = set()
    for previous_token, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "hash":
            counts["id"] += 1
        elif token.type == "[] block" or previous_token in (".", ":"):
            counts["class"] += 1
        elif token.type == "ident":
            counts["type"] += 1
        if previous_token == "." and token.type == "ident":
            class_names.add(token.lower_value)
    specificity = (0, counts["id"], counts["class"], counts["type"])
    selector, pseudo_element_count = _PSEUDO_ELEMENT_PATTERN.subn("", _serialize_tokens(tokens))
    for declaration in declarations:
        if (declaration.name == "content") == bool(pseudo_element_count):
            yield _Rule(selector, frozenset(class_names), specificity, declaration)
