"""Goal-directed research: repeatedly selects the top plan item, ingests sources for it, and updates the plan."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sqlalchemy import select

from scholiast.agent.permissions import PermissionGuard
from scholiast.agent.tools.web import search_web
from scholiast.core.errors import ItemFailure, MisuseError, ScholiastError
from scholiast.core.progress import Progress
from scholiast.core.prompts import create_prompt_loader
from scholiast.curriculum.crawler import CrawlDisallowedError, Crawler
from scholiast.curriculum.gap_checks import is_gap_closed_by
from scholiast.curriculum.planner import (
    CLOSED_BY_RESEARCH_NOTE,
    DETECTED_GAP_KINDS,
    OFF_TOPIC_NOTE,
    QUESTION_KINDS,
    SYLLABUS_KINDS,
    PlanItem,
    Planner,
)
from scholiast.curriculum.source_ranking import CandidateIndex, CandidateSource
from scholiast.documents.document import Document
from scholiast.documents.registry import MAX_DOCUMENT_BYTES, read_document
from scholiast.knowledge.answers import Answer
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.disputes.service import DisputeService
from scholiast.knowledge.file_discovery import DiscoveredFile, SkippedSource, describe_error, discover_files
from scholiast.knowledge.http_fetch import TOO_LARGE_MESSAGE, Download
from scholiast.knowledge.ingestion import StudyReport
from scholiast.knowledge.source_repository import normalize_location
from scholiast.models.messages import Message, Request
from scholiast.models.structured import StructuredOutput, request_structured_output
from scholiast.store.locations import is_url, normalize_url
from scholiast.store.schema.curriculum import held_out_items
from scholiast.store.schema.sources import sources

# The explanation of each value of `ResearchReport.stopped`.
STOP_REASONS = {
    "pages": "the page limit was reached",
    "time": "the time limit was reached",
    "flat": "recent steps added little",
    "exhausted": "no other relevant source was found",
}

_DEFAULT_MAX_PAGES = 50
_MAX_ATTEMPTS_PER_QUESTION = 2
_MAX_STEPS_WITHOUT_PROGRESS = 5  # research stops after this many consecutive steps without progress
_SOURCES_PER_GAP_STEP = 2
# A step on a topic reads a fraction of the page budget.
_TOPIC_STEPS_PER_BUDGET = 12
_MAX_TOPIC_BUDGET_PAGES = 1000
_MIN_SOURCES_PER_TOPIC_STEP = 3

_INDEX_BATCH_SIZE = 256
_MAX_INDEXED_CHARACTERS = 200_000
_MAX_SUMMARY_BLOCKS = 12
_MAX_SUMMARY_CHARACTERS = 600
_MAX_SYLLABUS_TOPICS = 10
_SEARCH_TIMEOUT_SECONDS = 30
_GOAL_SEPARATOR_PATTERN = re.compile(r"\s*(?:[,;:]|\band\b)\s*")

_load_prompt = create_prompt_loader(__file__)


class _SyllabusReply(StructuredOutput):
    topics: list[str]


@dataclass(frozen=True)
class ResearchStep:
    """One ingestion for one plan item."""

    serves: str  # the goal
    kind: str
    gap: str  # the plan item's text
    read: tuple[str, ...]  # the ingested locations
    tangents: tuple[str, ...]  # URLs that were fetched, and discarded as off-topic
    passages: int  # with new text
    disputes: int  # newly detected
    closed: bool


@dataclass
class ResearchReport:
    """The result of `Expert.pursue`."""

    goal: str
    stopped: Literal["pages", "time", "flat", "exhausted"] = "exhausted"  # "flat" means that progress stopped
    pages: int = 0
    seconds: float = 0
    cost: float | None = 0
    steps: list[ResearchStep] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # gaps that were off-topic
    open: list[str] = field(default_factory=list)  # questions that are still unanswered
    skipped: list[SkippedSource] = field(default_factory=list)
    failed: list[ItemFailure] = field(default_factory=list)


@dataclass(frozen=True)
class Researcher:
    """Starts research runs, and holds their dependencies."""

    knowledge_base: KnowledgeBase
    home: Path
    planner: Planner
    disputes: DisputeService
    ingest_sources: Callable[[Sequence[str], dict[str, Download]], StudyReport]  # takes locations and their downloads
    answer_question: Callable[[str], Answer]

    def research_goal(
        self,
        goal: str,
        locations: Sequence[str],
        use_web_search: bool = False,
        max_pages: int | None = None,
        max_seconds: float | None = None,
        on_step: Callable[[ResearchStep], object] = lambda step: None,
    ) -> ResearchReport:
        """Ingest sources for `goal` from the directories and sites in `locations`, and call `on_step` after each step.

        With `use_web_search`, search results are candidates too: on any site, if `locations` has none. With neither
        `max_pages` nor `max_seconds`, a default page limit applies.
        """
        if not locations and not use_web_search:
            raise MisuseError("There is no source location. Name a directory or a site, or give --web.")
        self.planner.set_goal(goal)
        default_page_limit = math.inf if max_seconds else _DEFAULT_MAX_PAGES
        page_limit = max_pages or default_page_limit
        return _ResearchRun(self, goal, locations, use_web_search, page_limit, max_seconds).run_steps(on_step)


class _ResearchRun:
    """The state of one call of `Researcher.research_goal`."""

    def __init__(
        self,
        researcher: Researcher,
        goal: str,
        locations: Sequence[str],
        use_web_search: bool,
        max_pages: float,
        max_seconds: float | None,
    ) -> None:
        self._researcher = researcher
        self._knowledge_base = researcher.knowledge_base
        self._planner = researcher.planner
        self._start_time = time.monotonic()
        self._deadline = self._start_time + (max_seconds or math.inf)
        self._max_pages = max_pages
        self._report = ResearchReport(goal)
        self._sites = [location for location in locations if is_url(location)]
        self._directories = [Path(normalize_location(location)) for location in locations if not is_url(location)]
        settings = self._knowledge_base.settings
        self._is_search_enabled = use_web_search or bool(self._sites and settings.web.searxng)
        self._crawler = Crawler(
            self._sites,
            allow_any_site=use_web_search and not self._sites,
            is_host_granted=PermissionGuard(settings.grants, None).is_host_granted,
            deadline=self._deadline,
        )
        self._candidate_index = CandidateIndex(self._knowledge_base.index.encoders.embedder, goal)
        self._exhausted_item_ids: set[int] = set()  # items for which this run will find nothing more
        self._searched_item_ids: set[int] = set()
        with self._knowledge_base.database.read() as connection:
            self._excluded_locations = set(connection.scalars(select(sources.c.location)))
            self._excluded_locations.update(connection.scalars(select(held_out_items.c.key)))

    def run_steps(self, on_step: Callable[[ResearchStep], object]) -> ResearchReport:
        report = self._report
        self._index_local_files()
        self._create_syllabus()
        start_pages = [CandidateSource(normalize_url(site), report.goal) for site in self._sites]
        # A start page is fetched even if it is already ingested, because it links to the rest of its site.
        self._excluded_locations -= {page.location for page in start_pages}
        self._add_candidates(start_pages)
        while (stop_reason := self._get_stop_reason()) is None:
            self._planner.refresh_gaps()
            selection = self._select_next_item()
            if selection is None:
                break
            item, candidates = selection
            step = self._execute_step(item, candidates)
            report.steps.append(step)
            on_step(step)
        report.stopped = stop_reason or "exhausted"
        report.open = [item.text for item in self._planner.list_open_items() if item.kind in QUESTION_KINDS]
        report.seconds = round(time.monotonic() - self._start_time, 3)
        return report

    def _is_past_deadline(self) -> bool:
        return time.monotonic() >= self._deadline

    def _get_stop_reason(self) -> Literal["pages", "time", "flat"] | None:
        if self._report.pages >= self._max_pages:
            return "pages"
        if self._is_past_deadline():
            return "time"
        recent_steps = [step for step in self._report.steps if step.kind not in QUESTION_KINDS][
            -_MAX_STEPS_WITHOUT_PROGRESS:
        ]
        has_progress = any(step.passages or step.closed for step in recent_steps)
        if len(recent_steps) == _MAX_STEPS_WITHOUT_PROGRESS and not has_progress:
            return "flat"
        return None

    def _select_next_item(self) -> tuple[PlanItem, list[CandidateSource]] | None:
        """Return the open item with the highest priority that has candidates, and those candidates."""
        # Another pass is needed if a topic's best candidates were too long, since the next ones may fit the budget.
        while items := [item for item in self._planner.list_open_items() if item.id not in self._exhausted_item_ids]:
            # Questions come first until their attempts are used up. Then the other items alternate by priority.
            for item in sorted(items, key=lambda item: item.kind not in QUESTION_KINDS):
                if self._is_past_deadline():
                    return None
                if self._is_off_topic(item):
                    self._planner.update_item(item.id, state="dropped", note=OFF_TOPIC_NOTE)
                    self._report.dropped.append(item.text)
                elif item.kind in QUESTION_KINDS and self._is_answered(item):
                    self._planner.update_item(item.id, state="closed", note=CLOSED_BY_RESEARCH_NOTE)
                elif candidates := self._select_candidates(item):
                    return item, candidates
        return None

    def _is_off_topic(self, item: PlanItem) -> bool:
        is_added_automatically = item.kind == "unanswered" or item.kind in DETECTED_GAP_KINDS
        return is_added_automatically and not self._candidate_index.is_relevant_to_goal(item.text)

    def _select_candidates(self, item: PlanItem) -> list[CandidateSource]:
        """Return the best candidates for `item` that fit the page budget. Mark `item` as exhausted if none can."""
        self._add_search_results(item)
        is_topic = item.kind in SYLLABUS_KINDS
        if is_topic:
            budget_share = int(min(self._max_pages, _MAX_TOPIC_BUDGET_PAGES) / _TOPIC_STEPS_PER_BUDGET)
            source_count = max(_MIN_SOURCES_PER_TOPIC_STEP, budget_share)
        else:
            source_count = _SOURCES_PER_GAP_STEP
        matches = self._candidate_index.rank_candidates(item.text, source_count, is_question=not is_topic)
        if not matches and item.kind == "goal" and (closest_link := self._candidate_index.find_closest_link()):
            selected = self._fit_to_page_budget([closest_link])
        else:
            selected = self._fit_to_page_budget(matches)
        can_retry = is_topic and bool(matches)
        if not selected and not can_retry:
            self._exhausted_item_ids.add(item.id)
        return selected

    def _fit_to_page_budget(self, candidates: Sequence[CandidateSource]) -> list[CandidateSource]:
        remaining_pages = self._max_pages - self._report.pages
        selected = []
        selected_pages = 0
        for candidate in candidates:
            if candidate.page_count > remaining_pages:
                self._candidate_index.mark_visited(candidate.location)
                self._report.skipped.append(SkippedSource(candidate.location, "longer than the remaining page budget"))
            elif selected_pages + candidate.page_count <= remaining_pages:
                selected.append(candidate)
                selected_pages += candidate.page_count
        return selected

    def _execute_step(self, item: PlanItem, candidates: Sequence[CandidateSource]) -> ResearchStep:
        file_paths: list[str] = []
        downloads: dict[str, Download] = {}
        off_topic_urls: list[str] = []
        for candidate in candidates:
            self._candidate_index.mark_visited(candidate.location)
            if not is_url(candidate.location):
                file_paths.append(candidate.location)
                self._report.pages += candidate.page_count
            elif not self._is_past_deadline() and (page := self._fetch_page(candidate.location)):
                download, document = page
                summary = _summarize_document(document)
                if item.kind in QUESTION_KINDS or self._candidate_index.is_relevant_to_goal(summary):
                    downloads[candidate.location] = download
                else:
                    off_topic_urls.append(candidate.location)
        previous_dispute_count = self._count_open_disputes()
        locations = (*file_paths, *downloads)
        study_report = self._researcher.ingest_sources(locations, downloads) if locations else StudyReport()
        self._report.failed += study_report.failed
        self._report.skipped += study_report.skipped
        is_closed = self._record_attempt(item)
        has_embedder = self._knowledge_base.index.encoders.embedder is not None
        return ResearchStep(
            serves=self._report.goal,
            kind=item.kind,
            gap=item.text,
            read=locations,
            tangents=tuple(off_topic_urls),
            passages=study_report.embedded if has_embedder else study_report.added,
            disputes=max(self._count_open_disputes() - previous_dispute_count, 0),
            closed=is_closed,
        )

    def _count_open_disputes(self) -> int:
        """Only values are compared, because `study` must not download the entailment model."""
        self._researcher.disputes.compare_new_passages(use_model=False)
        return len(self._researcher.disputes.list(compare=False))

    def _record_attempt(self, item: PlanItem) -> bool:
        """Count an attempt at `item`, and close it if it is now answered. Return whether it was closed."""
        is_closed = item.kind in QUESTION_KINDS and self._is_answered(item)
        if is_closed:
            self._planner.update_item(item.id, attempts=item.attempts + 1, state="closed", note=CLOSED_BY_RESEARCH_NOTE)
        else:
            self._planner.update_item(item.id, attempts=item.attempts + 1)
        attempts_in_run = 1 + sum(step.gap == item.text for step in self._report.steps)
        has_used_attempts = item.kind in QUESTION_KINDS and attempts_in_run >= _MAX_ATTEMPTS_PER_QUESTION
        if item.kind in DETECTED_GAP_KINDS or has_used_attempts:
            self._exhausted_item_ids.add(item.id)
        return is_closed

    def _fetch_page(self, url: str) -> tuple[Download, Document] | None:
        """Fetch and parse `url`, and add its links as candidates. Return None if it fails or has no content."""
        try:
            download = self._crawler.fetch_page(url)
            self._report.pages += 1
            self._candidate_index.mark_visited(download.url)
            if self._sites:
                self._add_candidates(self._crawler.extract_links(download))
            document = read_document(download.data, download.suffix, download.charset)
        except CrawlDisallowedError as error:
            self._report.skipped.append(SkippedSource(url, str(error)))
            return None
        except ScholiastError as error:
            # A broken link is a defect of the site. Only a URL that the owner gave counts as a failure.
            if url in map(normalize_url, self._sites):
                self._report.failed.append(ItemFailure(url, str(error)))
            else:
                self._report.skipped.append(SkippedSource(url, str(error)))
            return None
        return (download, document) if document.blocks else None

    def _add_search_results(self, item: PlanItem) -> None:
        """Search the web for `item`, once. Detected gaps are never sent, because they quote private sources."""
        if not self._is_search_enabled or item.id in self._searched_item_ids or item.kind in DETECTED_GAP_KINDS:
            return
        self._searched_item_ids.add(item.id)
        try:
            results = search_web(self._knowledge_base.settings.web, item.text, _SEARCH_TIMEOUT_SECONDS)
        except ScholiastError as error:
            self._report.failed.append(ItemFailure("web search", str(error)))
            self._is_search_enabled = False
            return
        self._add_candidates(
            CandidateSource(normalize_url(url), f"{title}. {snippet}")
            for title, url, snippet in results
            if self._crawler.is_url_allowed(url)
        )

    def _is_answered(self, item: PlanItem) -> bool:
        return is_gap_closed_by(self._knowledge_base, self._researcher.answer_question(item.text), item.expected)

    def _create_syllabus(self) -> None:
        """Unless the plan has open topics, add those that the chat model proposes, or else the parts of the goal."""
        if any(item.kind == "topic" for item in self._planner.list_open_items()):
            return
        topics = self._request_topics() if self._knowledge_base.has_model else []
        self._planner.propose_topics(topics or _split_goal(self._report.goal))

    def _request_topics(self) -> list[str]:
        budget_tracker = self._knowledge_base.create_budget_tracker()
        request = Request(_load_prompt("syllabus"), [Message("user", f"Goal: {self._report.goal}")])
        try:
            topics = request_structured_output(_SyllabusReply, budget_tracker, request, "planning").topics
        except ScholiastError as error:
            self._report.failed.append(ItemFailure("syllabus", str(error)))
            topics = []
        self._report.cost = budget_tracker.usage.cost
        return topics[:_MAX_SYLLABUS_TOPICS]

    def _index_local_files(self) -> None:
        files = list(self._discover_files())
        for start in range(0, len(files), _INDEX_BATCH_SIZE):
            if self._is_past_deadline():
                return
            self._knowledge_base.on_progress(Progress("Indexing candidate files", start, len(files), "files"))
            batch = files[start : start + _INDEX_BATCH_SIZE]
            self._add_candidates(filter(None, map(self._read_candidate, batch)))

    def _discover_files(self) -> Iterator[DiscoveredFile]:
        for directory in self._directories:
            if not directory.is_dir():
                raise ScholiastError(f"{directory} is not a directory. To research a goal, name a directory or a site.")
            for result in discover_files(directory, self._researcher.home):
                if isinstance(result, DiscoveredFile):
                    yield result

    def _read_candidate(self, file: DiscoveredFile) -> CandidateSource | None:
        try:
            if file.stat_result.st_size > MAX_DOCUMENT_BYTES:
                raise ScholiastError(TOO_LARGE_MESSAGE)
            document = read_document(Path(file.path).read_bytes(), file.suffix)
        except (ScholiastError, OSError) as error:
            self._report.skipped.append(SkippedSource(file.path, describe_error(error)))
            return None
        if not document.blocks:
            return None
        page_count = max(block.page or 1 for block in document.blocks)
        text = document.text[:_MAX_INDEXED_CHARACTERS]
        return CandidateSource(file.path, _summarize_document(document), page_count, text)

    def _add_candidates(self, candidates: Iterable[CandidateSource]) -> None:
        self._candidate_index.add_candidates(
            candidate for candidate in candidates if candidate.location not in self._excluded_locations
        )


def _split_goal(goal: str) -> list[str]:
    """Return the parts of a `goal` such as "vacuum, locks and replication", or nothing if it has only one."""
    parts = [part for part in _GOAL_SEPARATOR_PATTERN.split(goal) if len(part) > 2]
    return parts if len(parts) > 1 else []


def _summarize_document(document: Document) -> str:
    """Return the title and the opening text, without a heading that repeats the title."""
    opening_text = " ".join(
        document.text[block.start : block.end]
        for block in document.blocks[:_MAX_SUMMARY_BLOCKS]
        if not block.label or block.label != document.title
    )
    return " ".join(f"{document.title}. {opening_text[:_MAX_SUMMARY_CHARACTERS]}".split())
