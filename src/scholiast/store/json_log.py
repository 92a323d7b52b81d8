"""An append-only file of JSON arrays that several processes share."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scholiast.core.paths import open_private_file


class JsonLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def append(self, records: Iterable[list[Any]]) -> None:
        # Each record also starts with a newline, so that a line that a crash truncated cannot corrupt the next.
        if lines := "".join(f"\n{json.dumps(record)}\n" for record in records):
            with open(self._path, "ab", buffering=0, opener=open_private_file) as log:
                log.write(lines.encode())

    def read_new_records(self) -> list[list[Any]]:
        records = []
        if self._path.exists() and self._path.stat().st_size > self._offset:
            with self._path.open("rb") as log:
                log.seek(self._offset)
                for line in (line for line in log if line.endswith(b"\n")):
                    self._offset += len(line)
                    with suppress(ValueError):  # a blank or truncated line
                        records.append(json.loads(line))
        return records
