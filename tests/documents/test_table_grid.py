import random

import pytest

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.table_grid import TableCell, add_table_grid


def render_lines(*rows):
    builder = DocumentBuilder()
    add_table_grid(builder, [[TableCell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows])
    return builder.build_document().text.splitlines()


def test_header_rows_are_inferred_from_merged_cells():
    assert render_lines(
        [TableCell("Pressure", 1000)],
        [TableCell("Model", 1, 2), TableCell("Empty", 2)],
        ["Front", "Rear"],
        [TableCell("Vans", 3)],
        ["Courier", TableCell("2.2", 2)],
    ) == ["Pressure", "", "| Model | Empty / Front | Empty / Rear |", "| Vans |", "| Courier | 2.2 | 2.2 |"]


def test_data_row_under_a_merged_header_cell_is_not_a_header():
    assert render_lines([TableCell("Name", 2), "Age"], ["Ana", "Silva", "34"], ["Bo", "Li", "29"])[:2] == [
        "| Name | Name | Age |",
        "| Ana | Silva | 34 |",
    ]


def test_quadratic_expansion_is_rejected():
    with pytest.raises(ScholiastError, match="merged cells"):
        render_lines([TableCell("x", 1, 1000)] * 1000, *[[]] * 1000)


@pytest.mark.parametrize("seed", range(10))
def test_each_position_has_the_text_of_the_cell_that_covers_it(seed):
    generator = random.Random(seed)
    expected = [[""] * 6 for _ in range(6)]
    rows = [[] for _ in expected]
    for row in range(6):
        for column in range(6):
            if expected[row][column]:
                continue
            can_widen = column < 5 and not expected[row][column + 1]
            cell = TableCell(f"{row}.{column}", generator.randint(1, 1 + can_widen), generator.randint(1, 3))
            rows[row].append(cell)
            for covered_row in expected[row : row + cell.row_span]:
                covered_row[column : column + cell.column_span] = [cell.text] * cell.column_span
    assert render_lines("abcdef", *rows)[1:] == [f"| {' | '.join(row)} |" for row in expected]


def test_group_labels_in_unmerged_cells_apply_to_repeated_sublabels():
    lines = render_lines(["Cabin", "May", "", "June", ""], ["", "Day", "Week", "Day", "Week"], ["Heron", *"1234"])
    assert lines[0] == "| Cabin | May / Day | May / Week | June / Day | June / Week |"


def test_units_row_is_part_of_the_header():
    lines = render_lines(["Pipe", "Bore", "Length"], ["", "mm", "m"], ["Main", "84", "11"])
    assert lines == ["| Pipe | Bore / mm | Length / m |", "| Main | 84 | 11 |"]
