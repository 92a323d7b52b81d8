"""Parse the font table, style sheet and list tables in the header of an RTF document."""

import codecs
from collections import defaultdict
from typing import NamedTuple

from scholiast.core.errors import ScholiastError
from scholiast.documents.office.content import ParagraphKind, classify_style_name
from scholiast.documents.office.numbering import ListCounter, ListLevel
from scholiast.documents.rtf.tokens import ControlWord, Group
from scholiast.documents.symbol_fonts import decode_symbol_text, is_symbol_font

_CODE_PAGES_BY_CHARSET = {
    0: 1252,
    77: 10000,
    128: 932,
    129: 949,
    130: 1361,
    134: 936,
    136: 950,
    161: 1253,
    162: 1254,
    163: 1258,
    177: 1255,
    178: 1256,
    186: 1257,
    204: 1251,
    222: 874,
    238: 1250,
    254: 437,
    255: 850,
}
_CODE_PAGES_BY_DOCUMENT_CHARSET = {"mac": 10000, "pc": 437, "pca": 850}
_ENCODINGS_BY_CODE_PAGE = {10000: "mac_roman", 10007: "mac_cyrillic", 10029: "mac_latin2", 65001: "utf-8"}
_NUMBER_FORMATS = {
    1: "upperRoman",
    2: "lowerRoman",
    3: "upperLetter",
    4: "lowerLetter",
    5: "ordinal",
    6: "cardinalText",
    7: "ordinalText",
    22: "decimalZero",
    23: "bullet",
    255: "none",
}
MAX_LIST_DEPTH = 8


class _Font(NamedTuple):
    name: str
    code_page: int


class FontTable:
    """The fonts of `document`, which determine the encoding of its text."""

    def __init__(self, document: Group) -> None:
        settings = document.get_values()
        code_pages = (page for name, page in _CODE_PAGES_BY_DOCUMENT_CHARSET.items() if name in settings)
        self._fallback_font = _Font("", settings.get("ansicpg") or next(code_pages, 1252))
        self._default_number = settings.get("deff")
        self._fonts: dict[int | None, _Font] = {}
        for table in document.find_groups("fonttbl"):
            for group in (table, *(token for token in table if isinstance(token, Group))):
                self._add_fonts(group)

    def decode_bytes(self, data: bytes, font_number: int | None) -> str:
        """Return the characters that `data` displays in the font `font_number`, or in the default font for None."""
        font = self._get_font(font_number)
        if is_symbol_font(font.name):
            return decode_symbol_text(data.decode("latin-1"), font.name)
        encoding = _ENCODINGS_BY_CODE_PAGE.get(font.code_page, f"cp{font.code_page}")
        try:
            return data.decode("ascii") if data.isascii() else codecs.decode(data, encoding, "replace")
        except LookupError as error:
            raise ScholiastError(f"The code page {font.code_page} is not supported. Save the file as .docx.") from error

    def decode_code_unit(self, value: int, font_number: int | None) -> str:
        """Return the character for the signed UTF-16 code unit `value` in the font `font_number`."""
        character = chr(value % 0x10000)
        return decode_symbol_text(character, self._get_font(font_number).name) if character >= "\uf000" else character

    def _get_font(self, number: int | None) -> _Font:
        return self._fonts.get(self._default_number if number is None else number, self._fallback_font)

    def _add_fonts(self, group: Group) -> None:
        number, font = None, self._fallback_font
        for token in group:
            match token:
                case ControlWord("f", value):
                    number, font = value, self._fallback_font
                case ControlWord("fcharset", int(charset)) if charset in _CODE_PAGES_BY_CHARSET:
                    font = font._replace(code_page=_CODE_PAGES_BY_CHARSET[charset])
                case ControlWord("cpg", int(code_page)):
                    font = font._replace(code_page=code_page)
                case bytes() if number is not None and not font.name:
                    font = font._replace(name=token.decode("latin-1").partition(";")[0].strip())
                    self._fonts[number] = font


def parse_style_kinds(document: Group) -> dict[int, tuple[ParagraphKind, int]]:
    """Return the paragraph kind and heading level of each built-in paragraph style in `document`, by its number."""
    kinds: dict[int, tuple[ParagraphKind, int]] = {}
    for style_sheet in document.find_groups("stylesheet"):
        for style in (token for token in style_sheet if isinstance(token, Group)):
            number = style.get_values().get("s")
            name = style.get_bytes().decode("latin-1").strip("; ")
            if number is not None and (classification := classify_style_name(name)):
                kinds[number] = classification
    return kinds


class ListTable:
    """Numbers the paragraphs of `document` that do not store the text of their marker."""

    def __init__(self, document: Group) -> None:
        self._counters: defaultdict[int | None, ListCounter] = defaultdict(ListCounter)
        self._levels_by_list_id: dict[int | None, dict[int, ListLevel]] = {}
        self._list_ids: dict[int | None, int | None] = {}
        for table in document.find_groups("listtable"):
            for definition in table.find_groups("list"):
                levels = dict(enumerate(map(_parse_level, definition.find_groups("listlevel"))))
                self._levels_by_list_id[definition.get_values().get("listid")] = levels
        for override in document.find_groups("listoverride"):
            values = override.get_values()
            self._list_ids[values.get("ls")] = values.get("listid")

    def generate_marker(self, override_number: int, depth: int) -> str:
        """Count an item at `depth` of the list `override_number`, and return its bullet or number."""
        list_id = self._list_ids.get(override_number)
        levels = self._levels_by_list_id.get(list_id, {})
        return self._counters[list_id].generate_marker(levels, min(depth, MAX_LIST_DEPTH))


def _parse_level(level: Group) -> ListLevel:
    values = level.get_values()
    # The text starts with its length, and a byte from 0 to 8 in it refers to the number at that depth.
    data = b"".join(group.get_bytes() for group in level.find_groups("leveltext"))[1:].removesuffix(b";")
    template = "".join(f"%{byte + 1}" if byte <= MAX_LIST_DEPTH else chr(byte) for byte in data)
    return ListLevel(_NUMBER_FORMATS.get(values.get("levelnfc", 0), "decimal"), template, values.get("levelstartat", 1))
