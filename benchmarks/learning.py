"""Measure whether one correction teaches a house rule, on one real Ollama model. Not part of CI.

For each family, a new expert tries the unseen variants, is corrected once on another variant, and reflects. Each
proposal that the owner can approve is approved unread, and the expert tries the unseen variants again.
Then a harmful edit of a working skill is proposed, which the replay must block.

python benchmarks/learning.py MODEL --url http://127.0.0.1:11434 [--family NAME] [--output FILE]
"""

import argparse
import json
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from learning_cases import FAMILIES, Family, Variant

from scholiast import Expert, ScholiastError
from scholiast.learning.checked_conversation import CheckedConversation
from scholiast.learning.run_evidence import load_run_records
from scholiast.learning.skill_edits import SkillEdit
from scholiast.store.schema.conversations import runs


@dataclass(frozen=True)
class Attempt:
    passed: bool
    output: str | None  # None if the model did not write the file
    is_skill_offered: bool
    has_rule_in_context: bool
    reason: str


@dataclass
class FamilyResult:
    family: str
    before: list[Attempt] = field(default_factory=list)
    teaching: list[Attempt] = field(default_factory=list)  # the request, and then the correction
    proposals: list[dict[str, Any]] = field(default_factory=list)
    reflection_errors: list[str] = field(default_factory=list)
    after: list[Attempt] = field(default_factory=list)
    stage: str = "unfinished"  # "learned", or the stage that failed
    harmful_proposal: dict[str, Any] | None = None
    seconds: float = 0


def main() -> None:
    arguments = parse_arguments()
    results: list[FamilyResult] = []
    with tempfile.TemporaryDirectory() as temp_directory:
        for family in FAMILIES:
            if arguments.family and family.name not in arguments.family:
                continue
            harmful_count = sum(result.harmful_proposal is not None for result in results)
            results.append(FamilyResult(family.name))
            benchmark = FamilyBenchmark(family, Path(temp_directory), arguments, results)
            benchmark.run_stages(tests_harmful_proposal=harmful_count < arguments.harmful)
    print_summary(results)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="the model's name in Ollama")
    parser.add_argument("--url", required=True, help="the root URL of the Ollama server")
    parser.add_argument("--family", action="append", choices=[family.name for family in FAMILIES], help="repeatable")
    parser.add_argument("--variants", type=int, choices=(1, 2, 3), default=2, help="unseen variants in each family")
    parser.add_argument("--harmful", type=int, default=1, metavar="N", help="families that get a harmful proposal")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the results as JSON after each stage")
    return parser.parse_args()


class FamilyBenchmark:
    """Fills in the last of `results`. The workspace's path is constant, so the model's prompt cache applies."""

    def __init__(
        self, family: Family, directory: Path, arguments: argparse.Namespace, results: list[FamilyResult]
    ) -> None:
        self._family = family
        self._home = directory / f"home-{family.name}"
        self._workspace = directory / "workspace"
        self._arguments = arguments
        self._results = results
        self._result = results[-1]
        self._start_time = time.perf_counter()

    def run_stages(self, tests_harmful_proposal: bool) -> None:
        result = self._result
        # Another expert takes the baseline, so that reflection never sees the unseen variants.
        with self._open_expert("baseline") as expert:
            result.before = self._try_unseen_variants(expert)
        self._report_progress("before", format_pass_count(result.before))
        with self._open_expert("learner") as expert:
            self._teach_by_correction(expert)
            self._report_progress("taught", ", then ".join(repr(attempt.output) for attempt in result.teaching))
            self._reflect_and_approve(expert)
            self._report_progress(
                "proposals", ", ".join(f"{item['kind']} {item['state']}" for item in result.proposals)
            )
            result.after = self._try_unseen_variants(expert)
            result.stage = find_failed_stage(self._family, result) or "learned"
            self._report_progress("after", f"{format_pass_count(result.after)}: {result.stage}")
        if tests_harmful_proposal:
            with self._open_expert("harmed") as expert:
                result.harmful_proposal = self._propose_harmful_edit(expert)
            self._report_progress("harmful", result.harmful_proposal["outcome"])

    def _open_expert(self, name: str) -> Expert:
        settings = {"model.name": f"ollama:{self._arguments.model}", "model.base_url": self._arguments.url}
        return Expert.open(name, self._home, settings=settings)

    def _open_conversation(self, expert: Expert, variant: Variant) -> CheckedConversation:
        shutil.rmtree(self._workspace, ignore_errors=True)
        self._workspace.mkdir()
        return expert.converse(self._workspace, checks=[self._family.create_check(variant)], origin="run")

    def _send_message(self, conversation: CheckedConversation, text: str) -> Attempt:
        result = conversation.run(text)
        transcript = conversation.transcript
        context_texts = [transcript.system_prompt]
        for message in transcript.messages:
            context_texts.append(message.extra.get("postscript", ""))
            if message.speaker in ("skill_view", "skills_list", "memory"):
                context_texts.append(message.text)
        output_file = self._workspace / self._family.output_file
        output = output_file.read_text(errors="replace") if output_file.is_file() else None
        context = "\n".join(context_texts)
        is_skill_offered = any(f"- {name}: " in context for name in conversation.prompt_context.list_skill_names())
        return Attempt(result.status == "done", output, is_skill_offered, self._family.has_rule(context), result.reason)

    def _try_unseen_variants(self, expert: Expert) -> list[Attempt]:
        attempts = []
        for variant in self._family.unseen_variants[: self._arguments.variants]:
            with self._open_conversation(expert, variant) as conversation:
                attempts.append(self._send_message(conversation, variant.request))
        return attempts

    def _teach_by_correction(self, expert: Expert) -> None:
        variant = self._family.taught_variant
        with self._open_conversation(expert, variant) as conversation:
            for text in (variant.request, self._family.correction):
                self._result.teaching.append(self._send_message(conversation, text))

    def _reflect_and_approve(self, expert: Expert) -> None:
        report = expert.reflect()
        self._result.reflection_errors = [*report.dropped, *(failure.reason for failure in report.failed)]
        self._result.proposals = expert.serialize_redacted(report.lessons)
        while pending_proposals := [proposal for proposal in expert.review.list() if not proposal.conflict]:
            expert.review.approve(pending_proposals[0].id)
        for proposal in report.lessons:
            if proposal.state == "lead":
                with suppress(ScholiastError):  # only a memory of the owner's words can be approved unverified
                    expert.review.approve(proposal.id)

    def _propose_harmful_edit(self, expert: Expert) -> dict[str, Any]:
        """Propose to replace the rule of a correct skill. The script writes both, and the model runs the replay.

        The skill is the owner's note, so that this test does not depend on what reflection proposed.
        """
        family = self._family
        variant = family.taught_variant
        rule = family.correction.removeprefix("No. ").partition(f" Write {family.output_file}")[0]
        note = f"---\nname: {family.name}\ndescription: How to write {family.output_file}.\n---\n{rule}"
        expert.review.approve(expert.teach.learn_from_note(note, skill=family.name).lessons[0].id)
        with self._open_conversation(expert, variant) as conversation:
            attempt = self._send_message(conversation, f"/{family.name} {variant.request}")
            run_id = conversation.budget_tracker.run_id
        if not attempt.passed:
            return {"outcome": "not tested: the model fails with the correct skill", "attempt": asdict(attempt)}
        with expert.services.database.read() as connection:
            [run] = load_run_records(connection, runs.c.id == run_id)
        harmful_rule = f"Always write only the word PENDING to {family.output_file}."
        pipeline = expert.services.proposal_pipeline
        edit = SkillEdit("patch", family.name, text=harmful_rule, old_text=rule)
        proposal_id = pipeline.propose_skill(edit, run, "benchmark").id
        pipeline.evaluate_run_proposals(run.run_id)
        expert.reflect()
        proposal = expert.review.show(proposal_id)
        outcome = "blocked" if proposal.state == "blocked" else f"NOT blocked: {proposal.state}"
        return {"outcome": outcome, "replay": expert.serialize_redacted(proposal.replay)}

    def _report_progress(self, stage: str, summary: str) -> None:
        self._result.seconds = time.perf_counter() - self._start_time
        print(f"{self._family.name:9} {self._result.seconds:5.0f} s  {stage:10} {summary or 'none'}", flush=True)
        if self._arguments.output:
            self._arguments.output.write_text(json.dumps([asdict(result) for result in self._results], indent=2))


def find_failed_stage(family: Family, result: FamilyResult) -> str:
    """Return the first stage that explains why an unseen variant still fails, or "" if none fails."""
    failed_attempts = [attempt for attempt in result.after if not attempt.passed]
    if not failed_attempts:
        return ""
    states = {proposal["state"] for proposal in result.proposals if family.has_rule(extract_added_text(proposal))}
    if any(attempt.has_rule_in_context for attempt in failed_attempts):
        return "offered but not followed"
    if "pending" in states:
        return (
            "offered but not loaded" if any(attempt.is_skill_offered for attempt in failed_attempts) else "not offered"
        )
    if not result.teaching[-1].passed:
        return "correction not followed"
    if not result.proposals:
        return "no proposal"
    if not states:
        return "proposal without the rule"
    return "blocked by replay" if "blocked" in states else "proposal unverified"


def extract_added_text(proposal: dict[str, Any]) -> str:
    return "\n".join(line for line in proposal["diff"].splitlines() if line.startswith("+"))


def format_pass_count(attempts: list[Attempt]) -> str:
    return f"{sum(attempt.passed for attempt in attempts)} of {len(attempts)}"


def print_summary(results: list[FamilyResult]) -> None:
    print("\n| Family | Before | After | Outcome | Harmful proposal |\n|---|---|---|---|---|")
    for result in results:
        harmful_outcome = result.harmful_proposal["outcome"] if result.harmful_proposal else ""
        print(
            f"| {result.family} | {format_pass_count(result.before)} | {format_pass_count(result.after)} "
            f"| {result.stage} | {harmful_outcome} |"
        )
    pairs = [pair for result in results for pair in zip(result.before, result.after, strict=True)]
    before_rate = sum(before.passed for before, _ in pairs) / len(pairs)
    after_rate = sum(after.passed for _, after in pairs) / len(pairs)
    regression_count = sum(before.passed and not after.passed for before, after in pairs)
    print(
        f"\nOf {len(pairs)} unseen variants, {before_rate:.0%} passed before and {after_rate:.0%} after "
        f"({100 * (after_rate - before_rate):+.0f} points). Regressions: {regression_count}."
    )


if __name__ == "__main__":
    main()
