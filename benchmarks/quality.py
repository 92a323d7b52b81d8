"""Compare retrieval and answer quality with a BM25 baseline on public datasets.

See docs/reference/benchmarks.md for the method.

python benchmarks/quality.py DATA_DIRECTORY [SET...] [--every N]
"""

import argparse
import math
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import mean

import tantivy
from corpora import JsonObject, read_answerable_questions, read_corpus, select_alternate_articles, write_corpus

from scholiast import Expert

RANKING_DATASETS = ("scifact", "2wiki", "hotpotqa", "musique")
ANSWER_DATASETS = ("covidqa", "squad2")
MAX_QUOTED_CHARACTERS = 900


def build_bm25_search(corpus: list[JsonObject]) -> Callable[[str], list[JsonObject]]:
    """Index the documents of `corpus`, stemmed and not chunked. Return a function that finds the top 10 for a query."""
    schema_builder = tantivy.SchemaBuilder().add_integer_field("position", stored=True)
    index = tantivy.Index(schema_builder.add_text_field("text", tokenizer_name="en_stem").build())
    with index.writer(num_threads=1) as writer:
        for position, document in enumerate(corpus):
            writer.add_document(tantivy.Document(position=position, text=f"{document['title']}\n{document['text']}"))
    index.reload()
    searcher = index.searcher()

    def search_corpus(question: str) -> list[JsonObject]:
        words = re.findall(r"[^\W_]+", question.lower())
        query = index.parse_query(" ".join(words), ["text"])
        positions = [searcher.doc(address)["position"][0] for _, address in searcher.search(query, 10).hits]
        return [corpus[position] for position in positions]

    return search_corpus


def compute_ndcg_at_10(ranked_ids: list[str], gold_ids: list[str]) -> float:
    gain = sum(1 / math.log2(index + 2) for index, document_id in enumerate(ranked_ids[:10]) if document_id in gold_ids)
    ideal_gain = sum(1 / math.log2(index + 2) for index in range(min(len(set(gold_ids)), 10)))
    return gain / ideal_gain


def compute_recall(retrieved_ids: Iterable[str], gold_ids: list[str]) -> float:
    return len(set(retrieved_ids) & set(gold_ids)) / len(set(gold_ids))


def compute_recall_at_5(ranked_ids: list[str], gold_ids: list[str]) -> float:
    return compute_recall(ranked_ids[:5], gold_ids)


def normalize_text(text: str) -> str:
    return " ".join(re.sub(r"[^\w\s]", "", text.lower()).split())


def contains_answer(quotes: list[str], answers: list[str]) -> bool:
    """Return whether `quotes` contain one of `answers` and total at most `MAX_QUOTED_CHARACTERS`."""
    if sum(map(len, quotes)) > MAX_QUOTED_CHARACTERS:
        return False
    quoted_text = normalize_text(" ".join(quotes))
    return any(normalize_text(answer) in quoted_text for answer in answers)


def measure_ranking(
    dataset: str, expert: Expert, ids_by_path: dict[str, str], corpus: list[JsonObject], questions: list[JsonObject]
) -> None:
    compute_score = compute_ndcg_at_10 if dataset == "scifact" else compute_recall_at_5
    metric_name = "nDCG@10" if dataset == "scifact" else "recall@5"
    search_bm25 = build_bm25_search(corpus)
    scholiast_scores = []
    bm25_scores = []
    for question in questions:
        hits = expert.search(question["question"], limit=30)
        ranked_ids = list(dict.fromkeys(ids_by_path[hit.source] for hit in hits))
        scholiast_scores.append(compute_score(ranked_ids, question["gold"]))
        bm25_ids = [document["id"] for document in search_bm25(question["question"])]
        bm25_scores.append(compute_score(bm25_ids, question["gold"]))
    print(f"| {dataset} {metric_name} | {len(questions)} | {mean(scholiast_scores):.3f} | {mean(bm25_scores):.3f} |")


def measure_answers(
    dataset: str, expert: Expert, ids_by_path: dict[str, str], corpus: list[JsonObject], questions: list[JsonObject]
) -> None:
    """The BM25 baseline quotes the start of its top document, and never declines to answer."""
    search_bm25 = build_bm25_search(corpus)
    ingested_ids = set(ids_by_path.values())
    scholiast_scores = []
    bm25_scores = []
    abstentions = []
    for question in questions:
        answer = expert.ask(question["question"])
        if question["gold"][0] in ingested_ids:
            quotes = [citation.quote for citation in answer.citations]
            scholiast_scores.append(contains_answer(quotes, question["answers"]))
            bm25_quotes = [
                document["text"][:MAX_QUOTED_CHARACTERS] for document in search_bm25(question["question"])[:1]
            ]
            bm25_scores.append(contains_answer(bm25_quotes, question["answers"]))
        else:
            abstentions.append(answer.status == "unknown")
    print(f"| {dataset} quoted | {len(scholiast_scores)} | {mean(scholiast_scores):.3f} | {mean(bm25_scores):.3f} |")
    print(f"| {dataset} declined | {len(abstentions)} | {mean(abstentions):.3f} | never |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=RANKING_DATASETS + ANSWER_DATASETS)
    parser.add_argument("--every", type=int, default=1, help="ask only every Nth question")
    arguments = parser.parse_args()
    print("| metric | questions | Scholiast | plain BM25 |\n|---|---|---|---|")
    for dataset in arguments.sets:
        corpus = read_corpus(arguments.data / dataset)
        if dataset in ANSWER_DATASETS:
            corpus = select_alternate_articles(corpus)
        questions = read_answerable_questions(arguments.data / dataset)[:: arguments.every]
        with tempfile.TemporaryDirectory() as temp_name, Expert.open(dataset, Path(temp_name, "home")) as expert:
            corpus_directory = Path(temp_name, "corpus")
            ids_by_path = write_corpus(corpus, corpus_directory)
            report = expert.study(corpus_directory)
            if report.failed:
                raise SystemExit(f"Ingestion failed: {report.failed}")
            if dataset in ANSWER_DATASETS:
                measure_answers(dataset, expert, ids_by_path, corpus, questions)
            else:
                measure_ranking(dataset, expert, ids_by_path, corpus, questions)


if __name__ == "__main__":
    main()
