import struct
from email.message import EmailMessage

import compressed_rtf
import pytest
from support.compound_files import build_compound_file

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document

QUOTED = "quoted earlier message"


def create_email(body, **content_options):
    message = EmailMessage()
    message["From"] = "Zoë <zoe@example.org>"
    message["Subject"] = "Café lunch"
    message.set_content(body, **content_options)
    return message


def read_email(message):
    return read_document(message.as_bytes(), ".eml")


def list_located_texts(document):
    """Return the locator and text of each block, except headings and the first block of headers."""
    blocks = [block for block in document.blocks if block.kind != "heading"]
    return [(block.locator, document.text[block.start : block.end]) for block in blocks[1:]]


def create_storage(header_size, integers, strings, children=()):
    entries = b"".join(struct.pack("<HHIQ", 3, key, 0, value) for key, value in integers.items())
    streams = {f"__substg1.0_{key:04X}001F": value.encode("utf-16-le") for key, value in strings.items()}
    return {"__properties_version1.0": bytes(header_size) + entries, **streams, **dict(children)}


@pytest.mark.parametrize(("charset", "encoding"), [("utf-8", "base64"), ("iso-8859-15", "quoted-printable")])
def test_headers_and_body_are_decoded(charset, encoding):
    document = read_email(create_email("It costs €24.", charset=charset, cte=encoding))
    assert document.title == "Café lunch"
    assert "From: Zoë <zoe@example.org>" in document.text
    assert list_located_texts(document) == [("", "It costs €24.")]


@pytest.mark.parametrize("line_ending", [b"\r\n", b"\r", b"  \n"])
def test_soft_line_break_is_removed_with_any_line_ending(line_ending):
    data = b"Subject: A\rContent-Transfer-Encoding: quoted-printable\r\rIt costs 2=" + line_ending + b"4."
    assert read_document(data, ".eml").text.endswith("It costs 24.")


def test_html_alternative_is_read_instead_of_the_plain_text():
    message = create_email("It costs 26 19.")
    message.add_alternative("<div class=footer>It costs <s>26</s> 19.</div>", subtype="html")
    assert list_located_texts(read_email(message)) == [("", "It costs 19.")]


def test_flowed_lines_are_joined():
    message = create_email("Thirty-\n > 5 and the mee \nting", params={"format": "flowed", "delsp": "yes"})
    assert list_located_texts(read_email(message)) == [("", "Thirty-\n > 5 and the meeting")]


@pytest.mark.parametrize(
    ("body", "subtype"),
    [
        ("At 6.\n\nOn 3 May 2026, Bo wrote:\n> Is it\n> at 5?", "plain"),
        ("At 6.\n-----Original Message-----\nFrom: Bo\n\nIs it at 5?", "plain"),
        ("On 3 May 2026, Bo wrote:\n> -----Original Message-----\n> Is it at 5?\n\nAt 6.", "plain"),
        ("<blockquote type=cite>Is it at 5?</blockquote>At 6.", "html"),
        ("At 6.<div class=gmail_quote>Bo wrote:<blockquote>Is it at 5?</blockquote></div>", "html"),
        ("<p>At 6.<p><b>Von:</b> Bo<br><b>Gesendet:</b> 3. Mai<br><b>Betreff:</b> A<p>Is it at 5?", "html"),
    ],
)
def test_quoted_history_is_separate_from_the_new_text(body, subtype):
    texts = list_located_texts(read_email(create_email(body, subtype=subtype)))
    assert [text for locator, text in texts if locator != QUOTED] == ["At 6."]
    assert any("at 5?" in text for locator, text in texts if locator == QUOTED)


def test_attachments_are_read_or_named_in_a_warning():
    message = create_email("See these.")
    message.add_attachment("Ключ у Анны.", filename="rota.txt", charset="koi8-r")
    message.add_attachment(b"\0\1\2", maintype="application", subtype="octet-stream", filename="plan.dwg")
    message.add_attachment(b"%PDF-broken", maintype="application", subtype="pdf", filename="bill.pdf")
    document = read_email(message)
    assert list_located_texts(document)[1:] == [("attachment rota.txt", "Ключ у Анны.")]
    assert [warning.split()[2] for warning in document.warnings] == ["plan.dwg", "bill.pdf"]


@pytest.mark.parametrize("is_file", [True, False])
def test_nesting_of_attached_emails_is_limited(is_file):
    message = create_email("Level 0.")
    for level in range(1, 8):
        attached_message = message
        message = create_email(f"Level {level}.")
        if is_file:
            message.add_attachment(attached_message.as_bytes(), "application", "octet-stream", filename="a.eml")
        else:
            message.add_attachment(attached_message)
    document = read_email(message)
    assert "Level 2." in document.text
    assert "Level 1." not in document.text
    assert "nested in more than 5" in document.warnings[0]


def test_outlook_message_has_headers_body_and_attachments():
    embedded_message = create_storage(24, {0x3FFD: 1251}, {}, {"__substg1.0_1000001E": "Привет".encode("cp1251")})
    children = {
        "__recip_version1.0_#00000000": create_storage(8, {0x0C15: 1}, {0x3001: "Bo", 0x39FE: "bo@example.org"}),
        "__attach_version1.0_#00000000": create_storage(8, {}, {0x3707: "a.md"}, {"__substg1.0_37010102": b"Rota."}),
        "__attach_version1.0_#00000001": create_storage(
            8, {}, {0x3001: "Hello"}, {"__substg1.0_3701000D": embedded_message}
        ),
        "__substg1.0_10090102": compressed_rtf.compress(rb"{\rtf1 It costs {\strike 26 }19.}"),
    }
    strings = {0x0037: "Lunch", 0x0C1A: "Zoë", 0x1000: "It costs 26 19."}
    data = build_compound_file(create_storage(32, {0x0039: 134_116_992_000_000_000}, strings, children))
    document = read_document(data, ".msg")
    assert "From: Zoë | To: Bo <bo@example.org> | Date: Thu, 01 Jan 2026" in document.text
    assert list_located_texts(document) == [
        ("", "It costs 19."),
        ("attachment a.md", "Rota."),
        ("attachment Hello", "Привет"),
    ]
    with pytest.raises(ScholiastError, match="corrupt"):
        read_document(data[:2000], ".msg")


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (b"Just some text.", "no headers"),
        (b"Content-Type: application/pkcs7-mime\n\nAAAA", "encrypted"),
        (b"Content-Type: message/rfc822\n\n" * 2000, "nested"),
    ],
    ids=["text", "encrypted", "nested"],
)
def test_unreadable_email_is_rejected(data, expected_error):
    with pytest.raises(ScholiastError, match=expected_error):
        read_document(data, ".eml")
