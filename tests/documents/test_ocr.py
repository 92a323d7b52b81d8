import io

import pytest
from PIL import Image, ImageDraw, ImageFont
from support.document_factories import PdfOperators, PdfText, list_block_texts, make_pdf

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document

SENTENCE = "The gate closes at 19:30."


def draw_text(text, mode="L", background="white"):
    image = Image.new(mode, (400, 400), background)
    ImageDraw.Draw(image).text((20, 60), text, fill="black", font=ImageFont.load_default(28))
    return image


def encode_image(image, image_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def make_inline_image(image, side=500):
    header = f"/W {image.width} /H {image.height} /CS /G /BPC 8 /F /AHx"
    return PdfOperators(f"q {side} 0 0 {side} 50 100 cm BI {header} ID {image.tobytes().hex()}> EI Q")


@pytest.fixture
def without_ocr(monkeypatch):
    for module in ("image", "pdf.extract", "pdf.reader"):
        monkeypatch.setattr(f"scholiast.documents.{module}.is_ocr_installed", lambda: False)


@pytest.mark.slow
def test_sideways_image_with_a_transparent_background_is_read():
    image = draw_text(SENTENCE, "RGBA", (0, 0, 0, 0)).rotate(90)
    document = read_document(encode_image(image, "PNG"), ".png")
    assert list_block_texts(document) == [SENTENCE]
    assert [(block.is_ocr, block.page) for block in document.blocks] == [(True, None)]


@pytest.mark.slow
def test_only_the_scanned_text_of_a_mixed_pdf_is_marked_as_ocr(monkeypatch):
    monkeypatch.setattr("scholiast.documents.pdf.pages.MAX_IMAGE_SIDE", 800)  # a fraction of the CPU time
    pages = ["The lease runs for three years.", [PdfText("See the sign."), make_inline_image(draw_text(SENTENCE))]]
    document = read_document(make_pdf(pages), ".pdf")
    assert [(document.text[block.start : block.end], block.page, block.is_ocr) for block in document.blocks] == [
        ("The lease runs for three years.", 1, False),
        ("See the sign.", 2, False),
        (SENTENCE, 2, True),
    ]
    assert not document.warnings


@pytest.mark.slow
def test_raised_digits_are_superscripts():
    image = draw_text("Use 106 or 10-7 at 20° or 177.")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(28)
    draw.text((20, 200), "The leak is 10", fill="black", font=font, anchor="ls")
    draw.text((21 + font.getlength("The leak is 10"), 190), "-12", fill="black", font_size=18, anchor="ls")
    document = read_document(encode_image(image, "PNG"), ".png")
    assert list_block_texts(document) == ["Use 106 or 10-7 at 20° or 177.", "The leak is 10⁻¹²"]


def test_existing_text_layer_of_a_scan_is_marked_as_ocr():
    page = [make_inline_image(Image.new("L", (4, 4))), PdfOperators("3 Tr"), PdfText(SENTENCE, y=500)]
    document = read_document(make_pdf([page]), ".pdf")
    assert [block.is_ocr for block in document.blocks] == [True]
    assert not document.warnings


def test_unread_pages_are_named_with_the_install_command(without_ocr):
    scan = [make_inline_image(Image.new("L", (4, 4)))]
    logo_page = [PdfText(SENTENCE), make_inline_image(Image.new("L", (4, 4)), side=60)]
    document = read_document(make_pdf([scan, logo_page, scan, scan, ""]), ".pdf")
    assert list_block_texts(document) == [SENTENCE]
    [warning] = document.warnings
    assert "pages 1, 3-4 was not read" in warning
    assert "needs the extra `ocr`. To install it, run: " in warning


def test_unread_image_gives_the_install_command(without_ocr):
    [warning] = read_document(encode_image(draw_text(SENTENCE), "JPEG"), ".jpg").warnings
    assert "needs the extra `ocr`. To install it, run: " in warning


@pytest.mark.parametrize(("suffix", "image_format"), [(".png", "PNG"), (".tiff", "TIFF"), (".webp", "WEBP")])
def test_icon_has_no_text(suffix, image_format):
    assert not read_document(encode_image(Image.new("RGB", (64, 64)), image_format), suffix).blocks


def test_truncated_or_oversized_image_is_rejected():
    with pytest.raises(ScholiastError, match="corrupt"):
        read_document(encode_image(draw_text(SENTENCE), "PNG")[:200], ".png")
    with pytest.raises(ScholiastError, match="pixels"):
        read_document(encode_image(Image.new("1", (9000, 9000)), "PNG"), ".png")
