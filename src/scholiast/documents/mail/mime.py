"""Parse an email in the Internet Message Format with MIME (RFC 5322 and RFC 2045 to 2049)."""

import re
from codecs import BOM_UTF8
from email import errors, policy
from email.message import EmailMessage
from email.parser import BytesParser
from typing import cast

from scholiast.core.errors import ScholiastError
from scholiast.documents.charset_labels import resolve_charset_label
from scholiast.documents.decoding import decode_text
from scholiast.documents.mail.message import MAX_MESSAGE_DEPTH, Attachment, BodyPart, Message

_DISPLAYED_HEADERS = ("From", "To", "Cc", "Date")
_BODY_TYPES = ("text/plain", "text/html")
_SIGNATURE_TYPES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_ENVELOPE_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_TRUNCATION_DEFECTS = (errors.CloseBoundaryNotFoundDefect, errors.StartBoundaryNotFoundDefect)
_PADDED_SOFT_BREAK_PATTERN = re.compile(r"=[ \t]+(?=\r?\n)")
_MAX_HEADER_LENGTH = 10_000  # the header parser's time is quadratic in it


class _BoundedHeaderPolicy(policy.EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> str:
        header: str = super().header_fetch_parse(name, value[:_MAX_HEADER_LENGTH])
        return header


def parse_mime_message(data: bytes) -> Message:
    """Parse `data`. Raise `ScholiastError` if it is not an email, or if it is encrypted."""
    if b"\n" not in data:  # the quoted-printable decoder does not accept CR line endings
        data = data.replace(b"\r", b"\n")
    try:
        parser = BytesParser(policy=_BoundedHeaderPolicy())
        root = cast("EmailMessage", parser.parsebytes(data.removeprefix(BOM_UTF8).lstrip()))
        if not root.keys():
            raise ScholiastError("The file is not an email, because it has no headers. Export the message again.")
        if root.get_content_type() in _ENVELOPE_TYPES:
            raise ScholiastError("The email is encrypted or in an S/MIME envelope. Save a decrypted copy.")
        return _convert_message(root, 0)
    except RecursionError as error:
        raise ScholiastError("The parts of the email are nested too deeply to be read.") from error
    except (errors.MessageError, ValueError, IndexError) as error:
        raise ScholiastError("The email is corrupt. Export the message again.") from error


def _convert_message(root: EmailMessage, depth: int) -> Message:
    headers = {name: ", ".join(root.get_all(name, [])) for name in _DISPLAYED_HEADERS}
    message = Message(str(root.get("Subject", "")), headers)
    _add_part(message, root, depth)
    return message


def _add_part(message: Message, part: EmailMessage, depth: int) -> None:
    media_type = part.get_content_type()
    _remove_transport_padding(part)
    if any(isinstance(defect, _TRUNCATION_DEFECTS) for defect in part.defects):
        message.warnings.append("The email is truncated or malformed, so a part of it may be missing.")
    if media_type in ("message/rfc822", "message/global") and part.is_multipart():
        content = _convert_message(_list_children(part)[0], depth + 1) if depth < MAX_MESSAGE_DEPTH else None
        subject = content.subject if content else ""
        message.attachments.append(Attachment(part.get_filename() or subject, content, media_type))
    elif part.is_multipart() and part.get_content_maintype() == "multipart":
        children = _list_children(part)
        for child in _select_alternatives(children) if media_type == "multipart/alternative" else children:
            _add_part(message, child, depth)
    elif media_type in _BODY_TYPES and not part.is_attachment() and not part.get_filename():
        message.body_parts.append(_decode_body(part))
    elif media_type not in _SIGNATURE_TYPES:
        payload = cast("bytes | None", part.get_payload(decode=True))
        message.attachments.append(
            Attachment(part.get_filename() or "", payload, media_type, part.get_content_charset())
        )


def _remove_transport_padding(part: EmailMessage) -> None:
    """Remove the whitespace after soft line breaks, which RFC 2045 allows and Python's decoder does not."""
    if str(part.get("Content-Transfer-Encoding", "")).strip().lower() == "quoted-printable":
        payload = part.get_payload()
        if isinstance(payload, str) and payload.isascii():
            part.set_payload(_PADDED_SOFT_BREAK_PATTERN.sub("=", payload))


def _list_children(part: EmailMessage) -> list[EmailMessage]:
    return cast("list[EmailMessage]", part.get_payload())


def _select_alternatives(alternatives: list[EmailMessage]) -> list[EmailMessage]:
    """Return the best of the `alternatives` for the body, and those in other formats, such as an invitation.

    HTML is preferred, because the plain text that a client derives from it loses strikethrough and table columns.
    """
    bodies = [part for part in alternatives if part.is_multipart() or part.get_content_type() in _BODY_TYPES]
    best_body = max(reversed(bodies), key=_rank_body, default=None)
    invitations = [part for part in alternatives if part.get_content_type() == "text/calendar"]
    return [best_body, *invitations] if best_body is not None else alternatives


def _rank_body(part: EmailMessage) -> tuple[bool, bool]:
    has_content = part.is_multipart() or bool(cast("bytes", part.get_payload(decode=True)).strip())
    return has_content, part.get_content_type() != "text/plain"


def _decode_body(part: EmailMessage) -> BodyPart:
    text = decode_text(cast("bytes", part.get_payload(decode=True)), resolve_charset_label(part.get_content_charset()))
    if part.get_content_type() == "text/html":
        return BodyPart("html", text)
    if str(part.get_param("format")).lower() == "flowed":
        text = _unwrap_flowed_text(text, deletes_space=str(part.get_param("delsp")).lower() == "yes")
    return BodyPart("text", text)


def _unwrap_flowed_text(text: str, *, deletes_space: bool) -> str:
    """Join the lines of `text` that end with a soft line break (RFC 3676)."""
    fragments = []
    open_quote_prefix = None
    for line in text.split("\n"):
        content = line.lstrip(">")
        quote_prefix = line[: len(line) - len(content)]
        content = content.removeprefix(" ")
        if quote_prefix != open_quote_prefix:
            fragments.append(f"\n{quote_prefix} " if quote_prefix else "\n")
            if not quote_prefix and content.startswith(">"):
                fragments.append(" ")  # the sender escaped this character, so it does not mark a quotation
        is_flowed = content.endswith(" ") and content != "-- "
        fragments.append(content[:-1] if is_flowed and deletes_space else content)
        open_quote_prefix = quote_prefix if is_flowed else None
    return "".join(fragments)
