"""Run records for learning, and the search for the quote that supports a memory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from scholiast.agent.context_window import get_tool_calls
from scholiast.conversations.messages import StoredMessage
from scholiast.instructions.authors import OWNER
from scholiast.instructions.proposal_details import Evidence, ReplayCase
from scholiast.store.schema.conversations import conversations, messages, runs
from scholiast.text.tokenization import extract_query_terms, stem_words

MAX_QUOTE_LENGTH = 400
CORRECTED_TASK_KEY = "corrected"  # in `check_results`: the link to the earlier request that a run corrects
MANUAL_VERDICT_CHECK = "the owner's word"  # it is compared with stored rows, so it must not change

_SENTENCE = re.compile(rf"[^\n]{{1,{MAX_QUOTE_LENGTH}}}?(?:[.!?;](?=\s)|[。！？]|$)", re.MULTILINE)
_IGNORED_STEMS = set(stem_words("user owner remember please note"))
_NON_EVIDENCE_TOOLS = ("consult", "write_file", "patch")  # they return a model's text, or only confirm a write
_MAX_SEARCHED_LENGTH = 50_000  # characters of one message
_SENTENCE_COVERAGE_THRESHOLD = 0.49  # a sentence must exceed it to be evidence when the model gave no quote

# Coverage is at most 1, so these order the matches by source first.
_OWNER_BONUS = 1
_FAILED_RUN_PENALTY = 2

_MAX_ID = 2**63 - 1
_NEWEST_RUNS_QUERY = (
    select(runs, *conversations.c["name", "workspace", "tainted_by"]).join(conversations).order_by(runs.c.id.desc())
)
# Runs and messages share one id sequence, so a run's messages lie between its id and that of the next run.
_NEXT_RUN_ID_QUERY = select(func.coalesce(func.min(runs.c.id), _MAX_ID)).where(
    runs.c.conversation == bindparam("conversation_id"), runs.c.id > bindparam("run_id")
)
_RUN_MESSAGES_QUERY = (
    select(messages)
    .where(
        messages.c.conversation == bindparam("conversation_id"),
        messages.c.id > bindparam("run_id"),
        messages.c.id < _NEXT_RUN_ID_QUERY.scalar_subquery(),
    )
    .order_by(messages.c.id)
)


@dataclass(frozen=True)
class RunRecord:
    """A run with its messages and check results."""

    run_id: int
    conversation: str
    workspace: str
    status: str | None  # None while it runs, or if it was killed
    reason: str
    verdict: str | None
    check_results: dict[str, Any]
    tainted_by: tuple[str, ...]
    started: float
    messages: tuple[StoredMessage, ...]

    @property
    def failure_reason(self) -> str:
        """Why the run cannot verify any proposal, or "" if it can."""
        if not self.status:
            return "The run did not finish."
        if self.status != "done":
            return f"The run {self.status}. {self.reason}"
        return "The owner said that the work was wrong." if self.verdict == "failed" else ""

    @property
    def has_failed(self) -> bool:
        """Whether the run has ended without success. It is false for a run in progress."""
        return bool(self.status and self.failure_reason)

    @property
    def checks(self) -> tuple[dict[str, Any], ...]:
        """The serialized outcome of each check, including a manual verdict."""
        return tuple(self.check_results.get("checks", ()))

    @property
    def tool_arguments(self) -> list[str]:
        """The arguments of each tool call, except those that propose a memory."""
        calls = (call for message in self.messages for call in get_tool_calls(message))
        return [call.arguments for call in calls if call.name != "memory"]

    @property
    def text(self) -> str:
        """All messages and tool arguments, except recalled text and proposed memories."""
        texts = [message.text[:_MAX_SEARCHED_LENGTH] for message in self.messages if not message.extra.get("copied")]
        return "\n".join([*texts, *self.tool_arguments])

    @property
    def check_names(self) -> set[str]:
        """The description of each check, without a manual verdict."""
        return {check["check"] for check in self.checks} - {MANUAL_VERDICT_CHECK}

    @property
    def request(self) -> str:
        """The text that the checks applied to, or else the run's first message."""
        first_request = next((message.text for message in self.messages if message.role == "user"), "")
        return str(self.check_results.get("task") or first_request)

    @property
    def task(self) -> str:
        """The earlier request that this run corrects, or else its own."""
        return str(self._corrected_task.get("task") or self.request)

    @property
    def first_run_id(self) -> int:
        """The id of the run in which the owner asked for `task`."""
        return int(self._corrected_task.get("run", self.run_id))

    @property
    def corrections(self) -> tuple[Evidence, ...]:
        """The owner's messages since the request, if this run corrects an earlier one."""
        return tuple(Evidence(**fields) for fields in self._corrected_task.get("corrections", ()))

    @property
    def replay_case(self) -> ReplayCase | None:
        """The input for a replay of `task`, or None if the run had no check."""
        return self._corrected_task.get("case") or self.check_results.get("case")

    @property
    def _corrected_task(self) -> dict[str, Any]:
        return self.check_results.get(CORRECTED_TASK_KEY) or {}


def load_run_records(
    connection: Connection, *conditions: ColumnElement[bool], latest: int | None = None
) -> list[RunRecord]:
    """Return the runs that satisfy `conditions`, oldest first. `latest` keeps only that many of the newest."""
    rows = connection.execute(_NEWEST_RUNS_QUERY.where(*conditions).limit(latest)).all()
    return [
        RunRecord(
            run_id=row.id,
            conversation=row.name,
            workspace=row.workspace,
            status=row.status,
            reason=row.reason,
            verdict=row.verdict,
            check_results=row.check_results or {},
            tainted_by=tuple(row.tainted_by),
            started=row.started or 0,
            messages=_load_run_messages(connection, row.conversation, row.id),
        )
        for row in reversed(rows)
    ]


def compute_term_coverage(claim: str, text: str) -> float:
    """Return the fraction of the terms in `claim` that occur in `text`."""
    claim_terms = set(extract_query_terms(claim).words) - _IGNORED_STEMS
    if not claim_terms:
        return 0
    return len(claim_terms & set(stem_words(text))) / len(claim_terms)


def find_evidence(claim: str, quote: str, records: Sequence[RunRecord]) -> tuple[Evidence, RunRecord] | None:
    """Find `quote` in `records`, or, if it is empty, the sentence that best covers `claim`. Return it with its run.

    Only the owner's messages and the output of trusted tool calls count. Recalled text does not, and neither does
    text that the model wrote and a tool returned. Among equal matches, the latest is returned.
    """
    pattern = _SENTENCE
    coverage_threshold = _SENTENCE_COVERAGE_THRESHOLD
    if quote_words := quote.strip(" \"“”'.").split():
        pattern = re.compile(r"\s+".join(map(re.escape, quote_words)), re.IGNORECASE)
        coverage_threshold = 0
    model_text = _keep_alphanumerics(" ".join(arguments for run in records for arguments in run.tool_arguments))
    candidates: list[tuple[float, Evidence, RunRecord]] = []
    for run in records:
        for message in run.messages:
            if not _is_evidence_source(message, run):
                continue
            is_from_owner = message.trust == "owner"
            source = OWNER if is_from_owner else message.speaker
            for match in pattern.finditer(message.text[:_MAX_SEARCHED_LENGTH]):
                text = match.group().strip()
                score = compute_term_coverage(claim, match.group())
                if score <= coverage_threshold or (not is_from_owner and _keep_alphanumerics(text) in model_text):
                    continue
                if is_from_owner:
                    score += _OWNER_BONUS
                if run.has_failed:
                    score -= _FAILED_RUN_PENALTY
                evidence = Evidence(text, source, run.conversation, message.id, message.time or run.started)
                candidates.append((score, evidence, run))
    if not candidates:
        return None
    _, best_evidence, best_run = max(reversed(candidates), key=lambda candidate: candidate[0])
    return best_evidence, best_run


def _load_run_messages(connection: Connection, conversation_id: int, run_id: int) -> tuple[StoredMessage, ...]:
    rows = connection.execute(_RUN_MESSAGES_QUERY, {"conversation_id": conversation_id, "run_id": run_id})
    return tuple(map(StoredMessage.from_row, rows))


def _is_evidence_source(message: StoredMessage, run: RunRecord) -> bool:
    if message.role != "tool":
        return message.trust == "owner"
    if message.extra["failed"] or message.extra["copied"] or message.speaker in _NON_EVIDENCE_TOOLS:
        return False
    return message.trust == "trusted" and not run.tainted_by


def _keep_alphanumerics(text: str) -> str:
    """Make JSON arguments and tool output comparable, by removing case, punctuation and escaped newlines."""
    return "".join(re.findall(r"[^\W_]", text.casefold().replace("\\n", " ")))
