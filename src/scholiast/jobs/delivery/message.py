"""The message that reports one run: its status, its checks, its text and its files."""

from collections.abc import Sequence
from dataclasses import dataclass

from scholiast.core.formatting import truncate_text
from scholiast.core.redaction.redactor import Redactor
from scholiast.jobs.run_repository import JobRun, describe_run_owner

SILENCE_MARKER = "[SILENT]"

_MAX_PROMPT_LENGTH = 200


@dataclass(frozen=True)
class DeliveryFile:
    name: str  # the path relative to the workspace
    content: bytes


@dataclass(frozen=True)
class DeliveryMessage:
    key: str  # the same for every attempt of one delivery
    title: str
    body: str  # plain text
    files: tuple[DeliveryFile, ...] = ()


def format_delivery_instruction(is_shared: bool) -> str:
    """Return the note that ends the prompt of a run with targets. `is_shared` is whether others read its result."""
    audience = "a chat that other people read" if is_shared else "the owner"
    return (
        f"[Your final reply is sent to {audience}, with the files that you change. If the task is to report only in "
        f"some cases, and none applies, reply with exactly {SILENCE_MARKER}]"
    )


def is_silent(job_run: JobRun) -> bool:
    """Return whether `job_run` succeeded and has nothing to report. A reply that only contains the marker is sent."""
    has_succeeded = job_run.status == "ran" and not job_run.tampered_files
    return has_succeeded and job_run.text.strip("*`. \t\r\n").upper() == SILENCE_MARKER


def create_message(
    key: str, expert_name: str, job_run: JobRun, task_prompt: str, files: Sequence[DeliveryFile], redact: Redactor
) -> DeliveryMessage:
    """Create the message for `job_run`. The status precedes the model's text, which therefore cannot imitate it.

    `task_prompt` identifies a board task, which has no name. It is empty for a job.
    """
    status = _describe_status(job_run)
    header = [f"Status: {status}. {job_run.reason}".strip()]
    if task_prompt:
        header.append(f"Task: {truncate_text(redact(task_prompt), _MAX_PROMPT_LENGTH)}")
    header += [f"Check {'passed' if check.passed else 'FAILED'}: {check.check}" for check in job_run.checks]
    if job_run.tampered_files:
        header.append(f"The run changed files that its checks execute: {', '.join(job_run.tampered_files)}")
    if job_run.unchanged_files:
        header.append(f"These files are from before this run: {', '.join(job_run.unchanged_files)}")
    if job_run.tainted_by:
        header.append("The run read untrusted text.")
    if job_run.flag:
        header.append(job_run.flag)
    footer = [f"Not attached: {description}" for description in job_run.omitted_files]
    footer.append(f"Run {job_run.id}, started {job_run.started:%Y-%m-%d %H:%M %Z}")
    sections = ["\n".join(header), job_run.text.strip(), "\n".join(footer)]
    title = f"Scholiast, {expert_name}: {describe_run_owner(job_run.job)} ({status})"
    return DeliveryMessage(key, redact(title), redact("\n\n".join(filter(None, sections))), tuple(files))


def _describe_status(job_run: JobRun) -> str:
    if job_run.status == "ran" and job_run.tampered_files:
        return "checks tampered with"
    if job_run.status == "ran":
        return "checks passed" if job_run.good else "unchecked"
    return "interrupted" if job_run.status == "unknown" else "FAILED"
