"""The workloads of the kill trials for study, chat, approval, import and backup, and the consistency checks."""

import json
import sqlite3
from contextlib import closing
from itertools import pairwise

from faults.child_processes import KEYWORD_SEARCH_CONFIG, VECTOR_SEARCH_CONFIG, write_files
from support.model_responses import make_skill_text, make_tool_call

from scholiast import Expert
from scholiast.instructions.audit_log import list_entries
from scholiast.store.restore import read_manifest, stage_backup


def assert_instructions_consistent(expert):
    """The audit log verifies, and the working copy matches it."""
    assert not list(expert.services.instructions.find_integrity_errors())
    assert not expert.services.instructions.working_copy.list_edited_paths()


def assert_consistent(expert):
    """The database, the audit log and the working copy are all consistent."""
    directory = expert.home.get_expert_directory(expert.name)
    if not expert.home.database_url:
        with closing(sqlite3.connect(directory / "expert.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert not database.execute("PRAGMA foreign_key_check").fetchall()
    assert_instructions_consistent(expert)
    assert not (directory / "edited").exists()


def make_document(name, version, section_count=3):
    return "".join(
        f"# Glaze {name}.{index}\n\nKiln {name} fires batch {index} in the {version}.\n\n"
        for index in range(section_count)
    )


def search_passages(expert):
    """Return the file name, offset and text of every passage, and whether the search was degraded."""
    hits = expert.search("kiln", limit=10_000, rerank=False)
    return sorted((hit.source.rpartition("/")[2], hit.start, hit.text) for hit in hits), hits.degraded


def list_passages(expert):
    return search_passages(expert)[0]


def export_transcripts(expert):
    return {
        conversation["id"]: [message["content"] for message in conversation["messages"]]
        for conversation in expert.conversations.export()
    }


def write_hermes_home(directory):
    files = {"memories/MEMORY.md": "The kiln runs hot.\n§\nClay comes from Devon.", "SOUL.md": "You help a potter."}
    for name in ("wedge", "trim"):
        files[f"skills/{name}/SKILL.md"] = make_skill_text(name, f"Do {name}.")
        files |= {f"skills/{name}/notes/{index}.md": f"Note {index}." for index in range(3)}
    return write_files(directory / "hermes", files)


class Workload:
    """Files in `mutable_directory` are reset before each trial. The rest of `directory` must not change in one."""

    config = KEYWORD_SEARCH_CONFIG

    def __init__(self, directory):
        self.directory = directory
        self.mutable_directory = directory / "mutable"

    def create_model_response(self, request):
        raise NotImplementedError

    def set_up(self, expert):
        raise NotImplementedError

    def run_steps(self, expert):
        """Run the remaining steps, and yield an acknowledgement after each."""
        raise NotImplementedError

    def get_state(self, expert):
        """Return the state that a rerun after a kill must share with an uninterrupted run."""
        raise NotImplementedError

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        raise NotImplementedError


class IngestionWorkload(Workload):
    file_count = 8

    def set_up(self, expert):
        for prefix in "ab":
            directory = self.directory / prefix
            old_files = {f"{prefix}{index}.md": make_document(index, "spring") for index in range(self.file_count)}
            expert.study(write_files(directory, old_files))
            new_indexes = range(2, self.file_count + 3)
            write_files(directory, {f"{prefix}{index}.md": make_document(index, "autumn") for index in new_indexes})
            (directory / f"{prefix}0.md").unlink()
        self.initial_passages = list_passages(expert)

    def run_steps(self, expert):
        for prefix in "ab":
            assert not expert.study(self.directory / prefix).failed
            yield prefix

    def get_state(self, expert):
        return *search_passages(expert), sorted(concept.name for concept in expert.concepts.list())

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        current_passages = list_passages(expert)
        final_passages = final_state[0]
        for file_name in {file_name for file_name, _, _ in self.initial_passages + final_passages}:
            current, initial, final = (
                [passage for passage in passages if passage[0] == file_name]
                for passages in (current_passages, self.initial_passages, final_passages)
            )
            allowed_states = [final] if file_name[0] in acknowledged else [final, initial]
            assert current in allowed_states, (file_name, current)


class VectorIngestionWorkload(IngestionWorkload):
    config = VECTOR_SEARCH_CONFIG
    file_count = 3


class ChatWorkload(Workload):
    turn_count = 4

    def create_model_response(self, request):
        if request["messages"][-1]["role"] == "tool":
            return "Read it."
        return make_tool_call("read_file", path="note.txt")

    def set_up(self, expert):
        write_files(self.directory / "work", {"note.txt": "Cone six."})
        self.conversation_id = expert.run("Turn 0", self.directory / "work").conversation

    def run_steps(self, expert):
        with expert.converse(self.directory / "work", resume=self.conversation_id) as conversation:
            for index in range(len(self._list_answered_prompts(expert)), self.turn_count):
                result = conversation.run(f"Turn {index}")
                assert result.status == "done", result
                yield f"Turn {index}"

    def get_state(self, expert):
        recalled_answers = {hit.message for hit in expert.recall("Read it", 100) if hit.text == "Read it."}
        return self._list_answered_prompts(expert), len(recalled_answers)

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        answered_prompts = self._list_answered_prompts(expert)
        assert set(acknowledged) <= set(answered_prompts)
        assert answered_prompts == final_state[0][: len(answered_prompts)]

    def _list_answered_prompts(self, expert):
        turns = expert.conversations.show(self.conversation_id).turns
        texts = [turn.text for turn in turns if turn.text.startswith(("Turn", "Read it"))]
        return [text for text, next_text in pairwise(texts) if next_text == "Read it."]


class ApprovalWorkload(Workload):
    def set_up(self, expert):
        expert.import_agent("hermes", write_hermes_home(self.directory))

    def run_steps(self, expert):
        for proposal in expert.review.list_summaries():
            expert.review.approve(proposal.id)
            yield proposal.id

    def get_state(self, expert):
        with expert.services.database.read() as connection:
            logged_ids = sorted(entry.proposal for entry in list_entries(connection))
        skills = {skill.name: expert.skills.show(skill.name).files for skill in expert.skills.list()}
        return logged_ids, skills, {memory.text for memory in expert.memory.list()}

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        approved_ids = {proposal.id for proposal in expert.review.list_summaries("approved")}
        logged_ids, skills, memories = self.get_state(expert)
        _, final_skills, final_memories = final_state
        assert set(acknowledged) <= approved_ids
        assert sorted(approved_ids) == logged_ids
        assert skills.items() <= final_skills.items()
        assert memories <= final_memories


class ImportWorkload(Workload):
    def set_up(self, expert):
        for prefix in "ab":
            lines = []
            for conversation_id in (f"{prefix}{index}" for index in range(10)):
                messages = [{"role": "user", "content": f"Kiln {conversation_id} {index}"} for index in range(10)]
                lines.append(json.dumps({"id": conversation_id, "messages": messages}))
            write_files(self.directory, {f"{prefix}.jsonl": "\n".join(lines)})
        write_hermes_home(self.directory)

    def run_steps(self, expert):
        assert not expert.import_conversations(self.directory / "a.jsonl").failed
        yield "a"
        assert not expert.import_agent("hermes", self.directory / "hermes").failed
        yield "hermes"
        assert not expert.import_conversations(self.directory / "b.jsonl").failed
        yield "b"

    def get_state(self, expert):
        expert.services.message_index.synchronize()
        proposals = sorted((proposal.kind, proposal.summary) for proposal in expert.review.list_summaries())
        return export_transcripts(expert), proposals, len(expert.services.message_index.keyword_index)

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        transcripts, proposals, indexed_count = self.get_state(expert)
        final_transcripts, final_proposals, _ = final_state
        assert transcripts.items() <= final_transcripts.items()
        assert {name for name in final_transcripts if name[0] in acknowledged} <= set(transcripts)
        if proposals or "hermes" in acknowledged:
            assert proposals == final_proposals
        assert indexed_count == sum(map(len, transcripts.values()))


class BackupWorkload(Workload):
    """A backup that replaces an earlier archive, and then a restore that replaces another expert."""

    def set_up(self, expert):
        with Expert.open("copy", expert.home.path) as other:
            other.memory.add("Old.")
        expert.memory.add("Earlier.")
        expert.backup(expert.home.path / "saved.zip")
        expert.memory.add("Later.")
        files = {f"{index}.md": make_document(index, "spring") for index in range(8)}
        expert.study(write_files(self.directory / "notes", files))

    def run_steps(self, expert):
        assert not expert.backup(expert.home.path / "saved.zip").warnings
        yield "saved"
        Expert.restore(expert.home.path / "saved.zip", "copy", expert.home.path, replace=True)
        yield "restored"

    def get_state(self, expert):
        with Expert.open("copy", expert.home.path) as other:
            assert_instructions_consistent(other)
            return {memory.text for memory in other.memory.list()}, list_passages(other)

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        path = expert.home.path / "saved.zip"
        with stage_backup(path, read_manifest(path), expert.home) as staged, staged.read() as connection:
            assert len(list_entries(connection)) in ([2] if acknowledged else [1, 2])
        allowed_states = [final_state]
        if "restored" not in acknowledged:
            allowed_states.append(({"Old."}, []))
        assert self.get_state(expert) in allowed_states
