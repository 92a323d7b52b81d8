"""The tool that asks another expert a question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from scholiast.agent.events import Result
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.registry import ToolContext
from scholiast.core.errors import ScholiastError


class Consultant(Protocol):
    def consult_expert(self, name: str, question: str, caller: ToolContext) -> Result: ...


@dataclass(frozen=True)
class ConsultationToolset:
    allowed_experts: Sequence[str]
    consultant: Consultant

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if not (self.allowed_experts and context.is_work and context.prompt_context.includes_memories):
            return []
        allowed_names = ", ".join(self.allowed_experts)

        @define_tool
        def consult(expert: str, question: str) -> ToolOutput:
            if expert.lower() not in map(str.lower, self.allowed_experts):
                raise ScholiastError(f"You may consult only: {allowed_names}.")
            result = self.consultant.consult_expert(expert, question, context)
            failed = result.status != "done"
            text = f"{expert} {result.status}: {result.reason}" if failed else result.text
            return ToolOutput(text, failed, result.tainted_by)

        description = f"Ask another expert, who sees only your question. There are: {allowed_names}."
        return [replace(consult, spec=replace(consult.spec, description=description))]
