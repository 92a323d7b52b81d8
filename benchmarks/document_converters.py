"""Convert files to text with one converter, for document_peers.py. It runs in that converter's environment.

    python benchmarks/document_converters.py CONVERTER OUTPUT FILE...

OUTPUT receives a JSON object that maps each path to its "text" or "error", and its "seconds".
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

type Converter = Callable[[Path], str]


def load_scholiast() -> Converter:
    from scholiast.documents.registry import read_document

    return lambda path: read_document(path.read_bytes(), path.suffix).text


def load_markitdown() -> Converter:
    from markitdown import MarkItDown

    converter = MarkItDown()
    return lambda path: converter.convert(path).markdown


def load_docling() -> Converter:
    from docling.document_converter import DocumentConverter

    converter = DocumentConverter()
    return lambda path: converter.convert(path).document.export_to_markdown()


LOADERS = {"scholiast": load_scholiast, "markitdown": load_markitdown, "docling": load_docling}


def convert_file(convert: Converter, path: Path) -> dict[str, str | float]:
    start_time = time.perf_counter()
    try:
        text = convert(path)
    except Exception as error:  # noqa: BLE001 - each converter raises its own types
        return {"error": f"{type(error).__name__}: {error}"}
    return {"text": text, "seconds": time.perf_counter() - start_time}


def main() -> None:
    converter_name, output_path, *file_names = sys.argv[1:]
    convert = LOADERS[converter_name]()
    paths = [Path(name) for name in file_names]
    # The smallest file of each format is converted first, so that imports and model loading are not timed.
    paths_by_descending_size = sorted(paths, key=lambda path: path.stat().st_size, reverse=True)
    for path in {path.suffix: path for path in paths_by_descending_size}.values():
        convert_file(convert, path)
    results = {str(path): convert_file(convert, path) for path in paths}
    Path(output_path).write_text(json.dumps(results), encoding="utf-8")


if __name__ == "__main__":
    main()
