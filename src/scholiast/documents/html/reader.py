"""Parse an HTML page and extract its main content."""

import re
from collections.abc import Sequence
from html import escape
from itertools import accumulate

from selectolax.lexbor import LexborHTMLParser

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.charset_labels import resolve_charset_label
from scholiast.documents.decoding import decode_text
from scholiast.documents.document import Document
from scholiast.documents.html.blocks import render_blocks
from scholiast.documents.html.boilerplate import extract_main_content, is_mostly_links
from scholiast.documents.html.formatting import normalize_formatting

# A browser also honors a declaration after the first 1,024 bytes, by parsing the page again. Comments are skipped.
_CHARSET_PATTERN = re.compile(
    rb"""<!--.*?(?:-->|\Z)|(?:\A\s*<\?xml[^<>]*encoding|<meta\s[^<>]*charset)\s*=[\s"']*([\w.:-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_XHTML_PATTERN = re.compile(r"""\A\s*<\?xml|<html[^<>]*\sxmlns\s*=\s*["']http://www.w3.org/1999/xhtml""")
_XHTML_PRESCAN_CHARACTERS = 4096
# An HTML parser ignores the slash in these tags, so a <title/> or <del/> would contain the rest of the page.
_SELF_CLOSING_TAG_PATTERN = re.compile(
    r"""<(?!(?:br|hr|img|meta|link|input|col)\b)([a-z][\w:-]*+)(?:\s[^<>]*(?<=["'\s]))?"""
)
_CDATA_PATTERN = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_MATHML_PREFIX_PATTERN = re.compile(r"<(\w+):math[\s>]")
_CONTAINER_TAG_PATTERN = re.compile(
    r"<(/?)(?:div|section|article|main|header|footer|aside|nav|blockquote|center|figure|details|[uod]l"
    r"|pre|listing|menu|dir|address|fieldset|hgroup|summary|figcaption|dialog|search)[\s>]",
    re.IGNORECASE,
)
_MAX_NESTING_DEPTH = 2500


def read_html(data: bytes) -> Document:
    """Parse `data` as HTML or XHTML, omitting boilerplate."""
    page = parse_html(decode_html(data))
    title_element = page.css_first("head > title")
    builder = DocumentBuilder()
    page_text = add_page_content(builder, page)
    if _is_navigation_page(builder, page_text):
        builder = DocumentBuilder()  # the heading of a table of contents is boilerplate, like its entries
    title = builder.get_title_heading()
    if not title and title_element:
        title = title_element.text()
    return builder.build_document(title, page_text)


def decode_html(data: bytes) -> str:
    """Decode `data` with the charset of its XML declaration or `meta` element, if it has one."""
    charset = next((match[1].decode() for match in _CHARSET_PATTERN.finditer(data) if match[1]), None)
    return decode_text(data, resolve_charset_label(charset))


def parse_html(text: str, *, is_xhtml: bool = False) -> LexborHTMLParser:
    """Parse `text`, as XHTML if `is_xhtml` is set or if `text` declares it."""
    if _exceeds_max_depth(text):
        raise ScholiastError("The page is nested too deeply to be read.")
    if is_xhtml or _XHTML_PATTERN.search(text, 0, _XHTML_PRESCAN_CHARACTERS):
        text = _convert_xml_syntax(text)
    return LexborHTMLParser(text)


def add_page_content(
    builder: DocumentBuilder,
    page: LexborHTMLParser,
    linked_style_sheets: Sequence[str] = (),
    *,
    is_epub: bool = False,
    is_toc: bool = False,
) -> str:
    """Add the main content of `page` to `builder`, and return all its text, including boilerplate.

    `is_epub` marks a book chapter. `is_toc` marks a declared table of contents, which is skipped only if it is mostly
    links, because it may include a preface.
    """
    if page.body is None:
        return ""
    normalize_formatting(page, page.body, linked_style_sheets)
    page_text = page.body.text(separator=" ")
    content = extract_main_content(page.body, is_epub=is_epub)
    if content and not (is_toc and is_mostly_links(content)):
        render_blocks(content, builder)
    return page_text


def _convert_xml_syntax(text: str) -> str:
    """Rewrite the self-closing tags, CDATA sections and MathML prefixes in `text`, which HTML does not have."""
    # Splitting is several times faster than a pattern that is tried at every tag.
    *fragments, last_fragment = text.split("/>")
    text = "".join(map(_close_last_tag, fragments)) + last_fragment
    if "<![CDATA[" in text:
        text = _CDATA_PATTERN.sub(lambda match: match[0] if match[1] else escape(match[2]), text)
    if ":math" in text and (prefix := _MATHML_PREFIX_PATTERN.search(text)):
        text = text.replace(f"<{prefix[1]}:", "<").replace(f"</{prefix[1]}:", "</")
    return text


def _close_last_tag(fragment: str) -> str:
    """Complete `fragment`, which preceded "/>", with an end tag if its last element needs one."""
    match = _SELF_CLOSING_TAG_PATTERN.fullmatch(fragment, max(0, fragment.rfind("<")))
    return f"{fragment}></{match[1]}>" if match else f"{fragment}/>"


def _exceeds_max_depth(text: str) -> bool:
    """Estimate the nesting depth before parsing, because the parser's time is quadratic in it."""
    if text.count("<") <= _MAX_NESTING_DEPTH:
        return False
    depth_changes = (-1 if slash else 1 for slash in _CONTAINER_TAG_PATTERN.findall(text))
    return max(accumulate(depth_changes), default=0) > _MAX_NESTING_DEPTH


def _is_navigation_page(builder: DocumentBuilder, page_text: str) -> bool:
    """Return whether `builder` has only headings although `page_text` has more text than those."""
    if any(block.kind != "heading" for block in builder.blocks):
        return False
    heading_length = sum(len(block.label) for block in builder.blocks)
    return len("".join(page_text.split())) > heading_length
