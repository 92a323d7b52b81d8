"""Read the ZIP container of an EPUB or DOCX file, with a limit on the uncompressed size."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import MAX_TEXT_BYTES, format_mebibytes

_MAX_UNCOMPRESSED_BYTES = MAX_TEXT_BYTES  # the total for all members that are read; images are never read
# zipfile raises any of these for a corrupt header.
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    ValueError,
    OverflowError,
)
_ENCRYPTED_FLAG = 1


class ZipContainer:
    """The ZIP file in `data`, with case-insensitive member names. Errors call it `format_name`, such as "an EPUB"."""

    def __init__(self, data: bytes, format_name: str) -> None:
        self._format_name = format_name
        self._remaining_bytes = _MAX_UNCOMPRESSED_BYTES
        try:
            self._zip_file = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS as error:
            raise self.create_corruption_error() from error
        # Some producers on Windows write backslashes, which Office accepts.
        self._members = {member.filename.lower().replace("\\", "/"): member for member in self._zip_file.infolist()}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._members

    def create_corruption_error(self) -> ScholiastError:
        """Return the error to raise for a container that is corrupt or lacks a required member."""
        return ScholiastError(f"The file is corrupt or is not {self._format_name}. Get a fresh copy.")

    def check_size(self, names: list[str]) -> None:
        """Raise `ScholiastError`, without decompressing, if the members in `names` would exceed the limit."""
        if sum(self._get_member(name).file_size for name in names) > self._remaining_bytes:
            limit = format_mebibytes(_MAX_UNCOMPRESSED_BYTES)
            raise ScholiastError(f"The file unpacks to more than the limit of {limit}. Split it up.")

    def read_member(self, name: str) -> bytes:
        """Return the content of the member `name`, and count its size towards the limit."""
        self.check_size([name])
        member = self._get_member(name)
        self._remaining_bytes -= member.file_size
        with self._open_member(name) as stream:
            return stream.read(member.file_size + 1)  # a header may understate the size

    @contextmanager
    def _open_member(self, name: str) -> Iterator[IO[bytes]]:
        member = self._get_member(name)
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise ScholiastError("The file is encrypted. Save a copy without the password.")
        # Both formats allow only these methods, and zipfile cannot limit the output size of the others.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.create_corruption_error()
        try:
            with self._zip_file.open(member) as stream:
                yield stream
        except _ZIP_ERRORS as error:
            raise self.create_corruption_error() from error

    def read_xml(self, name: str) -> Element:
        """Parse the member `name` and strip its namespaces, which vary between versions of both formats."""
        data = self.read_member(name)
        if b"<!ENTITY" in data:  # entity expansion bypasses the size limit, and neither format needs entities
            raise self.create_corruption_error()
        try:
            root = ElementTree.fromstring(data)
        except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two mean an invalid encoding
            raise self.create_corruption_error() from error
        strip_namespaces(root)
        return root

    def read_optional_xml(self, name: str) -> Element:
        """Parse the member `name` like `read_xml`, or return an empty element if it does not exist."""
        return self.read_xml(name) if name in self else Element("missing")

    def _get_member(self, name: str) -> zipfile.ZipInfo:
        if name not in self:
            raise self.create_corruption_error()
        return self._members[name.lower()]


def strip_namespaces(root: Element) -> None:
    """Remove the namespace from each tag and attribute name in `root`."""
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.keys():
            # "{" sorts after letters, so `r:id` has precedence over `id` in either order.
            element.attrib = {key.rpartition("}")[2]: value for key, value in sorted(element.items())}
