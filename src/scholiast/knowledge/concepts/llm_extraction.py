"""Claim extraction with a chat model. The model writes the claims; code locates each quote, or drops the claim."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Protocol

from sqlalchemy import Row, Select, exists, func, insert, select

from scholiast.core.errors import ItemFailure, MisuseError
from scholiast.core.progress import Progress
from scholiast.core.prompts import create_prompt_loader
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import BudgetSettings
from scholiast.entailment.checker import EntailmentChecker
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.concepts.claims import DefinitionRank, ExtractedClaim, MentionRole, PassageExtraction
from scholiast.knowledge.concepts.repository import save_extractions
from scholiast.knowledge.concepts.terms import compute_concept_key, is_term, strip_markdown
from scholiast.knowledge.context import KnowledgeBase
from scholiast.models.budget import BudgetError, BudgetTracker
from scholiast.models.messages import Message, ModelError, Request, Usage, estimate_tokens
from scholiast.models.structured import InvalidOutputError, StructuredOutput, request_structured_output
from scholiast.store.database import allocate_ids
from scholiast.store.schema.concepts import llm_extractions
from scholiast.store.schema.sources import passages, sources

_MAX_BATCH_BYTES = 12_000  # much more than the system prompt, but small enough that the reply is not truncated
_MAX_BATCH_PASSAGES = 200
_CHARACTERS_PER_TOKEN = 4
_OUTPUT_TOKEN_RATIO = 0.6  # an estimate of the reply's size relative to the prompt's
_MAX_CONSECUTIVE_FAILURES = 3  # after that, the model is the likely cause, not the passages
_MIN_QUOTE_BYTES = 10  # a shorter quote can match any passage, so it is no evidence
_ANTECEDENT_CHARACTERS = 300
_MAX_SUBJECT_CHARACTERS = 100
_MAX_RELATION_KIND_CHARACTERS = 40
_QUOTATION_MARK_REGEX = "['‘’\"“”]"

_IS_PENDING = ~exists().where(llm_extractions.c.passage == passages.c.id)
_PENDING_PASSAGE_QUERY: Select[Any] = (
    select(*passages.c["id", "context", "alias", "text"], sources.c.location)
    .join(sources)
    .where(_IS_PENDING)
    .order_by(passages.c.id)
)

_load_prompt = create_prompt_loader(__file__)


# The schema of the model's reply. These classes have no docstrings, which would be sent as descriptions.
class _Relation(StructuredOutput):
    kind: str = ""
    target: str = ""


class _Claim(StructuredOutput):
    passage: int = 0
    quote: str = ""
    subject: str = ""
    text: str = ""
    defines: bool = False
    relations: list[_Relation] = []  # noqa: RUF012


class _ExtractionReply(StructuredOutput):
    claims: list[_Claim]


@dataclass(frozen=True)
class LlmExtractionEstimate:
    """The estimated usage of an extraction of all pending passages."""

    passages: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


@dataclass
class LlmExtractionReport:
    """The result of an extraction."""

    status: Literal["done", "stopped", "failed"] = "done"
    calls: int = 0
    passages: int = 0  # processed in this run
    left: int = 0  # passages that are still pending
    claims: int = 0
    relations: int = 0
    dropped: int = 0  # claims without a valid quote or subject
    failed: list[ItemFailure] = field(default_factory=list)
    reason: str = ""  # why `status` is not "done"
    usage: Usage = field(default_factory=Usage)

    def add_counts(self, counts: dict[str, int]) -> None:
        """Add the `counts` of one batch, which are keyed by field name."""
        for name, count in counts.items():
            setattr(self, name, getattr(self, name) + count)


class ExtractionDispatcher(Protocol):
    """Sends tasks to workers, which pass each to `run_extraction_task`, and yields their results."""

    def iterate_results(self, tasks: Iterable[dict[str, Any]], /) -> Iterator[dict[str, int]]: ...


def estimate_llm_extraction(knowledge_base: KnowledgeBase) -> LlmExtractionEstimate:
    """Estimate the calls, tokens and cost of `run_llm_extraction`, without calling the model."""
    model = knowledge_base.create_budget_tracker().model
    schema_tokens = len(str(_ExtractionReply.model_json_schema())) // _CHARACTERS_PER_TOKEN
    passage_count = 0
    call_count = 0
    prompt_tokens = 0
    for batch in _iterate_pending_batches(knowledge_base, model.context_tokens):
        passage_count += len(batch)
        call_count += 1
        prompt_tokens += estimate_tokens(_build_request(batch))
    usage = Usage(prompt_tokens + call_count * schema_tokens, int(prompt_tokens * _OUTPUT_TOKEN_RATIO))
    cost = model.compute_cost(usage)
    return LlmExtractionEstimate(passage_count, call_count, usage.input_tokens, usage.output_tokens, cost)


def run_llm_extraction(
    knowledge_base: KnowledgeBase, max_calls: int | None, dispatcher: ExtractionDispatcher | None = None
) -> LlmExtractionReport:
    """Extract claims from the pending passages, in at most `max_calls` model calls.

    With a `dispatcher`, workers process them first. Any that they leave are processed here, which surfaces the error.
    """
    if max_calls is not None and max_calls < 0:
        raise MisuseError(f"The limit on calls must be 0 or more, not {max_calls}.")
    budget_tracker = knowledge_base.create_budget_tracker()
    with knowledge_base.database.write() as connection:
        [run_id] = allocate_ids(connection, 1)
    budget_tracker.join_run(run_id, max_calls)
    report = LlmExtractionReport()
    total_count = _count_pending_passages(knowledge_base)
    try:
        if dispatcher:
            limits = {"run": run_id, "max_calls": max_calls, "budget": asdict(knowledge_base.settings.budget)}
            batches = _iterate_pending_batches(knowledge_base, budget_tracker.model.context_tokens)
            tasks = ({"ids": [row.id for row in batch], **limits} for batch in batches)
            for counts in dispatcher.iterate_results(tasks):
                report.add_counts(counts)
                progress = Progress("Extracting claims with workers", report.passages, total_count, "passages")
                knowledge_base.on_progress(progress)
        _extract_locally(knowledge_base, budget_tracker, report, total_count)
    except (BudgetError, KeyboardInterrupt) as error:
        report.status = "stopped"
        report.reason = str(error) or "Interrupted."
    except ModelError as error:
        report.status = "failed"
        report.reason = str(error)
    report.failed = list(dict.fromkeys(report.failed))
    report.calls, report.usage = budget_tracker.get_run_totals()
    report.left = _count_pending_passages(knowledge_base)
    return report


def run_extraction_task(
    knowledge_base: KnowledgeBase, ids: list[int], run: int, max_calls: int | None, budget: dict[str, Any]
) -> dict[str, int]:
    """Process the passages `ids` on a worker, and return the counts for the report.

    The parameter names are the keys of the queued task. `run` is the id of the run that `max_calls` and `budget`
    apply to. Where this machine's budget has a lower limit than `budget`, the lower one applies.
    """
    limits: dict[str, Any] = {}
    for name, local_limit in asdict(knowledge_base.settings.budget).items():
        limits[name] = min((limit for limit in (local_limit, budget.get(name)) if limit is not None), default=None)
    model = knowledge_base.create_budget_tracker().model
    budget_tracker = BudgetTracker(
        knowledge_base.database, BudgetSettings(**limits), model, redactor=knowledge_base.redactor
    )
    budget_tracker.join_run(run, max_calls)
    with knowledge_base.database.read() as connection:
        batch = connection.execute(_PENDING_PASSAGE_QUERY.where(passages.c.id.in_(ids))).all()
    return _extract_batch(knowledge_base, budget_tracker, batch) if batch else {}


def _extract_locally(
    knowledge_base: KnowledgeBase, budget_tracker: BudgetTracker, report: LlmExtractionReport, total_count: int
) -> None:
    consecutive_failures = 0
    for batch in _iterate_pending_batches(knowledge_base, budget_tracker.model.context_tokens):
        knowledge_base.on_progress(Progress("Extracting claims", report.passages, total_count, "passages"))
        try:
            report.add_counts(_extract_batch(knowledge_base, budget_tracker, batch))
        except InvalidOutputError as error:
            report.failed += [ItemFailure(row.location, str(error)) for row in batch]
            report.status = "failed"
            report.reason = str(error)
            consecutive_failures += 1
            if consecutive_failures == _MAX_CONSECUTIVE_FAILURES:
                return
        else:
            consecutive_failures = 0


def _count_pending_passages(knowledge_base: KnowledgeBase) -> int:
    with knowledge_base.database.read() as connection:
        return connection.scalar(select(func.count()).select_from(passages).where(_IS_PENDING)) or 0


def _iterate_pending_batches(knowledge_base: KnowledgeBase, context_tokens: int | None) -> Iterator[list[Row[Any]]]:
    # One byte for each token of the context window fills about a quarter of it.
    max_bytes = min(_MAX_BATCH_BYTES, context_tokens or _MAX_BATCH_BYTES)
    last_passage_id = 0
    while True:
        query = _PENDING_PASSAGE_QUERY.where(passages.c.id > last_passage_id).limit(_MAX_BATCH_PASSAGES)
        with knowledge_base.database.read() as connection:
            rows = connection.execute(query).all()
        if not rows:
            return
        batch: list[Row[Any]] = []
        byte_count = 0
        for row in rows:
            byte_count += len(row.text.encode())
            if batch and byte_count > max_bytes:
                break
            batch.append(row)
        yield batch
        last_passage_id = batch[-1].id


def _build_request(batch: Sequence[Row[Any]]) -> Request:
    """A heading is included only where it changes. Repeated headings would be longer than short passages."""
    lines: list[str] = []
    previous_path: list[str] = []
    for number, row in enumerate(batch, 1):
        heading_path = [label for label in (row.alias, *row.context.split(HEADING_SEPARATOR)) if label]
        for level, label in enumerate(heading_path, 1):
            if heading_path[:level] != previous_path[:level]:
                lines.append(f"{'#' * level} {label}")
        lines.append(f"[{number}] {row.text}")
        previous_path = heading_path
    return Request(_load_prompt("extract_claims"), [Message("user", "\n".join(lines))])


def _extract_batch(
    knowledge_base: KnowledgeBase, budget_tracker: BudgetTracker, batch: Sequence[Row[Any]]
) -> dict[str, int]:
    """Extract and store the claims of `batch` in one request. Return counts for `LlmExtractionReport.add_counts`."""
    reply = request_structured_output(_ExtractionReply, budget_tracker, _build_request(batch), "study")
    extractions = [(row, PassageExtraction()) for row in batch]
    dropped_count = 0
    for reply_claim in reply.claims:
        if not 1 <= reply_claim.passage <= len(batch):
            dropped_count += 1
            continue
        row, extraction = extractions[reply_claim.passage - 1]
        claim = _validate_claim(reply_claim, row.text, knowledge_base.redactor)
        if claim is None:
            dropped_count += 1
            continue
        claim = _check_paraphrase(claim, row, knowledge_base.entailment)
        if claim not in extraction.claims:
            extraction.claims.append(claim)
            if is_term(claim.subject):
                extraction.mentions.append((claim.subject, MentionRole.LLM_EXTRACTED))
    with knowledge_base.database.write() as connection:
        # Another process may have processed or deleted some of the passages in the meantime.
        pending_query = select(passages.c.id).where(passages.c.id.in_([row.id for row in batch]), _IS_PENDING)
        pending_ids = set(connection.scalars(pending_query))
        new_extractions = [(row, extraction) for row, extraction in extractions if row.id in pending_ids]
        if new_extractions:
            save_extractions(connection, new_extractions, budget_tracker.model.name)
            connection.execute(insert(llm_extractions), [{"passage": passage_id} for passage_id in pending_ids])
    saved_claims = [claim for _, extraction in new_extractions for claim in extraction.claims]
    return {
        "passages": len(new_extractions),
        "claims": len(saved_claims),
        "relations": sum(len(claim.relations) for claim in saved_claims),
        "dropped": dropped_count,
    }


def _validate_claim(claim: _Claim, passage_text: str, redactor: Redactor) -> ExtractedClaim | None:
    """Return `claim` redacted and with its span, or None if it has no subject or its quote is not in `passage_text`."""

    def sanitize_name(name: str) -> str:
        return strip_markdown(redactor(name))

    subject = sanitize_name(claim.subject)[:_MAX_SUBJECT_CHARACTERS]
    quote_match = _find_quote(claim.quote.strip(), passage_text)
    if not compute_concept_key(subject) or quote_match is None:
        return None
    relations = []
    for relation in claim.relations:
        kind = sanitize_name(relation.kind).lower().replace("_", " ")[:_MAX_RELATION_KIND_CHARACTERS]
        target = sanitize_name(relation.target)
        if kind and is_term(target):
            relations.append((kind, target))
    return ExtractedClaim(
        start=quote_match.start(),
        stop=quote_match.end(),
        subject=subject,
        defines=DefinitionRank.EXPLICIT if claim.defines else DefinitionRank.NONE,
        relations=list(dict.fromkeys(relations)),
        text=" ".join(redactor(claim.text).split()) or None,
    )


def _check_paraphrase(claim: ExtractedClaim, row: Row[Any], entailment: EntailmentChecker) -> ExtractedClaim:
    """Return `claim` without its paraphrase, so that only its quote is shown, unless the passage `row` entails it."""
    if claim.text is None:
        return claim
    # The text before the quote has the antecedents of its pronouns.
    preceding_text = row.text[max(claim.start - _ANTECEDENT_CHARACTERS, 0) : claim.start]
    quote = row.text[claim.start : claim.stop]
    for premise in (quote, f"{row.context}: {preceding_text}{quote}"):
        [judgement] = entailment.check_pairs([(premise, claim.text)])
        if judgement.verdict == "entailed":
            return claim
        if judgement.verdict == "contradicted":
            break
    return replace(claim, text=None)


def _find_quote(quote: str, passage_text: str) -> re.Match[str] | None:
    """Find `quote` in `passage_text`, with any whitespace and any style of quotation mark, since models change both."""
    if not _MIN_QUOTE_BYTES <= len(quote.encode(errors="replace")) <= len(passage_text.encode()):
        return None
    word_patterns = [re.sub(_QUOTATION_MARK_REGEX, _QUOTATION_MARK_REGEX, re.escape(word)) for word in quote.split()]
    return re.search(r"\s+".join(word_patterns), passage_text)
