"""Validation of the name of an uploaded file, which becomes its source location."""

from pathlib import Path

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.documents.registry import UnsupportedFormatError, get_reader_suffix
from scholiast.knowledge.file_discovery import is_key_file_name
from scholiast.knowledge.http_fetch import Download
from scholiast.store.locations import UPLOAD_PREFIX

_MAX_UPLOAD_NAME_CHARACTERS = 255
_MAX_UPLOAD_DIRECTORY_CHARACTERS = 400


def create_upload(name: str, data: bytes, directory: str = "") -> Download:
    """Validate the file `name` of an upload, and wrap its `data` as a download for `store_sources`.

    `directory` is a relative path, which keeps apart the files of an uploaded directory that share a name.
    """
    directory_names = [part for part in directory.replace("\\", "/").split("/") if part.strip(". ")]
    if not directory.isprintable() or len(directory) > _MAX_UPLOAD_DIRECTORY_CHARACTERS:
        raise MisuseError(f"The directory must be printable, and up to {_MAX_UPLOAD_DIRECTORY_CHARACTERS} characters.")
    base_name = name.replace("\\", "/").rpartition("/")[2]
    name = base_name.strip().encode(errors="replace").decode()
    if not name or not name.isprintable() or len(name) > _MAX_UPLOAD_NAME_CHARACTERS:
        raise MisuseError(f"The file needs a name, of up to {_MAX_UPLOAD_NAME_CHARACTERS} characters.")
    if is_key_file_name(name):
        raise ScholiastError(f"{name} is a key file, and those are never studied.")
    suffix = get_reader_suffix(name)
    if suffix is None and "." in name:
        raise UnsupportedFormatError(f"{Path(name).suffix} ({name})")
    return Download(UPLOAD_PREFIX + "/".join([*directory_names, name]), suffix or "", data)
