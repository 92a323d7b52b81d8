"""Measure the CPU time and peak memory of reading generated sheets of increasing size.

Usage: python benchmarks/spreadsheets.py [ROW_COUNT...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from scholiast.documents.registry import read_document

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.workbook_factories import FIRST_FORMAT_STYLE, make_ods, make_ods_row, make_xlsx, make_xlsx_row

COLUMN_NAMES = ["Part", "Depot", "Price", "Deposit", "Fee", "Status"]
DEFAULT_ROW_COUNTS = [50_000, 100_000, 200_000]


def generate_file(suffix: str, row_count: int) -> bytes:
    rows = [COLUMN_NAMES]
    rows += [[f"P-{n}", f"Depot {n % 97}", n * 1.25, n * 7919 % 1000, n % 13, "stocked"] for n in range(row_count)]
    if suffix == ".xlsx":
        xml_rows = [make_xlsx_row(number, row, FIRST_FORMAT_STYLE) for number, row in enumerate(rows, start=1)]
        return make_xlsx(xml_rows, format_codes=["$#,##0.00"])
    if suffix == ".ods":
        return make_ods([make_ods_row(list(map(str, row))) for row in rows])
    return "\n".join(",".join(map(str, row)) for row in rows).encode()


def measure_reading(data: bytes, suffix: str) -> tuple[float, int]:
    """Return the CPU seconds of reading `data`, and the peak resident memory of this process in MiB."""
    start_time = time.process_time()
    read_document(data, suffix)
    return time.process_time() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main() -> None:
    print("format    rows  CPU seconds  peak MiB")
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as executor:
        for suffix in (".csv", ".xlsx", ".ods"):
            for row_count in list(map(int, sys.argv[1:])) or DEFAULT_ROW_COUNTS:
                data = executor.submit(generate_file, suffix, row_count).result()
                seconds, mebibytes = executor.submit(measure_reading, data, suffix).result()
                print(f"{suffix:6}{row_count:8}{seconds:13.2f}{mebibytes:10}", flush=True)


if __name__ == "__main__":
    main()
