"""Detect the grids that the horizontal and vertical rulings on a page form."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from scholiast.documents.pdf.graphics import MAX_STROKE_THICKNESS
from scholiast.documents.pdf.model import Box

type CellIndex = tuple[int, int]  # the row from the top, and the column from the left

# In points.
_MAX_SECTION_ROW_HEIGHT = 32.0  # a taller band without columns separates two tables
_MIN_RULING_LENGTH = 4.0
_SNAP_TOLERANCE = 3.0  # rulings this close count as touching, and a double ruling as one

_MAX_RULING_COUNT = 300  # in either direction; more indicate hatching or graph paper


@dataclass(frozen=True, slots=True)
class _Ruling:
    """A drawn line. If it is horizontal, `position` is a y and `start` and `end` are x; if vertical, the reverse."""

    position: float
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Grid:
    """The cell structure of a possible table."""

    column_edges: list[float]  # x coordinates, ascending
    row_edges: list[float]  # y coordinates, ascending
    cells: list[list[CellIndex]]  # by row and column; each position in a merged cell has the index of its top left

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether the point at `x` and `y` is inside the grid."""
        return (
            self.row_edges[0] <= y <= self.row_edges[-1]
            and self.column_edges[0] - _SNAP_TOLERANCE <= x <= self.column_edges[-1]
        )

    def find_cell(self, x: float, y: float) -> CellIndex:
        """Return the cell that contains the point at `x` and `y`, or else the nearest cell."""
        row_count = len(self.row_edges) - 1
        column_count = len(self.column_edges) - 1
        row = row_count - bisect_right(self.row_edges, y, 1, row_count)
        # Text without padding may start up to one point before its ruling.
        column = bisect_left(self.column_edges, x + 1, 1, column_count) - 1
        return self.cells[row][column]


def detect_grids(strokes: list[Box]) -> list[Grid]:
    """Return the grids in `strokes` with at least two rows and two columns, by ascending height, as they may nest."""
    horizontal_rulings, vertical_rulings = _extract_rulings(strokes)
    if not horizontal_rulings or not vertical_rulings:
        return []
    horizontal_rulings = _merge_collinear_rulings(horizontal_rulings)
    vertical_rulings = _merge_collinear_rulings(vertical_rulings)
    if max(len(horizontal_rulings), len(vertical_rulings)) > _MAX_RULING_COUNT:
        return []
    grids = []
    for horizontal, vertical in _find_connected_components(horizontal_rulings, vertical_rulings):
        for bottom, top in _split_into_tables(horizontal, vertical):
            grid = _create_grid(horizontal, vertical, bottom, top)
            if len(grid.column_edges) > 2 and len(grid.row_edges) > 2:
                grids.append(grid)
    return sorted(grids, key=lambda grid: grid.row_edges[-1] - grid.row_edges[0])


def select_horizontal_strokes(strokes: list[Box]) -> list[Box]:
    """Return the horizontal ones of `strokes`, ascending by `center_y`."""
    horizontal_strokes = (box for box in strokes if box.height <= MAX_STROKE_THICKNESS and box.width > box.height)
    return sorted(horizontal_strokes, key=lambda box: box.center_y)


def _extract_rulings(strokes: list[Box]) -> tuple[list[_Ruling], list[_Ruling]]:
    """Return the horizontal and the vertical rulings among `strokes`."""
    horizontal = []
    vertical = []
    for left, bottom, right, top in strokes:
        width = right - left
        height = top - bottom
        if height <= MAX_STROKE_THICKNESS and width > _MIN_RULING_LENGTH:
            horizontal.append(_Ruling((bottom + top) / 2, left, right))
        elif width <= MAX_STROKE_THICKNESS and height > _MIN_RULING_LENGTH:
            vertical.append(_Ruling((left + right) / 2, bottom, top))
    return horizontal, vertical


def _split_into_tables(horizontal: set[_Ruling], vertical: set[_Ruling]) -> Iterator[tuple[float, float]]:
    """Yield the bottom and top of each table in a component, without the bands of a frame around or between them."""
    column_edges = _compute_edges(vertical, horizontal)
    inner_rulings = [
        ruling
        for ruling in vertical
        if column_edges[0] + _SNAP_TOLERANCE < ruling.position < column_edges[-1] - _SNAP_TOLERANCE
    ]
    extent: tuple[float, float] | None = None
    previous_positions: set[float] = set()
    for bottom, top in pairwise(_compute_edges(horizontal, vertical)):
        positions = {ruling.position for ruling in inner_rulings if ruling.start <= (bottom + top) / 2 <= ruling.end}
        if not positions:
            continue
        if extent and extent[1] < bottom:
            has_same_columns = positions <= previous_positions or positions >= previous_positions
            if not has_same_columns or bottom - extent[1] > _MAX_SECTION_ROW_HEIGHT:
                yield extent
                extent = None
        extent = (extent[0] if extent else bottom, top)
        previous_positions = positions
    if extent:
        yield extent


def _create_grid(horizontal: set[_Ruling], vertical: set[_Ruling], bottom: float, top: float) -> Grid:
    horizontal = {
        ruling for ruling in horizontal if bottom - _SNAP_TOLERANCE <= ruling.position <= top + _SNAP_TOLERANCE
    }
    vertical = {
        _Ruling(ruling.position, max(ruling.start, bottom), min(ruling.end, top))
        for ruling in vertical
        if ruling.start < top - _SNAP_TOLERANCE and ruling.end > bottom + _SNAP_TOLERANCE
    }
    if not horizontal or not vertical:
        return Grid([], [], [])
    column_edges = _compute_edges(vertical, horizontal)
    row_edges = _compute_edges(horizontal, vertical)
    return Grid(column_edges, row_edges, _compute_cells(column_edges, row_edges, horizontal, vertical))


def _merge_collinear_rulings(rulings: list[_Ruling]) -> list[_Ruling]:
    """Many programs draw a ruling as one segment for each cell."""
    positions = _cluster_coordinates(ruling.position for ruling in rulings)
    snapped_rulings = [
        (positions[bisect_right(positions, ruling.position) - 1], ruling.start, ruling.end) for ruling in rulings
    ]
    merged: list[_Ruling] = []
    for position, start, end in sorted(snapped_rulings):
        if merged and merged[-1].position == position and start <= merged[-1].end + _SNAP_TOLERANCE:
            merged[-1] = _Ruling(position, merged[-1].start, max(end, merged[-1].end))
        else:
            merged.append(_Ruling(position, start, end))
    return merged


def _cluster_coordinates(coordinates: Iterable[float]) -> list[float]:
    """Return the least of each cluster of `coordinates` within `_SNAP_TOLERANCE`, in ascending order."""
    cluster_starts: list[float] = []
    for coordinate in sorted(coordinates):
        if not cluster_starts or coordinate - cluster_starts[-1] > _SNAP_TOLERANCE:
            cluster_starts.append(coordinate)
    return cluster_starts


def _find_connected_components(
    horizontal_rulings: list[_Ruling], vertical_rulings: list[_Ruling]
) -> list[tuple[set[_Ruling], set[_Ruling]]]:
    """Return the horizontal and the vertical rulings of each group that is connected by intersections."""
    components: list[tuple[set[_Ruling], set[_Ruling]]] = []
    for ruling in vertical_rulings:
        horizontal = {other for other in horizontal_rulings if _are_intersecting(ruling, other)}
        vertical = {ruling}
        if not horizontal:
            continue
        separate_components = []
        for other_horizontal, other_vertical in components:
            if other_horizontal.isdisjoint(horizontal):
                separate_components.append((other_horizontal, other_vertical))
            else:
                horizontal |= other_horizontal
                vertical |= other_vertical
        components = [*separate_components, (horizontal, vertical)]
    return components


def _are_intersecting(first: _Ruling, second: _Ruling) -> bool:
    return (
        first.start - _SNAP_TOLERANCE <= second.position <= first.end + _SNAP_TOLERANCE
        and second.start - _SNAP_TOLERANCE <= first.position <= second.end + _SNAP_TOLERANCE
    )


def _compute_edges(rulings: set[_Ruling], perpendicular_rulings: set[_Ruling]) -> list[float]:
    """In a table without an outer border, the ends of `perpendicular_rulings` are the outer edges."""
    start = min(ruling.start for ruling in perpendicular_rulings)
    end = max(ruling.end for ruling in perpendicular_rulings)
    return _cluster_coordinates([start, end, *(ruling.position for ruling in rulings)])


def _compute_cells(
    column_edges: list[float], row_edges: list[float], horizontal: set[_Ruling], vertical: set[_Ruling]
) -> list[list[CellIndex]]:
    """A position merges with its left or upper neighbor if no ruling separates them."""
    left_borders = [_select_rulings_at(vertical, edge) for edge in column_edges]
    cells: list[list[CellIndex]] = []
    for row, (top, bottom) in enumerate(pairwise(reversed(row_edges))):
        top_borders = _select_rulings_at(horizontal, top)
        row_cells: list[CellIndex] = []
        for column, (left, right) in enumerate(pairwise(column_edges)):
            if column > 0 and not _is_covered((top + bottom) / 2, left_borders[column]):
                row_cells.append(row_cells[-1])
            elif row > 0 and not _is_covered((left + right) / 2, top_borders):
                row_cells.append(cells[-1][column])
            else:
                row_cells.append((row, column))
        cells.append(row_cells)
    return cells


def _select_rulings_at(rulings: set[_Ruling], position: float) -> list[_Ruling]:
    return [ruling for ruling in rulings if abs(ruling.position - position) <= _SNAP_TOLERANCE]


def _is_covered(coordinate: float, rulings: list[_Ruling]) -> bool:
    return any(ruling.start <= coordinate <= ruling.end for ruling in rulings)
