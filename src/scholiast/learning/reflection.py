"""Reflection on finished runs: one model call, with no tools, whose only effect is to create proposals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scholiast.core.errors import ScholiastError
from scholiast.core.prompts import create_prompt_loader
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import Settings
from scholiast.instructions.memories import MemorySubject
from scholiast.instructions.proposals import ProposalState, list_proposals
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import InstructionKind
from scholiast.instructions.skills import SKILL_FILE, create_skill_content, derive_skill_name, parse_front_matter
from scholiast.instructions.snapshot import Instruction
from scholiast.learning.change_summaries import summarize_record
from scholiast.learning.corrections import CorrectionLinker
from scholiast.learning.instruction_usage import list_used_skill_names
from scholiast.learning.proposal_pipeline import MemoryDraft, ProposalPipeline
from scholiast.learning.run_evidence import RunRecord, load_run_records
from scholiast.learning.run_rendering import render_owner_messages, render_run, truncate_middle
from scholiast.learning.skill_edits import SkillEdit
from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import Message, Request
from scholiast.models.structured import StructuredOutput, request_structured_output
from scholiast.store.schema.conversations import runs
from scholiast.store.schema.instructions import instructions, proposals

_load_prompt = create_prompt_loader(__file__)

# These sizes of the request's sections keep a reflection and its model review under 6,000 tokens.
_MAX_RUNS_BYTES = 7000
_MAX_SKILLS_BYTES = 3500
_MAX_LIST_BYTES = 900
_MAX_SUMMARY_BYTES = 150
_MAX_LIST_ITEMS = 8

_MAX_MEMORIES = 8  # proposed by one reflection
_MAX_SKILLS = 2  # shown to, and proposed by, one reflection
_OVERFETCH_FACTOR = 10  # a search also returns inactive revisions


class _MemoryOutput(StructuredOutput):
    quote: str = ""
    text: str
    about: MemorySubject = "work"
    replaces: str = ""


class _SkillOutput(StructuredOutput):
    name: str
    description: str = ""
    old_text: str = ""
    instructions: str
    turn: int = 0
    request_turn: int = 0
    reason: str = ""


class _ReflectionOutput(StructuredOutput):
    memories: list[_MemoryOutput]
    skills: list[_SkillOutput]


@dataclass(frozen=True)
class Reflector:
    repository: InstructionRepository
    settings: Settings
    pipeline: ProposalPipeline
    budget_tracker: BudgetTracker
    redact: Redactor

    def reflect_on_runs(self, batch: Sequence[RunRecord], is_teaching: bool = False) -> list[str]:
        """Create unverified proposals from `batch`, and return a message for each invalid one that was dropped.

        The runs must be all tainted or all untainted. Tainted runs yield only memories, from the owner's messages.
        With `is_teaching`, only the last run is used: it passed, and its prompt includes the earlier failures.
        """
        if is_teaching:
            batch = batch[-1:]
        is_tainted = bool(batch[0].tainted_by)
        render = render_owner_messages if is_tainted else render_run
        sections = [render(run, number, _MAX_RUNS_BYTES // len(batch)) for number, run in enumerate(batch, 1)]
        if not any(sections):
            return []
        related_memories = []
        if not is_tainted:
            tasks = " ".join(run.task for run in batch)
            related_memories = self._search_instructions("memory", tasks, _MAX_LIST_ITEMS)
            sections = [*self._render_skills(batch), *self._render_lists(related_memories), *sections]
        if is_teaching:
            sections.append(_load_prompt("teach"))
        elif batch[-1].corrections and not is_tainted:  # a small model overlooks a correction within the record
            quote = truncate_middle(batch[-1].corrections[-1].quote, _MAX_LIST_BYTES)
            sections.append(_load_prompt("correction").format(quote=quote))
        output = self._request_reflection("\n\n".join(filter(None, sections)))

        errors = []
        for memory in output.memories[:_MAX_MEMORIES]:
            replaced = next((other for other in related_memories if other.name == memory.replaces), None)
            try:
                draft = MemoryDraft(self.redact(memory.text).strip(), memory.about, memory.quote, replaced)
                self.pipeline.propose_memory(draft, batch, self.budget_tracker.model.name, is_tainted)
            except ScholiastError as error:
                errors.append(f"A memory was dropped: {error}")
        if not is_tainted:
            for skill in output.skills[:_MAX_SKILLS]:
                run = self._link_request(batch, _select_run(batch, skill.turn), skill.request_turn)
                errors += self._propose_skill(skill, run, can_retry=not errors)
        return errors

    def _link_request(self, batch: Sequence[RunRecord], run: RunRecord, request_turn: int) -> RunRecord:
        """Link `run` to the turn that the model names as its request, and return the updated record.

        A link stays if its request is not in `batch` for the model to name, or if the work on that request failed.
        """
        first_run = next((other for other in batch if other.run_id == run.first_run_id), None)
        if first_run is None or not 0 < request_turn <= len(batch):
            return run
        named_run = batch[request_turn - 1]
        if named_run is first_run or named_run.conversation != run.conversation or named_run.run_id > run.run_id:
            return run
        if first_run.has_failed and named_run.run_id > first_run.run_id:
            return run
        database = self.repository.database
        CorrectionLinker(database, self.redact).link_runs(run.run_id, named_run.run_id)
        with database.read() as connection:
            return next(iter(load_run_records(connection, runs.c.id == run.run_id)), run)

    def _propose_skill(self, skill: _SkillOutput, run: RunRecord, can_retry: bool) -> list[str]:
        """Return the errors. With `can_retry`, the model gets one request to correct an invalid `skill`."""
        try:
            edit = self._create_skill_edit(skill)
            self.pipeline.propose_skill(edit, run, self.budget_tracker.model.name, self.redact(skill.reason))
        except ScholiastError as error:
            if can_retry:
                refused_json = truncate_middle(skill.model_dump_json(), _MAX_SKILLS_BYTES)
                output = self._request_reflection(f"{_load_prompt('retry_skill')}\n\nReason: {error}\n\n{refused_json}")
                if output.skills:
                    return self._propose_skill(output.skills[0], run, can_retry=False)
            return [f"The skill {skill.name} was dropped: {error}"]
        return []

    def _create_skill_edit(self, skill: _SkillOutput) -> SkillEdit:
        name = self.redact(skill.name).strip().lower()
        text = self.redact(skill.instructions)
        if self.repository.get_instruction("skill", name):
            action = "patch" if skill.old_text.strip() else "append"
            return SkillEdit(action, name, SKILL_FILE, text, skill.old_text)
        name = derive_skill_name(name)
        _, body = parse_front_matter(text)
        content = create_skill_content(name, self.redact(skill.description), body)
        return SkillEdit("create", name, SKILL_FILE, content.text)

    def _request_reflection(self, text: str) -> _ReflectionOutput:
        limits = self.settings.skills
        system_prompt = _load_prompt("reflect").format(change_words=limits.change_words, new_words=limits.new_words)
        request = Request(system_prompt, [Message("user", text)])
        return request_structured_output(_ReflectionOutput, self.budget_tracker, request, "reflection")

    def _render_skills(self, batch: Sequence[RunRecord]) -> Iterator[str]:
        """Yield the skills that the runs loaded, or else the best match for the last task."""
        with self.repository.open_snapshot() as snapshot:
            names = list_used_skill_names(snapshot.connection, [run.run_id for run in batch])
            skills = snapshot.list_instructions("skill", instructions.c.name.in_(names))
        skills = skills[:_MAX_SKILLS] or self._search_instructions("skill", batch[-1].task, 1)
        for skill in skills:
            text = truncate_middle(skill.content.files[SKILL_FILE], _MAX_SKILLS_BYTES // len(skills))
            yield f"Skill {skill.name}:\n{text}"

    def _render_lists(self, memories: Sequence[Instruction]) -> Iterator[str]:
        """Yield lists of `memories` and of the latest pending and rejected proposals, so that none is repeated."""
        items_by_title = {
            "Memories": [f"{memory.name}: {memory.content.text}" for memory in memories],
            "Pending": self._summarize_proposals("pending", "checking"),
            "Rejected": self._summarize_proposals("rejected"),
        }
        for title, items in items_by_title.items():
            if items:
                yield truncate_middle("\n- ".join([f"{title}:", *items]), _MAX_LIST_BYTES)

    def _summarize_proposals(self, *states: ProposalState) -> list[str]:
        lines = []
        with self.repository.database.read() as connection:
            for proposal in reversed(list_proposals(connection, proposals.c.state.in_(states), latest=_MAX_LIST_ITEMS)):
                summary = truncate_middle(summarize_record(connection, proposal), _MAX_SUMMARY_BYTES)
                lines.append(f"{summary} {proposal.reason}".rstrip())
        return lines

    def _search_instructions(self, kind: InstructionKind, query: str, limit: int) -> list[Instruction]:
        scores = self.repository.search_keywords(kind, query, _OVERFETCH_FACTOR * limit)
        return self.repository.load_top_matches(kind, scores, limit)


def _select_run(batch: Sequence[RunRecord], turn_number: int) -> RunRecord:
    """Return the run `turn_number`, counted from 1. If that is out of range, prefer the last run that used a tool.

    Only its correction can verify a run that has not passed, so a correction that passed takes its place.
    """
    if 0 < turn_number <= len(batch):
        run = batch[turn_number - 1]
        passed_runs = (other for other in batch[turn_number - 1 :] if other.verdict == "passed")
        return next((other for other in passed_runs if other.first_run_id == run.first_run_id), run)
    runs_with_tools = [run for run in batch if any(message.role == "tool" for message in run.messages)]
    return (runs_with_tools or batch)[-1]
