"""The evidence and validation results of a proposal, which are stored as JSON in the column `proposals.details`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self, TypedDict


@dataclass(frozen=True)
class Evidence:
    """A quote that supports a proposal."""

    quote: str
    source: str  # "owner", "task", or the name of the tool that returned the quote
    conversation: str | None
    message: int | None  # the id of the quoted message
    time: float


@dataclass(frozen=True)
class ModelReview:
    """A model's advice on a proposal."""

    by: str  # a description of the reviewer
    verdict: str  # "accept", "doubt", "reject", or "none" if the request failed
    reason: str


@dataclass(frozen=True)
class ReplayResult:
    """The outcome of one task, run without and with a change."""

    task: str
    before: bool | None = None  # whether the checks passed without the change; None if unknown
    after: bool | None = None  # whether they passed with the change; None if unknown
    vacuous: bool = False  # the checks pass even if the task is not run
    note: str = ""

    @property
    def is_regression(self) -> bool:
        return self.before is True and self.after is False

    def format_outcome(self) -> str:
        labels = {True: "passed", False: "failed", None: "not run"}
        return f"before: {labels[self.before]}; after: {labels[self.after]}."


PermissionDirection = Literal["loosens", "tightens", "unknown"]


@dataclass(frozen=True)
class PermissionChange:
    """A rule that a change adds, removes, moves or rewords. A side that does not exist has no text and line 0."""

    file: str
    old: str
    new: str
    direction: PermissionDirection
    reason: str
    old_line: int = 0
    new_line: int = 0
    checked: bool = True  # False if the model could not read it, so that it may be harmless

    @property
    def label(self) -> str:
        """The direction, for display."""
        return self.direction if self.checked else "not checked"


class ReplayCase(TypedDict):
    """The stored input of a replay."""

    task: str
    checks: list[list[str]]  # the kind and the value of each check
    snapshot: str | None  # the key of the workspace snapshot; None if the workspace was too large


@dataclass(frozen=True)
class ProposalDetails:
    """What is known about a proposal, apart from the change itself."""

    evidence: tuple[Evidence, ...] = ()

    # Set when the proposal is created.
    is_from_owner_text_only: bool = False  # the author read only the owner's messages
    is_supported_by_quote: bool = True  # the quote covers most of the text; False prevents auto-approval
    is_unsupported: bool = False  # neither a quote nor the rest of the run covers the text
    used_word_allowance: float = 0  # the fraction of the run's word allowance that this change uses
    is_low_risk: bool = False  # screening found no permission change and only low-severity findings
    has_transient_finding: bool = False  # screening found a rule that is based on a temporary failure
    needs_second_approver: bool = False  # a person's direct change under two-person approval
    permission_changes: tuple[PermissionChange, ...] | None = None  # None if the change has not been analyzed
    rationale: str = ""  # the model's own reason for proposing it

    # Copied from the run that produced the proposal.
    task: str = ""
    checks: tuple[dict[str, Any], ...] = ()  # serialized `Checked` events
    replay_case: ReplayCase | None = None
    tampered_files: tuple[str, ...] = ()  # files that a check executes and that the run modified

    # Set by validation.
    replay_results: tuple[ReplayResult, ...] = ()
    model_review: ModelReview | None = None

    # Set when another change to the same skill is approved first.
    rebased_from: str = ""  # the id of the proposal that made the same edit to the earlier revision

    # Set by an import from another agent.
    import_batch: str = ""
    import_source: str = ""
    is_clean_import: bool = False  # new, and with no finding that needs individual review
    is_audited: bool = False  # a whole skill that the import audit assessed, in place of screening
    audit_findings: tuple[dict[str, Any], ...] = ()  # serialized `ScreeningFinding` objects

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Parse `stored`, a value of the `details` column. A missing or null key takes the field's default."""
        values = {name: stored[key] for name, key in _JSON_KEYS.items() if stored.get(key) is not None}
        for name in values.keys() & {"checks", "tampered_files", "audit_findings"}:
            values[name] = tuple(values[name])
        values["evidence"] = tuple(Evidence(**item) for item in values.get("evidence", ()))
        values["replay_results"] = tuple(ReplayResult(**item) for item in values.get("replay_results", ()))
        if "permission_changes" in values:
            values["permission_changes"] = tuple(PermissionChange(**item) for item in values["permission_changes"])
        if "model_review" in values:
            values["model_review"] = ModelReview(**values["model_review"])
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        """Return the value for the `details` column: the evidence, and each field that differs from its default."""
        changed = {_JSON_KEYS[name]: value for name, value in asdict(self).items() if value != _DEFAULTS[name]}
        return {"evidence": (), **changed}


_DEFAULTS = asdict(ProposalDetails())

# The stored key of each field. Existing databases and backups contain these keys.
_JSON_KEYS = {
    "evidence": "evidence",
    "is_from_owner_text_only": "owner_alone",
    "is_supported_by_quote": "plain",
    "is_unsupported": "unfounded",
    "used_word_allowance": "spent",
    "is_low_risk": "quiet",
    "has_transient_finding": "passing",
    "needs_second_approver": "asked",
    "permission_changes": "permission_changes",
    "rationale": "rationale",
    "task": "task",
    "checks": "checks",
    "replay_case": "case",
    "tampered_files": "tampered",
    "replay_results": "replay",
    "model_review": "opinion",
    "rebased_from": "rebased_from",
    "import_batch": "batch",
    "import_source": "source",
    "is_clean_import": "clean",
    "is_audited": "audited",
    "audit_findings": "findings",
}
