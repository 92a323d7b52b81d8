"""Remove navigation and other boilerplate from a page, using the conventions common to sites and generators."""

import re

from selectolax.lexbor import LexborNode

from scholiast.documents.html.visibility import clear_content, has_adjacent_text

type _Attributes = dict[str, str | None]

_NAVIGATION_ROLES = {
    *("navigation", "banner", "contentinfo", "search", "menu", "menubar", "toolbar", "dialog"),
    *("doc-toc", "doc-index", "doc-pagelist", "doc-pagebreak", "doc-backlink"),
}
_NAVIGATION_EPUB_TYPES = {"toc", "index", "landmarks", "page-list", "pagebreak", "loi", "lot"}
_DECORATION_CLASSES = {"headerlink", "hash-link", "viewcode-link", "mw-editsection", "linenos", "lineno"}
# These classes never mark content.
_BOILERPLATE_CLASSES = {
    *("navheader", "navfooter", "navbar", "breadcrumb", "breadcrumbs", "pagination", "skip-link", "navbox"),
    *("sphinxsidebar", "toctree-wrapper", "indextable", "indexdiv", "cookie-banner"),
    *("list-of-tables", "list-of-figures", "list-of-examples", "site-header", "site-footer"),
    *_DECORATION_CLASSES,
}
# These can also mark content, such as a section about menus, so they count only on an element that is mostly links.
_AMBIGUOUS_CLASSES = {
    *("toc", "table-of-contents", "contents", "index", "nav", "navigation", "menu", "sidebar", "related"),
    *("header", "footer"),
}
_CANDIDATE_NAMES = _BOILERPLATE_CLASSES | _AMBIGUOUS_CLASSES
_ADMONITION_PATTERN = re.compile(
    "note|admonition|callout|alert|warning|caution|important|danger|tip|hint|topic|example"
)
_LANDMARK_TAGS = ("header", "footer", "aside")
_PERMALINK_SYMBOLS = ("¶", "#", "§", "🔗", "↩", "↩︎")

_MAX_CONTENT_LINK_DENSITY = 0.4
_MIN_TOC_LINK_DENSITY = 0.9
_MIN_TOC_LINK_COUNT = 3
_MIN_PROSE_LENGTH = 25

_MAIN_SELECTOR = "main, [role=main]"
_INDEX_PAGE_SELECTOR = ".genindex-jumpbox, .modindex-jumpbox"
_CANDIDATE_SELECTOR = (
    "nav, header, footer, aside, button, dialog, noscript, ul, ol, a[href^='#'], a[class]:not(.indexterm),"
    "div[class], div[id], section[class], table[class], dl[class], td[class],"
    r"[role], [epub\:type]," + ", ".join(f"span.{name}" for name in sorted(_DECORATION_CLASSES))
    # Highlighted code has too many spans to inspect each one.
)


def extract_main_content(body: LexborNode, *, is_epub: bool) -> LexborNode | None:
    """Return the content element of `body` with its boilerplate removed, or None for an index page.

    With `is_epub`, headers, footers and asides are content, because a book has no site layout.
    """
    if body.css_first(_INDEX_PAGE_SELECTOR) or _has_navigation_epub_type(body.attributes):
        return None
    root = _find_main_element(body)
    has_content_title = bool(root.css_first("h1:not(header h1), article h1"))
    root_id = root.mem_id
    for node in root.css(_CANDIDATE_SELECTOR):
        tag = node.tag
        attributes = node.attributes
        if tag in _LANDMARK_TAGS or attributes.get("role") == "complementary":
            is_boilerplate = not is_epub and _is_site_layout(node, has_content_title)
        else:
            is_boilerplate = _is_navigation_control(node, tag)
        if not is_boilerplate and not _has_boilerplate_attributes(node, attributes):
            continue
        if node.mem_id == root_id or node.css_first(_MAIN_SELECTOR):  # an unclosed <nav> can contain the main content
            continue
        if tag == "td":  # removing the cell would shift the later ones to other columns
            clear_content(node)
        else:
            node.decompose(recursive=False)
    return root


def is_mostly_links(node: LexborNode) -> bool:
    """Return whether so much of the text of `node` is link text that it is probably navigation."""
    return _compute_link_density(node, node.css("a[href]")) > _MAX_CONTENT_LINK_DENSITY


def _find_main_element(body: LexborNode) -> LexborNode:
    main_elements = body.css(_MAIN_SELECTOR)
    if len(main_elements) != 1 or not main_elements[0].text().strip():
        return body
    is_title_outside = body.css_first("h1") and not main_elements[0].css_first("h1")
    return body if is_title_outside else main_elements[0]


def _has_navigation_epub_type(attributes: _Attributes) -> bool:
    epub_types = attributes.get("epub:type")
    return epub_types is not None and not _NAVIGATION_EPUB_TYPES.isdisjoint(epub_types.split())


def _has_boilerplate_attributes(node: LexborNode, attributes: _Attributes) -> bool:
    if attributes.get("role") in _NAVIGATION_ROLES or _has_navigation_epub_type(attributes):
        return True
    names = (attributes.get("class") or "").lower().split()
    if not _BOILERPLATE_CLASSES.isdisjoint(names):
        return True
    # An id is often generated from a heading, such as "Pagination", so it is never sufficient by itself.
    if "id" in attributes and "section" not in names and node.tag != "section":
        names.append((attributes["id"] or "").lower())
    if _CANDIDATE_NAMES.isdisjoint(names) or node.tag in ("a", "span"):
        return False
    if "footer" in names and node.tag == "div" and not _has_ancestor(node, ("article", "section", "table")):
        return True
    return is_mostly_links(node)


def _is_navigation_control(node: LexborNode, tag: str | None) -> bool:
    if tag == "a":
        return node.text().strip() in _PERMALINK_SYMBOLS
    if tag in ("ul", "ol"):
        return _is_table_of_contents(node)
    if tag == "button":
        return not _is_content_button(node)
    if tag == "noscript":  # some sites serve the whole article in this element
        return not node.css_first("h1, h2, article")
    return tag in ("nav", "dialog")


def _is_content_button(button: LexborNode) -> bool:
    """Return whether `button` is the title of a collapsed section, or is named in a sentence."""
    if _has_ancestor(button, ("h1", "h2", "h3", "h4", "h5", "h6", "dt", "summary")):
        return True
    parent = button.parent
    if parent is not None and parent.tag in ("p", "li", "td") and has_adjacent_text(button):
        return True
    is_disclosure = "aria-expanded" in button.attrs or "accordion" in button.attrs.sget("class")
    text = button.text().strip()
    return is_disclosure and (text.endswith("?") or len(text) >= _MIN_PROSE_LENGTH)


def _is_table_of_contents(list_node: LexborNode) -> bool:
    if _has_ancestor(list_node, ("li",)):
        return False
    links = list_node.css("a[href^='#']")
    return len(links) >= _MIN_TOC_LINK_COUNT and _compute_link_density(list_node, links) > _MIN_TOC_LINK_DENSITY


def _is_site_layout(node: LexborNode, has_content_title: bool) -> bool:
    """Return whether the header, footer or aside `node` belongs to the site rather than to the article."""
    attributes = node.attributes
    if _ADMONITION_PATTERN.search(" ".join(attributes.get(name) or "" for name in ("class", "role", "epub:type"))):
        return False
    if node.tag == "header":
        contains_title = not has_content_title and node.css_first("h1")
        return not (contains_title or _has_ancestor(node, ("article", "section", "main")))
    if node.tag == "footer" and _has_ancestor(node, ("blockquote", "figure")):
        return False
    # Prose in an aside is usually a fact box, and prose in the footer of an article states its terms or sources.
    can_be_content = node.tag != "footer" or _has_ancestor(node, ("article", "section"))
    if can_be_content and len(node.text(strip=True)) >= _MIN_PROSE_LENGTH and not is_mostly_links(node):
        return False
    return not node.css_first(".footnote, .footnotes, [role=doc-endnotes], .sidebar-title")


def _has_ancestor(node: LexborNode, tags: tuple[str, ...]) -> bool:
    ancestor = node.parent
    while ancestor is not None and ancestor.tag not in tags:
        ancestor = ancestor.parent
    return ancestor is not None


def _compute_link_density(node: LexborNode, links: list[LexborNode]) -> float:
    if not links:
        return 0
    return sum(len(link.text(strip=True)) for link in links) / max(1, len(node.text(strip=True)))
