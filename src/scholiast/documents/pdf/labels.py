"""Attach table captions and admonition labels to their content, so that a search for one finds the other."""

import re
from dataclasses import replace

from scholiast.documents.pdf.model import LayoutElement, Paragraph, Table

# In a sentence, unlike in a caption, a lowercase word follows the number: "Table 2 shows".
_CAPTION_PATTERN = re.compile(
    r"(?i:table(?:au)?|tab\.|tabel+[ae]|tabla|таблица|表) ?(?:(?:[A-Z][.-]?)?\d+(?:[.-]\d+)*|[IVX]+)"
    r"(?:[.:]?$|\. | ?[:：]| [-–—] | [A-ZА-Я\u2e80-\u9fff])"
)
_ADMONITION_LABEL_PATTERN = re.compile(
    r"(note|tip|hint|important|warning|caution|attention|danger|notice|see also) ?[:!]?", re.IGNORECASE
)


def is_admonition_label(text: str) -> bool:
    """Return whether `text` consists only of a label such as "Note" or "Warning:"."""
    return bool(_ADMONITION_LABEL_PATTERN.fullmatch(text))


def move_captions_before_tables(elements: list[LayoutElement]) -> list[LayoutElement]:
    """Return the `elements` of one page, with each caption that follows its table moved before that table."""
    elements = list(elements)
    last_captioned_index = -1  # the index of the last table that is known to have a caption
    for index, element in enumerate(elements):
        if not _is_caption(element):
            continue
        if index - 1 > last_captioned_index and _belongs_to_previous_table(elements, index):
            elements[index] = elements[index - 1]
            elements[index - 1] = element
            last_captioned_index = index
        else:
            last_captioned_index = index + 1
    return elements


def merge_admonition_labels(numbered_elements: list[tuple[int, LayoutElement]]) -> list[tuple[int, LayoutElement]]:
    """Merge each standalone label into the next paragraph, which keeps its page number.

    `numbered_elements` and the result are pairs of page number and element.
    """
    merged: list[tuple[int, LayoutElement]] = []
    for page_number, element in numbered_elements:
        previous = merged[-1][1] if merged else None
        if isinstance(previous, Paragraph) and isinstance(element, Paragraph) and element.kind == "paragraph":
            label = _ADMONITION_LABEL_PATTERN.fullmatch(previous.text)
            if label and not is_admonition_label(element.text) and not _is_caption(element):
                merged[-1] = (page_number, replace(element, text=f"{label[1]}: {element.text}"))
                continue
        merged.append((page_number, element))
    return merged


def _is_caption(element: LayoutElement) -> bool:
    return isinstance(element, Paragraph) and bool(_CAPTION_PATTERN.match(element.text))


def _is_table_at(elements: list[LayoutElement], index: int) -> bool:
    return index < len(elements) and isinstance(elements[index], Table)


def _belongs_to_previous_table(elements: list[LayoutElement], caption_index: int) -> bool:
    previous_table = elements[caption_index - 1]
    caption = elements[caption_index]
    if not isinstance(previous_table, Table) or not isinstance(caption, Paragraph):
        return False
    # If tables and captions alternate and a caption is last, every caption follows its table.
    last_index = caption_index
    while (
        last_index + 2 < len(elements)
        and _is_table_at(elements, last_index + 1)
        and _is_caption(elements[last_index + 2])
    ):
        last_index += 2
    if not _is_table_at(elements, last_index + 1):
        return True
    next_table = elements[caption_index + 1]
    assert isinstance(next_table, Table)
    gap_above = abs(previous_table.bottom_baseline - caption.top_baseline)
    gap_below = abs(caption.bottom_baseline - next_table.top_baseline)
    return gap_above < gap_below
