"""Storing an uploaded exam file, so that it can be run again."""

import tempfile
from pathlib import Path

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.paths import create_private_directory, write_private_file
from scholiast.curriculum.questions import read_questions

_MAX_NAME_BYTES = 200


def store_exam_file(exam_directory: Path, name: str, data: bytes) -> Path:
    """Write `data` to the file `name` in `exam_directory`, and return its path.

    It replaces an earlier file of that name, unless `data` is not a valid exam.
    """
    name = name.replace("\\", "/").rpartition("/")[2].strip()
    if not name.isprintable() or not name.strip(".") or len(name.encode()) > _MAX_NAME_BYTES:
        raise MisuseError(f"The exam needs a file name of up to {_MAX_NAME_BYTES} bytes, such as questions.csv.")
    with tempfile.TemporaryDirectory(dir=create_private_directory(exam_directory)) as staging_directory:
        staged_path = Path(staging_directory, name)
        write_private_file(staged_path, data)
        try:
            read_questions(staged_path, "sealed")
        except ScholiastError as error:
            raise MisuseError(str(error).replace(str(staged_path), name)) from None
        return staged_path.replace(exam_directory / name)
