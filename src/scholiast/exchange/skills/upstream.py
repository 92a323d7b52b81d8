"""Reading skills from their source: a git repository, a directory, or the bundled collection."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from scholiast.core.errors import ScholiastError
from scholiast.exchange.skills.git import fetch_commit, resolve_location, strip_credentials
from scholiast.exchange.skills.signatures import SignaturePolicy, hash_files, verify_signature
from scholiast.instructions.revisions import Content, encode_lossless, hash_text
from scholiast.instructions.skills import SKILL_FILE, find_skill_directories, parse_skill_header, read_skill_directory
from scholiast.learning.screening import scan_skill

BUNDLED_SOURCE = "bundled"
UPSTREAM_DIGEST_KEY = "upstream"  # in an installed skill's metadata
_PROSE_SUFFIXES = (".md", ".markdown", ".txt", ".rst")
_EXECUTABLE_PATH = re.compile(
    r"^(?:scripts|bin|hooks)/|(?:^|/)makefile$|\.(?:py[cwz]?|ipynb|(?:ba|z|k)?sh|fish|[mc]?[jt]s|rb|pl|php|lua|r"
    r"|ps[m]?1|bat|cmd|vbs|applescript|command|exe|dll|so|dylib|jar|class|wasm|msi|whl)$",
    re.IGNORECASE,
)
_EXECUTABLE_MAGIC_BYTES = (b"#!", b"\x7fELF", b"MZ\x90", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_MAX_LICENSE_NAME_LENGTH = 200
_MAX_LISTED_REFERENCES = 5


@dataclass(frozen=True)
class Upstream:
    source: str  # as stored in the lock file, without credentials
    root: Path
    commit: str | None = None
    committed_root: Path | None = None  # if `root` is a working tree, a copy of its files at `commit`

    def list_skill_directories(self) -> list[Path]:
        """Return the skills. Those in dot-directories are usually tooling, and count only if there are no others."""
        directories = find_skill_directories(self.root, self.root)
        if not directories:
            raise ScholiastError(f"There is no {SKILL_FILE} in {self.source}.")
        visible_directories = [
            directory
            for directory in directories
            if not any(part.startswith(".") for part in directory.relative_to(self.root).parts)
        ]
        return visible_directories or directories

    def read_skill(
        self, path: str, policy: SignaturePolicy, keep_scripts: bool, ref: str | None
    ) -> tuple[str, Content]:
        """Return the name and content of the skill at `path`, with the metadata that the lock file records.

        Executable files are removed unless `keep_scripts` is true. `ref` is recorded for later updates.
        """
        directory = self.root / path
        if not self._contains_path(directory):
            raise ScholiastError(f"The path {path} is refused: it leaves {self.source}.")
        if not directory.is_dir():
            raise ScholiastError(f"{self.source} has no directory {path}.")
        all_files = read_skill_directory(directory)
        header = parse_skill_header(all_files, directory.name)
        signer = None
        usage_counts: dict[str, int] = {}
        if self.source != BUNDLED_SOURCE:
            signer, usage_counts = verify_signature(directory, header.name, all_files, policy)
        files = {
            name: text for name, text in all_files.items() if keep_scripts or not _is_executable(directory, name, text)
        }
        matches_commit = not self.committed_root or _read_files_or_empty(self.committed_root / path) == all_files
        metadata = {
            "source": self.source,
            "path": path,
            "ref": ref,
            "commit": self.commit if matches_commit else None,
            "licence": str(header.fields.get("license") or self._find_license(directory))[:_MAX_LICENSE_NAME_LENGTH],
            "verdict": next((finding.level for finding in scan_skill(files)), "clean"),
            "stripped": sorted(all_files.keys() - files.keys()),
            "keep_scripts": keep_scripts,
            "signer": signer,
            "evidence": usage_counts,
            UPSTREAM_DIGEST_KEY: compute_files_digest(files),
        }
        return header.name, Content(files, metadata)

    def _contains_path(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def _find_license(self, skill_directory: Path) -> str:
        """Return the first line of the nearest license file, which usually names the license."""
        for directory in filter(self._contains_path, (skill_directory, *skill_directory.parents)):
            for path in sorted(directory.iterdir()):
                if re.match(r"(?i)licen[cs]e|copying", path.name) and path.is_file() and not path.is_symlink():
                    with path.open(encoding="utf-8", errors="replace") as file:
                        first_line, _, _ = file.read(2000).strip("# \n\t\0").partition("\n")
                    return first_line.strip() or "unknown"
        return "unknown"


@contextmanager
def open_upstream(source: str, ref: str | None = None) -> Iterator[Upstream]:
    """Open `source`, which is a git URL, a directory or "bundled". `ref` selects a branch, tag or commit."""
    if source == BUNDLED_SOURCE:
        yield Upstream(BUNDLED_SOURCE, Path(__file__).resolve().parents[1] / BUNDLED_SOURCE)
        return
    location = resolve_location(source)
    directory = Path(location)
    if ref or not directory.is_absolute() or _is_bare_repository(directory):
        with fetch_commit(location, ref or "HEAD") as (root, commit):
            yield Upstream(strip_credentials(location), root, commit)
        return
    with ExitStack() as stack:
        upstream = Upstream(location, directory)
        if (directory / ".git").exists():
            with suppress(ScholiastError):  # a repository without a readable commit is treated as a plain directory
                committed_root, commit = stack.enter_context(fetch_commit(location, "HEAD"))
                upstream = Upstream(location, directory, commit, committed_root)
        yield upstream


def compute_files_digest(files: dict[str, str]) -> str:
    """Return one hash of the paths and texts in `files`. It is stored, so the computation must not change."""
    return hash_text(repr(sorted(hash_files(files).items())))


def describe_stripped_files(content: Content) -> Iterator[str]:
    """Yield a note for each file that was removed from `content`, with the lines that refer to it."""
    for stripped_path in content.meta["stripped"]:
        filename = Path(stripped_path).name
        references = [
            f"{path}:{line_number}"
            for path, text in content.files.items()
            if filename in text
            for line_number, line in enumerate(text.split("\n"), 1)
            if filename in line
        ]
        if references:
            locations = ", ".join(references[:_MAX_LISTED_REFERENCES])
            yield f"{stripped_path} is stripped, which breaks the steps at {locations}."
        else:
            yield f"{stripped_path} is stripped, and no step names it."


def _is_bare_repository(directory: Path) -> bool:
    return (directory / "objects").is_dir() and (directory / "HEAD").is_file()


def _read_files_or_empty(directory: Path) -> dict[str, str]:
    try:
        return read_skill_directory(directory)
    except ScholiastError:
        return {}


def _is_executable(directory: Path, name: str, text: str) -> bool:
    if name == SKILL_FILE:
        return False
    if encode_lossless(text[:4]).startswith(_EXECUTABLE_MAGIC_BYTES):
        return True
    if name.lower().endswith(_PROSE_SUFFIXES):
        return False
    has_execute_bit = bool((directory / name).stat().st_mode & 0o100)
    # Some file systems set the execute bit on every file, including SKILL.md.
    is_execute_bit_meaningful = not os.access(directory / SKILL_FILE, os.X_OK)
    return (has_execute_bit and is_execute_bit_meaningful) or bool(_EXECUTABLE_PATH.search(name))
