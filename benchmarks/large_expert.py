"""Generate an expert named "large" from synthetic text, as input for commands.py and web.py.

python benchmarks/large_expert.py HOME [--passages N] [--entries N]
"""

import argparse
import random
import time
from datetime import date
from itertools import accumulate, product
from pathlib import Path

import numpy as np
from sqlalchemy import insert, select

from scholiast import Expert
from scholiast.documents import registry as readers
from scholiast.instructions import proposals
from scholiast.instructions.memories import MemoryNote, generate_memory_id
from scholiast.instructions.proposal_details import ProposalDetails
from scholiast.instructions.revisions import Change, Content
from scholiast.instructions.skills import create_skill_content
from scholiast.knowledge.source_writer import ParsedSource, SourceVersion, save_documents
from scholiast.search.vector_index import serialize_vectors
from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.conversations import conversations, runs
from scholiast.store.schema.learning import instruction_uses
from scholiast.store.schema.search import embeddings
from scholiast.store.schema.sources import passages

PASSAGES_PER_SOURCE = 25
PASSAGES_PER_CONCEPT = 10
AUDIT_ENTRIES_PER_CONVERSATION = 25
SKILL_COUNT = 200
DISPUTE_COUNT = 40
UNVERIFIED_PROPOSAL_COUNT = 60
PENDING_PROPOSAL_COUNT = 20
SYLLABLES = ("ba", "cor", "dal", "fen", "gri", "hol", "jun", "kel", "lum", "mar", "nor", "pel", "quin", "ral", "tor")
SUFFIXES = ("ite", "on", "ant", "ium")
SENTENCE_TEMPLATES = (
    "The {0} uses the {1}.",
    "The {0} requires a {1} in cold weather.",
    "Engineers inspect it with the {1} before each voyage.",
    "Most faults begin in the {1}, and spread from there.",
    "Its output is measured daily and written in the log.",
)


class TextGenerator:
    """Generates text whose concept names follow a Zipf distribution, as in a real corpus."""

    def __init__(self, concept_count: int) -> None:
        self.rng = random.Random(1)
        all_names = ["".join(parts) for parts in product(SYLLABLES, SYLLABLES, SYLLABLES, SUFFIXES)]
        self.concepts = self.rng.sample(all_names, concept_count)
        self._cumulative_weights = list(accumulate(1 / rank for rank in range(1, concept_count + 1)))

    def sample_concept(self) -> str:
        return self.rng.choices(self.concepts, cum_weights=self._cumulative_weights)[0]

    def generate_section(self, index: int) -> str:
        """Return the Markdown for section `index`. The first section about each concept defines it."""
        concept = self.concepts[index % len(self.concepts)]
        templates = self.rng.sample(SENTENCE_TEMPLATES, 3)
        text = " ".join(template.format(concept, self.sample_concept()) for template in templates)
        if index < len(self.concepts):
            return f"## {concept.title()}\n\nA {concept} is a {self.sample_concept()} that carries a load. {text}"
        return f"## Notes on trial {index}\n\n{text}"

    def generate_memory(self) -> Content:
        text = f"The {self.rng.choice(self.concepts)} is stored beside the {self.sample_concept()}."
        return MemoryNote(text, "work", date.today().isoformat()).to_content()

    def generate_skill(self, name: str) -> Content:
        steps = "\n".join(f"{number}. Check the {self.sample_concept()}." for number in range(1, 9))
        return create_skill_content(name, f"Service the {self.sample_concept()} after a voyage.", steps)


def insert_sources(expert: Expert, texts_by_name: dict[str, str]) -> None:
    for names in split_into_batches(list(texts_by_name), 200):
        documents = []
        for name in names:
            source_file = SourceVersion(f"/library/{name}", f"/library/{name}", "/library", "", name)
            documents.append(
                ParsedSource(source_file, readers.read_document(texts_by_name[name].encode(), ".md"), None)
            )
        with expert.services.database.write() as connection:
            save_documents(connection, documents)


def insert_random_embeddings(expert: Expert) -> None:
    encoder_metadata = expert.services.encoders.embedder.metadata
    rng = np.random.default_rng(1)
    with expert.services.database.write() as connection:
        all_digests = connection.scalars(select(passages.c.digest).except_(select(embeddings.c.digest))).all()
        for digests in split_into_batches(all_digests, 5000):
            vectors = serialize_vectors(rng.standard_normal((len(digests), encoder_metadata.dimensions), np.float32))
            embedding_ids = allocate_ids(connection, len(digests))
            rows = [
                {"id": embedding_id, "digest": digest, "model": encoder_metadata.fingerprint, "vector": vector}
                for embedding_id, digest, vector in zip(embedding_ids, digests, vectors, strict=True)
            ]
            connection.execute(insert(embeddings), rows)


def populate_knowledge_base(expert: Expert, generator: TextGenerator, passage_count: int) -> None:
    """Add conflicting reports and detect their disputes. Then add `passage_count` passages, without detection."""
    conflicting_reports = {}
    for index, concept in enumerate(generator.concepts[: 2 * DISPUTE_COUNT : 2]):
        for side in (1, 2):
            text = f"# {concept.title()} crane\n\nThe {concept} crane weighs {index + 10 * side} tonnes."
            conflicting_reports[f"reports/{concept}-{side}.md"] = text
    insert_sources(expert, conflicting_reports)
    expert.disputes.compare_new_passages()

    texts_by_name = {}
    for index, section_indexes in enumerate(split_into_batches(range(passage_count), PASSAGES_PER_SOURCE)):
        sections = map(generator.generate_section, section_indexes)
        texts_by_name[f"{index // 100}/volume-{index}.md"] = "\n\n".join(sections)
    insert_sources(expert, texts_by_name)
    insert_random_embeddings(expert)
    expert.concepts.extract_new_passages()
    expert.search(generator.sample_concept(), rerank=False)  # Builds the indexes.


def insert_conversation(expert: Expert, title: str, used_skill: Change | None) -> str:
    """Insert a conversation with one run that used `used_skill`, and return the conversation's name."""
    with expert.services.database.write() as connection:
        conversation_id, run_id = allocate_ids(connection, 2)
        name = generate_memory_id()
        defaults = {"workspace": "", "system": "", "tainted_by": [], "updated": time.time()}
        conversation_row = {"id": conversation_id, "name": name, "origin": "chat", "title": title, **defaults}
        connection.execute(insert(conversations), conversation_row)
        outcome = {"status": "done", "reason": "", "steps": 3, "verdict": "passed" if run_id % 5 else "failed"}
        run_row = {"id": run_id, "conversation": conversation_id, "started": time.time(), **outcome}
        connection.execute(insert(runs), run_row)
        if used_skill:
            usage_row = {"run": run_id, "kind": "skill", "name": used_skill.name, "revision": used_skill.base}
            connection.execute(insert(instruction_uses), usage_row)
    return name


def populate_instructions(expert: Expert, generator: TextGenerator, entry_count: int) -> None:
    """Write about `entry_count` audit log entries. Half add an instruction, and half edit one."""
    approval_service = expert.services.instructions.approval
    revisions_by_kind = {"memory": {}, "skill": {}}

    def generate_change(kind: str, is_new: bool) -> Change:
        revisions = revisions_by_kind[kind]
        if revisions and not is_new:
            name = generator.rng.choice(list(revisions))
        else:
            name = generate_memory_id() if kind == "memory" else f"service-{generate_memory_id()}"
        content = generator.generate_skill(name) if kind == "skill" else generator.generate_memory()
        return Change(kind, name, revisions.get(name), content)

    conversation_names = []
    for _ in range(entry_count // AUDIT_ENTRIES_PER_CONVERSATION):
        skill_change = generate_change("skill", is_new=len(revisions_by_kind["skill"]) < SKILL_COUNT)
        used_skill = generate_change("skill", is_new=False) if revisions_by_kind["skill"] else None
        conversation_name = insert_conversation(expert, f"Repairing the {generator.sample_concept()}", used_skill)
        conversation_names.append(conversation_name)
        memory_changes = [
            generate_change("memory", is_new=index % 24 < 13) for index in range(AUDIT_ENTRIES_PER_CONVERSATION - 1)
        ]
        changes_by_name = {change.name: change for change in (*memory_changes, skill_change)}
        for entry in approval_service.apply_changes("add", list(changes_by_name.values()), conversation_name):
            revisions_by_kind[entry.kind][entry.name] = entry.revision

    for concept, port in product(generator.concepts[:10], (8080, 9090)):
        expert.memory.add(f"The {concept} server listens on port {port}.")

    with expert.services.database.write() as connection:
        for index in range(UNVERIFIED_PROPOSAL_COUNT + PENDING_PROPOSAL_COUNT):
            kind = "memory" if index % 4 else "skill"
            is_unverified = index < UNVERIFIED_PROPOSAL_COUNT
            conversation_name = generator.rng.choice(conversation_names)
            proposals.create_proposal(
                connection,
                generate_change(kind, is_new=index % 8 > 0),
                change_type="fact" if kind == "memory" else "procedure",
                conversation=conversation_name,
                priority=10,
                auto_approvable=False,
                author="a model",
                run=None,
                details=ProposalDetails(),
                state="lead" if is_unverified else "pending",
                reason="No check has passed." if is_unverified else "",
            )


def generate_expert(home: Path, passage_count: int, entry_count: int) -> None:
    concept_count = min(max(passage_count // PASSAGES_PER_CONCEPT, 10), 13_000)
    generator = TextGenerator(concept_count)
    with Expert.open("large", home) as expert:
        populate_knowledge_base(expert, generator, passage_count)
        populate_instructions(expert, generator, max(entry_count, AUDIT_ENTRIES_PER_CONVERSATION))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--entries", type=int, default=10_000)
    arguments = parser.parse_args()
    generate_expert(arguments.home, arguments.passages, arguments.entries)


if __name__ == "__main__":
    main()
