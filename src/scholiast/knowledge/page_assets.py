"""Recognize the images that illustrate or decorate web pages, so that a directory scan does not run OCR on them."""

import os
import re
from pathlib import Path

from scholiast.documents.registry import is_image_suffix

PAGE_ASSET_REASON = "image of a web page"

_ASSET_DIRECTORY_PATTERN = re.compile(r"_?(images?|img|static|assets|icons|figures|graphics|media)|.+_files", re.I)
_PAGE_SUFFIXES = (".html", ".htm", ".xhtml")


class PageAssetFilter:
    """Tracks the directories of one scan. A directory must be added before its files and subdirectories."""

    def __init__(self) -> None:
        self._page_directories: set[Path] = set()  # those with a web page, and their descendants
        self._asset_directories: set[Path] = set()

    def add_directory(self, directory: Path, entry_names: list[str]) -> None:
        """Record `directory`, which contains `entry_names`."""
        page_names = [name for name in map(str.lower, entry_names) if name.endswith(_PAGE_SUFFIXES)]
        is_below_page = directory.parent in self._page_directories
        if page_names or is_below_page:
            self._page_directories.add(directory)
        is_site = any(name.startswith("index.") for name in page_names)
        is_named_for_assets = is_below_page and _ASSET_DIRECTORY_PATTERN.fullmatch(directory.name)
        if is_site or is_named_for_assets or directory.parent in self._asset_directories:
            self._asset_directories.add(directory)

    def is_page_asset(self, path: str) -> bool:
        """Return whether `path` is an image in a site with an index page, or in a page's directory of assets."""
        return is_image_suffix(os.path.splitext(path)[1]) and Path(path).parent in self._asset_directories
