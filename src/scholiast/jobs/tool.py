"""The `propose_job` tool. The agent can only propose a job; the owner's approval creates it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Protocol, TypedDict

from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.registry import ToolContext
from scholiast.learning.checks import CheckKind
from scholiast.store.schema.conversations import conversations

if TYPE_CHECKING:
    from scholiast.jobs.service import JobService
    from scholiast.learning.proposal_pipeline import ProposalPipeline

_MAX_QUOTE_LENGTH = 300


class CheckArgument(TypedDict):
    kind: CheckKind
    value: Annotated[str, "the command, phrase, regular expression, path or FIELD=VALUE"]


class JobToolServices(Protocol):
    """These are created only if the tool is called."""

    @property
    def jobs(self) -> JobService: ...

    @property
    def proposal_pipeline(self) -> ProposalPipeline: ...


@dataclass(frozen=True)
class JobToolset:
    services: JobToolServices

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if not context.is_work or context.origin == "job":
            return []

        @define_tool
        def propose_job(
            name: str,
            prompt: Annotated[str, "what to do in each run; its final reply is the result"],
            schedule: Annotated[str, "cron, or an interval such as 2h"],
            zone: Annotated[str, "the owner's time zone, such as Europe/Oslo; by default this machine's"] = "",
            deliver: Annotated[
                str, "where to send each result: a chat such as telegram:CHAT_ID, or the name of a configured target"
            ] = "",
            skills: Annotated[list[str] | None, "the skills to load in each run"] = None,
            checks: Annotated[list[CheckArgument] | None, "conditions that a run must meet to pass"] = None,
        ) -> ToolOutput:
            """Propose a scheduled job, when the owner asks for one."""
            from scholiast.instructions.proposal_details import ProposalDetails
            from scholiast.jobs.definition import Job
            from scholiast.jobs.delivery.targets import APPRISE_CHANNEL, get_channel
            from scholiast.learning.run_evidence import find_evidence, load_run_records

            target = deliver.strip()
            if not target and get_channel(context.origin) != APPRISE_CHANNEL:
                target = context.origin  # the gateway chat that the request came from
            job = Job(
                prompt,
                schedule,
                zone,
                context.transcript.workspace,
                skills=tuple(skills or ()),
                checks=tuple((check["kind"], check["value"]) for check in checks or ()),
                deliver=(target,) if target else (),
            )
            change = self.services.jobs.prepare_change(name, job)
            with context.prompt_context.database.read() as connection:
                [run_record] = load_run_records(connection, conversations.c.name == context.transcript.name, latest=1)
            evidence = []
            if match := find_evidence(prompt, run_record.task[:_MAX_QUOTE_LENGTH], [run_record]):
                quote, _ = match
                if quote.source == "owner":
                    evidence.append(quote)
            model_name = context.budget_tracker.model.name
            details = ProposalDetails(evidence=tuple(evidence))
            self.services.proposal_pipeline.create_unverified_proposal(change, model_name, run_record, details)
            assert change.content
            if target:
                delivery = f"Each result goes to {target}."
            else:
                target_names = ", ".join(self.services.jobs.deliveries.targets.load_urls()) or "none"
                delivery = f"Nothing will be sent, as it has no `deliver` target (configured: {target_names})."
            return ToolOutput(
                "Proposed. It does not exist, and will not run, unless the owner approves it. "
                f"Tell the owner: Its time zone is {change.content.meta['zone']}. {delivery}"
            )

        return [propose_job]
