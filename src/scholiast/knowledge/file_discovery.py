"""Walks a directory to find the files to ingest, and reports why each other entry is skipped."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from scholiast.core.errors import ItemFailure
from scholiast.documents.registry import get_reader_suffix
from scholiast.knowledge.page_assets import PAGE_ASSET_REASON, PageAssetFilter

_KEY_FILE_NAME_PATTERN = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)\w*|.*\.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|env|tfvars|tfstate)|\.env(\..*)?"
    r"|\.(netrc|pgpass|npmrc|pypirc|git-credentials)|(credentials|secrets?|auth|token)\.(json|ya?ml|toml|ini|csv)"
    r"|credentials|secrets?\.txt|(client_secret|service[-_]account).*\.json",
    re.IGNORECASE,
)
# Requires key data after the PEM header, so that a manual that only describes the format does not match.
_PRIVATE_KEY_PATTERN = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(?:[\w\s:,\\-]{0,200}?)[A-Za-z0-9+/]{60}"
)
_MAX_KEY_FILE_BYTES = 16_384

KEY_FILE_REASON = "key file"
BROKEN_LINK_REASON = "broken link"
_HIDDEN_REASON = "hidden"
_HOME_REASON = "Scholiast's home"
_LINK_LOOP_REASON = "link loop"
_UNSUPPORTED_FORMAT_REASON = "unsupported format"

# Parsed ignore files, outermost first, each with the directory prefix that its patterns are relative to.
type _IgnoreRules = tuple[tuple[str, GitIgnoreSpec], ...]


@dataclass(frozen=True)
class SkippedSource:
    """A path or URL that was deliberately not ingested."""

    source: str
    reason: str


@dataclass(frozen=True)
class DiscoveredFile:
    """A file in a supported format."""

    path: str
    suffix: str  # selects the document reader
    stat_result: os.stat_result


type DiscoveryResult = DiscoveredFile | SkippedSource | ItemFailure


def is_key_file_name(name: str) -> bool:
    """Return whether `name` is a conventional name for a file of keys or credentials."""
    return bool(_KEY_FILE_NAME_PATTERN.fullmatch(name))


def contains_private_key(data: bytes) -> bool:
    """Return whether `data` is small enough to be a key file, and contains a PEM private key."""
    return len(data) <= _MAX_KEY_FILE_BYTES and bool(_PRIVATE_KEY_PATTERN.search(data))


def describe_error(error: Exception) -> str:
    """Return the message of `error`. For an `OSError` it is in lowercase, without the number and the path."""
    if isinstance(error, OSError):
        return (error.strerror or str(error)).lower()
    return str(error)


def discover_files(root: Path, home: Path) -> Iterator[DiscoveryResult]:
    """Yield a result for each entry under `root`. Scholiast's `home` is skipped.

    Each directory is visited once. Symbolic links are followed last, so a directory is reported by its real path.
    """
    pending_directories: list[tuple[str, _IgnoreRules]] = [(str(root), _load_inherited_ignore_rules(root))]
    pending_links: list[tuple[str, _IgnoreRules]] = []
    visited_paths: set[str] = set()
    asset_filter = PageAssetFilter()
    while pending_directories or pending_links:
        directory, ignore_rules = pending_directories.pop() if pending_directories else pending_links.pop()
        real_path = os.path.realpath(directory)
        if real_path == str(home):
            yield SkippedSource(directory, _HOME_REASON)
            continue
        is_ancestor_of_root = directory != str(root) and root.is_relative_to(real_path)
        if real_path in visited_paths or is_ancestor_of_root:
            yield SkippedSource(directory, _LINK_LOOP_REASON)
            continue
        visited_paths.add(real_path)
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
            ignore_rules += _load_ignore_file(directory, ".gitignore")
        except OSError as error:
            yield ItemFailure(directory, describe_error(error))
            continue
        asset_filter.add_directory(Path(directory), [entry.name for entry in entries])
        for entry in entries:
            try:
                if reason := _get_skip_reason(entry, ignore_rules, root, home):
                    yield SkippedSource(entry.path, reason)
                elif entry.is_dir():
                    pending = pending_links if entry.is_symlink() else pending_directories
                    pending.append((entry.path, ignore_rules))
                elif not entry.is_file():
                    yield SkippedSource(entry.path, "not a regular file")
                elif asset_filter.is_page_asset(entry.path):
                    yield SkippedSource(entry.path, PAGE_ASSET_REASON)
                elif (suffix := get_reader_suffix(entry.name)) is not None:
                    yield DiscoveredFile(entry.path, suffix, entry.stat())
                else:
                    suffix = os.path.splitext(entry.name)[1].lower().encode(errors="replace").decode()
                    yield SkippedSource(entry.path, f"{_UNSUPPORTED_FORMAT_REASON} {suffix}".strip())
            except OSError as error:
                yield ItemFailure(entry.path, describe_error(error))


def iterate_file_paths(root: Path, home: Path) -> Iterator[str]:
    """Yield the paths that `discover_files(root, home)` finds, including those in unsupported formats."""
    for result in discover_files(root, home):
        if isinstance(result, DiscoveredFile):
            yield result.path
        elif result.reason.startswith((_UNSUPPORTED_FORMAT_REASON, PAGE_ASSET_REASON)):
            yield result.source


def _get_skip_reason(entry: os.DirEntry[str], ignore_rules: _IgnoreRules, root: Path, home: Path) -> str | None:
    if entry.name.startswith((".", "~$")):  # "~$" is the prefix of the lock file of an open Word document
        return _HIDDEN_REASON
    if entry.is_symlink() and (reason := _get_link_skip_reason(entry.path, root, home)):
        return reason
    is_directory = entry.is_dir()
    if _is_ignored(f"{entry.path}/" if is_directory else entry.path, ignore_rules):
        return "ignored by git"
    if not is_directory:
        return KEY_FILE_REASON if is_key_file_name(entry.name) else None
    if entry.name in ("node_modules", "__pycache__") or os.path.exists(f"{entry.path}/pyvenv.cfg"):
        return "installed packages"
    return None


def _get_link_skip_reason(link_path: str, root: Path, home: Path) -> str | None:
    target = Path(os.path.realpath(link_path))
    if not os.path.exists(link_path):
        return _LINK_LOOP_REASON if target.is_symlink() else BROKEN_LINK_REASON
    if target.is_relative_to(home):
        return _HOME_REASON
    if target.is_file() and is_key_file_name(target.name):
        return KEY_FILE_REASON
    relative_target = Path(os.path.relpath(target, root))
    if any(part.startswith(".") and part != ".." for part in relative_target.parts):
        return _HIDDEN_REASON
    return None


def _is_ignored(path: str, ignore_rules: _IgnoreRules) -> bool:
    """As in Git, the innermost ignore file with a pattern that matches `path` takes precedence."""
    for prefix, spec in reversed(ignore_rules):
        is_ignored = spec.check_file(path[len(prefix) :]).include
        if is_ignored is not None:
            return is_ignored
    return False


def _load_inherited_ignore_rules(root: Path) -> _IgnoreRules:
    """Load the ignore files above `root` in its Git repository, except any that ignores `root` itself."""
    repository_root = next((path for path in (root, *root.parents) if os.path.exists(path / ".git")), None)
    if repository_root is None:
        return ()
    ignore_rules = _load_ignore_file(str(repository_root), ".git/info/exclude")
    for directory in reversed(root.parents):
        if directory.is_relative_to(repository_root):
            ignore_rules += _load_ignore_file(str(directory), ".gitignore")
    return tuple((prefix, spec) for prefix, spec in ignore_rules if not spec.match_file(f"{root}/"[len(prefix) :]))


def _load_ignore_file(directory: str, file_name: str) -> _IgnoreRules:
    path = Path(directory, file_name)
    if not path.is_file():
        return ()
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    spec = GitIgnoreSpec.from_lines(filter(_is_valid_pattern, lines), backend="simple")
    prefix = os.path.join(directory, "")
    return ((prefix, spec),)


def _is_valid_pattern(line: str) -> bool:
    """Git skips a malformed line, whereas pathspec would reject the whole file."""
    try:
        GitIgnoreSpec.from_lines([line], backend="simple")
    except ValueError, re.error:
        return False
    return True
