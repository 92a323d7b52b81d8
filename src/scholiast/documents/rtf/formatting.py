"""The character and paragraph formatting that RTF control words set within a group."""

from dataclasses import dataclass, field

from scholiast.documents.inline_formatting import ScriptPosition

_CONCEALING_WORDS = frozenset(("strike", "striked", "v", "deleted", "mvf"))
_PARAGRAPH_WORDS = frozenset(("s", "outlinelevel", "ls", "ilvl", "intbl", "itap", "dropcapli"))
_POSITIONS_BY_WORD: dict[str, ScriptPosition] = {"super": "superscript", "sub": "subscript", "nosupersub": "baseline"}
_DEFAULT_OFFSET = 6


@dataclass(slots=True)
class Formatting:
    """The current formatting. Its collections are replaced and never modified, so a shallow copy is independent."""

    font_number: int | None = None
    position: ScriptPosition = "baseline"
    baseline_offset: int = 0  # in half-points
    concealments: frozenset[str] = frozenset()  # the control words that strike out, hide or delete the text
    fallback_length: int = 1  # the number of characters after a Unicode escape that replace it in old readers
    paragraph: dict[str, int] = field(default_factory=dict)

    def apply_word(self, name: str, value: int | None) -> None:
        """Apply the control word `name`, unless it does not affect the meaning of the text."""
        if name in _CONCEALING_WORDS:
            self.concealments = self.concealments - {name} if value == 0 else self.concealments | {name}
        elif name in _PARAGRAPH_WORDS:
            self.paragraph = self.paragraph | {name: 1 if value is None else value}
        elif name in _POSITIONS_BY_WORD:
            self.position = "baseline" if value == 0 else _POSITIONS_BY_WORD[name]
        elif name in ("up", "dn"):
            self.baseline_offset = (_DEFAULT_OFFSET if value is None else value) * (1 if name == "up" else -1)
        elif name == "f":
            self.font_number = value
        elif name == "uc":
            self.fallback_length = max(0, value or 0)
        elif name == "pard":
            self.paragraph = {}
        elif name == "plain":
            self.font_number, self.position, self.baseline_offset = None, "baseline", 0
            self.concealments = frozenset()

    def get_table_depth(self) -> int:
        """Return the number of tables that contain the paragraph."""
        return self.paragraph.get("itap") or self.paragraph.get("intbl", 0)
