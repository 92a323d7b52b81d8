"""The model calls of a build: the agent's turns, the independent reviews, and the extraction of observations."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from scholiast.agent.conversation import Conversation, ConversationDependencies
from scholiast.agent.events import Event, Result, ToolStarted
from scholiast.agent.factory import Agent
from scholiast.agent.permissions import ConsentCallback
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool
from scholiast.build.artifacts import DELTAS_ARTIFACT, render_artifacts, render_contract
from scholiast.build.reviews import Review, format_finding
from scholiast.build.state import Build, Observation, ProjectDocument
from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import collapse_whitespace
from scholiast.core.prompts import create_prompt_loader
from scholiast.learning.reflection_queue import ReviewerFactory
from scholiast.models.messages import JsonObject, Message, Notice, Request, ToolSpec
from scholiast.models.structured import StructuredOutput, request_structured_output

load_prompt = create_prompt_loader(__file__)

_MAX_INPUT_LENGTH = 60_000  # characters
_MAX_REPLY_LENGTH = 1000
_TOOLSETS = ("files", "terminal", "knowledge", "skills")
_SUBMIT_TOOL_NAME = "submit"


class _Observations(StructuredOutput):
    deltas: list[Observation]


@dataclass(frozen=True)
class BuildModelClient:
    """Makes the model calls for `build`. The agent works in the build's worktree."""

    agent: Agent
    open_reviewer: ReviewerFactory
    build: Build
    consent: ConsentCallback | None
    on_event: Callable[[Event], object]

    def run_agent(self, feedback: str, submit_tool: Tool | None = None) -> str:
        """Run the current step in a new conversation, with `feedback` on the previous attempt. Return the reply."""
        dependencies = self._create_dependencies()
        prompt = self._render_step_prompt(feedback)
        if submit_tool:
            dependencies.tools.add([submit_tool])
        with Conversation(dependencies) as conversation, closing(conversation.send(prompt, speaker="build")) as events:
            for event in events:
                is_submission = isinstance(event, ToolStarted) and event.call.name == _SUBMIT_TOOL_NAME
                if not is_submission:  # the artifact shows a submission more readably
                    self.on_event(event)
        assert isinstance(event, Result)
        if event.status != "done":
            raise ScholiastError(f"The agent {event.status}: {event.reason}")
        return event.text[:_MAX_REPLY_LENGTH]

    def request_review(self, prompt_name: str, code: str) -> Review:
        """Return the review of `code`.

        The reviewer is a new context or another expert. It sees the earlier findings, but not the agent's reasoning.
        """
        redacted_code = self.agent.redact(code)  # truncating first could split a secret
        if len(redacted_code) > _MAX_INPUT_LENGTH:
            warning = f"The reviewer read only the first {_MAX_INPUT_LENGTH:,} of {len(redacted_code):,} characters."
            self.build.append_log(warning)
            self.on_event(Notice(warning))
        sections = [render_contract(self.build).text]
        if findings := self.build.current_round.findings:
            sections.append("\n".join(["Earlier findings:", *map(format_finding, findings)]))
        message = Message("user", "\n\n".join([*sections, redacted_code[:_MAX_INPUT_LENGTH]]))
        with self.open_reviewer() as (budget_tracker, _, persona):
            system_prompt = f"{persona}\n\n{load_prompt(prompt_name)}\n{load_prompt('review_format')}".strip()
            return request_structured_output(
                Review, budget_tracker, Request(system_prompt, [message]), "second opinion"
            )

    def extract_observations(self) -> list[Observation]:
        """Return the model's observations on the artifacts, without those whose evidence is not a quote from them."""
        artifacts = render_artifacts(self.build)
        artifacts.pop(DELTAS_ARTIFACT, None)
        record = self.agent.redact("\n".join(artifacts.values()))[:_MAX_INPUT_LENGTH]
        request = Request(load_prompt("observe"), [Message("user", record)])
        reply = request_structured_output(_Observations, self._create_dependencies().budget_tracker, request, "build")
        observations = []
        for observation in reply.deltas:
            evidence = collapse_whitespace(observation.evidence)
            if evidence and evidence in collapse_whitespace(record):
                observations.append(observation)
            else:
                message = f"A delta was dropped, because its evidence is not in the record: {observation.text}"
                self.on_event(Notice(message))
        return observations

    def _render_step_prompt(self, feedback: str) -> str:
        build = self.build
        sections = []
        for document in get_args(ProjectDocument):
            path = Path(build.repository, document)
            if path.is_file():
                sections.append(f"{document}:\n{path.read_text('utf-8', 'replace')[:_MAX_INPUT_LENGTH]}")
        sections += [artifact.strip() for artifact in render_artifacts(build).values()]
        if build.current_round.report:
            sections.append(f"The owner has reopened it, with this report: {build.current_round.report}")
        if build.test_command:
            sections.append(f"The test command is: {build.test_command}")
        instructions = f"{load_prompt(build.step)}\n\n{feedback}".strip()
        return load_prompt("step").format(
            step=build.step, feature=build.feature, context="\n\n".join(sections), instructions=instructions
        )

    def _create_dependencies(self) -> ConversationDependencies:
        toolsets = [name for name in self.agent.settings.agent.tools if name in _TOOLSETS]
        return self.agent.create_restricted_dependencies("build", Path(self.build.worktree), self.consent, toolsets)


def create_submit_tool[T: StructuredOutput](output_type: type[T], on_submit: Callable[[T], None]) -> Tool:
    """Create the tool that parses a step's output as `output_type`, and passes it to `on_submit`."""

    def submit_output(arguments: JsonObject) -> ToolOutput:
        try:
            on_submit(output_type.model_validate(arguments))
        except ValidationError as error:
            messages = [f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()]
            raise ScholiastError("; ".join(messages)) from None
        return ToolOutput("Received. It is validated when your turn ends.", ends_turn=True)

    spec = ToolSpec(
        _SUBMIT_TOOL_NAME,
        "Submit this step's output. This ends your turn, so call it last.",
        output_type.model_json_schema(),
    )
    return Tool(spec, submit_output)
