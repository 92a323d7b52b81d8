"""The state of a build, and the output of each of its steps.

The field names are stored as JSON keys. A `StructuredOutput` class has no docstring, because that would become part of
the schema that the model reads.
"""

from typing import Literal

from pydantic import BaseModel, Field

from scholiast.models.structured import StructuredOutput

BuildStep = Literal["ground", "specify", "scenarios", "contract", "tests", "build", "verify", "observe"]
ReviewedStep = Literal["tests", "verify"]
Severity = Literal["blocking", "minor"]
ProjectDocument = Literal["PROJECT.md", "CONVENTIONS.md"]


class Grounding(StructuredOutput):  # a summary of the existing code, and the files that were read for it
    summary: str = Field(min_length=1)
    files: list[str] = Field(min_length=1)


class Assumption(StructuredOutput):
    text: str
    certainty: int = Field(ge=0, le=100, description="percent")


class Specification(StructuredOutput):
    must: list[str] = Field(min_length=1)  # the required behaviours
    rejects: list[str] = Field(min_length=1)  # the inputs that must be rejected
    assumptions: list[Assumption]

    def get_rules(self) -> dict[str, str]:
        """Return the text of each rule, by its id: R1, R2 and so on."""
        rules = [f"It must: {rule}" for rule in self.must]
        rules += [f"It must reject: {rule}" for rule in self.rejects]
        return {f"R{number}": rule for number, rule in enumerate(rules, 1)}


class Scenario(StructuredOutput):
    rule: str = Field(description="such as R1")
    given: str = Field(min_length=1)
    when: str = Field(min_length=1)
    then: str = Field(min_length=1)


class Scenarios(StructuredOutput):
    scenarios: list[Scenario]

    def get_by_id(self) -> dict[str, Scenario]:
        """Return each scenario by its id: S1, S2 and so on."""
        return {f"S{number}": scenario for number, scenario in enumerate(self.scenarios, 1)}


class Contract(StructuredOutput):
    interfaces: str = Field(min_length=1)
    files: list[str] = Field(min_length=1)  # the paths or globs that the implementation may change
    test_files: list[str] = Field(min_length=1)
    test_command: str


class ScenarioTest(StructuredOutput):
    scenario: str = Field(description="such as S1")
    test: str = Field(description="its name in the JUnit report")


class ScenarioTests(StructuredOutput):
    tests: list[ScenarioTest]


class Observation(StructuredOutput):
    kind: Literal["defect", "surprise", "need"]
    text: str
    evidence: str
    belongs_in: ProjectDocument = "PROJECT.md"


class Delta(Observation):
    """An observation that the owner can append to a project document, with `scholiast build fold`."""

    id: int
    folded: str = ""  # the document and version that it was appended to; empty while it is open
    entry: str = ""  # the hash of that change's audit log entry


class Finding(BaseModel):
    """A reviewer's objection. Only an open, blocking one stops its step."""

    id: int
    step: ReviewedStep
    severity: Severity
    text: str
    status: Literal["open", "resolved", "accepted"] = "open"
    accepted_by: str = ""


class BuildRound(BaseModel):
    """One pass through the steps from `specify` on. A defect report starts another round."""

    report: str = ""  # the defect report or objection that started this round
    specification: Specification | None = None
    scenarios: Scenarios | None = None
    contract: Contract | None = None
    tests: ScenarioTests | None = None
    passing: list[str] = []  # the tests that passed before this round, and must still pass
    failing: list[str] = []  # the tests that failed before this round, and are ignored
    red: str = ""  # the commit that added the failing tests
    voided: int = 0  # how many attempts were discarded because they changed a file outside the contract
    feedback: str = ""  # for the next attempt
    confirmed_by: str = ""  # who did the live check manually
    result: Literal["", "pass", "risk accepted", "stop"] = ""  # of the step `verify`
    log: dict[str, list[str]] = {}  # by step
    has_baseline: bool = False  # whether `passing` and `failing` are recorded
    draft_tests: ScenarioTests | None = None  # the latest submission, whose files are uncommitted in the worktree
    reviewed_tests_hash: str = ""  # the SHA-256 of the test sources at their latest review
    findings: list[Finding] = []
    still_failing: list[str] = []  # the tests of `failing` that also failed in the latest run of the suite


class Build(BaseModel):
    """One change to a repository, on a branch of its own."""

    name: str
    feature: str
    repository: str
    branch: str
    worktree: str
    commit: str  # the last commit that a step made
    test_command: str = ""  # the owner's, which overrides the contract's
    live_check: str = ""  # a command that exercises the running software; if empty, the owner checks manually
    step: BuildStep = "ground"
    status: Literal["working", "waiting", "stopped", "done"] = "working"
    reason: str = ""
    grounding: Grounding | None = None
    rounds: list[BuildRound] = Field(default_factory=lambda: [BuildRound()])
    deltas: list[Delta] = []

    @property
    def current_round(self) -> BuildRound:
        return self.rounds[-1]

    def append_log(self, line: str) -> None:
        """Append `line` to the log of the current step."""
        self.current_round.log.setdefault(self.step, []).append(line)

    def add_delta(self, observation: Observation) -> None:
        """Store `observation` as an open delta with the next id."""
        self.deltas.append(Delta(id=len(self.deltas) + 1, **observation.model_dump()))
