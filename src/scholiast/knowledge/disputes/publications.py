"""Grouping sources into publications: the pages of one manual, one site or one directory of notes."""

from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import urlsplit

from scholiast.store.locations import is_url, to_directory_prefix

MAX_SMALL_PUBLICATION_PASSAGES = 200


class Publication(NamedTuple):
    """The sources whose location starts with `prefix` and ends with `suffix`."""

    prefix: str
    suffix: str


def get_publication(root: str, location: str) -> Publication:
    """Return the publication of the source at `location`, which was found by studying `root`.

    It is the source's site, or the files of its type in the studied directory or in one direct subdirectory.
    """
    if is_url(location):
        url = urlsplit(location)
        return Publication(f"{url.scheme}://{url.netloc}/", "")
    path = PurePath(location)
    directory = path.parent
    if directory != PurePath(root) and directory.is_relative_to(root):
        directory = PurePath(root, directory.relative_to(root).parts[0])
    return Publication(to_directory_prefix(str(directory)), path.suffix)
