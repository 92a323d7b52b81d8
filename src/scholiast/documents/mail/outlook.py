"""Parse an Outlook message file, which stores MAPI properties in a compound file ([MS-OXMSG])."""

import io
import struct
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from enum import IntEnum

import compressed_rtf
from olefile import OleFileIO
from olefile.olefile import OleDirectoryEntry

from scholiast.core.errors import ScholiastError
from scholiast.documents.decoding import decode_text
from scholiast.documents.mail.message import MAX_MESSAGE_DEPTH, Attachment, BodyPart, Message
from scholiast.documents.mail.mime import parse_mime_message


class _Property(IntEnum):
    MESSAGE_CLASS = 0x001A
    SUBJECT = 0x0037
    SUBMIT_TIME = 0x0039
    START_TIME = 0x0060
    END_TIME = 0x0061
    RECIPIENT_TYPE = 0x0C15
    SENDER_NAME = 0x0C1A
    SENDER_ADDRESS = 0x0C1F
    DELIVERY_TIME = 0x0E06
    TEXT_BODY = 0x1000
    RTF_BODY = 0x1009
    HTML_BODY = 0x1013
    DISPLAY_NAME = 0x3001
    ADDRESS = 0x3003
    ATTACHMENT_DATA = 0x3701
    SHORT_FILENAME = 0x3704
    LONG_FILENAME = 0x3707
    MEDIA_TYPE = 0x370E
    SMTP_ADDRESS = 0x39FE
    INTERNET_CODE_PAGE = 0x3FDE
    MESSAGE_CODE_PAGE = 0x3FFD
    SENDER_SMTP_ADDRESS = 0x5D01


# The suffixes of stream names, which give the property's type.
_UNICODE_TYPE = "001f"
_STRING8_TYPE = "001e"
_BINARY_TYPE = "0102"
_OBJECT_TYPE = "000d"
_PROPERTIES_STREAM = "__properties_version1.0"
_PROPERTY_ENTRY = struct.Struct("<2xH4xQ")
# The size of the header of the properties stream.
_ROOT_HEADER_BYTES = 32
_EMBEDDED_HEADER_BYTES = 24
_CHILD_HEADER_BYTES = 8

_HEADERS_BY_RECIPIENT_TYPE = {1: "To", 2: "Cc"}
_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
# Python names the other code pages "cp" plus their number.
_CHARSETS_BY_CODE_PAGE = {
    **{28590 + number: f"iso-8859-{number}" for number in range(1, 16)},
    20127: "us-ascii",
    20866: "koi8-r",
    21866: "koi8-u",
    50220: "iso-2022-jp",
    50221: "iso-2022-jp",
    50222: "iso-2022-jp",
    51932: "euc-jp",
    51949: "euc-kr",
    54936: "gb18030",
    65001: "utf-8",
}
_MAX_RTF_BYTES = 8 * 1024 * 1024  # decompression runs in Python
# olefile raises any of these for a corrupt file.
_COMPOUND_FILE_ERRORS = (OSError, ValueError, IndexError, OverflowError, RecursionError, struct.error)
_CORRUPTION_MESSAGE = "The file is corrupt or is not an Outlook message. Save the message again."


class _CompoundFile:
    def __init__(self, data: bytes) -> None:
        self.ole = OleFileIO(io.BytesIO(data))
        self._remaining_bytes = 2 * len(data)  # only streams that share sectors can exceed the file's size

    def read_stream(self, path: list[str], byte_count: int) -> bytes:
        self._remaining_bytes -= byte_count
        if self._remaining_bytes < 0:
            raise ScholiastError(_CORRUPTION_MESSAGE)
        content: bytes = self.ole.openstream(path).read()
        if len(content) < byte_count:
            raise ScholiastError(_CORRUPTION_MESSAGE)
        return content


class _Storage:
    """The properties of the message, recipient or attachment at `path`. `charset` is that of its parent."""

    def __init__(
        self, file: _CompoundFile, entry: OleDirectoryEntry, path: list[str], header_bytes: int, charset: str | None
    ) -> None:
        self._file = file
        self._path = path
        self._entries = {child.name.lower(): child for child in entry.kids}
        properties = self._read_stream(_PROPERTIES_STREAM)
        if properties is None:
            raise ScholiastError(_CORRUPTION_MESSAGE)
        offsets = range(header_bytes, len(properties) - _PROPERTY_ENTRY.size + 1, _PROPERTY_ENTRY.size)
        self._values: dict[int, int] = dict(_PROPERTY_ENTRY.unpack_from(properties, offset) for offset in offsets)
        self._charset = self.get_charset(_Property.MESSAGE_CODE_PAGE) or charset

    def get_integer(self, key: _Property) -> int:
        return self._values.get(key, 0) & 0xFFFFFFFF

    def get_charset(self, key: _Property) -> str | None:
        code_page = self.get_integer(key)
        return _CHARSETS_BY_CODE_PAGE.get(code_page, f"cp{code_page}") if code_page else None

    def format_time(self, key: _Property) -> str:
        filetime = self._values.get(key)
        return format_datetime(_FILETIME_EPOCH + timedelta(microseconds=filetime // 10)) if filetime else ""

    def read_binary(self, key: _Property) -> bytes | None:
        return self._read_stream(_format_stream_name(key, _BINARY_TYPE))

    def read_text(self, key: _Property) -> str:
        if data := self._read_stream(_format_stream_name(key, _UNICODE_TYPE)):
            return data.decode("utf-16-le", errors="replace").rstrip("\0").replace("\r\n", "\n")
        if data := self._read_stream(_format_stream_name(key, _STRING8_TYPE)):
            return decode_text(data.rstrip(b"\0"), self._charset)
        return ""

    def list_children(self, prefix: str) -> list[_Storage]:
        return [self._open_child(name, _CHILD_HEADER_BYTES) for name in self._entries if name.startswith(prefix)]

    def open_embedded_message(self) -> _Storage | None:
        name = _format_stream_name(_Property.ATTACHMENT_DATA, _OBJECT_TYPE)
        is_message = name in self._entries and _PROPERTIES_STREAM in self._entries[name].kids_dict
        return self._open_child(name, _EMBEDDED_HEADER_BYTES) if is_message else None

    def _open_child(self, name: str, header_bytes: int) -> _Storage:
        return _Storage(self._file, self._entries[name], [*self._path, name], header_bytes, self._charset)

    def _read_stream(self, name: str) -> bytes | None:
        entry = self._entries.get(name)
        return None if entry is None else self._file.read_stream([*self._path, name], entry.size)


def parse_outlook_message(data: bytes) -> Message:
    """Parse `data`. Raise `ScholiastError` if it is not an Outlook message, or if it is encrypted."""
    try:
        file = _CompoundFile(data)
        return _convert_message(_Storage(file, file.ole.root, [], _ROOT_HEADER_BYTES, None), 0)
    except _COMPOUND_FILE_ERRORS as error:
        raise ScholiastError(_CORRUPTION_MESSAGE) from error


def _format_stream_name(key: _Property, type_suffix: str) -> str:
    return f"__substg1.0_{key:04x}{type_suffix}"


def _convert_message(storage: _Storage, depth: int) -> Message:
    message = Message(storage.read_text(_Property.SUBJECT), _read_headers(storage))
    message.attachments = [_convert_attachment(child, depth) for child in storage.list_children("__attach_version1.0")]
    is_smime = ".smime" in storage.read_text(_Property.MESSAGE_CLASS).lower()
    if is_smime and message.attachments and isinstance(content := message.attachments[0].content, bytes):
        # The only attachment of a signed message is its MIME entity ([MS-OXOSMIME]).
        if message.attachments[0].media_type.lower() != "multipart/signed":
            raise ScholiastError("The email is encrypted or in an S/MIME envelope. Save a decrypted copy.")
        signed_message = parse_mime_message(content)
        signed_message.subject = message.subject
        signed_message.headers = message.headers
        return signed_message
    message.body_parts.append(_read_body(storage, message.warnings))
    return message


def _read_headers(storage: _Storage) -> dict[str, str]:
    recipients: dict[str, list[str]] = {"To": [], "Cc": []}
    for recipient in storage.list_children("__recip_version1.0"):
        if header := _HEADERS_BY_RECIPIENT_TYPE.get(recipient.get_integer(_Property.RECIPIENT_TYPE)):
            mailbox = _format_mailbox(recipient, _Property.DISPLAY_NAME, _Property.SMTP_ADDRESS, _Property.ADDRESS)
            recipients[header].append(mailbox)
    is_meeting = storage.read_text(_Property.MESSAGE_CLASS).lower().startswith(("ipm.appointment", "ipm.schedule"))
    return {
        "From": _format_mailbox(
            storage, _Property.SENDER_NAME, _Property.SENDER_SMTP_ADDRESS, _Property.SENDER_ADDRESS
        ),
        **{header: ", ".join(mailboxes) for header, mailboxes in recipients.items()},
        "Date": storage.format_time(_Property.SUBMIT_TIME) or storage.format_time(_Property.DELIVERY_TIME),
        "Start": storage.format_time(_Property.START_TIME) if is_meeting else "",
        "End": storage.format_time(_Property.END_TIME) if is_meeting else "",
    }


def _format_mailbox(storage: _Storage, name_key: _Property, smtp_key: _Property, address_key: _Property) -> str:
    name = storage.read_text(name_key)
    address = storage.read_text(smtp_key) or storage.read_text(address_key)
    if "@" not in address or name == address:  # an Exchange address is a directory path
        return name
    return f"{name} <{address}>" if name else address


def _read_body(storage: _Storage, warnings: list[str]) -> BodyPart:
    """Return the body in its richest format, because the plain text loses strikethrough and table columns."""
    if html_data := storage.read_binary(_Property.HTML_BODY):
        return BodyPart("html", decode_text(html_data, storage.get_charset(_Property.INTERNET_CODE_PAGE)))
    if html := storage.read_text(_Property.HTML_BODY):
        return BodyPart("html", html)
    text = storage.read_text(_Property.TEXT_BODY)
    if compressed := storage.read_binary(_Property.RTF_BODY):
        rtf = _decompress_rtf(compressed)
        if not rtf:
            warnings.append("The formatted body is corrupt or too large, so only its plain text was read.")
        elif not (text and "\\fromtext" in rtf):
            return BodyPart("rtf", rtf)
    return BodyPart("text", text)


def _decompress_rtf(compressed: bytes) -> str:
    if len(compressed) > _MAX_RTF_BYTES:
        return ""
    try:
        rtf: bytes = compressed_rtf.decompress(compressed)
    except Exception:  # noqa: BLE001 - the library raises this class itself
        return ""
    return rtf.decode("latin-1")


def _convert_attachment(storage: _Storage, depth: int) -> Attachment:
    filename = (
        storage.read_text(_Property.LONG_FILENAME)
        or storage.read_text(_Property.SHORT_FILENAME)
        or storage.read_text(_Property.DISPLAY_NAME)
    )
    if embedded_message := storage.open_embedded_message():
        content = _convert_message(embedded_message, depth + 1) if depth < MAX_MESSAGE_DEPTH else None
        return Attachment(filename, content, "message/rfc822")
    return Attachment(filename, storage.read_binary(_Property.ATTACHMENT_DATA), storage.read_text(_Property.MEDIA_TYPE))
