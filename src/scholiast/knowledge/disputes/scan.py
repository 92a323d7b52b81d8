"""The incremental scan, which compares each new passage with the other sources."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from sqlalchemy import Connection

from scholiast.core.progress import Progress
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.disputes import passage_repository, repository, scan_repository
from scholiast.knowledge.disputes.detection import ConflictDetector, DetectedConflict
from scholiast.knowledge.disputes.judging import MODEL_NOT_RUN_REASON
from scholiast.knowledge.disputes.passages import ParsedPassage
from scholiast.knowledge.disputes.publications import MAX_SMALL_PUBLICATION_PASSAGES, Publication, get_publication

_BATCH_SIZE = 200  # passages; the most work that an interruption can lose
_SEMANTIC_BATCH_SIZE = 5
_PROGRESS_STAGE = "Comparing sources"


class _Task(NamedTuple):
    passage_id: int
    is_semantic: bool  # whether its statements are also searched for by meaning
    after_id: int = 0  # it has already been compared with the passages up to this id


def scan_passages(knowledge_base: KnowledgeBase, detector: ConflictDetector) -> None:
    """Compare the passages that are new or were not checked, and commit each batch."""
    database = knowledge_base.database
    uses_model = detector.judge.model_access != "none"
    with database.read() as connection:
        position = scan_repository.get_scan_position(connection)
        tasks = _plan_tasks(connection, position, retries_unchecked=uses_model)
    done_count = 0
    for batch in _split_tasks(tasks):
        knowledge_base.on_progress(Progress(_PROGRESS_STAGE, done_count, len(tasks), "passages"))
        detected: list[DetectedConflict] = []
        unchecked: list[scan_repository.UncheckedPassage] = []
        tasks_by_id = {task.passage_id: task for task in batch}
        with database.read() as connection:
            for passage in detector.search.load_passages(connection, list(tasks_by_id)):
                task = tasks_by_id[passage.id]
                detector.judge.skip_reasons.clear()
                detected += _compare_passage(connection, detector, passage, task)
                if reasons := detector.judge.skip_reasons:
                    unchecked.append(scan_repository.UncheckedPassage(passage.id, task.is_semantic, reasons[0]))
        with database.write() as connection:
            repository.save_conflicts(connection, detected)
            scan_repository.record_batch(connection, list(tasks_by_id), unchecked)
        done_count += len(batch)
    if tasks:
        knowledge_base.on_progress(Progress(_PROGRESS_STAGE, len(tasks), len(tasks), "passages"))
    if uses_model:
        _recheck_unconfirmed_conflicts(knowledge_base, detector)


def _compare_passage(
    connection: Connection, detector: ConflictDetector, passage: ParsedPassage, task: _Task
) -> Iterator[DetectedConflict]:
    is_semantic = task.is_semantic
    if is_semantic and detector.judge.model_access == "none":
        detector.judge.skip_reasons.append(MODEL_NOT_RUN_REASON)
        is_semantic = False
    for statement in passage.statements:
        if not task.after_id:
            yield from detector.find_value_conflicts(connection, statement)
            yield from detector.find_similar_conflicts(connection, statement)
        if is_semantic:
            yield from detector.find_related_conflicts(connection, statement, task.after_id)


def _plan_tasks(connection: Connection, position: int, retries_unchecked: bool) -> list[_Task]:
    """Return the tasks in ascending order of passage id, so that the scan position can follow them."""
    new_ids = passage_repository.list_passage_ids(connection, position)
    semantic_ids = _select_semantic_passages(connection, position) if new_ids else set()
    tasks = {passage_id: _Task(passage_id, passage_id in semantic_ids) for passage_id in new_ids}
    if not semantic_ids.issuperset(new_ids):  # a new manual does not search for the older notes, so they search for it
        tasks |= {passage_id: _Task(passage_id, True, position) for passage_id in semantic_ids - set(new_ids)}
    unchecked = scan_repository.list_unchecked_passages(connection)
    semantic_ids |= {item.passage for item in unchecked if item.is_semantic}
    retried_ids = list(scan_repository.list_orphaned_versions(connection))
    if retries_unchecked:
        retried_ids += [item.passage for item in unchecked]
    tasks |= {passage_id: _Task(passage_id, passage_id in semantic_ids) for passage_id in retried_ids}
    return sorted(tasks.values())


def _select_semantic_passages(connection: Connection, position: int) -> set[int]:
    """Return the passages of the smallest publications, up to a fixed total, which bounds the cost of the models.

    The sources that joined a publication after the last scan count as a publication of their own.
    """
    groups: dict[tuple[Publication, bool], list[int]] = defaultdict(list)
    sizes: dict[tuple[Publication, bool], int] = defaultdict(int)
    for source in passage_repository.count_passages_by_source(connection):
        key = (get_publication(source.root, source.location), source.id > position)
        groups[key].append(source.id)
        sizes[key] += source.passage_count
    source_ids: list[int] = []
    remaining_counts = {True: MAX_SMALL_PUBLICATION_PASSAGES, False: MAX_SMALL_PUBLICATION_PASSAGES}
    for key in sorted(groups, key=lambda key: (sizes[key], key)):
        _, is_new = key
        remaining_counts[is_new] -= sizes[key]
        if remaining_counts[is_new] >= 0:
            source_ids += groups[key]
    return set(passage_repository.list_source_passage_ids(connection, source_ids))


def _split_tasks(tasks: Sequence[_Task]) -> Iterator[Sequence[_Task]]:
    for batch in batched(tasks, _BATCH_SIZE, strict=False):
        is_slow = any(task.is_semantic for task in batch)
        yield from batched(batch, _SEMANTIC_BATCH_SIZE if is_slow else _BATCH_SIZE, strict=False)


def _recheck_unconfirmed_conflicts(knowledge_base: KnowledgeBase, detector: ConflictDetector) -> None:
    """Confirm or delete each open dispute that was found by comparing values, while the model was unavailable."""
    verdicts: dict[str, bool] = {}
    with knowledge_base.database.read() as connection:
        for dispute_id, (first, second) in repository.load_unconfirmed_pairs(connection).items():
            detector.judge.skip_reasons.clear()
            is_conflict = any(
                detector.judge.find_conflict(premise.format_as_premise(hypothesis), hypothesis.standalone_text)
                for premise, hypothesis in ((first, second), (second, first))
            )
            if not detector.judge.skip_reasons:
                verdicts[dispute_id] = is_conflict
    if verdicts:
        with knowledge_base.database.write() as connection:
            repository.apply_verdicts(connection, verdicts)
