"""Source locations (paths and URLs), and the scopes (directories and URL prefixes) that contain them."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

UPLOAD_PREFIX = "upload:/"  # starts the location of an uploaded file, which exists only in the database


def is_url(source: str) -> bool:
    return source[:8].lower().startswith(("http://", "https://"))


def normalize_url(url: str) -> str:
    """Return `url` as it is stored and shown: without credentials or a fragment."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url  # the error is reported when the URL is fetched
    host = parts.netloc.rpartition("@")[2].lower()
    return parts._replace(netloc=host, path=parts.path or "/", fragment="").geturl()


def to_directory_prefix(scope: str) -> str:
    """Return the path or URL `scope` with a trailing separator."""
    return scope.rstrip("/") + "/" if is_url(scope) else os.path.join(scope, "")


def is_within_scope(location: str, scope: str) -> bool:
    """Return whether `location` is `scope` or is below it."""
    return location == scope or location.startswith(to_directory_prefix(scope))


def find_narrowest_rule[Value](rules: Mapping[str, Value], location: str) -> Value | None:
    """Return the value of the narrowest scope in `rules` that contains `location`."""
    separator = "/" if is_url(location) else os.sep
    scopes = [location]
    end = len(location)
    while rules and (end := location.rfind(separator, 0, end)) >= 0:
        scopes += [location[: end + 1], location[:end]]
    return next((rules[scope] for scope in scopes if scope in rules), None)
