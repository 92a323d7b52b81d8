"""Measure the citation check on model-written paraphrases and falsehoods. See docs/reference/benchmarks.md.

python benchmarks/citations.py HOME [--split tuning] [--verbose]

HOME has the experts that benchmarks/manuals.py creates. No chat model is needed.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from corpora import JsonObject, read_jsonl
from sqlalchemy import select

from scholiast import Expert
from scholiast.agent.citations import check_citations
from scholiast.conversations.citation_checks import CitationCheck
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.retrieval import RankedPassage
from scholiast.knowledge.written_answers.cited_answer import create_cited_answer
from scholiast.store.schema.sources import passages, sources
from scholiast.store.trust import TrustRules

SENTENCES_PATH = Path(__file__).with_name("citation_data") / "sentences.jsonl"


def check_as_written_answer(knowledge_base: KnowledgeBase, case: JsonObject) -> CitationCheck:
    """Check the sentence of `case` as if it cited its passage by number."""
    query = select(passages, *sources.c["location", "origin", "title"]).join(sources)
    query = query.where(sources.c.location.endswith(f"/{case['file']}"), passages.c.text.contains(case["passage"]))
    with knowledge_base.database.read() as connection:
        evidence = [RankedPassage(connection.execute(query.limit(1)).one(), 0)]
        trust_rules = TrustRules(connection, knowledge_base.file_marks)
    [check] = create_cited_answer(knowledge_base, f"{case['sentence']} [1]", evidence, trust_rules).citation_checks
    return check


def check_as_final_text(knowledge_base: KnowledgeBase, case: JsonObject) -> CitationCheck:
    """Check the sentence of `case` as if a run cited only its file."""
    _, [check] = check_citations(lambda: knowledge_base, f"{case['sentence']} ({case['file']})", [], None)
    return check


def measure_cases(home: Path, cases: list[JsonObject], is_verbose: bool) -> None:
    for label, check_case in (("written answer", check_as_written_answer), ("final text", check_as_final_text)):
        supported_counts: Counter[bool] = Counter()
        start_time = time.perf_counter()
        for manual in dict.fromkeys(case["manual"] for case in cases):
            with Expert.open(manual, home=home) as expert:
                knowledge_base = expert.services.knowledge_base
                knowledge_base.index.synchronize()
                for case in (case for case in cases if case["manual"] == manual):
                    check = check_case(knowledge_base, case)
                    is_supported = check.verdict == "supported"
                    supported_counts[case["is_faithful"]] += is_supported
                    if is_verbose and is_supported != case["is_faithful"]:
                        print(f"  {check.verdict} ({check.reason}): {check.sentence}\n    {check.quotes}")
        totals = Counter(case["is_faithful"] for case in cases)
        print(
            f"{label}: supported {supported_counts[True]} of {totals[True]} paraphrases and "
            f"{supported_counts[False]} of {totals[False]} falsehoods, "
            f"{(time.perf_counter() - start_time) / len(cases):.2f} s a sentence"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--split", choices=("tuning", "held out"), default="held out")
    parser.add_argument("--verbose", action="store_true", help="print each wrong verdict")
    arguments = parser.parse_args()
    cases = [case for case in read_jsonl(SENTENCES_PATH) if case["split"] == arguments.split]
    measure_cases(arguments.home, cases, arguments.verbose)


if __name__ == "__main__":
    main()
