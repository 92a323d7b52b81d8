"""Links a run to the earlier request that it corrects, so that both are learned and replayed as one task."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from scholiast.agent.checkpoints.store import get_store_path
from scholiast.conversations.runs import save_check_results
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.authors import OWNER
from scholiast.instructions.proposal_details import Evidence, ReplayCase
from scholiast.learning.run_evidence import CORRECTED_TASK_KEY, MAX_QUOTE_LENGTH, RunRecord, load_run_records
from scholiast.store.database import Database
from scholiast.store.schema.conversations import conversations, runs

# A turn must not wait for a model's judgement. Reflection makes it later, and can add or remove a link.
_CORRECTION = re.compile(
    r"^\W*(no|nope|wrong|actually|stop|non|nein|нет|不对|いいえ)\b"
    r"|\b(that'?s|that is|it'?s) (not|wrong|incorrect)|\binstead\b"
    r"|\bi (said|told you|meant)\b|\b(don'?t|do not|never) (do|use|say|write)\b",
    re.IGNORECASE,
)


def has_correction_phrase(text: str) -> bool:
    return bool(_CORRECTION.search(text))


@dataclass(frozen=True)
class CorrectionLinker:
    database: Database
    redact: Redactor

    def link_if_correction(self, run_id: int, previous_run_id: int) -> bool:
        """Link the run `run_id` to the task of `previous_run_id` if it appears to correct it. Return whether it did."""
        with self.database.read() as connection:
            records = load_run_records(connection, runs.c.id.in_([previous_run_id, run_id]))
        if len(records) != 2:  # a purge deleted them
            return False
        previous, run = records
        repeats_failed_work = previous.verdict == "failed" and previous.check_names <= run.check_names
        if not (repeats_failed_work or has_correction_phrase(run.request)):
            return False
        self.link_runs(run_id, previous.first_run_id)
        return True

    def link_runs(self, run_id: int, first_run_id: int) -> None:
        """Record that the run `run_id` completes the request of `first_run_id`. Equal ids remove the link."""
        with self.database.read() as connection:
            records = load_run_records(connection, runs.c.id.in_([first_run_id, run_id]))
            if not records:
                return
            first_run, run = records[0], records[-1]
            attempts = load_run_records(
                connection,
                conversations.c.name == first_run.conversation,
                runs.c.id.between(first_run_id, run_id),
            )
        link = None
        if first_run is not run:
            link = {
                "run": first_run_id,
                "task": first_run.request,
                "corrections": [asdict(evidence) for evidence in _list_corrections(attempts)],
                "case": self._create_replay_case(run, attempts),
            }
        with self.database.write() as connection:
            for stored_run in load_run_records(connection, runs.c.id == run_id):  # a verdict may have been added
                save_check_results(connection, run_id, {**stored_run.check_results, CORRECTED_TASK_KEY: link})

    def _create_replay_case(self, run: RunRecord, attempts: Sequence[RunRecord]) -> ReplayCase | None:
        """Return the first request, with the checks of `run` and its workspace without the earlier attempts' changes.

        Files that the owner added in between stay, because a check may run one.
        """
        from scholiast.agent.checkpoints.history import iterate_earlier_versions
        from scholiast.learning.snapshots import load_archive, revert_archive, save_snapshot

        own_case = run.check_results.get("case")
        if not own_case:
            return None
        first_run = attempts[0]
        case = ReplayCase(task=first_run.request, checks=own_case["checks"], snapshot=own_case["snapshot"])
        with self.database.read() as connection:
            archive = load_archive(connection, case["snapshot"])
        if archive is None or first_run.workspace != run.workspace:
            return case
        store_path = get_store_path(self.database.directory, Path(run.workspace))
        earlier_run_ids = {attempt.run_id for attempt in attempts} - {run.run_id}
        archive = revert_archive(archive, iterate_earlier_versions(store_path, earlier_run_ids), self.redact)
        has_images = any(message.extra.get("images") for message in first_run.messages if message.role == "user")
        if archive is None or has_images:
            return {**case, "snapshot": None}
        with self.database.write() as connection:
            return {**case, "snapshot": save_snapshot(connection, archive)}


def _list_corrections(attempts: Sequence[RunRecord]) -> list[Evidence]:
    """Return the owner's messages in `attempts`, other than the request itself."""
    return [
        Evidence(message.text[:MAX_QUOTE_LENGTH], OWNER, attempt.conversation, message.id, attempt.started)
        for attempt in attempts
        for message in attempt.messages
        if message.trust == "owner" and message is not attempts[0].messages[0]
    ]
