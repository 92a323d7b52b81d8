"""Render the body of an email, and separate its new text from the earlier messages that it quotes."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import QUOTED_LOCATOR, Block, Document
from scholiast.documents.html.blocks import render_blocks
from scholiast.documents.html.formatting import normalize_formatting
from scholiast.documents.html.reader import parse_html
from scholiast.documents.mail.message import BodyPart
from scholiast.documents.plain_text import read_plain_text
from scholiast.documents.registry import read_document

# The markup of Apple Mail, Thunderbird, Gmail, Yahoo and Proton Mail.
_QUOTE_SELECTOR = "blockquote[type=cite], .moz-cite-prefix, .gmail_quote, .yahoo_quoted, .protonmail_quote"
_QUOTE_PREFIX_PATTERN = re.compile(r"(?:> ?)+")
# As in "On 3 May 2026, Ana <ana@example.org> wrote:", in any language.
_ATTRIBUTION_PATTERN = re.compile(r"(?=.*(?:@|\d:\d\d|\d{4})).*[:：]\s*")
_MAX_ATTRIBUTION_LENGTH = 300
# Outlook does not mark quoted text. It appends the earlier message after a separator or a copy of its headers.
_HISTORY_START_PATTERN = re.compile(
    r"^[ \t]*(?:-{2,} ?(?:Original|Forwarded) Message ?-{2,}|Begin forwarded message:"
    r"|(?:_{10,}\s+)?\*?(?:From|Von|De|Da|Van|Fra|Från|Od|От|发件人|差出人)\s?[:：](?>[\s\S]{1,300}?\s\*?"
    r"(?:Sent|Date|Gesendet|Datum|Envoyé|Enviad[oa](?: el| em)?|Fecha|Inviato|Data|Verzonden|Sendt|Skickat|Wysłano"
    r"|Отправлено|发送时间|送信日時)\s?[:：])[\s\S]{1,600}?\s\*?"
    r"(?:Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Emne|Ämne|Temat|Тема|主题|件名)\s?[:：])",
    re.IGNORECASE | re.MULTILINE,
)


def split_body(part: BodyPart) -> Iterator[tuple[bool, Document]]:
    """Yield the consecutive sections of `part`, each with whether it is quoted from an earlier message."""
    document = _render_body(part)
    history_offset = _find_history_offset(document)
    for is_quoted, blocks in groupby(document.blocks, lambda block: block.end > history_offset or bool(block.locator)):
        yield is_quoted, _extract_section(document, list(blocks))


def _find_history_offset(document: Document) -> int:
    """Return the offset of the first appended message. One inside a marked quotation does not extend beyond it."""
    for match in _HISTORY_START_PATTERN.finditer(document.text):
        index = bisect_right(document.blocks, match.start(), key=lambda block: block.end)
        if index < len(document.blocks) and not document.blocks[index].locator:
            return match.start()
    return len(document.text)


def _render_body(part: BodyPart) -> Document:
    """Return the document of `part`, in which exactly the blocks that are marked as quoted have a locator."""
    if part.format == "rtf":
        document = read_document(part.text.encode("latin-1"), ".rtf")
        return replace(document, blocks=tuple(replace(block, locator="") for block in document.blocks))
    builder = DocumentBuilder()
    if part.format == "text":
        for is_quoted, text in _split_plain_text(part.text):
            builder.locator = QUOTED_LOCATOR if is_quoted else ""
            builder.add_blocks(read_plain_text(text.encode("utf-8-sig")))
        return builder.build_document()
    page = parse_html(part.text)
    if page.body:  # an email has no site layout, so no boilerplate is removed
        normalize_formatting(page, page.body, ())
        render_blocks(page.body, builder, {node.mem_id: QUOTED_LOCATOR for node in page.css(_QUOTE_SELECTOR)})
    return builder.build_document()


def _split_plain_text(text: str) -> Iterator[tuple[bool, str]]:
    """Yield the sections of `text`, each with whether its lines start with ">" or are an appended message."""
    history_start = _HISTORY_START_PATTERN.search(text)
    history_offset = history_start.start() if history_start else len(text)
    attribution = ""
    groups = [list(lines) for _, lines in groupby(text[:history_offset].split("\n"), lambda line: line[:1] == ">")]
    for index, lines in enumerate(groups):
        if lines[0].startswith(">"):
            # A single line without an attribution keeps its prefix, which may be a comparison, as in "> 5 kg".
            yield True, attribution + "\n\n" + (_strip_quote_prefixes(lines) if attribution or lines[1:] else lines[0])
            continue
        new_text = "\n".join(lines).rstrip()
        attribution = _find_attribution(new_text) if index + 1 < len(groups) else ""
        yield False, new_text.removesuffix(attribution)
    yield True, _strip_quote_prefixes(text[history_offset:].split("\n"))


def _find_attribution(text: str) -> str:
    """Return the last line of `text` if it introduces a quotation, or else an empty string."""
    last_line = text.rpartition("\n")[2]
    return last_line if len(last_line) <= _MAX_ATTRIBUTION_LENGTH and _ATTRIBUTION_PATTERN.fullmatch(last_line) else ""


def _strip_quote_prefixes(lines: list[str]) -> str:
    return "\n".join(line[prefix.end() :] if (prefix := _QUOTE_PREFIX_PATTERN.match(line)) else line for line in lines)


def _extract_section(document: Document, blocks: list[Block]) -> Document:
    offset = blocks[0].start
    shifted_blocks = (
        replace(block, start=block.start - offset, end=block.end - offset, locator="") for block in blocks
    )
    return Document("", document.text[offset : blocks[-1].end], tuple(shifted_blocks), document.warnings)
