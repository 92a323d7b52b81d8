"""Fetching from and pushing to untrusted git repositories.

Nothing is checked out. Files are read from and written to objects, so no hook, filter or submodule is run.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.git import build_git_command, get_git_environment, run_git
from scholiast.instructions.revisions import decode_lossless, encode_lossless
from scholiast.instructions.skills import MAX_SKILL_FILE_BYTES

_GIT_URL = re.compile(r"(?:https?|ssh|git|file)://[^\s-]\S*|\w[\w.-]*@\w[\w.-]*:[^\s:-]\S*", re.IGNORECASE)
_TIMEOUT_SECONDS = 300
_MAX_TREE_BYTES = 500 << 20
_MAX_FILE_COUNT = 100_000
_MAX_LISTING_BYTES = 300 * _MAX_FILE_COUNT
_MAX_ERROR_LENGTH = 500
_TOO_LARGE_MESSAGE = (
    f"The repository is refused: the limits are {_MAX_TREE_BYTES >> 20} MiB and {_MAX_FILE_COUNT:,} files."
)
_SYMLINK_MODE = "120000"
_EXECUTABLE_MODE = "100755"
_CONFIG = ("gc.auto=0",)
_ENVIRONMENT_OVERRIDES = {
    # Never prompt for credentials.
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    # Use no remote helper, and fetch nothing implicitly.
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GIT_NO_LAZY_FETCH": "1",
}


class _Blob(NamedTuple):
    path: str
    mode: str
    object_id: str
    size: int


def resolve_location(source: str) -> str:
    """Return `source` unchanged if it is a git URL, or its real path if it is a directory."""
    if _GIT_URL.fullmatch(source):
        return source
    directory = os.path.expanduser(source)
    if os.path.isdir(directory):
        return os.path.realpath(directory)
    raise MisuseError(f"{strip_credentials(source)} is neither a directory nor an https, ssh, git or file URL.")


def strip_credentials(text: str) -> str:
    """Remove the passwords from the URLs in `text`, and the user names and queries from HTTP URLs.

    An SSH user name is needed and is not secret, but an HTTP user name is often a token.
    """
    text = re.sub(r"(?i)(https?://)[^/\s]*@", r"\1", text)
    text = re.sub(r"(?i)(https?://[^\s?]*)\?[^\s']*", r"\1", text)
    return re.sub(r"(://[^/\s:@]*):[^/\s]*@", r"\1@", text)


@contextmanager
def fetch_commit(url: str, ref: str) -> Iterator[tuple[Path, str]]:
    """Yield a temporary directory with the files of `ref` in the repository at `url`, and the commit's id."""
    if not re.fullmatch(r"\w[\w./+-]*", ref):
        raise MisuseError(f"{ref!r} is not a valid branch, tag or commit.")
    with TemporaryDirectory() as temporary_directory:
        repository = Path(temporary_directory)
        _run_checked(repository, "init", "--bare", "--template=")
        fetch_arguments = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        try:
            _run_checked(repository, *fetch_arguments, "--depth=1", "--", url, ref)
            revision = "FETCH_HEAD"
        except ScholiastError:
            if not re.fullmatch(r"[0-9a-f]{7,64}", ref):
                raise
            # Not every server supports fetching a commit by its id.
            _run_checked(repository, *fetch_arguments, "--", url, "+refs/*:refs/upstream/*")
            revision = ref
        commit = _run_checked(repository, "rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
        repository_name = re.findall(r"\w[\w.-]*", strip_credentials(url))[-1].removesuffix(".git")
        output_directory = repository / "files" / repository_name
        _extract_commit(repository, commit, output_directory)
        yield output_directory.resolve(), commit


def push_directory(url: str, directory: str, files: Mapping[str, str], message: str) -> str:
    """Replace `directory` with `files` on the default branch of the repository at `url`. Return the new commit."""
    with TemporaryDirectory() as temporary_directory:
        repository = Path(temporary_directory)
        _run_checked(repository, "clone", "--quiet", "--bare", "--no-local", "--depth=1", "--template=", "--", url, ".")
        branch = _run_checked(repository, "symbolic-ref", "HEAD").decode().strip()
        name = _read_config(repository, "user.name", default="Scholiast")
        email = _read_config(repository, "user.email", default="scholiast@localhost")
        commands = [f"commit {branch}", f"committer {name} <{email}> now", _format_data_command(message)]
        if _run_checked(repository, "for-each-ref", branch):  # an empty repository has no parent commit
            commands.append(f"from {branch}^0")
        commands.append(f"D {_quote_path(directory)}")
        for path, text in files.items():
            commands.append(f"M 100644 inline {_quote_path(f'{directory}/{path}')}")
            commands.append(_format_data_command(text))
        script = encode_lossless("\n".join(commands) + "\n")
        _run_checked(repository, "fast-import", "--quiet", "--date-format=now", stdin=script)
        push_options = ["--quiet"]
        if os.path.isabs(url) or url.startswith("file:"):
            # A local registry may have the branch checked out, and then its working tree must be updated too.
            push_options.append("--receive-pack=git -c receive.denyCurrentBranch=updateInstead receive-pack")
        _run_checked(repository, "push", *push_options, "--", url, branch)
        return _run_checked(repository, "rev-parse", branch).decode().strip()


def _extract_commit(repository: Path, commit: str, output_directory: Path) -> None:
    output_directory.mkdir(parents=True)
    blobs = _list_blobs(repository, commit)
    readable_blobs = [blob for blob in blobs if blob.size <= MAX_SKILL_FILE_BYTES]
    oversized_blobs = [blob for blob in blobs if blob.size > MAX_SKILL_FILE_BYTES]
    if len(blobs) > _MAX_FILE_COUNT or sum(blob.size for blob in readable_blobs) > _MAX_TREE_BYTES:
        raise ScholiastError(_TOO_LARGE_MESSAGE)
    # All directories are created before any link, and nothing is overwritten, so no write follows a link.
    for blob in blobs:
        if {"", ".", ".."} & set(re.split(r"[/\\]", blob.path)) or Path(blob.path).anchor:
            raise ScholiastError(f"The repository is refused: the path {blob.path!r} leaves its directory.")
        (output_directory / blob.path).parent.mkdir(parents=True, exist_ok=True)
    try:
        for blob, content in _read_blobs(repository, readable_blobs):
            path = output_directory / blob.path
            if blob.mode == _SYMLINK_MODE:
                path.symlink_to(decode_lossless(content).replace("\0", ""))
            else:
                path.touch(0o700 if blob.mode == _EXECUTABLE_MODE else 0o600, exist_ok=False)
                path.write_bytes(content)
        for blob in oversized_blobs:
            # A sparse placeholder, so that only the skill that contains the file is refused.
            with (output_directory / blob.path).open("xb") as file:
                file.truncate(MAX_SKILL_FILE_BYTES + 1)
    except FileExistsError:
        raise ScholiastError(f"The repository is refused: it has two entries for {blob.path!r}.") from None


def _list_blobs(repository: Path, commit: str) -> list[_Blob]:
    # A few trees that reference each other can expand to billions of entries, so the output is limited.
    command = build_git_command(repository, "ls-tree", "-rtlz", commit, config=_CONFIG)
    with subprocess.Popen(
        command, env=_get_environment(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        listing = process.stdout.read(_MAX_LISTING_BYTES)
        if len(listing) == _MAX_LISTING_BYTES:
            process.kill()
            raise ScholiastError(_TOO_LARGE_MESSAGE)
    if process.returncode:
        raise ScholiastError("The repository is refused: git cannot list its files.")
    blobs = []
    for entry in listing.split(b"\0")[:-1]:
        metadata, path = decode_lossless(entry).split("\t", 1)
        mode, object_type, object_id, size = metadata.split()
        if object_type == "blob":
            blobs.append(_Blob(path, mode, object_id, int(size)))
    return blobs


def _read_blobs(repository: Path, blobs: Sequence[_Blob]) -> Iterator[tuple[_Blob, bytes]]:
    object_ids = "".join(f"{blob.object_id}\n" for blob in blobs)
    output = _run_checked(repository, "cat-file", "--batch", stdin=object_ids.encode())
    position = 0
    for blob in blobs:  # each record is a header line, the content, and a newline
        start = output.index(b"\n", position) + 1
        yield blob, output[start : start + blob.size]
        position = start + blob.size + 1


def _read_config(repository: Path, key: str, default: str) -> str:
    return decode_lossless(_run_checked(repository, "config", "--default", default, key)).strip()


def _get_environment() -> dict[str, str]:
    return get_git_environment() | _ENVIRONMENT_OVERRIDES


def _run_checked(repository: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Return git's output. If it fails, raise an error that contains no credentials."""
    result = run_git(
        repository,
        *arguments,
        config=_CONFIG,
        environment=_get_environment(),
        stdin=stdin,
        timeout_seconds=_TIMEOUT_SECONDS,
        start_new_session=True,  # without a terminal, ssh cannot prompt either
    )
    if result.returncode:
        cause = " ".join(strip_credentials(result.stderr.decode(errors="replace")).split())
        raise ScholiastError(f"git {arguments[0]} failed: {cause[:_MAX_ERROR_LENGTH]}")
    return result.stdout


def _format_data_command(text: str) -> str:
    """Return the `git fast-import` command that supplies `text`."""
    return f"data {len(encode_lossless(text))}\n{text}"


def _quote_path(path: str) -> str:
    """Quote `path` for `git fast-import`, with every byte as an octal escape."""
    return '"' + "".join(f"\\{byte:03o}" for byte in encode_lossless(path)) + '"'
