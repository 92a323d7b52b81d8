"""Compare the fidelity and the speed of the document readers with those of markitdown and docling, in one run.

    python benchmarks/document_peers.py DIRECTORY PEER_PYTHON [--peers NAME...] [--suffixes SUFFIX...] [--timed FILE...]

DIRECTORY is as for documents.py. PEER_PYTHON is an interpreter that has `markitdown[pdf,docx,pptx,xlsx,xls,outlook]`,
`docling` and `odfdo`.

Fidelity: the text of a case's file must have an expected string and no forbidden one. So that notation does not count,
text between ~~ marks is removed, and each row of a Markdown table is also written under its header and as pairs of
column and value. Speed: pages a second for each PDF of --timed, and seconds for other files, after a warm-up.
"""

import argparse
import html
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pypdfium2
from document_cases import DocumentCase, load_cases

OUTCOMES = ("pass", "misread", "missing", "refused")
TABLE_PATTERN = re.compile(r"(?:^\|.*\|[ \t]*(?:\n|$))+", re.MULTILINE)

type Conversion = dict[str, Any]


def run_converter(name: str, python: str, paths: Sequence[Path]) -> dict[str, Conversion]:
    """Convert `paths` with the converter `name` under the interpreter `python`. Return the results by path."""
    script = Path(__file__).with_name("document_converters.py")
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "results.json")
        subprocess.run([python, script, name, output_path, *paths], check=True, stdout=sys.stderr)
        return json.loads(output_path.read_text(encoding="utf-8"))


def expand_table(table: str) -> Iterator[str]:
    """Yield each data row of the Markdown `table` under the header, and as pairs of column and value."""
    rows = [[cell.strip() for cell in line.strip()[1:-1].split("|")] for line in table.splitlines()]
    header, *data_rows = [row for row in rows if any(cell.strip("-:") for cell in row)] or [[]]
    for row in data_rows:
        yield f"| {' | '.join(header)} |\n| {' | '.join(row)} |"
        yield "; ".join(f"{column}: {value}" for column, value in zip(header, row, strict=False))


def classify_conversion(case: DocumentCase, conversion: Conversion) -> str:
    if "error" in conversion:
        return "refused"
    text = html.unescape(re.sub(r"~~.*?~~|\*\*|\\(?=[^\w\s])", "", conversion["text"]))
    rows = [row for table in TABLE_PATTERN.findall(text) for row in expand_table(table)]
    return case.classify_text("\n".join([text, *rows]))


def format_speed(path: Path, conversion: Conversion) -> str:
    if "error" in conversion:
        return "refused"
    if path.suffix != ".pdf":
        return f"{conversion['seconds']:.3f} s"
    return f"{len(pypdfium2.PdfDocument(path)) / conversion['seconds']:.1f} pages/s"


def print_fidelity(name: str, cases: Sequence[DocumentCase], results: dict[str, Conversion], is_verbose: bool) -> None:
    outcomes = [classify_conversion(case, results[str(case.path)]) for case in cases]
    counts = Counter(outcomes)
    print(f"{name}, {len(cases)} cases: " + ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES))
    for case, outcome in zip(cases, outcomes, strict=True):
        if is_verbose and outcome != "pass":
            conversion = results[str(case.path)]
            detail = conversion.get("error") or conversion["text"]
            print(f"  {outcome:8} {case.path.name}: {case.expected[0]!r} in {detail[:300]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("peer_python")
    parser.add_argument("--peers", nargs="*", choices=["markitdown", "docling"], default=["markitdown", "docling"])
    parser.add_argument("--suffixes", nargs="+", default=[], help="run only the cases whose files end with these")
    parser.add_argument("--timed", nargs="+", type=Path, default=[], help="the files on which speed is measured")
    parser.add_argument("--verbose", action="store_true", help="print each case that does not pass")
    arguments = parser.parse_args()
    cases = load_cases(arguments.directory, arguments.suffixes)
    paths = list(dict.fromkeys([*(case.path for case in cases), *arguments.timed]))
    interpreters = {"scholiast": sys.executable, **dict.fromkeys(arguments.peers, arguments.peer_python)}
    for name, python in interpreters.items():
        results = run_converter(name, python, paths)
        print_fidelity(name, cases, results, arguments.verbose)
        for path in arguments.timed:
            print(f"  {path.name}: {format_speed(path, results[str(path)])}")


if __name__ == "__main__":
    main()
