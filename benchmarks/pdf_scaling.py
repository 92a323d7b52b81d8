"""Measure how the PDF reader's time and memory grow with the page count.

Usage: python benchmarks/pdf_scaling.py FILE.pdf [PAGE_COUNT...]

The pages of FILE.pdf after its cover are repeated to reach each page count. Each size runs in a new process.
"""

import io
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice

import pypdfium2 as pdfium

from scholiast.documents.pdf.reader import read_pdf

DEFAULT_PAGE_COUNTS = (250, 500, 1000, 2000)


def repeat_pages(path: str, page_count: int) -> bytes:
    source = pdfium.PdfDocument(path)
    document = pdfium.PdfDocument.new()
    document.import_pages(source, list(islice(cycle(range(1, len(source))), page_count)))
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def measure_reader(data: bytes) -> tuple[float, float]:
    """Return the CPU seconds and the peak resident mebibytes for reading `data`."""
    start_time = time.process_time()
    read_pdf(data)
    return time.process_time() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    path, *arguments = sys.argv[1:]
    for page_count in map(int, arguments or DEFAULT_PAGE_COUNTS):
        with ProcessPoolExecutor(1) as executor:
            seconds, mebibytes = executor.submit(measure_reader, repeat_pages(path, page_count)).result()
        print(f"{page_count} pages: {seconds:.1f} CPU s, {page_count / seconds:.0f} pages/s, {mebibytes:.0f} MiB")


if __name__ == "__main__":
    main()
