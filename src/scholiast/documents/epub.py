"""The EPUB reader: the chapters in spine order."""

import posixpath
from functools import cache
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from selectolax.lexbor import LexborHTMLParser

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.decoding import decode_text
from scholiast.documents.document import Document
from scholiast.documents.html.reader import add_page_content, decode_html, parse_html
from scholiast.documents.html.styles import is_screen_media
from scholiast.documents.zip_container import ZipContainer


def read_epub(data: bytes) -> Document:
    """Parse `data` as an EPUB, omitting navigation and indexes. Raise `ScholiastError` if it has DRM."""
    container = ZipContainer(data, "an EPUB")
    rootfile = container.read_xml("META-INF/container.xml").find(".//rootfile")
    if rootfile is None:
        raise container.create_corruption_error()
    package_path = rootfile.get("full-path", "")
    package = container.read_xml(package_path)
    package_directory = posixpath.dirname(package_path)
    chapter_paths = _list_chapter_paths(package, package_directory)
    _check_not_encrypted(container, chapter_paths)
    container.check_size(chapter_paths)

    toc_paths = _get_guide_paths(package, package_directory, "toc", "loi", "lot")
    builder = DocumentBuilder()
    fallback_text = ""
    read_style_sheet = cache(lambda path: decode_text(container.read_member(path)) if path in container else "")
    for path in chapter_paths:
        page = parse_html(decode_html(container.read_member(path)), is_xhtml=True)
        style_sheets = [read_style_sheet(sheet_path) for sheet_path in _list_style_sheet_paths(page, path)]
        page_text = add_page_content(builder, page, style_sheets, is_epub=True, is_toc=path in toc_paths)
        fallback_text = page_text.strip() or fallback_text
    title = package.findtext("metadata//title") or builder.get_title_heading()
    return builder.build_document(title, fallback_text)


def _list_style_sheet_paths(page: LexborHTMLParser, page_path: str) -> list[str]:
    links = page.css("link[rel=stylesheet][href]")
    hrefs = dict.fromkeys(link.attrs.sget("href") for link in links if is_screen_media(link.attrs.get("media")))
    return [_resolve_href(posixpath.dirname(page_path), href) for href in hrefs]


def _check_not_encrypted(container: ZipContainer, chapter_paths: list[str]) -> None:
    # A book without DRM also lists its obfuscated fonts in this file, so only chapters count.
    references = container.read_optional_xml("META-INF/encryption.xml").iter("CipherReference")
    encrypted_paths = {_resolve_href("", reference.get("URI", "")) for reference in references}
    if not encrypted_paths.isdisjoint(chapter_paths):
        raise ScholiastError("The EPUB is encrypted with DRM. Use a copy without DRM.")


def _list_chapter_paths(package: Element, directory: str) -> list[str]:
    paths_by_id = {
        item.get("id"): _resolve_href(directory, item.get("href", ""))
        for item in package.iterfind("manifest/item")
        if "html" in item.get("media-type", "html") and "nav" not in item.get("properties", "").split()
    }
    index_paths = _get_guide_paths(package, directory, "index")
    spine_paths = (paths_by_id.get(reference.get("idref")) for reference in package.iterfind("spine/itemref"))
    return list(dict.fromkeys(path for path in spine_paths if path and path not in index_paths))


def _get_guide_paths(package: Element, directory: str, *reference_types: str) -> set[str]:
    """Return the targets of the guide references of `reference_types`. One with a fragment matches no chapter."""
    return {
        _resolve_href(directory, reference.get("href", ""))
        for reference in package.iterfind("guide/reference")
        if reference.get("type") in reference_types
    }


def _resolve_href(directory: str, href: str) -> str:
    return posixpath.normpath(posixpath.join(directory, unquote(href))).lstrip("/")
