"""Names that are serialized by reflection. A rename would pass mypy, and break stored data or clients."""

import dataclasses
import json
import os
from pathlib import Path

import pytest
from support.interface_names import list_command_names, list_http_names, list_mcp_names, list_tool_names
from support.model_responses import make_tool_call

import scholiast.admin.health_checks
import scholiast.admin.purge.service
import scholiast.admin.registry
import scholiast.agent.checkpoints.restore
import scholiast.agent.checkpoints.service
import scholiast.agent.events
import scholiast.agent.permissions
import scholiast.build.document_updates
import scholiast.build.state
import scholiast.conversations.importer
import scholiast.conversations.repository
import scholiast.conversations.search
import scholiast.core.errors
import scholiast.core.identity
import scholiast.core.progress
import scholiast.curriculum.exams
import scholiast.curriculum.planner
import scholiast.curriculum.questions
import scholiast.curriculum.research
import scholiast.exchange.audit.report
import scholiast.exchange.importer.batch
import scholiast.exchange.importer.service
import scholiast.exchange.importer.settings
import scholiast.exchange.importer.tasks
import scholiast.exchange.readers.agent
import scholiast.exchange.skills.installer
import scholiast.exchange.skills.publisher
import scholiast.exchange.skills.signatures
import scholiast.instructions.access_control
import scholiast.instructions.audit_log
import scholiast.instructions.memories
import scholiast.instructions.proposal_details
import scholiast.instructions.revisions
import scholiast.jobs.definition
import scholiast.jobs.diagnosis
import scholiast.jobs.pinning
import scholiast.jobs.run_repository
import scholiast.jobs.service
import scholiast.knowledge.answers
import scholiast.knowledge.concept_map
import scholiast.knowledge.concept_service
import scholiast.knowledge.concepts.export
import scholiast.knowledge.concepts.llm_extraction
import scholiast.knowledge.concepts.pages
import scholiast.knowledge.disputes.repository
import scholiast.knowledge.disputes.resolutions
import scholiast.knowledge.file_discovery
import scholiast.knowledge.ingestion
import scholiast.knowledge.retrieval
import scholiast.knowledge.source_repository
import scholiast.knowledge.verification.retraction
import scholiast.knowledge.verification.statement_status
import scholiast.knowledge.verification.verifier
import scholiast.learning.change_history
import scholiast.learning.checks
import scholiast.learning.memories
import scholiast.learning.proposal_views
import scholiast.learning.reflection_queue
import scholiast.learning.review
import scholiast.learning.screening.findings
import scholiast.learning.skills
import scholiast.learning.teaching
import scholiast.models.budget
import scholiast.models.messages
import scholiast.search.encoder_cache
import scholiast.search.index_base
import scholiast.sessions
import scholiast.store.backup
import scholiast.store.restore
import scholiast.web.api.knowledge
from scholiast.cli.main import scholiast as root_command

RELEASED_NAMES = json.loads(Path(__file__).with_name("released_names.json").read_text())

# These are JSON fields in command output, HTTP and MCP, keys in stored JSON, or input to the audit log's hashes.
SERIALIZED_FIELDS = {
    scholiast.admin.health_checks.HealthCheckResult: "subject ok detail",
    scholiast.admin.purge.service.ContentLocation: "kind name",
    scholiast.admin.purge.service.PurgeReport: "kind names quoted_in kept backups done",
    scholiast.admin.registry.ExpertProfile: "name model tools consult persona",
    scholiast.admin.registry.BackupRestoreReport: "name head replaced warnings",
    scholiast.agent.checkpoints.service.Checkpoint: "id time workspace conversation changed skipped",
    scholiast.agent.checkpoints.restore.RestoreResult: "id workspace undo_id restored removed failed",
    scholiast.agent.events.Checked: "check passed detail",
    scholiast.agent.events.Compacting: "messages",
    scholiast.agent.events.Result: "status text usage reason steps conversation tainted_by notices checks",
    scholiast.agent.events.Tainted: "origin",
    scholiast.agent.events.ToolFinished: "call text failed",
    scholiast.agent.events.ToolStarted: "call",
    scholiast.agent.permissions.ConsentRequest: "action detail reason conversation_scope",
    scholiast.build.document_updates.DocumentUpdate: "build document version deltas before change preview",
    scholiast.build.state.Assumption: "text certainty",
    scholiast.build.state.Build: """
        name feature repository branch worktree commit test_command live_check step status reason grounding
        rounds deltas
    """,
    scholiast.build.state.Contract: "interfaces files test_files test_command",
    scholiast.build.state.Delta: "kind text evidence belongs_in id folded entry",
    scholiast.build.state.Grounding: "summary files",
    scholiast.build.state.Observation: "kind text evidence belongs_in",
    scholiast.build.state.ScenarioTest: "scenario test",
    scholiast.build.state.BuildRound: """
        report specification scenarios contract tests passing failing red voided feedback confirmed_by
        result log
    """,
    scholiast.build.state.Scenario: "rule given when then",
    scholiast.build.state.Scenarios: "scenarios",
    scholiast.build.state.Specification: "must rejects assumptions",
    scholiast.build.state.ScenarioTests: "tests",
    scholiast.conversations.importer.ConversationImportReport: """
        conversations messages unchanged embedded seconds failed
    """,
    scholiast.conversations.repository.ConversationSummary: """
        id title origin updated messages status workspace tainted_by
    """,
    scholiast.conversations.repository.ConversationDetails: """
        id title origin updated messages status workspace tainted_by turns tokens cost
    """,
    scholiast.conversations.repository.MessageView: "message role speaker time text trust calls",
    scholiast.conversations.search.MessageHit: """
        message role speaker time text trust calls conversation score before after
    """,
    scholiast.core.errors.ItemFailure: "source reason",
    scholiast.core.identity.Person: "name role",
    scholiast.core.progress.Progress: "stage done total unit",
    scholiast.curriculum.exams.GradedAnswer: """
        question topic purpose expected status answer right model_says_right cited keyword_search
        model_alone
    """,
    scholiast.curriculum.exams.ReportCard: """
        exam score topics right_refusals wrong_refusals citation_accuracy sets answered_by tokens cost curve
        results
    """,
    scholiast.curriculum.exams.ExamScore: "questions score keyword_search model_alone model_graded",
    scholiast.curriculum.exams.ExamResult: "time exam passages sets topics",
    scholiast.curriculum.planner.PlanItem: "id kind text state value attempts note expected",
    scholiast.curriculum.planner.Plan: "goal syllabus gaps due uncompared",
    scholiast.curriculum.questions.ExamQuestion: "question answers topic purpose",
    scholiast.curriculum.research.ResearchReport: "goal stopped pages seconds cost steps dropped open skipped failed",
    scholiast.curriculum.research.ResearchStep: "serves kind gap read tangents passages disputes closed",
    scholiast.exchange.audit.report.AuditReport: "path layout profiles memories skills findings",
    scholiast.exchange.audit.report.SkillSummary: "name profile path description words by_agent uses level findings",
    scholiast.exchange.importer.batch.ImportedProposal: "id kind source summary nature clean",
    scholiast.exchange.importer.service.ProfileImportResult: """
        profile expert batch proposals unchanged conversations messages settings
    """,
    scholiast.exchange.importer.service.AgentImportReport: "dry_run experts left_out failed seconds tasks",
    scholiast.exchange.importer.settings.ImportedTable: "name new enabled",
    scholiast.exchange.importer.tasks.ImportedTask: "id assignee title",
    scholiast.exchange.readers.agent.SkippedItem: "source reason",
    scholiast.exchange.skills.installer.InstallPlan: "skills unchanged failed",
    scholiast.exchange.skills.installer.SkillUpdateReport: "proposals unchanged failed",
    scholiast.exchange.skills.installer._LockEntry: "files source path ref commit keep_scripts signer",
    scholiast.exchange.skills.publisher.SkillExportReport: "folders notes failed",
    scholiast.exchange.skills.publisher.PublishResult: "name registry commit evidence",
    scholiast.exchange.skills.signatures.SkillManifest: "name files evidence",
    scholiast.instructions.access_control.TeamOverview: "members rules",
    scholiast.instructions.access_control.ApprovalRule: "second_person set_by time",
    scholiast.instructions.audit_log.AuditEntry: """
        id decision time kind name action base revision author approver conversation proposal contradicts
        previous hash
    """,
    scholiast.instructions.memories.MemoryNote: "text about date project expires",
    scholiast.instructions.revisions.Content: "files meta",
    scholiast.jobs.definition.Job: """
        prompt schedule zone workspace places pages skills tools hosts granted_tools network checks limits
        paused unpinned head model own_model base_url
    """,
    scholiast.jobs.diagnosis.JobDiagnosis: "good bad job orders knowledge cause culprit",
    scholiast.jobs.pinning.InstructionDifference: "kind name summary diff",
    scholiast.jobs.run_repository.JobRun: """
        id job due status started good reason flag text conversation run steps tokens cost revision
        knowledge
    """,
    scholiast.jobs.service.JobOverview: "name job next last behind revoked",
    scholiast.jobs.service.JobUpgradePlan: "name orders model replay change",
    scholiast.knowledge.concepts.export.ExportReport: "folder concepts written unchanged removed failed",
    scholiast.knowledge.concepts.llm_extraction.LlmExtractionEstimate: "passages calls input_tokens output_tokens cost",
    scholiast.knowledge.concepts.llm_extraction.LlmExtractionReport: """
        status calls passages left claims relations dropped failed reason usage
    """,
    scholiast.knowledge.concept_map.ConceptLink: "subject kind target",
    scholiast.knowledge.concept_map.ConceptMap: "centre nodes links more",
    scholiast.knowledge.concept_map.ConceptNode: "name mentions confidence disputed gap",
    scholiast.knowledge.concepts.pages.Claim: "source heading page quote start end subject date text author",
    scholiast.knowledge.concepts.pages.ConceptPage: """
        name aliases mentions definition broader narrower relations claims discussed
    """,
    scholiast.knowledge.concepts.pages.SectionReference: "source title heading page",
    scholiast.knowledge.concepts.pages.Relation: "subject kind target claim",
    scholiast.knowledge.concept_service.ConceptSummary: "name mentions definition",
    scholiast.knowledge.disputes.repository.Dispute: "id kind state sides kept scope person revision history versions",
    scholiast.knowledge.disputes.repository.DisputeSide: (
        "source title heading page quote start end trust copies columns"
    ),
    scholiast.knowledge.disputes.resolutions.Resolution: "revision state kept scope person time",
    scholiast.knowledge.answers.Answer: "status text citations nearest degraded unsupported author contests",
    scholiast.knowledge.answers.Citation: "source title heading page quote start end trust kind columns",
    scholiast.knowledge.answers.DisputeNotice: "dispute state remark",
    scholiast.knowledge.answers.Quote: "source title heading page quote start end trust",
    scholiast.knowledge.file_discovery.SkippedSource: "source reason",
    scholiast.knowledge.ingestion.StudyReport: """
        added updated unchanged removed passages embedded seconds failed skipped
    """,
    scholiast.knowledge.retrieval.SearchHit: "source title heading page text score start end columns trust",
    scholiast.knowledge.source_repository.Source: "id source title trust quality passages pages studied fetched",
    scholiast.knowledge.source_repository.SourceDetail: """
        id source title trust quality passages pages studied fetched headings text
    """,
    scholiast.knowledge.source_repository.SourceTextWindow: "source title trust start before quote after length",
    scholiast.knowledge.verification.retraction.RetractionImpact: "scope sources passages claims concepts answers",
    scholiast.knowledge.verification.statement_status.StatementAssessment: "status confidence why",
    scholiast.knowledge.verification.verifier.ClaimVerdict: """
        status confidence why supporting opposing related author degraded
    """,
    scholiast.learning.change_history.BlameLine: "number text step",
    scholiast.learning.change_history.HistoryEntry: """
        id time kind name action summary revision conversation author approver reason
    """,
    scholiast.learning.change_history.HistoryEntryDetail: """
        id time kind name action summary revision conversation author approver reason diff current_revision
        later_diff
    """,
    scholiast.learning.change_history.PruneSuggestion: "kind name text reason",
    scholiast.learning.change_history.TimelineEntry: "step conversation_title",
    scholiast.learning.checks.Check: "kind value",
    scholiast.learning.memories.Memory: """
        id revision text about date project expires core unresolved author conversation sources
    """,
    scholiast.learning.memories.MemoryDetail: """
        id revision text about date project expires core unresolved author conversation sources earlier
    """,
    scholiast.learning.proposal_views.ProposalView: """
        kind name summary nature diff words findings contradicts conflict id state reason author proposer
        decider conversation time evidence checks tampered replay opinion
    """,
    scholiast.instructions.proposal_details.ModelReview: "by verdict reason",
    scholiast.learning.proposal_views.ChangePreview: """
        kind name summary nature diff words findings contradicts conflict
    """,
    scholiast.learning.proposal_views.ContradictedMemory: "memory text pending revision",
    scholiast.learning.reflection_queue.ReflectionReport: "runs lessons dropped failed",
    scholiast.instructions.proposal_details.ReplayResult: "task before after vacuous note",
    scholiast.learning.review.UnverifiedRun: "run task",
    scholiast.learning.review.ProposalSummary: "id kind name nature summary state reason conflict",
    scholiast.instructions.proposal_details.Evidence: "quote source conversation message time",
    scholiast.learning.screening.findings.ScreeningFinding: "rule level file line quote reason",
    scholiast.learning.skills.Skill: "name description revision enabled",
    scholiast.learning.skills.SkillDetail: "name description revision enabled words fields files edited",
    scholiast.learning.skills.SkillStatistics: "name revision uses checked passed pass_rate tokens cost",
    scholiast.learning.teaching.TeachingResult: "status reason lessons attempts checks usage",
    scholiast.models.budget.UsageSummary: """
        expert day purpose model calls input_tokens output_tokens cached_tokens cost
    """,
    scholiast.models.messages.Notice: "text",
    scholiast.models.messages.TextDelta: "text",
    scholiast.models.messages.ToolCall: "id name arguments",
    scholiast.models.messages.ToolSpec: "name description parameters",
    scholiast.models.messages.Usage: "input_tokens output_tokens cached_tokens cost",
    scholiast.search.encoder_cache.EncoderMetadata: "fingerprint dimensions max_tokens query_prefix passage_prefix",
    scholiast.search.index_base.IndexCheckpoint: "store tick entries seals",
    scholiast.store.backup.BackupRecord: "path machine time tick",
    scholiast.store.backup.BackupReport: "path machine time tick size head left_out warnings",
    scholiast.store.restore.BackupManifest: "format expert time tick head config left_out untrusted tables edits",
    scholiast.store.restore.TableManifest: "columns sha256",
    scholiast.web.api.knowledge.SearchResponse: "hits degraded",
    scholiast.sessions.ConsentAsked: "action detail reason conversation_scope id",
    scholiast.sessions.Opened: "conversation turn",
}


@pytest.mark.parametrize("result_type", SERIALIZED_FIELDS, ids=lambda result_type: result_type.__name__)
def test_serialized_fields_keep_their_names(result_type):
    if dataclasses.is_dataclass(result_type):
        field_names = [field.name for field in dataclasses.fields(result_type)]
    else:
        field_names = list(result_type.model_fields)
    assert set(SERIALIZED_FIELDS[result_type].split()) <= set(field_names)


def test_streamed_event_types_keep_their_names():
    """The HTTP API sends an event's class name as its `type`."""
    event_types = {
        "Compacting": scholiast.agent.events.Compacting,
        "ConsentAsked": scholiast.sessions.ConsentAsked,
        "Notice": scholiast.models.messages.Notice,
        "Opened": scholiast.sessions.Opened,
        "Progress": scholiast.core.progress.Progress,
        "ReportCard": scholiast.curriculum.exams.ReportCard,
        "Result": scholiast.agent.events.Result,
        "StudyReport": scholiast.knowledge.ingestion.StudyReport,
        "Tainted": scholiast.agent.events.Tainted,
        "TextDelta": scholiast.models.messages.TextDelta,
        "ToolFinished": scholiast.agent.events.ToolFinished,
        "ToolStarted": scholiast.agent.events.ToolStarted,
    }
    assert [event_type.__name__ for event_type in event_types.values()] == list(event_types)


def test_released_commands_and_flags_exist():
    assert set(RELEASED_NAMES["commands"]) - list_command_names(root_command) == set()


def test_released_http_routes_and_parameters_exist():
    assert set(RELEASED_NAMES["http"]) - list_http_names() == set()


def test_released_mcp_tools_and_parameters_exist():
    assert set(RELEASED_NAMES["mcp"]) - list_mcp_names(dict(os.environ)) == set()


def test_released_agent_tools_and_parameters_exist(model, expert):
    model.queue_responses(make_tool_call("tool_describe", name="propose_job"), "Done.")
    expert.run("Hello.")
    request = model.requests[-1]
    deferred_schemas = request["messages"][-1]["content"].splitlines()[1:]
    tools = [*request["tools"], *({"function": json.loads(schema)} for schema in deferred_schemas)]
    assert set(RELEASED_NAMES["tools"]) - list_tool_names({"tools": tools}) == set()
