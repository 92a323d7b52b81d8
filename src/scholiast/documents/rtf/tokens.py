"""Parse RTF into a tree of groups, control words and text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scholiast.core.errors import ScholiastError

_TOKEN_PATTERN = re.compile(
    rb"\\([a-zA-Z]{1,32})(-?\d{1,10})? ?|((?:\\'[0-9a-fA-F]{2})++)|\\(.)|([{}])|([^\\{}\r\n]++)|[\r\n]++", re.DOTALL
)
_MAX_DEPTH = 200


class ControlWord(NamedTuple):
    """A control word, or a control symbol such as `~`."""

    name: str
    value: int | None = None


class Group(list["Token"]):
    """The tokens between a pair of braces."""

    def get_destination(self) -> str:
        """Return the name of the first control word, after the `\\*` that marks it as optional."""
        names = (token.name if isinstance(token, ControlWord) else "" for token in self[:2])
        return next((name for name in names if name != "*"), "")

    def is_optional(self) -> bool:
        """Return whether a reader that does not know this destination must skip it."""
        return self[:1] == [ControlWord("*")] and self.get_destination() != "cs"  # a character style is no destination

    def get_values(self) -> dict[str, int]:
        """Return the value of each control word directly in this group. A word without a value has 1."""
        words = (token for token in self if isinstance(token, ControlWord))
        return {word.name: 1 if word.value is None else word.value for word in words}

    def get_bytes(self) -> bytes:
        """Return the text directly in this group."""
        return b"".join(token for token in self if isinstance(token, bytes))

    def find_groups(self, destination: str) -> Iterator[Group]:
        """Yield the outermost nested groups of `destination`."""
        for token in self:
            if isinstance(token, Group):
                yield from [token] if token.get_destination() == destination else token.find_groups(destination)


type Token = ControlWord | Group | bytes


def parse_rtf(data: bytes) -> Group:
    """Return the outermost group of `data`. Raise `ScholiastError` if it is not RTF, is truncated or is too deep."""
    position = data.find(b"{\\rtf", 0, 64) + 1
    last_paragraph_position = data.rfind(b"\\par")
    open_groups = [Group()]
    words: dict[bytes, ControlWord] = {}  # equal tokens share one object
    while position and (match := _TOKEN_PATTERN.match(data, position)):
        position = match.end()
        name, value, hexadecimal, symbol, brace, text = match.groups()
        if name == b"bin":
            position += max(0, int(value or 0))
        elif name:
            if match[0] not in words:
                words[match[0]] = ControlWord(name.decode(), int(value) if value else None)
            open_groups[-1].append(words[match[0]])
        elif text or hexadecimal:
            open_groups[-1].append(text or bytes.fromhex(hexadecimal.replace(b"\\'", b"").decode()))
        elif symbol:
            open_groups[-1].append(_parse_symbol(symbol))
        elif brace == b"{":
            open_groups.append(Group())
            open_groups[-2].append(open_groups[-1])
            if len(open_groups) > _MAX_DEPTH:
                raise ScholiastError("The document is nested too deeply to be read.")
        elif brace and len(open_groups) > 1:
            open_groups.pop()
        elif brace and position > last_paragraph_position:  # an earlier unmatched brace does not end the document
            return open_groups[0]
    raise ScholiastError("The file is truncated or is not an RTF document. Get a fresh copy.")


def _parse_symbol(symbol: bytes) -> Token:
    if symbol in b"\\{}":
        return symbol
    return ControlWord("par" if symbol in b"\r\n" else symbol.decode("latin-1"))
