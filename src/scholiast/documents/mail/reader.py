"""The email readers: the headers, the body, the quoted earlier messages and the attachments."""

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.charset_labels import resolve_charset_label
from scholiast.documents.document import QUOTED_LOCATOR, Document
from scholiast.documents.mail.message import MAX_MESSAGE_DEPTH, Attachment, Message
from scholiast.documents.mail.mime import parse_mime_message
from scholiast.documents.mail.quoted_history import split_body
from scholiast.documents.registry import (
    MAX_TEXT_BYTES,
    detect_suffix,
    format_mebibytes,
    get_reader_suffix,
    get_suffix_for_media_type,
    read_document,
)

_MAX_ATTACHMENT_COUNT = 100  # including those of attached messages
_MAX_ATTACHMENT_TEXT_LENGTH = MAX_TEXT_BYTES  # for all attachments together, which may be compressed
_MAX_FILENAME_LENGTH = 120


def read_mime_email(data: bytes) -> Document:
    """Parse `data` as an .eml file. The subject is the title."""
    return _MessageRenderer().render_message(parse_mime_message(data), 0)


def read_outlook_email(data: bytes) -> Document:
    """Parse `data` as an Outlook .msg file. The subject is the title."""
    return _MessageRenderer().render_message(_parse_outlook_message(data), 0)


def _parse_outlook_message(data: bytes) -> Message:
    from scholiast.documents.mail.outlook import parse_outlook_message

    return parse_outlook_message(data)


class _MessageRenderer:
    """Renders a message and the messages attached to it, which share the limits on attachments."""

    def __init__(self) -> None:
        self._attachment_count = 0
        self._attachment_text_length = 0

    def render_message(self, message: Message, depth: int) -> Document:
        builder = DocumentBuilder()
        builder.add_heading(1, message.subject)
        fields = {**message.headers, "Subject": message.subject}
        builder.add_record((name, value) for name, value in fields.items() if value)
        for warning in message.warnings:
            builder.add_warning(warning)
        for part in message.body_parts:
            for is_quoted, section in split_body(part):
                builder.locator = QUOTED_LOCATOR if is_quoted else ""
                if is_quoted:
                    builder.add_heading(2, QUOTED_LOCATOR.capitalize())
                builder.add_blocks(section, level_offset=2)
                builder.close_sections(2)
        builder.locator = ""
        for number, attachment in enumerate(message.attachments, start=1):
            name = attachment.filename[:_MAX_FILENAME_LENGTH] or f"{number} ({attachment.media_type})"
            try:
                builder.add_document(self._read_attachment(attachment, depth + 1), f"attachment {name}")
            except ScholiastError as error:
                builder.add_warning(f"The attachment {name} was not read. {error}")
        return builder.build_document(message.subject)

    def _read_attachment(self, attachment: Attachment, depth: int) -> Document:
        self._attachment_count += 1
        if self._attachment_count > _MAX_ATTACHMENT_COUNT:
            raise ScholiastError(f"The email is over the limit of {_MAX_ATTACHMENT_COUNT} attachments.")
        if self._attachment_text_length > _MAX_ATTACHMENT_TEXT_LENGTH:
            limit = format_mebibytes(_MAX_ATTACHMENT_TEXT_LENGTH)
            raise ScholiastError(f"The text of the earlier attachments is over the limit of {limit}.")
        if depth > MAX_MESSAGE_DEPTH:
            raise ScholiastError(f"It is nested in more than {MAX_MESSAGE_DEPTH} messages.")
        content = attachment.content
        if content is None:
            raise ScholiastError("It is not a file, but a link, a report or an embedded object.")
        if isinstance(content, Message):
            return self.render_message(content, depth)
        suffix = _get_attachment_suffix(attachment, content)
        # An attached email does not go through the registry, which would reset the limits.
        if suffix == ".eml":
            return self.render_message(parse_mime_message(content), depth)
        if suffix == ".msg":
            return self.render_message(_parse_outlook_message(content), depth)
        document = read_document(content, suffix, resolve_charset_label(attachment.charset))
        self._attachment_text_length += len(document.text)
        return document


def _get_attachment_suffix(attachment: Attachment, content: bytes) -> str:
    suffix = get_reader_suffix(attachment.filename) or get_suffix_for_media_type(attachment.media_type)
    if detected_suffix := detect_suffix(content, suffix or ""):
        return detected_suffix
    raise ScholiastError("Its format is not supported.")
