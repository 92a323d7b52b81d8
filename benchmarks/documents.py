"""Measure whether `study` and `ask` quote the correct value from documents that are easy to misread.

    python benchmarks/documents.py DIRECTORY [--suffixes SUFFIX...] [--verbose]

DIRECTORY has the files and cases.json, a list of {"file", "kind", "question", "expected", "forbidden"}. Each file is
studied alone. A case passes if the answer has one of its expected strings and none of its forbidden ones. No chat model
is used. The exit status is 1 if a case fails.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from document_cases import DocumentCase, load_cases

from scholiast import Expert


def run_case(expert: Expert, case: DocumentCase, is_verbose: bool) -> str:
    """Study the file of `case` with the empty `expert`, ask its question, and return the outcome."""
    report = expert.study(case.path)
    if report.failed:
        print(f"refused  {case.path.name}: {report.failed[0].reason}")
        return "refused"
    answer = expert.ask(case.question)
    outcome = case.classify_text(answer.text)
    if outcome != "pass" or is_verbose:
        print(f"{outcome:8} {case.path.name} ({case.kind}): {case.question}")
        print(f"         expected: {case.expected[0]!r}\n         answer:   {answer.text!r}")
    expert.sources.remove(str(case.path))
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--suffixes", nargs="+", default=[], help="run only the files whose names end with these")
    parser.add_argument("--verbose", action="store_true", help="also print the answers of the cases that pass")
    arguments = parser.parse_args()
    cases = load_cases(arguments.directory.resolve(), arguments.suffixes)
    with tempfile.TemporaryDirectory() as home, Expert.open("documents", home=home) as expert:
        outcomes = Counter(run_case(expert, case, arguments.verbose) for case in cases)
    print(f"{len(cases)} cases: " + ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return int(outcomes["pass"] < len(cases))


if __name__ == "__main__":
    sys.exit(main())
