"""Tools that retrieve stored text: passages, past messages, skills and truncated output."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.registry import ToolContext
from scholiast.conversations.recall_service import RecallService
from scholiast.conversations.repository import MessageView
from scholiast.core.cancellation import call_cancellable
from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import format_position
from scholiast.knowledge.service import KnowledgeService

if TYPE_CHECKING:
    from scholiast.conversations.search import MessageHit
    from scholiast.knowledge.retrieval import SearchHit
    from scholiast.knowledge.sections import SectionText

_MAX_RESULTS = 10
_PAGE_CHARACTERS = 12_000
_MAX_HIT_CHARACTERS = 1200
_MAX_ADJACENT_MESSAGE_CHARACTERS = 300


@dataclass(frozen=True)
class KnowledgeToolset:
    knowledge: KnowledgeService

    def create_tools(self, context: ToolContext) -> list[Tool]:
        @define_tool
        def knowledge_search(query: str, limit: int = 5) -> ToolOutput:
            """Search the sources that you have studied. Gives passages to quote, each with its location."""
            hits = call_cancellable(self.knowledge.search_passages, query, min(limit, _MAX_RESULTS))
            notes = call_cancellable(self.knowledge.describe_disputes, query, hits)
            sections = [*map(_format_hit, hits), *(note.text for note in notes)]
            for section in sections:
                context.permissions.record_links(section)
            untrusted_origins = tuple(hit.source for hit in hits if hit.trust == "untrusted")
            untrusted_origins += tuple(source for note in notes for source in note.untrusted_sources)
            return ToolOutput(_join_results(sections, hits.degraded), untrusted_origins=untrusted_origins)

        @define_tool
        def knowledge_read(source: str = "", section: str = "", after: int | None = None) -> ToolOutput:
            """Read a studied source: a section (heading, number or link), or the text after a passage's end."""
            from scholiast.knowledge.sections import SectionLookupError

            try:
                section_text = call_cancellable(self.knowledge.read_section, source, section, after)
            except SectionLookupError as error:
                return ToolOutput(str(error), failed=True, untrusted_origins=error.untrusted_origins)
            text = _format_section_text(section_text)
            context.permissions.record_links(text)
            untrusted_origins = (section_text.source,) if section_text.trust == "untrusted" else ()
            return ToolOutput(text, untrusted_origins=untrusted_origins)

        return [knowledge_search, knowledge_read]


@dataclass(frozen=True)
class RecallToolset:
    recall: RecallService

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if not context.prompt_context.includes_memories:
            return []

        @define_tool
        def session_search(
            query: str, limit: int = 5, since: Annotated[str, "YYYY-MM-DD"] = "", until: str = ""
        ) -> ToolOutput:
            """Search past conversations by words, meaning and date. Gives messages with those around them."""
            ids_in_context = {message.id for message in context.transcript.messages}
            hits = call_cancellable(
                self.recall.search_messages, query, min(limit, _MAX_RESULTS), since, until, ids_in_context
            )
            untrusted_origins = tuple(
                f"conversation {hit.conversation}"
                for hit in hits
                if any(message.trust == "untrusted" for message in (*hit.before, hit, *hit.after))
            )
            sections = [_format_message_hit(hit) for hit in hits]
            return ToolOutput(_join_results(sections, hits.degraded), untrusted_origins=untrusted_origins)

        return [session_search]


class SkillToolset:
    def create_tools(self, context: ToolContext) -> list[Tool]:
        @define_tool
        def skills_list(query: str = "") -> ToolOutput:
            """List your skills, or search them."""
            lines = context.prompt_context.find_skills(query)
            return ToolOutput("\n".join(lines) or "There are none.")

        @define_tool
        def skill_view(name: str, file_path: str = "SKILL.md") -> ToolOutput:
            """Load a skill's instructions, or another of its files."""
            return ToolOutput(context.prompt_context.read_skill_file(name, file_path or "SKILL.md"))

        return [skills_list, skill_view]


class TruncatedOutputToolset:
    def create_tools(self, context: ToolContext) -> list[Tool]:
        @define_tool
        def read_output(id: int, offset: int = 0) -> ToolOutput:
            """Read more of a long output that was truncated."""
            message = context.transcript.find_message(id) if 0 < id < 2**63 else None
            if message is None or not 0 <= offset < len(message.text):
                raise ScholiastError(f"This conversation has no output {id} that reaches offset {offset}.")
            end = offset + min(_PAGE_CHARACTERS, message.extra.get("clip", _PAGE_CHARACTERS))
            page = message.text[offset:end]
            if end < len(message.text):
                page += f"\n[Continues at offset={end}, of {len(message.text)}.]"
            return ToolOutput(page)

        return [read_output]


def _format_location(passage: SearchHit | SectionText) -> str:
    """Return the source, position, heading and end offset of `passage`, which has the arguments of `knowledge_read`."""
    position = format_position(passage.page, passage.locator, passage.is_ocr)
    return ", ".join(filter(None, [passage.source, position, passage.heading, f"end={passage.end}"]))


def _format_hit(hit: SearchHit) -> str:
    feedback = f"[The owner marked this passage as a {hit.feedback} answer to this query.]" if hit.feedback else ""
    return "\n".join(filter(None, [f"[{_format_location(hit)}]", feedback, hit.columns, hit.text]))


def _format_section_text(section_text: SectionText) -> str:
    lines = [f"[{_format_location(section_text)}]", section_text.columns, section_text.text or "No text follows."]
    lines += [f"[Warning: {warning}]" for warning in section_text.warnings]
    if section_text.next_offset is not None:
        lines.append(f"[Continues with after={section_text.next_offset}.]")
    return "\n".join(filter(None, lines))


def _join_results(sections: list[str], degradation_notes: tuple[str, ...]) -> str:
    notes = [f"Degraded: {note}" for note in degradation_notes]
    return "\n\n".join((sections or ["Nothing found."]) + notes)


def _format_message_hit(hit: MessageHit) -> str:
    timestamp = f", {hit.time:%Y-%m-%d %H:%M}" if hit.time else ""
    lines = [f"[conversation {hit.conversation}{timestamp}]"]
    lines += [_format_message(message, _MAX_ADJACENT_MESSAGE_CHARACTERS) for message in hit.before]
    lines.append(f"> {_format_message(hit, _MAX_HIT_CHARACTERS)}")
    lines += [_format_message(message, _MAX_ADJACENT_MESSAGE_CHARACTERS) for message in hit.after]
    return "\n".join(lines)


def _format_message(message: MessageView, max_characters: int) -> str:
    ellipsis = "…" if len(message.text) > max_characters else ""
    return f"{message.speaker}: {message.text[:max_characters]}{ellipsis}"
