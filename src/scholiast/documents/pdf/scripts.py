"""Detect superscripts, subscripts and stacked fractions from the size and baseline of characters."""

import unicodedata
from dataclasses import dataclass

from scholiast.documents.inline_formatting import ScriptPosition, format_fraction, join_runs
from scholiast.documents.pdf.characters import PageCharacters
from scholiast.documents.pdf.model import Box
from scholiast.documents.pdf.text_rows import MAX_SCRIPT_OFFSET, TextRow, has_fraction_bar

_BASELINE_TOLERANCE = 0.3  # points
_MAX_SCRIPT_LENGTH = 30
_MAX_SHORT_SCRIPT_LENGTH = 4

# In multiples of the font size of the base text.
_MIN_SCRIPT_SIZE = 0.45  # the text beside a drop capital is smaller
_MAX_SCRIPT_SIZE = 0.93
_MIN_SUPERSCRIPT_OFFSET = 0.15
_MIN_SUBSCRIPT_OFFSET = 0.06
_MIN_FULL_SIZE_SCRIPT_OFFSET = 0.2
_MAX_SUBSCRIPT_HEIGHT = 0.55
_MAX_GAP = 0.6


@dataclass(slots=True)
class _BaselineRun:
    """Consecutive characters on one baseline, from `start` to `stop`."""

    start: int
    stop: int
    baseline: float


def mark_scripts(characters: PageCharacters, row: TextRow, horizontal_strokes: list[Box]) -> None:
    """Record the scripts and fractions of `row` in `characters`. `horizontal_strokes` are possible fraction bars."""
    if not any(_may_be_script(characters, row, box) for box in row.object_boxes):
        return
    runs: list[_BaselineRun] = []
    for run in _split_at_baseline_changes(characters, row):
        if runs and _is_fraction(characters, runs[-1], run, row, horizontal_strokes):
            _replace_fraction(characters, runs.pop(), run)
        else:
            runs.append(run)
    base = None
    for index, run in enumerate(runs):
        position: ScriptPosition = "baseline"
        if base and _are_adjacent(characters, runs[index - 1], run, row):
            position = _classify_run(characters, run, base.baseline, base.stop - 1)
        may_be_prefix = index + 1 < len(runs) and run.stop - run.start <= _MAX_SHORT_SCRIPT_LENGTH
        if position == "baseline" and may_be_prefix and _are_adjacent(characters, run, runs[index + 1], row):
            position = _classify_run(characters, run, runs[index + 1].baseline, runs[index + 1].start)
        if position == "baseline":
            base = run
            continue
        if index > 0 and characters.get_run(runs[index - 1].stop - 1).position == position:
            _replace_nested_script(characters, run, runs[index - 1])
        for character_index in range(run.start, run.stop):
            characters.set_position(character_index, position)


def _may_be_script(characters: PageCharacters, row: TextRow, box: Box) -> bool:
    """A fast check of the text object at `box`: a script is an object of its own, which is raised or lowered."""
    offset = (box.bottom - row.baseline) / row.font_size
    is_low = offset < -_MIN_SUBSCRIPT_OFFSET and box.top < row.baseline + row.font_size * _MAX_SUBSCRIPT_HEIGHT
    if offset < _MIN_SUBSCRIPT_OFFSET and not is_low:
        return False
    index = characters.find_nearest_index(box)  # a quotation mark or a comma also has such bounds
    return index < 0 or abs(characters.get_origin(index)[1] - row.baseline) >= _BASELINE_TOLERANCE


def _split_at_baseline_changes(characters: PageCharacters, row: TextRow) -> list[_BaselineRun]:
    runs: list[_BaselineRun] = []
    for index in characters.iterate_visible_indices(row.start, row.stop):
        _, baseline = characters.get_origin(index)
        if runs and abs(baseline - runs[-1].baseline) < _BASELINE_TOLERANCE:
            runs[-1].stop = index + 1
        else:
            runs.append(_BaselineRun(index, index + 1, baseline))
    return runs


def _are_adjacent(characters: PageCharacters, run: _BaselineRun, next_run: _BaselineRun, row: TextRow) -> bool:
    _, gap_left = characters.get_horizontal_bounds(run.stop - 1)
    gap_right, _ = characters.get_horizontal_bounds(next_run.start)
    return gap_right - gap_left < row.font_size * _MAX_GAP


def _classify_run(characters: PageCharacters, run: _BaselineRun, baseline: float, base_index: int) -> ScriptPosition:
    """Return the position of `run` relative to the character at `base_index`, which is on `baseline`."""
    text = characters.text[run.start : run.stop]
    base_character = characters.text[base_index]
    is_base_bullet = base_character == "•" or unicodedata.category(base_character) in ("So", "Co")
    if len(text) > _MAX_SCRIPT_LENGTH or is_base_bullet:
        return "baseline"
    base_size = characters.get_font_size(base_index)
    relative_size = characters.get_font_size(run.start) / base_size
    offset = (run.baseline - baseline) / base_size
    if not _MIN_SCRIPT_SIZE <= relative_size <= 1 or abs(offset) > MAX_SCRIPT_OFFSET:
        return "baseline"
    if relative_size > _MAX_SCRIPT_SIZE:
        # Text rise alone makes a script only of a short number that touches the preceding character.
        is_short_number = len(text) <= _MAX_SHORT_SCRIPT_LENGTH and text.lstrip("+-−").isdecimal()
        is_attached = base_index < run.start and not characters.format_text(base_index, run.start + 1).count(" ")
        if not is_short_number or not is_attached or abs(offset) < _MIN_FULL_SIZE_SCRIPT_OFFSET:
            return "baseline"
    if offset >= _MIN_SUPERSCRIPT_OFFSET:
        return "superscript"
    return "subscript" if offset <= -_MIN_SUBSCRIPT_OFFSET else "baseline"


def _replace_nested_script(characters: PageCharacters, run: _BaselineRun, parent: _BaselineRun) -> None:
    position = _classify_run(characters, run, parent.baseline, parent.stop - 1)
    if position != "baseline":
        runs = (characters.get_run(index)._replace(position=position) for index in range(run.start, run.stop))
        _replace_range(characters, run.start, run.stop, join_runs(runs))


def _is_fraction(
    characters: PageCharacters, numerator: _BaselineRun, denominator: _BaselineRun, row: TextRow, strokes: list[Box]
) -> bool:
    is_around_baseline = denominator.baseline < row.baseline < numerator.baseline
    return is_around_baseline and has_fraction_bar(characters, denominator.start, strokes)


def _replace_fraction(characters: PageCharacters, numerator: _BaselineRun, denominator: _BaselineRun) -> None:
    fraction = format_fraction(
        characters.format_text(numerator.start, numerator.stop),
        characters.format_text(denominator.start, denominator.stop),
    )
    _replace_range(characters, numerator.start, denominator.stop, f" {fraction} ")


def _replace_range(characters: PageCharacters, start: int, stop: int, text: str) -> None:
    for index in range(start, stop):
        characters.replace_text(index, text if index == start else "")
