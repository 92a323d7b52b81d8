"""Convert between email and the gateway's messages."""

import hashlib
import json
import mimetypes
import re
import textwrap
from dataclasses import replace
from email import policy
from email.message import EmailMessage, Message
from email.utils import formatdate, getaddresses
from functools import partial

from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import collapse_whitespace
from scholiast.documents.mail.message import Message as ParsedMessage
from scholiast.documents.mail.mime import parse_mime_message
from scholiast.documents.mail.quoted_history import split_body
from scholiast.gateway.adapter import Chat, IncomingFile, IncomingMessage, OutgoingMessage
from scholiast.gateway.adapters.styled_text import parse_styled_blocks

ADDRESS_PATTERN = re.compile(r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+")

_MESSAGE_ID_PATTERN = re.compile(r"<([!-;=?-~]{1,250})>")
_SIGNATURE_PATTERN = re.compile(r"^-- ?\n(?:.*\n?){0,12}\Z", re.MULTILINE)
_MAX_HEADER_LENGTH = 2000
_MAX_SUBJECT_LENGTH = 200
# Bodies are 7-bit, for servers without 8BITMIME. Raw headers are not refolded, which would encode a long message id.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")


def convert_header(header: Message) -> IncomingMessage | None:
    """Return the message for `header`, without content, or None unless it has exactly one sender.

    The chat is the From address. Reply-To and Cc are ignored, so whoever forges a sender does not get the reply.
    """
    senders = getaddresses([str(value)[:_MAX_HEADER_LENGTH] for value in header.get_all("From", [])])
    if len(senders) != 1 or not ADDRESS_PATTERN.fullmatch(senders[0][1]):
        return None
    address = senders[0][1].lower()
    own_ids = _list_message_ids(header, "Message-ID")[:1]
    ancestor_ids = _list_message_ids(header, "References") or _list_message_ids(header, "In-Reply-To")
    message_id = own_ids[0] if own_ids else f"{hashlib.sha256(ascii(header.items()).encode()).hexdigest()}@invalid"
    references = [*ancestor_ids[:1], message_id]
    return IncomingMessage(
        id=message_id,
        chat=Chat(address, references[0]),
        sender_id=address,
        sender_name=address,
        text="",
        is_private=True,
        reply_context=json.dumps({"subject": _get_subject(header), "references": references}),
    )


def has_failed_dmarc(header: Message) -> bool:
    """Return whether the receiving server, whose result comes first, reports that the From address is forged."""
    return re.search(r";\s*dmarc=fail\b", str(header.get("Authentication-Results", "")), re.IGNORECASE) is not None


def add_content(message: IncomingMessage, data: bytes) -> IncomingMessage:
    """Return `message` with the text and files of the email `data`. Raise `ScholiastError` if it is unreadable."""
    parsed = parse_mime_message(data)
    own_texts: list[str] = []
    quoted_texts: list[str] = []
    files: list[IncomingFile] = []
    _collect_content(parsed, own_texts, quoted_texts, files)
    text = _SIGNATURE_PATTERN.sub("", "\n\n".join(own_texts)).strip()
    starts_thread = message.chat.thread_id == message.id
    if starts_thread and not text.startswith(("/", "!")):
        text = f"{parsed.subject}\n\n{text}".strip()
    return replace(message, text=text, quoted_text="\n\n".join(quoted_texts), files=tuple(files))


def add_unreadable_content(message: IncomingMessage, reason: str) -> IncomingMessage:
    """Return `message` with one file whose download fails for `reason`, which the core tells the sender."""

    async def raise_error() -> bytes:
        raise ScholiastError(reason)

    return replace(message, files=(IncomingFile("message.eml", 0, raise_error),))


def format_plain_text(markdown: str) -> str:
    blocks = parse_styled_blocks(markdown)
    return "\n\n".join(textwrap.indent(block.text, "> " if block.kind == "quote" else "") for block in blocks)


def build_email(message: OutgoingMessage, sender: str) -> bytes:
    email = EmailMessage(_POLICY)
    email.set_content(message.text)
    for file in message.files:
        media_type, encoding = mimetypes.guess_file_type(file.name)
        if media_type is None or encoding or media_type.startswith(("message/", "multipart/")):
            media_type = "application/octet-stream"
        main_type, _, subtype = media_type.partition("/")
        email.add_attachment(file.data, maintype=main_type, subtype=subtype, filename=_get_single_line(file.name))
    if message.reply_context:
        context = json.loads(message.reply_context)
        subject, references = context["subject"], context["references"]
        subject = subject if subject.lower().startswith("re:") else f"Re: {subject}"
    else:
        subject = _get_single_line(message.text.strip().partition("\n")[0]) or "Scholiast"
        references = _MESSAGE_ID_PATTERN.findall(f"<{message.chat.thread_id}>")
    email["From"] = sender
    email["To"] = message.chat.id
    email["Subject"] = subject.replace("=?", "= ?")  # the library would decode it, even to a line break
    email["Date"] = formatdate(usegmt=True)
    email["Message-ID"] = f"<{message.key}@{sender.partition('@')[2]}>"
    email["Auto-Submitted"] = "auto-replied" if message.reply_context else "auto-generated"
    email["X-Auto-Response-Suppress"] = "All"  # for Exchange
    if references:
        email.set_raw("In-Reply-To", f"<{references[-1]}>")
        email.set_raw("References", " ".join(f"<{reference}>" for reference in references))
    return email.as_bytes()


def _collect_content(
    parsed: ParsedMessage, own_texts: list[str], quoted_texts: list[str], files: list[IncomingFile]
) -> None:
    for part in parsed.body_parts:
        for is_quoted, section in split_body(part):
            (quoted_texts if is_quoted else own_texts).append(section.text)
    for attachment in parsed.attachments:
        if isinstance(attachment.content, ParsedMessage):
            forwarded = attachment.content
            quoted_texts.append(f"From: {forwarded.headers.get('From', '')}\nSubject: {forwarded.subject}")
            _collect_content(forwarded, quoted_texts, quoted_texts, files)
        elif attachment.content is not None:
            name = attachment.filename or f"attachment{mimetypes.guess_extension(attachment.media_type) or ''}"
            files.append(IncomingFile(name, len(attachment.content), partial(_get_content, attachment.content)))


async def _get_content(content: bytes) -> bytes:
    return content


def _list_message_ids(header: Message, name: str) -> list[str]:
    return _MESSAGE_ID_PATTERN.findall(str(header.get(name, "")))


def _get_subject(header: Message) -> str:
    raw_subject = next((value for name, value in header.raw_items() if name.lower() == "subject"), "")
    return _get_single_line(policy.default.header_fetch_parse("Subject", raw_subject[:_MAX_HEADER_LENGTH]))


def _get_single_line(text: str) -> str:
    return collapse_whitespace(text)[:_MAX_SUBJECT_LENGTH]
