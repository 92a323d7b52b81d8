"""Writing a file of the workspace, with a checkpoint and a taint mark."""

import secrets
import shutil
from pathlib import Path

from scholiast.agent.shell import Shell
from scholiast.store.tainted_files import TaintedFiles


def save_file(shell: Shell, tainted_files: TaintedFiles, file: Path, content: bytes, is_tainted: bool) -> None:
    """Replace `file` with `content`, and add it to `tainted_files` if `is_tainted`."""
    shell.ensure_checkpoint()
    if is_tainted:  # marked before the write too, in case the process dies in between
        tainted_files.mark_paths([file], record_content=False, origins=shell.tainted_by)
    _write_atomically(file, content)
    if is_tainted:
        tainted_files.mark_paths([file], origins=shell.tainted_by)


def _write_atomically(file: Path, content: bytes) -> None:
    """Replace `file` by a rename, which also avoids writing through a hard link to a file outside the workspace."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary_file = file.with_name(f".scholiast-{secrets.token_hex(4)}")
    try:
        temporary_file.touch(exist_ok=False)
        if file.exists():
            shutil.copymode(file, temporary_file)
        temporary_file.write_bytes(content)
        temporary_file.replace(file)
    finally:
        temporary_file.unlink(missing_ok=True)
