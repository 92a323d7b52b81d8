"""Parse the large XML members of a workbook incrementally, so that only one row is in memory at a time."""

from collections.abc import Collection, Iterator
from typing import cast
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import MAX_TEXT_BYTES, format_mebibytes
from scholiast.documents.zip_container import ZipContainer

_MAX_STREAMED_BYTES = 12 * MAX_TEXT_BYTES
_MAX_COMPRESSION_RATIO = 150  # worksheets have ratios of 5 to 100, and a ZIP bomb of about 1,000
_CHUNK_BYTES = 16_384


class StreamingContainer(ZipContainer):
    """A `ZipContainer` that can also stream members, with a separate and higher size limit."""

    def __init__(self, data: bytes, format_name: str) -> None:
        super().__init__(data, format_name)
        self._stream_limit = min(_MAX_STREAMED_BYTES, max(MAX_TEXT_BYTES // 4, _MAX_COMPRESSION_RATIO * len(data)))
        self._streamed_bytes = 0

    def iterate_elements(self, name: str, local_names: Collection[str]) -> Iterator[tuple[str, Element]]:
        """Yield each complete element of the member `name` that is in `local_names`, and then clear it.

        The element keeps its namespaces, and is paired with its local name.
        """
        self._streamed_bytes += self._get_member(name).file_size
        if self._streamed_bytes > self._stream_limit:
            limit = format_mebibytes(self._stream_limit)
            raise ScholiastError(f"The file unpacks to more than {limit}, the limit for its size. Split it up.")
        parser: XMLPullParser[Element] = XMLPullParser()
        local_names_by_tag: dict[str, str] = {}
        pending_bytes = 0
        with self._open_member(name) as stream:
            try:
                while chunk := stream.read(_CHUNK_BYTES):
                    pending_bytes += len(chunk)
                    if b"<!ENTITY" in chunk or pending_bytes > MAX_TEXT_BYTES:
                        raise self.create_corruption_error()
                    parser.feed(chunk)
                    for _, element in cast(Iterator[tuple[str, Element]], parser.read_events()):
                        local_name = local_names_by_tag.get(element.tag)
                        if local_name is None:
                            local_name = local_names_by_tag[element.tag] = element.tag.rpartition("}")[2]
                        if local_name in local_names:
                            yield local_name, element
                            element.clear()
                            pending_bytes = 0
                parser.close()
            except (ParseError, LookupError) as error:  # the latter means an invalid encoding
                raise self.create_corruption_error() from error
