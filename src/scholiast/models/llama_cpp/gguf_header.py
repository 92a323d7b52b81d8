"""Reading a model's context window from the header of its GGUF file.

The `gguf` package is not used, because it is slow to import and parses the whole vocabulary before it returns a key.
"""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from scholiast.models.messages import ModelError

_STRING_TYPE = 8
_ARRAY_TYPE = 9
_NUMBER_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}  # bytes, by type id
_MAX_KEY_BYTES = 65535


def read_context_length(path: Path) -> int | None:
    """Return the context length that the model at `path` was trained with, or None if the header has none."""
    try:
        with path.open("rb") as file:
            magic, _version, _tensor_count, entry_count = struct.unpack("<4sIQQ", file.read(24))
            if magic != b"GGUF":
                raise ValueError(magic)
            for _ in range(entry_count):
                key = file.read(min(_read_integer(file, "<Q"), _MAX_KEY_BYTES))
                value_type = _read_integer(file, "<I")
                if key.partition(b".")[2] == b"context_length":
                    return int.from_bytes(file.read(_NUMBER_SIZES[value_type]), "little")
                _skip_values(file, value_type)
            return None
    except OSError as error:
        raise ModelError(f"The model file {path} cannot be read: {error.strerror}. Check its path.") from error
    except (struct.error, KeyError, ValueError) as error:
        raise ModelError(f"{path} is not a GGUF file, or is damaged. Download it again.") from error


def _read_integer(file: BinaryIO, struct_format: str) -> int:
    return int(struct.unpack(struct_format, file.read(struct.calcsize(struct_format)))[0])


def _skip_values(file: BinaryIO, value_type: int, count: int = 1) -> None:
    if value_type == _ARRAY_TYPE:
        for _ in range(count):
            _skip_values(file, _read_integer(file, "<I"), _read_integer(file, "<Q"))
    elif value_type == _STRING_TYPE:
        for _ in range(count):
            file.seek(_read_integer(file, "<Q"), os.SEEK_CUR)
    else:
        file.seek(_NUMBER_SIZES[value_type] * count, os.SEEK_CUR)
