"""Plain-text tables, which stay fast at any length and can be piped to grep."""

from collections.abc import Sequence

import click

from scholiast.core.formatting import collapse_whitespace, replace_control_characters

_MAX_PADDED_WIDTH = 60


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print `header` and at least one of `rows`. A column is right-aligned if its first value is an integer."""
    text_rows = [[collapse_whitespace(replace_control_characters(str(cell))) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _MAX_PADDED_WIDTH) for column in zip(header, *text_rows, strict=True)]
    align_functions = [str.rjust if isinstance(cell, int) else str.ljust for cell in rows[0]]

    def format_row(cells: Sequence[str]) -> str:
        padded_cells = [align(cell, width) for align, cell, width in zip(align_functions, cells, widths, strict=True)]
        return "  ".join(padded_cells).rstrip()

    click.secho(format_row(header), dim=True)
    click.echo("\n".join(format_row(row) for row in text_rows))
