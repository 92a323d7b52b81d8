"""Decode the characters of symbol fonts, and the other glyphs whose Unicode value differs from what they display."""

import re

from scholiast.documents.pdf.characters import PageCharacters
from scholiast.documents.symbol_fonts import decode_symbol_text, is_symbol_font

_SOFT_HYPHEN = "\xad"
_REPLACEMENT_CHARACTER = "\ufffd"
_UNMAPPED_GLYPH = r"[\x00-\x08\x0e-\x1b]"
# A glyph without a Unicode value before a number may be its sign. A soft hyphen inside a line is a visible glyph.
_ENCODED_CHARACTER_PATTERN = re.compile(rf"[\uf020-\uf0ff]|\xad(?=\S)|{_UNMAPPED_GLYPH}(?=\d)")
# Without a ToUnicode map, pdfium reports the character code. A word of over three letters is not in a symbol font.
_POSSIBLE_CHARACTER_CODE_PATTERN = re.compile(r"(?<![A-Za-z])[A-Za-z]{1,3}(?![A-Za-z])|[£¥§¨³»¹ØÄ®ûüýþ]")
# Codes that are boxes, bullets and check marks in Wingdings. In Symbol, they are rare as a word of their own.
_WINGDINGS_MARKS = frozenset("\uf0a7\uf0a8\uf0d8\uf0fb\uf0fc\uf0fd\uf0fe")
_WINGDINGS_BULLETS = frozenset("\uf06c\uf06e\uf06f\uf070\uf071\uf072\uf075\uf076\uf078")


def decode_symbols(characters: PageCharacters, has_symbol_font: bool) -> bool:
    """Record the displayed form of each symbol in `characters`. Return whether a glyph before a number is unknown."""
    if has_symbol_font:
        for match in _POSSIBLE_CHARACTER_CODE_PATTERN.finditer(characters.text):
            for index in range(*match.span()):
                _decode_character_code(characters, index)
    has_unknown_glyph = False
    for match in _ENCODED_CHARACTER_PATTERN.finditer(characters.text):
        index = match.start()
        if match[0] == _SOFT_HYPHEN:
            left, right = characters.get_horizontal_bounds(index)
            next_left, _ = characters.get_origin(index + 1)
            characters.replace_text(index, "-" if next_left > (left + right) / 2 else "")
        elif match[0] < " ":
            characters.replace_text(index, _REPLACEMENT_CHARACTER)
            has_unknown_glyph = True
        else:
            characters.replace_text(index, decode_symbol_text(match[0], _get_original_font_name(characters, index)))
    return has_unknown_glyph


def _decode_character_code(characters: PageCharacters, index: int) -> None:
    font_name, _ = characters.get_font(index)
    character = characters.text[index]
    is_already_unicode = character == "®" and "symbol" in font_name.lower()
    if is_symbol_font(font_name) and not is_already_unicode:
        characters.replace_text(index, decode_symbol_text(character, font_name))


def _get_original_font_name(characters: PageCharacters, index: int) -> str:
    """A producer may rename or substitute the font, as LibreOffice does, and keep the private-use code."""
    font_name, _ = characters.get_font(index)
    if is_symbol_font(font_name):
        return font_name
    text = characters.text
    is_bullet = (index == 0 or text[index - 1] == "\n") and text[index + 1 : index + 2].isspace()
    is_wingdings = text[index] in _WINGDINGS_MARKS or (is_bullet and text[index] in _WINGDINGS_BULLETS)
    return "Wingdings" if is_wingdings else "Symbol"
