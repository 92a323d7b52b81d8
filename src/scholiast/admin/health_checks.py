"""The checks of `doctor`. They report each problem with its remedy, and rebuild derived files."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sqlalchemy import func, select

from scholiast.agent.sandbox.executor import describe_sandbox
from scholiast.conversations.messages import MESSAGE_COLLECTION
from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import format_count, format_truncated_list
from scholiast.core.paths import Home
from scholiast.core.progress import ignore_progress
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import Settings
from scholiast.entailment.classifier import load_classifier
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.snapshot import INSTRUCTION_COLLECTIONS
from scholiast.knowledge.chunking import PASSAGE_COLLECTION
from scholiast.knowledge.passage_index import PassageIndex
from scholiast.learning.background_reflection import REFLECTION_LOG_FILE
from scholiast.models.budget import BudgetTracker
from scholiast.models.connection_test import check_model_connection
from scholiast.models.providers import open_model
from scholiast.search.embedding_endpoint import EmbeddingEndpoint, is_endpoint_name
from scholiast.search.embedding_repository import EmbeddingRepository
from scholiast.search.encoder_cache import (
    EncoderMetadata,
    EncoderRole,
    get_encoder_cache_directory,
    get_local_checkpoint_directory,
    is_encoder_downloaded,
)
from scholiast.search.encoders import Embedder, EncoderLoader, EndpointEmbedder, Reranker
from scholiast.search.keyword_index import KeywordIndex
from scholiast.search.vector_index import VectorIndex
from scholiast.store.backends import connect_database, list_stored_experts, open_database
from scholiast.store.database import Database
from scholiast.store.schema.conversations import runs
from scholiast.store.schema.instructions import audit_log

_MIN_FREE_BYTES = 100_000_000
_MAX_LISTED_PATHS = 5
_RESTORE_HINT = "Go back to a backup with: scholiast restore FILE --replace"
_SKIPPED_CHECKS_NOTE = "The audit log, the indexes and the working copy are not checked."

# A check yields, for each finding, whether it passed and a message.
type _Findings = Iterator[tuple[bool, str]]


@dataclass(frozen=True)
class HealthCheckResult:
    subject: str  # a stable JSON value: "folder" is the directory, "ledger" the audit log, "checkout" the working copy
    ok: bool
    detail: str


@dataclass
class _HealthCheckContext:
    """Each check stores here what it could open, for the checks that follow it."""

    home: Home
    expert_name: str
    settings: Settings | None
    resources: ExitStack
    database: Database | None = None
    embedder: EncoderMetadata | None = None


def run_health_checks(
    home: Home, name: str, call: bool = False, settings: Settings | None = None
) -> list[HealthCheckResult]:
    """Check the expert `name` in `home`. A check that fails does not stop the others.

    The chat model is called only if `call` is true. `settings` take the place of those in the files.
    """
    results: list[HealthCheckResult] = []

    def run_check(subject: str, findings: _Findings) -> None:
        try:
            for is_ok, detail in findings:
                results.append(HealthCheckResult(subject, is_ok, detail))
        except (ScholiastError, OSError) as error:
            results.append(HealthCheckResult(subject, False, str(error)))

    with ExitStack() as resources:
        context = _HealthCheckContext(home, name, settings, resources)
        run_check("settings", _check_settings(context))
        run_check("database", _check_database(context))
        run_check("folder", _check_directory(home, name))
        run_check("models", _check_encoders(context))
        run_check("models", _check_entailment_model(context))
        run_check("models", _check_chat_model(context, call))
        if database := context.database:
            repository = InstructionRepository(database, context.settings or Settings(), database.directory)
            run_check("ledger", _check_audit_log(repository))
            run_check("indexes", _check_indexes(database, context.embedder))
            run_check("indexes", _check_embedding(database, context))
            run_check("checkout", _check_working_copy(repository))
            run_check("reflection", _check_reflection(database))
    run_check("sandbox", _check_sandbox())
    return results


def _check_settings(context: _HealthCheckContext) -> _Findings:
    try:
        stored_settings = context.home.load_expert_settings(context.expert_name)
    except (ScholiastError, OSError) as error:
        yield False, f"{str(error).rstrip('.')}. Correct the file. Until then the models are not checked."
    else:
        context.settings = context.settings or stored_settings
        yield True, "The settings are valid."


def _check_database(context: _HealthCheckContext) -> _Findings:
    home = context.home
    name = context.expert_name
    try:
        if name not in list_stored_experts(home):
            yield name == "default", f"There is no expert {name} yet. `scholiast experts` lists them."
            return
        with closing(connect_database(home, name)) as database:
            if errors := "; ".join(database.check_integrity()):
                yield False, f"{database.display_name} is damaged: {errors}. {_SKIPPED_CHECKS_NOTE} {_RESTORE_HINT}"
                return
        context.database = context.resources.enter_context(closing(open_database(home, name)))
        with context.database.write():  # fails if the database is not writable
            pass
    except (ScholiastError, OSError) as error:
        likely_cause = "the server and SCHOLIAST_DATABASE_URL" if home.database_url else "its disk and permissions"
        message = f"{error} Check {likely_cause}."
        yield False, message if context.database else f"{message} {_SKIPPED_CHECKS_NOTE}"
    else:
        yield True, f"{context.database.display_name} passed the integrity check."


def _check_encoders(context: _HealthCheckContext) -> _Findings:
    if not context.settings:
        return
    for role in ("embedder", "reranker"):
        name = getattr(context.settings.search, role)
        if not name:
            continue
        try:
            if is_endpoint_name(name):
                encoder_metadata: EncoderMetadata | None = _test_endpoint(context.settings, role)
            else:
                encoder_metadata = _test_encoder(name, role)
        except ScholiastError as error:
            yield False, str(error)
            continue
        if role == "embedder":
            context.embedder = encoder_metadata
        status = "is available" if encoder_metadata else "will be downloaded by the next `study`"
        yield True, f"The {role} {name} {status}."


def _check_entailment_model(context: _HealthCheckContext) -> _Findings:
    if not context.settings or not (name := context.settings.search.entailment_model):
        return
    if not is_encoder_downloaded(name, "entailment model"):
        yield True, f"The entailment model {name} will be downloaded when first needed, such as by `verify`."
        return
    try:
        load_classifier(name, ignore_progress)
    except ScholiastError as error:
        yield False, str(error)
    else:
        yield True, f"The entailment model {name} is available."


def _test_endpoint(settings: Settings, role: EncoderRole) -> EncoderMetadata:
    if role == "reranker":
        raise ScholiastError(f"The reranker {settings.search.reranker} must be a hub repository or a directory.")
    return EndpointEmbedder(EmbeddingEndpoint(settings.search, Redactor(settings.list_secrets()))).metadata


def _test_encoder(name: str, role: EncoderRole) -> EncoderMetadata | None:
    """Run the encoder `name` and return its metadata, or None if it is not downloaded yet."""
    cache_directory = None if get_local_checkpoint_directory(name) else get_encoder_cache_directory(name, role)
    if cache_directory and not (cache_directory / "card.json").exists():
        return None
    try:
        return _run_encoder(name, role)
    except Exception as error:  # the errors of ONNX Runtime and of the tokenizer have no narrower common class
        if cache_directory:
            remedy = f"Delete {cache_directory}, and `study` will recreate it."
        else:
            remedy = f"Correct search.{role}."
        raise ScholiastError(f"The {role} does not run: {str(error).rstrip('.')}. {remedy}") from error


@cache
def _run_encoder(name: str, role: EncoderRole) -> EncoderMetadata:
    if role == "embedder":
        embedder = Embedder(name, role)
        embedder.embed_texts(["a"])
        return embedder.metadata
    reranker = Reranker(name, role)
    reranker.score_texts("a", ["a"])
    return reranker.metadata


def _check_chat_model(context: _HealthCheckContext, should_call: bool) -> _Findings:
    settings = context.settings
    if not settings:
        return
    if not settings.model.name:
        yield True, "No chat model is set. Only the agent needs one, and `scholiast setup` picks it."
        return
    with closing(open_model(settings.model)) as model:
        if not should_call:
            yield True, f"{model.name} is set up. To try it, run: scholiast doctor --call"
        elif not context.database:
            yield False, f"{model.name} was not called, since there is no database to record the cost in."
        else:
            redactor = Redactor(settings.list_secrets())
            warning = check_model_connection(BudgetTracker(context.database, settings.budget, model, redactor=redactor))
            yield not warning, warning or f"{model.name} answers, and uses tools."


def _check_directory(home: Home, name: str) -> _Findings:
    directory = home.get_expert_directory(name)
    errors = _find_permission_errors(home, name)
    nearest_existing_directory = next(filter(Path.exists, (directory, *directory.parents)))
    free_bytes = shutil.disk_usage(nearest_existing_directory).free
    if free_bytes < _MIN_FREE_BYTES:
        errors.append(f"Only {free_bytes // 10**6} MB are free for {directory}. Free up space, or move SCHOLIAST_HOME.")
    for error in errors:
        yield False, error
    if not errors:
        yield True, f"{free_bytes / 1e9:,.1f} GB are free for {directory}."


def _find_permission_errors(home: Home, name: str) -> list[str]:
    directory = home.get_expert_directory(name)
    home_settings_path = home.path / "config.toml"
    paths = [home.path, home_settings_path, directory, directory / "config.toml", directory / "expert.db"]
    errors = []
    for path in filter(Path.exists, paths):
        mode = path.stat().st_mode
        is_writable = os.access(path, os.W_OK) and mode & 0o200
        if path.name != "config.toml" and not is_writable:
            errors.append(f"{path} cannot be written. Check its owner and its disk, or run: chmod u+w {path}")
        is_reachable_by_others = all(parent.stat().st_mode & 0o011 for parent in path.parents if parent in paths)
        if path == home.path or not (mode & 0o066 and is_reachable_by_others):
            continue
        if path != home_settings_path or _has_api_key(home.load_expert_settings(name)):
            errors.append(f"{path} is open to other users. Run: chmod go= {path}")
    return errors


def _has_api_key(settings: Settings) -> bool:
    return bool(settings.model.api_key or settings.search.api_key)


def _check_audit_log(repository: InstructionRepository) -> _Findings:
    with repository.database.read() as connection:
        entry_count = connection.execute(select(func.count()).select_from(audit_log)).scalar_one()
    errors = list(repository.find_integrity_errors())
    for error in errors:
        yield False, f"{error} {_RESTORE_HINT}"
    if not errors:
        yield True, f"The chain of {format_count(entry_count, 'entry')} verifies, and the instructions agree with it."


def _check_indexes(database: Database, embedder: EncoderMetadata | None) -> _Findings:
    rebuilt_names = []
    for collection in (PASSAGE_COLLECTION, MESSAGE_COLLECTION, *INSTRUCTION_COLLECTIONS.values()):
        directory = database.directory / "index" / collection.table.name
        sentinel_paths = _force_index_verification(directory)
        keyword_index = KeywordIndex(database, collection, directory)
        keyword_index.synchronize()
        if len(keyword_index) == 0:
            continue
        if embedder:
            VectorIndex(database, collection, directory, embedder).synchronize()
        if not sentinel_paths or not all(path.exists() for path in sentinel_paths):
            rebuilt_names.append(collection.table.name)
    if rebuilt_names:
        yield True, f"Rebuilt the indexes of {', '.join(rebuilt_names)}."
    else:
        yield True, "The indexes agree with the database."


def _check_embedding(database: Database, context: _HealthCheckContext) -> _Findings:
    """Report passages without a vector. That is a failure if no process is embedding them."""
    if not context.settings or not context.embedder:
        return
    pending_count, _ = EmbeddingRepository(
        database, PASSAGE_COLLECTION, context.embedder.fingerprint
    ).count_pending_texts()
    if pending_count:
        encoders = EncoderLoader(context.settings.search, secrets=context.settings.list_secrets())
        index = PassageIndex(database, database.directory / "index", encoders)
        index.synchronize()
        status = index.get_embedding_status()
        yield status.is_running or not status.pending, status.format_summary()


def _force_index_verification(directory: Path) -> list[Path]:
    """Touch the files of each index in `directory`, and return one sentinel file for each, which a rebuild deletes.

    An index repairs itself when it synchronizes, but verifies a large file only if its modification time has changed.
    """
    sentinel_paths = []
    for checkpoint_path in directory.glob("*/mark.json"):
        sentinel_path = checkpoint_path.with_name(".examined")
        sentinel_paths.append(sentinel_path)
        with suppress(FileNotFoundError):  # another process is rebuilding the index
            sentinel_path.touch(0o600)
            for path in checkpoint_path.parent.iterdir():
                os.utime(path)
    return sentinel_paths


def _check_working_copy(repository: InstructionRepository) -> _Findings:
    working_copy = repository.working_copy
    if written_paths := working_copy.repair_files():
        summary = format_truncated_list(written_paths, _MAX_LISTED_PATHS)
        yield True, f"Wrote {summary} again."
    edited_paths = working_copy.list_edited_paths()
    for path in edited_paths:
        yield False, f"{path} differs from what is approved, and is not loaded. {_describe_edit_remedy(path)}"
    if not edited_paths:
        yield True, f"The files in {working_copy.directory} are as approved."


def _describe_edit_remedy(path: str) -> str:
    if path.startswith("skills/"):
        name = path.split("/")[1]
        return f"Run `scholiast skills adopt {name}` to accept it, or `skills restore {name}`."
    command = "experts adopt" if path == "SOUL.md" else "memory adopt"
    return f"Run `scholiast {command}` to accept it."


def _check_reflection(database: Database) -> _Findings:
    with database.read() as connection:
        due_count = connection.scalar(select(func.count()).where(runs.c.reflection == "due"))
        failed_count = connection.scalar(select(func.count()).where(runs.c.reflection == "failed"))
    message = f"{due_count} runs are due, and {failed_count} failed."
    if due_count or failed_count:
        message += f" See {database.directory / REFLECTION_LOG_FILE}, and run: scholiast review reflect"
    yield not failed_count, message


def _check_sandbox() -> _Findings:
    for line in describe_sandbox():
        yield True, line
