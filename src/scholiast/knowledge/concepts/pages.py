"""Builds a concept's page: its definition, relations, key claims and the sections that discuss it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, cast, func, select

from scholiast.knowledge.concepts.claims import ALIAS, IS_A, MENTIONS, PART_OF, DefinitionRank
from scholiast.knowledge.concepts.facts import states_default, states_limit
from scholiast.knowledge.concepts.graph import ConceptEdge, ConceptGraph, select_top_mentions
from scholiast.knowledge.concepts.terms import compute_concept_key, split_qualified_name
from scholiast.knowledge.locators import SpanOrigin, find_span_origin
from scholiast.store.database import split_into_batches
from scholiast.store.schema.concepts import claims
from scholiast.store.schema.sources import passages, sources

_MAX_KEY_CLAIMS = 8
_MAX_CANDIDATE_CLAIMS = 400
_CLAIMS_PER_SOURCE_ROUND = 3
_MAX_RELATIONS_PER_GROUP = 12
_MAX_SECTIONS = 8
_MAX_SECTION_MENTIONS = 1500  # mentions that are read to rank the sections
_MAX_BATCHED_PASSAGES = 300  # a concept with more is loaded alone, so that the limits above apply in SQL
_BATCH_SIZE = 100

_NO_ORIGIN = SpanOrigin("", is_ocr=False)
_CLAIM_ORDER = (claims.c.defines.desc(), claims.c.id)
_CLAIM_QUERY = (
    select(
        *claims.c["id", "key", "defines", "start", "stop", "subject", "date", "text", "author"],
        func.substr(passages.c.text, claims.c.start + 1, claims.c.stop - claims.c.start),
        sources.c.location,
        *passages.c["heading", "page", "start"],
        func.nullif(cast(passages.c.locators, Text), "[]"),  # most are empty, and decoding them is costly
    )
    .select_from(claims.join(passages).join(sources))
    .order_by(*_CLAIM_ORDER)
)


class FactRank(IntEnum):
    """How informative a claim is about its concept. Lower is better."""

    DEFAULT = 0  # in the section of the definition, as the next two are
    LIMIT = 1
    OWN_SECTION = 2
    GENERAL_LIMIT = 3  # a default or a limit, in another section
    GENERAL = 4
    INSTANCE = 5  # "The table must exist" is about one table


@dataclass(frozen=True)
class Claim:
    """A statement about a subject, with the quote that it was extracted from."""

    source: str
    heading: str
    page: int | None
    quote: str
    start: int  # the offset of `quote` in the source's stored text
    end: int
    subject: str
    date: str | None
    text: str  # `quote`, or a model's self-contained paraphrase of it
    author: str | None  # the model that wrote `text`
    locator: str = ""  # such as "row 12" or "slide 3"
    is_ocr: bool = False


class RankedClaim(NamedTuple):
    claim: Claim
    definition_rank: int  # a value of `DefinitionRank`
    key: str  # of the subject


@dataclass(frozen=True)
class Relation:
    """A relation between two concepts, with the claim that states it."""

    subject: str
    kind: str
    target: str
    claim: Claim


@dataclass(frozen=True)
class SectionReference:
    """A section of a source."""

    source: str
    title: str
    heading: str
    page: int | None


@dataclass(frozen=True)
class ConceptPage:
    """The definition, relations and claims of one concept."""

    name: str
    aliases: list[str]
    mentions: int  # the number of passages that mention it
    definition: Claim | None
    broader: list[Relation]
    narrower: list[Relation]
    relations: list[Relation]
    claims: list[Claim]  # the key facts; defaults and limits come first
    discussed: list[SectionReference]  # the sections that mention it most
    namesakes: list[str] = field(default_factory=list)  # the other concepts of this name

    def list_cited_claims(self) -> list[Claim]:
        """Return every claim on the page, without duplicates."""
        cited_claims = [self.definition] if self.definition else []
        cited_claims += self.claims
        cited_claims += [relation.claim for relation in (*self.broader, *self.narrower, *self.relations)]
        return list(dict.fromkeys(cited_claims))


def load_claims(connection: Connection, condition: ColumnElement[bool], limit: int | None) -> dict[int, RankedClaim]:
    """Return, by id, at most `limit` claims that satisfy `condition`. The best definitions come first."""
    if limit is not None:
        id_query = select(claims.c.id).where(condition).order_by(*_CLAIM_ORDER).limit(limit).correlate(None)
        condition = claims.c.id.in_(id_query)
    claims_by_id = {}
    for row in connection.execute(_CLAIM_QUERY.where(condition)).all():
        # Unpacking is several times faster than the attribute access of a row.
        claim_id, key, rank, start, stop, subject, date, text, author, quote, *passage_columns = row
        location, heading, page, passage_start, locators = passage_columns
        origin = find_span_origin(json.loads(locators), start, stop) if locators else _NO_ORIGIN
        claim = Claim(
            source=location,
            heading=heading,
            page=page,
            quote=quote,
            start=passage_start + start,
            end=passage_start + stop,
            subject=subject,
            date=date,
            text=text or quote,
            author=author,
            locator=origin.locator,
            is_ocr=origin.is_ocr,
        )
        claims_by_id[claim_id] = RankedClaim(claim, rank, key)
    return claims_by_id


def load_claims_by_id(connection: Connection, claim_ids: Sequence[int]) -> dict[int, Claim]:
    """Return those of the claims `claim_ids` that still exist."""
    return {
        claim_id: ranked.claim
        for batch in split_into_batches(claim_ids)
        for claim_id, ranked in load_claims(connection, claims.c.id.in_(batch), limit=None).items()
    }


def build_concept_page(graph: ConceptGraph, root: str) -> ConceptPage:
    """Return the page of the concept in `graph` whose root key is `root`."""
    return _build_batch(graph, [root])[root]


def iterate_concept_pages(graph: ConceptGraph, roots: Iterable[str]) -> Iterator[tuple[str, ConceptPage]]:
    """Yield each of `roots` with its page, in any order. Only one batch of pages is in memory at a time."""
    batched_roots = []
    for root in roots:
        if graph.count_mentions(root) > _MAX_BATCHED_PASSAGES:
            yield root, build_concept_page(graph, root)
        else:
            batched_roots.append(root)
    for batch in split_into_batches(batched_roots, _BATCH_SIZE):
        yield from _build_batch(graph, batch).items()


def rank_fact(claim: Claim, definition: Claim | None) -> FactRank:
    """Rank `claim` as a fact about the concept that `definition` defines."""
    if definition and _is_in_same_section(claim, definition):
        if states_default(claim.quote):
            return FactRank.DEFAULT
        return FactRank.LIMIT if states_limit(claim.quote) else FactRank.OWN_SECTION
    if claim.quote.startswith("The ") and claim.subject.islower():
        return FactRank.INSTANCE
    return FactRank.GENERAL_LIMIT if states_default(claim.quote) or states_limit(claim.quote) else FactRank.GENERAL


def _build_batch(graph: ConceptGraph, roots: Sequence[str]) -> dict[str, ConceptPage]:
    is_single = len(roots) == 1
    keys = [key for root in roots for key in graph.list_keys(root)]
    candidates = load_claims(graph.connection, claims.c.key.in_(keys), _MAX_CANDIDATE_CLAIMS if is_single else None)
    candidates_by_root: defaultdict[str, list[RankedClaim]] = defaultdict(list)
    for ranked in candidates.values():
        candidates_by_root[graph.find_root(ranked.key)].append(ranked)
    sections_by_root = _load_sections(graph, keys, _MAX_SECTION_MENTIONS if is_single else None)

    edges_by_root = graph.load_edges(roots)
    edge_groups = {root: _group_edges(graph, root, edges) for root, edges in edges_by_root.items()}
    selected_edges = [edge for groups in edge_groups.values() for group in groups for edge in group]
    edge_claims = {claim_id: ranked.claim for claim_id, ranked in candidates.items()}
    missing_ids = {edge.claim_id for edge in selected_edges} - edge_claims.keys()
    edge_claims |= load_claims_by_id(graph.connection, sorted(missing_ids))
    endpoints = {key for edge in selected_edges for key in (edge.subject, edge.target) if key in graph.mention_counts}
    names = graph.get_display_names({*roots, *endpoints})

    def create_relations(group: list[ConceptEdge]) -> list[Relation]:
        return [
            Relation(
                names[edge.subject], edge.kind, names.get(edge.target, edge.target_name), edge_claims[edge.claim_id]
            )
            for edge in group
            if edge.claim_id in edge_claims  # the cached graph can be stale during an ingestion
        ]

    pages = {}
    for root in roots:
        ranked_claims = candidates_by_root[root][:_MAX_CANDIDATE_CLAIMS]
        has_definition = ranked_claims and ranked_claims[0].definition_rank != DefinitionRank.NONE
        definition = ranked_claims[0].claim if has_definition else None
        broader, narrower, other_relations = map(create_relations, edge_groups[root])
        pages[root] = ConceptPage(
            name=names[root],
            aliases=_list_aliases(graph, root, names[root], edges_by_root[root]),
            mentions=graph.count_mentions(root),
            definition=definition,
            broader=broader,
            narrower=narrower,
            relations=other_relations,
            claims=_select_key_claims(ranked_claims, definition, sections_by_root[root]),
            discussed=sections_by_root[root],
            namesakes=list(graph.get_display_names(graph.list_namesakes(root)).values()),
        )
    return pages


def _load_sections(
    graph: ConceptGraph, keys: Sequence[str], mention_limit: int | None
) -> defaultdict[str, list[SectionReference]]:
    """Return, by root key, the sections that mention `keys` most. At most `mention_limit` mentions are read."""
    top_mentions = select_top_mentions(keys, mention_limit)
    score = func.sum(top_mentions.c.role + 1)
    position = func.row_number().over(partition_by=top_mentions.c.key, order_by=(score.desc(), func.min(passages.c.id)))
    sections = (
        select(
            top_mentions.c.key,
            *passages.c["source", "heading"],
            func.min(passages.c.page).label("page"),
            score.label("score"),
            position.label("position"),
        )
        .join(passages, passages.c.id == top_mentions.c.passage)
        .group_by(top_mentions.c.key, *passages.c["source", "heading"])
        .subquery()
    )
    query = (
        select(sections.c.key, *sources.c["location", "title"], *sections.c["heading", "page"])
        .join(sources, sources.c.id == sections.c.source)
        .where(sections.c.position <= _MAX_SECTIONS)
        .order_by(sections.c.score.desc(), sections.c.position, sections.c.key)
    )
    sections_by_root: defaultdict[str, list[SectionReference]] = defaultdict(list)
    for key, *columns in graph.connection.execute(query).all():
        root = graph.find_root(key)
        section = SectionReference(*columns)
        is_duplicate = len(graph.list_keys(root)) > 1 and section in sections_by_root[root]
        if len(sections_by_root[root]) < _MAX_SECTIONS and not is_duplicate:
            sections_by_root[root].append(section)
    return sections_by_root


def _group_edges(graph: ConceptGraph, root: str, edges: list[ConceptEdge]) -> list[list[ConceptEdge]]:
    """Return the top edges of `root` to broader concepts, to narrower ones, and to others."""
    hierarchy_edges = [edge for edge in edges if edge.kind in (IS_A, PART_OF)]
    return [
        _select_top_edges(graph, root, (edge for edge in hierarchy_edges if edge.subject == root)),
        _select_top_edges(graph, root, (edge for edge in hierarchy_edges if edge.target == root)),
        _select_top_edges(graph, root, (edge for edge in edges if _is_other_relation(edge, root))),
    ]


def _is_other_relation(edge: ConceptEdge, root: str) -> bool:
    """An incoming "mentions" edge is excluded: that another definition names `root` says little about it."""
    if edge.kind in (ALIAS, IS_A, PART_OF):
        return False
    return edge.subject == root or edge.kind != MENTIONS


def _select_top_edges(graph: ConceptGraph, root: str, edges: Iterable[ConceptEdge]) -> list[ConceptEdge]:
    """Select one of `edges` for each neighbor of `root`, with the most mentioned neighbors first."""
    edges_by_neighbor: dict[str, ConceptEdge] = {}
    for edge in sorted(edges, key=lambda edge: edge.kind == MENTIONS):
        neighbor = edge.target if edge.subject == root else edge.subject
        edges_by_neighbor.setdefault(neighbor, edge)
    neighbors = sorted(edges_by_neighbor, key=graph.mention_counts.__getitem__, reverse=True)
    return [edges_by_neighbor[neighbor] for neighbor in neighbors[:_MAX_RELATIONS_PER_GROUP]]


def _list_aliases(graph: ConceptGraph, root: str, display_name: str, edges: list[ConceptEdge]) -> list[str]:
    aliases_by_key = {
        edge.target: edge.target_name for edge in edges if edge.kind == ALIAS and edge.target not in graph.merges
    }
    aliases_by_key |= graph.get_spellings(graph.list_keys(root)[1:])
    aliases_by_key.pop(compute_concept_key(display_name), None)
    return sorted(aliases_by_key.values())


def _is_in_same_section(claim: Claim, definition: Claim) -> bool:
    return claim.source == definition.source and claim.heading == definition.heading


def _is_fact_about_concept(claim: Claim, definition: Claim | None) -> bool:
    """Outside the section of `definition`, a quote must name its subject: another entry can have the same heading."""
    subject = split_qualified_name(claim.subject)[0]
    if claim.quote == subject:  # an entry in a list of abbreviations
        return False
    if definition is None or claim.author or _is_in_same_section(claim, definition):
        return True
    defined_name = split_qualified_name(definition.subject)[0]
    if defined_name.isupper() and defined_name.casefold() == subject.casefold():
        return defined_name in claim.quote  # the word "set" is not the command SET
    return subject.casefold().removesuffix("s") in claim.quote.casefold()


def _select_key_claims(
    ranked_claims: list[RankedClaim], definition: Claim | None, sections: list[SectionReference]
) -> list[Claim]:
    """Select claims by `FactRank`, then in rounds of a few from each source, starting with the top `sections`."""
    source_ranks: dict[str, int] = {}
    for rank, section in enumerate(sections):
        source_ranks.setdefault(section.source, rank)
    seen_quotes = {definition.quote} if definition else set()
    claim_counts_by_source: Counter[str] = Counter()
    sortable_claims = []
    # A model's claims come first, so that they replace the rule-based claims that have the same quote.
    for claim, definition_rank, _ in sorted(ranked_claims, key=lambda ranked: ranked.claim.author is None):
        if claim.quote in seen_quotes or not _is_fact_about_concept(claim, definition):
            continue
        seen_quotes.add(claim.quote)
        fact_rank = FactRank.INSTANCE if definition_rank == DefinitionRank.INCIDENTAL else rank_fact(claim, definition)
        round_index = 0
        if fact_rank > FactRank.OWN_SECTION:
            round_index = claim_counts_by_source[claim.source] // _CLAIMS_PER_SOURCE_ROUND
            claim_counts_by_source[claim.source] += 1
        sortable_claims.append(((fact_rank, round_index, source_ranks.get(claim.source, len(sections))), claim))
    sortable_claims.sort(key=lambda pair: pair[0])
    return [claim for _, claim in sortable_claims[:_MAX_KEY_CLAIMS]]
