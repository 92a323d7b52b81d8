"""Adapters for the systems that comparison.py measures.

python benchmarks/comparison_systems.py JOB_FILE

Each adapter runs in its own virtual environment, so it imports its packages only when it is instantiated.
The answer methods return whether the answer has a citation.
"""

import asyncio
import atexit
import json
import pickle
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path

from environment import build_model_settings

CHUNK_LIMIT = 20  # Results per document search: enough to fill the largest character budget.
MESSAGE_LIMIT = 10


class ScholiastAdapter:
    package = "scholiast"

    def __init__(self, storage_directory, base_url, use_reranker=True):
        from scholiast import Expert

        self.use_reranker = use_reranker
        self.expert: Expert = Expert.open(home=storage_directory, settings=build_model_settings(base_url))

    def ingest_documents(self, directory):
        report = self.expert.study(directory)
        if report.failed:
            raise SystemExit(f"Ingestion failed: {report.failed}")

    def search_documents(self, question, rerank=True):
        return [(Path(hit.source).name, hit.text) for hit in self.expert.search(question, CHUNK_LIMIT, rerank)]

    def search_without_reranker(self, question):
        return self.search_documents(question, rerank=False)

    def generate_answer(self, question):
        return bool(self.expert.ask(question).citations)

    def extract_answer(self, question):
        return bool(self.expert.ask(question, quotes=True).citations)

    def import_conversations(self, path):
        self.expert.import_conversations(path)

    def search_messages(self, question):
        return [hit.message for hit in self.expert.recall(question, MESSAGE_LIMIT, rerank=self.use_reranker)]


class PaperQAAdapter:
    """PaperQA2's library interface: one `Docs` object that contains every file and is pickled between runs."""

    package = "paper-qa"

    def __init__(self, storage_directory, base_url, hybrid=False, chunk_characters=None):
        from paperqa import Docs, Settings

        corpus_directory = storage_directory.parent / "input"
        self.settings = Settings(
            parsing={"use_doc_details": False},  # The details come from Crossref and Semantic Scholar.
            agent={"index": {"paper_directory": corpus_directory, "index_directory": storage_directory}},
        )
        if hybrid:
            self.settings.embedding = f"hybrid-{self.settings.embedding}"
        if chunk_characters:
            self.settings.parsing.reader_config = {"chunk_chars": chunk_characters, "overlap": chunk_characters // 10}
        self.runner = asyncio.Runner()
        atexit.register(
            self.runner.close
        )  # LiteLLM leaves pending tasks, and garbage-collecting them can crash Python.
        self.embedder = self.settings.get_embedding_model()
        self.pickle_path = storage_directory / "docs.pickle"
        self.docs = pickle.loads(self.pickle_path.read_bytes()) if self.pickle_path.exists() else Docs()

    def ingest_documents(self, directory):
        """Add the files of `directory` with the same concurrency as PaperQA2's indexer."""
        semaphore = asyncio.Semaphore(self.settings.agent.index.concurrency)
        model = self.settings.get_llm()

        async def add_file(path):
            async with semaphore:
                await self.docs.aadd(path, settings=self.settings, llm_model=model, embedding_model=self.embedder)

        async def add_all_files():
            await asyncio.gather(*map(add_file, sorted(Path(directory).iterdir())))

        self.runner.run(add_all_files())
        self.pickle_path.write_bytes(pickle.dumps(self.docs))

    def search_documents(self, question):
        return self.runner.run(self._retrieve_chunks(self.docs, question))

    def generate_answer(self, question):
        session = self.runner.run(self.docs.aquery(question, settings=self.settings, embedding_model=self.embedder))
        return bool(session.used_contexts)

    async def _retrieve_chunks(self, docs, question):
        chunks = await docs.retrieve_texts(question, CHUNK_LIMIT, self.settings, self.embedder)
        return [(chunk.doc.content_hash, chunk.text) for chunk in chunks]


class PaperQAAgentAdapter(PaperQAAdapter):
    """The pipeline of `pqa index` and `pqa ask`: keyword search selects files, and vector search ranks their chunks."""

    def ingest_documents(self, directory):
        from paperqa.agents.search import get_directory_index

        self.index = self.runner.run(get_directory_index(settings=self.settings))

    def search_documents(self, question):
        return self.runner.run(self._search_index(question))

    def generate_answer(self, question):
        from paperqa import agent_query

        response = self.runner.run(agent_query(question, self.settings))
        return response.status == "success" and bool(response.session.used_contexts)

    async def _search_index(self, question):
        from paperqa import Docs

        selected_docs = Docs()
        fields = [field for field in self.index.fields if field != "year"]
        query = " ".join(re.findall(r"\w+", question))  # The query parser rejects some punctuation.
        for paper in await self.index.prepare_query(query, top_n=self.settings.agent.search_count, field_subset=fields):
            await selected_docs.aadd_texts(paper.texts, paper.texts[0].doc, self.settings, self.embedder)
        return await self._retrieve_chunks(selected_docs, question) if selected_docs.docs else []


class Mem0Adapter:
    package = "mem0ai"

    def __init__(self, storage_directory, base_url, dimensions, infer=False, hybrid=False):
        if not hybrid:  # Simulates an installation without the extras.
            sys.modules.update(spacy=None, fastembed=None)
        from mem0 import Memory

        self.infer = infer
        self.turn_ids_by_memory = {}
        qdrant_config = {
            "path": str(storage_directory / "vectors"),
            "on_disk": True,
            "embedding_model_dims": dimensions,
        }
        self.memory = Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": qdrant_config},
                "history_db_path": str(storage_directory / "history.db"),
            }
        )
        if hybrid:
            self._configure_bm25(storage_directory)

    def _configure_bm25(self, storage_directory):
        """Give Mem0's BM25 encoder spaCy's stop words, because by default it downloads a list."""
        from fastembed import SparseTextEmbedding
        from mem0.utils.spacy_models import get_nlp_full, get_nlp_lemma

        spacy_pipeline = get_nlp_full() if get_nlp_lemma() else None
        if not spacy_pipeline:
            raise SystemExit("Mem0's hybrid search needs spaCy's en_core_web_sm.")
        self.memory.vector_store._bm25_encoder = SparseTextEmbedding(
            "Qdrant/bm25", specific_model_path=str(storage_directory), stopwords=spacy_pipeline.Defaults.stop_words
        )

    def import_conversations(self, path):
        """Call `Memory.add` once per session, which is much cheaper than once per turn."""
        for session in map(json.loads, Path(path).read_text(encoding="utf-8").splitlines()):
            turns = session["messages"]
            messages = [{"role": "user", "content": f"{turn['name']}: {turn['content']}"} for turn in turns]
            response = self.memory.add(messages, user_id="user", metadata={"date": turns[0]["time"]}, infer=self.infer)
            if not response["results"]:
                raise SystemExit(f"Mem0 stored no memories for session {session['id']}.")
            if not self.infer:
                for memory, turn in zip(response["results"], turns, strict=True):
                    self.turn_ids_by_memory[memory["id"]] = turn["id"]

    def search_messages(self, question):
        response = self.memory.search(question, top_k=MESSAGE_LIMIT, filters={"user_id": "user"})
        return [self.turn_ids_by_memory.get(memory["id"]) for memory in response["results"]]


ADAPTER_CLASSES = {
    adapter_class.__name__: adapter_class
    for adapter_class in (ScholiastAdapter, PaperQAAdapter, PaperQAAgentAdapter, Mem0Adapter)
}


def main():
    """Call each method of the job on each of its inputs, and write the timings and results to a `.out` file.

    `time.perf_counter` is system-wide, so the parent process can compare these timestamps with its own.
    """
    job_path = Path(sys.argv[1])
    job = json.loads(job_path.read_text(encoding="utf-8"))
    adapter_class = ADAPTER_CLASSES[job["adapter"]]
    adapter = adapter_class(Path(job["storage_directory"]), job["base_url"], **job["options"])
    calls_by_method = {}
    for method, inputs in job["inputs_by_method"].items():
        for argument in inputs:
            start_time = time.perf_counter()
            result = getattr(adapter, method)(argument)
            calls_by_method.setdefault(method, []).append((start_time, time.perf_counter(), result))
    report = {"version": f"{adapter.package} {version(adapter.package)}", "calls_by_method": calls_by_method}
    job_path.with_suffix(".out").write_text(json.dumps(report), encoding="utf-8")


if __name__ == "__main__":
    main()
