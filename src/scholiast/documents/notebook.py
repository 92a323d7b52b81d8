"""The Jupyter notebook reader: the cells, with their text, table and error outputs."""

import json
import re
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.decoding import decode_text
from scholiast.documents.document import Document
from scholiast.documents.html.reader import add_page_content, parse_html
from scholiast.documents.markdown import parse_markdown

_DATA_URI_PATTERN = re.compile(r"data:[\w/+.-]*(?:;[\w=-]+)*;base64,[\w+/=%-]*(?:\n[\w+/=]{40,})*")
_BASE64_PATTERN = re.compile(r"[A-Za-z0-9+/]{400,}=*")
_OBJECT_REPRESENTATION_PATTERN = re.compile(r"\[?<[^<>\n]*(?: at 0x\w+| object|Figure size[^<>\n]*)>\]?")
# Version 3 of the format has short names for media types.
_MEDIA_TYPES_BY_SHORT_NAME = {
    "text": "text/plain",
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "svg": "image/svg+xml",
}
_OUTPUT_LEVEL_OFFSET = 6  # a heading in an output does not end the notebook's sections


def _join_lines(value: Any) -> Any:
    return "".join(map(str, value)) if isinstance(value, list) else value


type _MultilineText = Annotated[str, BeforeValidator(_join_lines)]


class _Cell(BaseModel):
    cell_type: str
    source: _MultilineText = Field("", validation_alias=AliasChoices("source", "input"))
    level: int = Field(1, ge=1)  # of a heading cell, in version 3
    outputs: list[dict[str, Any]] = []


class _Worksheet(BaseModel):
    cells: list[_Cell] = []


class _Notebook(BaseModel):
    nbformat: int = Field(ge=3)
    cells: list[_Cell] = []
    worksheets: list[_Worksheet] = []  # in version 3
    metadata: dict[str, Any] = {}


def read_notebook(data: bytes) -> Document:
    """Parse `data` as a notebook of version 3 or 4. Raise `ScholiastError` if it is invalid."""
    notebook = _parse_notebook(decode_text(data))
    cells = [*notebook.cells, *(cell for worksheet in notebook.worksheets for cell in worksheet.cells)]
    builder = DocumentBuilder()
    image_cell_numbers = []
    for number, cell in enumerate(cells, start=1):
        builder.locator = f"cell {number}"
        _add_source(builder, cell)
        builder.locator = f"output of cell {number}"
        bundles = [_get_media_bundle(output) for output in cell.outputs]
        for bundle in bundles:
            _add_output(builder, bundle)
        if any(media_type.startswith("image/") for bundle in bundles for media_type in bundle):
            image_cell_numbers.append(str(number))
    if image_cell_numbers:
        noun = "cell" if len(image_cell_numbers) == 1 else "cells"
        builder.add_warning(f"The images in the output of {noun} {', '.join(image_cell_numbers)} were not read.")
    title = notebook.metadata.get("title")
    return builder.build_document(title if title and isinstance(title, str) else builder.get_title_heading())


def _parse_notebook(text: str) -> _Notebook:
    try:
        return _Notebook.model_validate(json.loads(text))
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"])) or "top level"
        raise ScholiastError(f"The file is not a notebook of version 3 or 4 ({location}: {detail['msg']}).") from error
    except (ValueError, RecursionError) as error:
        raise ScholiastError(f"The notebook is not valid JSON: {error}. Repair it in Jupyter.") from error


def _remove_base64(text: str) -> str:
    return _BASE64_PATTERN.sub("…", _DATA_URI_PATTERN.sub("data:…", text))


def _add_source(builder: DocumentBuilder, cell: _Cell) -> None:
    source = _remove_base64(cell.source)
    if cell.cell_type == "markdown":
        builder.add_blocks(parse_markdown(source))
    elif cell.cell_type == "heading":
        builder.add_heading(cell.level, source)
    else:
        builder.add_code(source)


def _get_media_bundle(output: dict[str, Any]) -> dict[str, str]:
    """Return the representations of `output` by media type."""
    if "ename" in output:  # the traceback only repeats the code
        return {"text/plain": f"{output['ename']}: {output.get('evalue', '')}"}
    bundle = output.get("data")
    if not isinstance(bundle, dict):
        bundle = {media_type: output[name] for name, media_type in _MEDIA_TYPES_BY_SHORT_NAME.items() if name in output}
    return {media_type: _join_lines(value) for media_type, value in bundle.items() if isinstance(value, str | list)}


def _add_output(builder: DocumentBuilder, bundle: dict[str, str]) -> None:
    """Add the richest representation in `bundle` that has text."""
    document = Document("", "", ())
    if html := bundle.get("text/html"):
        html_builder = DocumentBuilder()
        add_page_content(html_builder, parse_html(html))
        document = html_builder.build_document()
    if not document.blocks:
        document = parse_markdown(_remove_base64(bundle.get("text/markdown", "")))
    if document.blocks:
        builder.add_blocks(document, level_offset=_OUTPUT_LEVEL_OFFSET)
        builder.close_sections(_OUTPUT_LEVEL_OFFSET + 1)
        return
    text = bundle.get("text/latex") or bundle.get("text/plain", "")
    if not _OBJECT_REPRESENTATION_PATTERN.fullmatch(text.strip()):
        # A progress bar overwrites its line after each carriage return.
        lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
        builder.add_code(_remove_base64("\n".join(lines)))
