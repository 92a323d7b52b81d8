"""Near-synonyms of everyday words, from the distances between the word vectors in an embedder's input layer."""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scholiast.text.tokenization import stem_words

_TABLE_FILENAME = "synonyms-1.txt"  # increment the suffix for each change to its contents
_MIN_SIMILARITY = 0.42
_MAX_NEIGHBOR_COUNT = 12
_BATCH_SIZE = 1024


class SynonymTable:
    """The table for the converted checkpoint in `directory`. It is computed on first use, and stored there."""

    def __init__(self, directory: Path) -> None:
        path = directory / _TABLE_FILENAME
        if path.exists():
            self._json_by_word = _parse_table(path.read_text(encoding="ascii"))
            return
        text = _compute_table(directory)
        self._json_by_word = _parse_table(text)
        with suppress(OSError):  # the cache may be read-only
            with tempfile.NamedTemporaryFile("w", encoding="ascii", dir=directory, delete=False) as file:
                file.write(text)
            os.replace(file.name, path)

    def find_synonyms(self, word: str) -> dict[str, float]:
        """Return the stems of the neighbours of the lowercase `word`, each with its cosine, in descending order."""
        synonyms: dict[str, float] = json.loads(self._json_by_word.get(word, "{}"))
        return synonyms


def _parse_table(text: str) -> dict[str, str]:
    """Return the JSON object of each word. It stays undecoded, because a process looks up few of the words."""
    return {word: synonyms for word, _, synonyms in (line.partition(" ") for line in text.split("\n") if line)}


def _compute_table(directory: Path) -> str:
    """Return a line for each word that has neighbours: the word, a space, and a JSON object."""
    words, vectors = _load_word_vectors(directory)
    stems = stem_words(" ".join(words))
    lines = []
    for start in range(0, len(words), _BATCH_SIZE):
        for index, cosines in enumerate(vectors[start : start + _BATCH_SIZE] @ vectors.T, start):
            neighbours = sorted(np.flatnonzero(cosines > _MIN_SIMILARITY), key=lambda other: -cosines[other])
            synonyms: dict[str, float] = {}
            for other in neighbours[: _MAX_NEIGHBOR_COUNT + 1]:
                if stems[other] != stems[index]:
                    synonyms.setdefault(stems[other], round(float(cosines[other]), 2))
            if synonyms:
                lines.append(f"{words[index]} {json.dumps(synonyms)}")
    return "\n".join(["", *lines, ""])


def _load_word_vectors(directory: Path) -> tuple[list[str], NDArray[np.float32]]:
    """Return the whole English words in the vocabulary, and their centered unit vectors."""
    import onnx

    vocabulary = json.loads((directory / "tokenizer.json").read_bytes())["model"]["vocab"]
    graph = onnx.load(directory / "graph.onnx").graph
    constants = {constant.name: constant for constant in graph.initializer}
    lookups = [node for node in graph.node if node.op_type == "Gather" and node.input[1] == "ids"]
    quantized, scales = (onnx.numpy_helper.to_array(constants[node.input[0]]) for node in lookups)
    table = quantized * scales
    words = [word for word in vocabulary if isinstance(word, str) and word.isascii() and word.isalpha() and word[1:]]
    vectors = table[[vocabulary[word] for word in words]] - table.mean(axis=0)
    return words, vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
