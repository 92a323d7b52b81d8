"""Load the tokenizer and the graph of a cached encoder. All experts in a process share them, until a file changes."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import tokenizers

from scholiast.search.encoder_cache import EncoderRole, get_encoder_cache_directory, is_encoder_downloaded
from scholiast.search.onnx_model import create_session

_MAX_SHARED_VALUE_COUNT = 12  # a session, a tokenizer file and a compiled tokenizer for each model


class _SharedValue:
    """One thread computes the value while the others wait. A failure is not stored."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._value: object = None

    def get_or_compute[T](self, compute_value: Callable[[], T]) -> T:
        with self._lock:
            if self._value is None:
                self._value = compute_value()
            return cast("T", self._value)


def load_session(cache_directory: Path) -> Any:
    """Return the ONNX Runtime session for the converted checkpoint in `cache_directory`."""
    return _load_shared(create_session, cache_directory / "graph.onnx")


def load_tokenizer(cache_directory: Path) -> tokenizers.CompiledTokenizer:
    """Return the tokenizer in `cache_directory`, without the padding and the truncation that its file may specify."""
    return _load_shared(_compile_tokenizer, cache_directory / "tokenizer.json")


def preload_encoders(names_by_role: Mapping[EncoderRole, str]) -> None:
    """Start a thread that loads the files of those encoders in `names_by_role` that are already cached.

    Loading releases the GIL, so it runs on a second core while the caller imports modules or waits for a reply.
    """

    def load_files() -> None:
        for role, name in names_by_role.items():
            with suppress(Exception):  # the first use of the encoder loads the file again, and reports the error
                if is_encoder_downloaded(name, role):
                    cache_directory = get_encoder_cache_directory(name, role)
                    load_tokenizer(cache_directory)
                    load_session(cache_directory)

    threading.Thread(target=load_files, name="encoder-preload").start()


def _load_shared[T](load: Callable[[Path], T], path: Path) -> T:
    return _get_shared_value((path, path.stat().st_mtime_ns)).get_or_compute(lambda: load(path))


@lru_cache(maxsize=_MAX_SHARED_VALUE_COUNT)
def _get_shared_value(_key: object) -> _SharedValue:
    return _SharedValue()


def _compile_tokenizer(path: Path) -> tokenizers.CompiledTokenizer:
    """Equal tokenizers, such as those of the default embedder and reranker, are compiled once."""
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.padding = None
    tokenizer.truncation = None
    digest = hashlib.sha256(tokenizer.to_str().encode()).digest()
    return _get_shared_value(digest).get_or_compute(tokenizer.compile)
