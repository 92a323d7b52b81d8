"""Editing a `config.toml` file in place, with its comments preserved."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import write_private_file
from scholiast.core.settings.files import read_settings_file


@contextmanager
def edit_settings_file(path: Path) -> Iterator[Any]:
    """Yield the tomlkit document of the file `path`, and save it atomically. Concurrent edits are serialized."""
    import tomlkit

    with acquire_file_lock(path.parent, ".targets", wait=True):
        old_text = read_settings_file(path)[0] if path.exists() else ""
        document = tomlkit.parse(old_text)
        try:
            yield document
            text = tomlkit.dumps(document)
            # A table header that is inserted among dotted keys captures the keys after it.
            is_faithful = tomllib.loads(text) == document.unwrap()
        except ValueError:  # an inline table cannot contain a table
            is_faithful = False
        if not is_faithful:
            raise ScholiastError(
                f"{path} cannot be edited. Write its inline tables and dotted keys as [TABLE] sections."
            )
        if text != old_text:
            write_private_file(path.resolve(), text.encode())
