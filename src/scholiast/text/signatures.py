"""Recognize a copied or renamed file: by its digest if it is unchanged, or by a sample of shingles if it is edited."""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_SHINGLE_WORD_COUNT = 3
_SAMPLE_SIZE = 48
_SAMPLED_BYTES = 128 << 10
_MAX_FILE_BYTES = 256 << 20
_MIN_SHARED_SHINGLES = 3
_MIN_SHARED_FRACTION = 0.5


@dataclass(frozen=True)
class FileContent:
    """The SHA-256 digest and the first bytes of a file."""

    digest: str
    prefix: bytes  # the part from which shingles are taken

    @classmethod
    def from_bytes(cls, data: bytes) -> FileContent:
        """Describe a file that contains `data`."""
        return cls(hashlib.sha256(data).hexdigest(), data[:_SAMPLED_BYTES])

    @classmethod
    def from_text(cls, text: str) -> FileContent:
        """Describe a file that contains `text` as UTF-8."""
        return cls.from_bytes(text.encode(errors="replace"))

    @cached_property
    def shingles(self) -> list[bytes]:
        """The distinct shingles of `prefix`, sorted by hash. Binary content has none."""
        if b"\0" in self.prefix:
            return []
        from scholiast.text.shingles import WORD_PATTERN, compute_shingles, encode_hashes, hash_words, merge_hashes

        words = WORD_PATTERN.findall(self.prefix.decode(errors="replace"))
        return _split_sample(encode_hashes(merge_hashes([compute_shingles(hash_words(words), _SHINGLE_WORD_COUNT)])))

    def compute_sample(self) -> bytes:
        """Return the shingles with the least hashes, serialized for `FileSignature.sample`."""
        return b"".join(self.shingles[:_SAMPLE_SIZE])


@dataclass(frozen=True)
class FileSignature:
    """The stored digest and shingle sample of the content at `origin`."""

    origin: str
    digest: str
    sample: bytes


class SignatureIndex:
    """An in-memory index of signatures by digest and by shingle."""

    def __init__(self) -> None:
        self._by_digest: dict[str, list[FileSignature]] = {}
        self._by_shingle: dict[bytes, list[FileSignature]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_digest)

    def add(self, signature: FileSignature) -> None:
        """Add `signature` to the index."""
        self._by_digest.setdefault(signature.digest, []).append(signature)
        for shingle in _split_sample(signature.sample):
            self._by_shingle.setdefault(shingle, []).append(signature)

    def find_copies(self, content: FileContent) -> list[FileSignature]:
        """Return the signatures with the same digest as `content`."""
        return self._by_digest.get(content.digest, [])

    def find_renamed(self, content: FileContent) -> Iterator[FileSignature]:
        """Yield the signatures of files that no longer exist and share at least half their sample with `content`.

        A similar file whose original still exists is more likely another version, or made from the same template.
        """
        shingles = content.shingles if self._by_shingle else []
        shared_counts = Counter(signature for shingle in shingles for signature in self._by_shingle.get(shingle, ()))
        for signature, count in shared_counts.items():
            required_count = max(_MIN_SHARED_SHINGLES, _MIN_SHARED_FRACTION * len(_split_sample(signature.sample)))
            if count >= required_count and os.path.isabs(signature.origin) and not os.path.exists(signature.origin):
                yield signature


def read_content(path: str) -> FileContent | None:
    """Return the content of `path`, or None if it is not a readable regular file, or is blank or too large."""
    try:
        with open(path, "rb", opener=_open_nonblocking) as file:
            file_stat = os.fstat(file.fileno())
            if not stat.S_ISREG(file_stat.st_mode) or file_stat.st_size > _MAX_FILE_BYTES:
                return None
            prefix = file.read(_SAMPLED_BYTES)
            file.seek(0)
            return FileContent(hashlib.file_digest(file, "sha256").hexdigest(), prefix) if prefix.strip() else None
    except OSError, ValueError:
        return None


def _split_sample(sample: bytes) -> list[bytes]:
    return [sample[start : start + 8] for start in range(0, len(sample), 8)]


def _open_nonblocking(path: str, flags: int) -> int:
    """Open `path` without blocking, because a command may have created a FIFO there."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
