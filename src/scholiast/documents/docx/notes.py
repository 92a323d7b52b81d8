"""Look up and number the footnotes or endnotes of a Word document."""

from xml.etree.ElementTree import Element

from scholiast.documents.office.content import parse_integer
from scholiast.documents.office.numbering import format_number
from scholiast.documents.office.package import Part, get_value

_DEFAULT_NUMBER_FORMATS = {"footnote": "decimal", "endnote": "lowerRoman"}


class NoteCollection:
    """The notes of `kind`, "footnote" or "endnote", that belong to the main part `document`."""

    def __init__(self, kind: str, document: Part, settings: Element) -> None:
        self.part = document.find_part(f"{kind}s", f"{kind}s.xml")
        self._unread_notes = {note.get("id"): note for note in self.part.root} if self.part else {}
        self._labels: dict[str | None, str] = {}

        def get_setting(name: str) -> str:
            path = f"{kind}Pr/{name}"
            return get_value(document.root, f"body/sectPr/{path}") or get_value(settings, path)

        self._number_format = get_setting("numFmt") or _DEFAULT_NUMBER_FORMATS[kind]
        self._start = parse_integer(get_setting("numStart"), 1)

    def assign_label(self, note_id: str | None) -> str:
        """Return the number of the note `note_id`. Notes are numbered in the order of their first reference."""
        return self._labels.setdefault(note_id, format_number(self._start + len(self._labels), self._number_format))

    def pop_note(self, note_id: str | None) -> Element | None:
        """Return the note `note_id`, or None if it is missing or has been returned before."""
        return self._unread_notes.pop(note_id, None)
