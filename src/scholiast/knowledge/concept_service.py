"""The concept service: lists, shows, merges, splits and exports concepts, and extracts claims."""

import builtins
import difflib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, true

from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.knowledge.concepts.graph import ConceptGraph, load_graph_version
from scholiast.knowledge.concepts.pages import ConceptPage, build_concept_page, load_claims_by_id
from scholiast.knowledge.concepts.repository import (
    count_claims,
    delete_merges,
    extract_new_passages,
    load_merges,
    save_merge,
)
from scholiast.knowledge.concepts.splits import ConceptSplit, create_split, list_splits, undo_split
from scholiast.knowledge.concepts.terms import compute_concept_key, split_qualified_name
from scholiast.knowledge.context import KnowledgeBase
from scholiast.store.database import split_into_batches
from scholiast.store.page_cache import enlarge_page_cache
from scholiast.store.trust import TrustRules

if TYPE_CHECKING:
    from scholiast.knowledge.concept_map import ConceptMap
    from scholiast.knowledge.concepts.export import ExportReport
    from scholiast.knowledge.concepts.llm_extraction import (
        ExtractionDispatcher,
        LlmExtractionEstimate,
        LlmExtractionReport,
    )

_SUGGESTION_COUNT = 3  # of each type: similar keys, and keys that contain the name
_MIN_SUGGESTION_SIMILARITY = 0.75
_MAX_LABEL_CHARACTERS = 60


@dataclass(frozen=True)
class ConceptSummary:
    """A concept in a list."""

    name: str
    mentions: int  # the number of passages that mention it
    definition: str | None


class ConceptService:
    """Operations on the concepts of `knowledge_base`.

    `open_dispatcher` yields a dispatcher if workers are in use. `list_open_questions` supplies those for an export.
    """

    def __init__(
        self,
        knowledge_base: KnowledgeBase,
        open_dispatcher: Callable[[], AbstractContextManager[ExtractionDispatcher | None]] = nullcontext,
        list_open_questions: Callable[[], Sequence[str]] = tuple,
    ) -> None:
        self._knowledge_base = knowledge_base
        self._open_dispatcher = open_dispatcher
        self._list_open_questions = list_open_questions
        self._cached_graph: ConceptGraph | None = None
        self._cached_version: tuple[Any, ...] | None = None  # None if the graph was loaded during an ingestion
        self._cache_lock = threading.Lock()
        self._extraction_lock = threading.Lock()

    def extract_new_passages(self) -> None:
        """Run the rule-based extraction on the passages that were added since its last run."""
        extract_new_passages(self._knowledge_base)

    def list(self, limit: int | None = 50, search: str | None = None) -> builtins.list[ConceptSummary]:
        """Return the `limit` most important concepts, which are the most mentioned of those that are well defined.

        `search` filters by a substring of a name or an alias.
        """
        search_key = ""
        if search:
            search_key = compute_concept_key(search.lower()) or search
        with self._open_cached_graph() as graph:
            matching_roots = (
                root for root in graph.roots_by_importance if any(search_key in key for key in graph.list_keys(root))
            )
            names = graph.get_display_names(islice(matching_roots, limit))
            definitions = _load_definition_quotes(graph, [*names])
            return [
                ConceptSummary(name, graph.mention_counts[root], definitions.get(root)) for root, name in names.items()
            ]

    def map(self, name: str | None = None, limit: int = 24) -> ConceptMap:
        """Return the concept `name`, by default the broadest one, with at most `limit` neighbors."""
        from scholiast.knowledge.concept_map import ConceptMap, build_concept_map

        with self._open_cached_graph() as graph:
            root = _resolve_root(graph, name) if name else next(iter(graph.roots_by_breadth), None)
            if root is None:
                return ConceptMap(centre=None, nodes=[], links=[], more=0)
            return build_concept_map(graph, self._knowledge_base.file_marks, root, max(limit, 0))

    def show(self, name: str) -> ConceptPage:
        """Return the page of the concept `name`."""
        with self._open_cached_graph() as graph:
            return build_concept_page(graph, _resolve_root(graph, name))

    def merge(self, name: str, target_name: str) -> None:
        """Make `name` an alias of the concept `target_name`."""
        self._extract_under_lock()
        with self._knowledge_base.database.write() as connection:
            graph = ConceptGraph(connection)
            root = _resolve_root(graph, name)
            target_root = _resolve_root(graph, target_name)
            if root == target_root:
                raise MisuseError(f'"{name}" and "{target_name}" are already one concept.')
            save_merge(connection, root, target_root)

    def unmerge(self, name: str) -> None:
        """Separate `name` from the concept that it was merged with, by the owner or as an abbreviation."""
        self._extract_under_lock()
        with self._knowledge_base.database.write() as connection:
            graph = ConceptGraph(connection)
            key = compute_concept_key(name)
            if not graph.is_alias(key):
                key = _resolve_key(graph, name)
            if graph.is_alias(key):
                keys_to_separate = [key]
            else:
                keys_to_separate = [alias for alias in graph.list_keys(key)[1:] if alias in graph.merges]
            if not keys_to_separate:
                raise MisuseError(f'"{name}" is not merged with anything.')
            delete_merges(connection, keys_to_separate)
            # A key that the sources state to be an alias stays separate only if it is merged into itself.
            updated_graph = ConceptGraph(connection)
            for alias in filter(updated_graph.is_alias, keys_to_separate):
                save_merge(connection, alias, alias)

    def split(self, name: str, sources: Sequence[str], label: str, section: str = "") -> str:
        """Make `name`, where `sources` use it, a separate concept. Return its name, which is "`name` (`label`)".

        `sources` are files, directories or sites. With `section`, only the passages under that heading are affected.
        """
        label = " ".join(self._knowledge_base.redactor(label.encode(errors="replace").decode()).split())
        is_valid_label = compute_concept_key(label) and label.isprintable() and not {"(", ")"} & set(label)
        if not is_valid_label or len(label) > _MAX_LABEL_CHARACTERS:
            raise MisuseError(
                f"The label must be words without parentheses, of at most {_MAX_LABEL_CHARACTERS} characters, "
                f"not {label!r}."
            )
        if isinstance(sources, str) or not sources:
            raise MisuseError(f"sources must be a list of one or more files, directories or sites, not {sources!r}.")
        self._extract_under_lock()
        with self._knowledge_base.database.write() as connection:
            graph = ConceptGraph(connection)
            key = _resolve_key(graph, name)
            spelling = graph.get_spellings([key]).get(key, name)
            if split_qualified_name(key)[1]:
                raise MisuseError(f'"{spelling}" already has a label, so it cannot be split again.')
            return create_split(connection, key, spelling, label, sources, section.strip())

    def unsplit(self, name: str) -> None:
        """Undo the split that created the concept `name`, such as "Mercury (planet)"."""
        self._extract_under_lock()
        with self._knowledge_base.database.write() as connection:
            undo_split(connection, ConceptGraph(connection).find_key(name) or compute_concept_key(name), name)

    def list_splits(self) -> builtins.list[ConceptSplit]:
        """Return the log of splits, including undone ones, oldest first."""
        with self._knowledge_base.database.read() as connection:
            return list_splits(connection)

    def compute_source_impact(self, source_ids: Sequence[int]) -> tuple[int, builtins.list[str]]:
        """Return the number of claims in the sources `source_ids`, and the concepts that only they support."""
        self._extract_under_lock()
        with self._knowledge_base.database.read() as connection:
            graph = ConceptGraph(connection)
            dependent_roots = graph.list_roots_dependent_on(set(source_ids))
            return count_claims(connection, source_ids), [*graph.get_display_names(dependent_roots).values()]

    def estimate_deep(self) -> LlmExtractionEstimate:
        """Estimate the calls, tokens and cost of `read_deeply`, without calling the model."""
        from scholiast.knowledge.concepts.llm_extraction import estimate_llm_extraction

        return estimate_llm_extraction(self._knowledge_base)

    def read_deeply(self, max_calls: int | None = None) -> LlmExtractionReport:
        """Run the LLM extraction on the passages that it has not processed, in at most `max_calls` model calls."""
        from scholiast.knowledge.concepts.llm_extraction import run_llm_extraction

        with self._open_dispatcher() as dispatcher:
            return run_llm_extraction(self._knowledge_base, max_calls, dispatcher)

    def run_extraction_task(self, **task_arguments: Any) -> dict[str, int]:
        """Process one batch of a distributed LLM extraction. See `llm_extraction.run_extraction_task`."""
        from scholiast.knowledge.concepts.llm_extraction import run_extraction_task

        return run_extraction_task(self._knowledge_base, **task_arguments)

    def export(self, output_directory: str | os.PathLike[str]) -> ExportReport:
        """Write a textbook and the concepts as Markdown to `output_directory`, or update an earlier export there."""
        from scholiast.knowledge.concepts.export import export_concepts
        from scholiast.knowledge.disputes.repository import load_disputes

        self._extract_under_lock()
        open_questions = self._list_open_questions()
        with self._knowledge_base.database.read() as connection, enlarge_page_cache(connection):
            disputes = load_disputes(connection, TrustRules(connection, self._knowledge_base.file_marks), true())
            output_path = Path(output_directory).expanduser()
            return export_concepts(ConceptGraph(connection), output_path, open_questions, disputes)

    def _extract_under_lock(self) -> None:
        with self._extraction_lock:
            self.extract_new_passages()

    @contextmanager
    def _open_cached_graph(self) -> Iterator[ConceptGraph]:
        """While an ingestion is running, the extraction is left to it, and the graph may be stale."""
        allow_stale = self._knowledge_base.is_ingestion_running()
        if not allow_stale:
            self._extract_under_lock()
        with self._knowledge_base.database.read() as connection:
            yield self._get_cached_graph(connection, allow_stale)

    def _get_cached_graph(self, connection: Connection, allow_stale: bool) -> ConceptGraph:
        version = load_graph_version(connection)
        merges = load_merges(connection)
        with self._cache_lock:
            graph = self._cached_graph
            has_usable_version = allow_stale or self._cached_version == version
            if graph is None or graph.merges != merges or not has_usable_version:
                graph = ConceptGraph(connection)
                self._cached_graph = graph
                self._cached_version = None if allow_stale else version
            graph.bind_connection(connection)
            return graph


def _load_definition_quotes(graph: ConceptGraph, roots: list[str]) -> dict[str, str]:
    roots_by_claim_id = {}
    for root in roots:
        primary_claim = graph.primary_claims.get(root)
        if primary_claim and primary_claim.definition_rank:
            roots_by_claim_id[primary_claim.claim_id] = root
    return {
        roots_by_claim_id[claim_id]: claim.quote
        for batch in split_into_batches(list(roots_by_claim_id))
        for claim_id, claim in load_claims_by_id(graph.connection, batch).items()
    }


def _resolve_root(graph: ConceptGraph, name: str) -> str:
    return graph.find_root(_resolve_key(graph, name))


def _resolve_key(graph: ConceptGraph, name: str) -> str:
    """Return the key of `name`, or raise `NotFoundError` with suggestions."""
    if key := graph.find_key(name):
        return key
    search_key = compute_concept_key(name)
    counts = graph.mention_counts
    similar_roots = difflib.get_close_matches(search_key, counts, _SUGGESTION_COUNT, _MIN_SUGGESTION_SIMILARITY)
    containing_roots = [root for root, _ in counts.most_common() if search_key and search_key in root]
    suggestions = graph.get_display_names(similar_roots + containing_roots[:_SUGGESTION_COUNT])
    if suggestions:
        hint = f"Did you mean: {', '.join(suggestions.values())}?"
    else:
        hint = "`scholiast search` searches all the text."
    raise NotFoundError(f'No concept is called "{name}". {hint}')
