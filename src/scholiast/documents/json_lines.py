"""The JSON Lines reader: one record for each line."""

import json
from collections.abc import Iterable, Iterator

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.decoding import decode_text, strip_code_fence
from scholiast.documents.document import Document

# Numbers are kept as strings, because a quote of 1.10 must not become 1.1.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_MAX_FIELD_NAME_LENGTH = 200  # a name is repeated in every field nested under it


def read_json_lines(data: bytes) -> Document:
    """Parse `data` as JSON Lines. Raise `ScholiastError` with the line number if a line is invalid."""
    builder = DocumentBuilder()
    for line_number, line in enumerate(strip_code_fence(decode_text(data)).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            builder.add_record(_flatten_value("", _DECODER.decode(line)))
        except json.JSONDecodeError as error:
            raise ScholiastError(
                f"The JSON on line {line_number} is not valid ({error.msg.removesuffix(' at')} at column "
                f"{error.colno}). Each line must hold one whole value."
            ) from error
        except RecursionError as error:
            raise ScholiastError(f"The JSON on line {line_number} is nested too deeply to be read.") from error
    return builder.build_document()


def _flatten_value(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Yield the dotted name and the text of each non-empty leaf of `value`."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    if isinstance(value, dict | list):
        children: Iterable[tuple[object, object]] = value.items() if isinstance(value, dict) else enumerate(value, 1)
        for key, child in children:
            child_name = f"{name}.{key}" if name else str(key)
            yield from _flatten_value(child_name[-_MAX_FIELD_NAME_LENGTH:], child)
    elif isinstance(value, bool):
        yield name, json.dumps(value)
    elif value:
        yield name, str(value)
