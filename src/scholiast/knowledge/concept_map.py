"""Builds the concept map: the subgraph around one concept, with confidences and disputes, for display."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, Table, func, select

from scholiast.knowledge.concepts.claims import ALIAS, MENTIONS
from scholiast.knowledge.concepts.graph import ConceptGraph, select_top_mentions
from scholiast.knowledge.concepts.pages import load_claims_by_id
from scholiast.knowledge.concepts.terms import compute_concept_key
from scholiast.knowledge.disputes.repository import load_disputes
from scholiast.knowledge.verification.confidence import EvidenceSourceLoader, compute_confidence
from scholiast.knowledge.verification.statement_status import classify_opposing_sides
from scholiast.store.schema.concepts import claims, mentions
from scholiast.store.schema.disputes import conflicts, resolutions
from scholiast.store.schema.sources import passages
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import TrustRules

APPEARS_WITH = "appears with"  # the kind of a link that is based only on co-occurrence
_COUNT_SMOOTHING = 10  # added to each passage count, so that a name with one mention does not score as closely related
_MAX_SAMPLED_MENTIONS = 300  # whose passages are searched for co-occurring concepts


@dataclass(frozen=True)
class ConceptNode:
    """A concept in the map."""

    name: str
    mentions: int
    confidence: float | None  # of its primary claim; None unless a dispute or a rated source affects that
    disputed: bool
    gap: bool  # true if it has no definition and no section


@dataclass(frozen=True)
class ConceptLink:
    """An edge between two nodes, which are identified by name."""

    subject: str
    kind: str
    target: str


@dataclass(frozen=True)
class ConceptMap:
    """One concept and its closest neighbors."""

    centre: str | None
    nodes: list[ConceptNode]  # the centre is first
    links: list[ConceptLink]
    more: int  # the number of neighbors that were omitted


def build_concept_map(graph: ConceptGraph, file_marks: TaintedFiles, root: str, limit: int) -> ConceptMap:
    """Return the concept `root` with at most `limit` neighbors."""
    neighbors, omitted_count = _select_neighbors(graph, root, limit)
    names = graph.get_display_names([root, *neighbors])
    claim_ids = {key: graph.primary_claims[key].claim_id for key in names if key in graph.primary_claims}
    confidences = _compute_claim_confidences(graph.connection, file_marks, list(claim_ids.values()))
    all_keys = [member_key for key in names for member_key in graph.list_keys(key)]
    disputed_roots = {graph.find_root(key) for key in _find_disputed_keys(graph.connection, all_keys)}
    nodes = [
        ConceptNode(
            name=name,
            mentions=graph.count_mentions(key),
            confidence=confidences.get(claim_ids[key]) if key in claim_ids else None,
            disputed=key in disputed_roots,
            gap=key not in graph.defined_roots,
        )
        for key, name in names.items()
    ]
    return ConceptMap(names[root], nodes, _create_links(graph, root, names), more=omitted_count)


def _select_neighbors(graph: ConceptGraph, root: str, limit: int) -> tuple[list[str], int]:
    """Return the first `limit` neighbors of `root`, and the number of others. The result is cached in `graph`."""
    if (root, limit) not in graph.neighbor_cache:
        neighbors = _rank_neighbors(graph, root, limit)
        graph.neighbor_cache[root, limit] = neighbors[:limit], len(neighbors[limit:])
    return graph.neighbor_cache[root, limit]


def _rank_neighbors(graph: ConceptGraph, root: str, limit: int) -> list[str]:
    """Rank by co-occurrence, but reserve up to half of the first `limit` positions for stated relations."""
    cooccurrence_counts = _count_cooccurrences(graph, root)
    edges = [
        edge
        for edge in graph.edges.get(root, ())
        if edge.kind != ALIAS and (edge.target == root or edge.target in graph.mention_counts)
    ]
    adjacent_keys = {key for edge in edges for key in (edge.subject, edge.target)}
    stated_keys = {key for edge in edges if edge.kind != MENTIONS for key in (edge.subject, edge.target)}

    def compute_association(key: str) -> float:
        shared_count = cooccurrence_counts[key]
        if key in adjacent_keys:
            shared_count += 1
        return shared_count**2 / (graph.mention_counts[key] + _COUNT_SMOOTHING)

    candidate_keys = (adjacent_keys | cooccurrence_counts.keys()) - {root}
    ranked_keys = sorted(candidate_keys, key=lambda key: (-compute_association(key), key))
    reserved_keys = [key for key in ranked_keys if key in stated_keys][: (limit + 1) // 2]
    return list(dict.fromkeys(reserved_keys + ranked_keys))


def _create_links(graph: ConceptGraph, root: str, names: dict[str, str]) -> list[ConceptLink]:
    """Return one link for each related pair of `names`. A node with no edge to `root` gets a co-occurrence link."""
    edges = [
        edge
        for key in names
        for edge in graph.edges.get(key, ())
        if edge.subject == key and edge.target in names and edge.kind != ALIAS
    ]
    links_by_pair: dict[frozenset[str], ConceptLink] = {}
    for edge in sorted(edges, key=lambda edge: edge.kind == MENTIONS):
        link = ConceptLink(names[edge.subject], edge.kind, names[edge.target])
        links_by_pair.setdefault(frozenset((edge.subject, edge.target)), link)
    for key, name in names.items():
        if key != root:
            links_by_pair.setdefault(frozenset((root, key)), ConceptLink(names[root], APPEARS_WITH, name))
    return list(links_by_pair.values())


def _count_cooccurrences(graph: ConceptGraph, root: str) -> Counter[str]:
    passage_ids = select(select_top_mentions(graph.list_keys(root), _MAX_SAMPLED_MENTIONS).c.passage)
    query = (
        select(mentions.c.key, func.count(mentions.c.passage.distinct()))
        .where(mentions.c.passage.in_(passage_ids))
        .group_by(mentions.c.key)
    )
    counts: Counter[str] = Counter()
    for key, passage_count in graph.connection.execute(query).all():
        other_root = graph.find_root(key)
        if other_root in graph.mention_counts:
            counts[other_root] = max(counts[other_root], passage_count)
    return counts


def _compute_claim_confidences(
    connection: Connection, file_marks: TaintedFiles, claim_ids: Sequence[int]
) -> dict[int, float]:
    """Use only each claim's own source and the stored disputes. A search for agreeing sources would be too slow."""
    passage_ids = select(claims.c.passage).where(claims.c.id.in_(claim_ids))
    has_claim_passage = conflicts.c.first.in_(passage_ids) | conflicts.c.second.in_(passage_ids)
    dispute_ids = select(conflicts.c.dispute).where(has_claim_passage).correlate(None)
    disputes = load_disputes(connection, TrustRules(connection, file_marks), conflicts.c.dispute.in_(dispute_ids))
    source_loader = EvidenceSourceLoader(connection, file_marks)
    confidences: dict[int, float] = {}
    for claim_id, claim in load_claims_by_id(connection, claim_ids).items():
        opposing_sides = classify_opposing_sides(disputes, claim.source, claim.start, claim.end, claim.quote)
        if opposing_sides.preferred:
            confidences[claim_id] = 0
            continue
        supporting_sources = source_loader.load_sources(claim.source, claim.start, claim.quote)
        opposing_sources = [
            source
            for side in opposing_sides.unresolved
            for source in source_loader.load_sources(side.source, side.start, side.quote)
        ]
        # Without either, every claim would have the same value: the prior for one source.
        if opposing_sources or any(source.quality != "normal" for source in supporting_sources):
            confidences[claim_id] = compute_confidence(supporting_sources, opposing_sources)[0]
    return confidences


def _find_disputed_keys(connection: Connection, keys: Sequence[str]) -> Iterator[str]:
    """Yield those of `keys` that a side of an open dispute mentions, or makes a claim about."""
    for side in ("first", "second"):
        passage_id, start, end = conflicts.c[side, f"{side}_start", f"{side}_end"]
        claim_query = _select_keys_in_disputed_passages(claims, passage_id, keys)
        yield from connection.scalars(claim_query.where(claims.c.start < end, claims.c.stop > start)).all()
        mention_query = (
            _select_keys_in_disputed_passages(mentions, passage_id, keys)
            .add_columns(func.substr(passages.c.text, start + 1, end - start))
            .where(passages.c.id == passage_id)
        )
        for key, quote in connection.execute(mention_query).all():
            if f" {key} " in f" {compute_concept_key(quote)} ":
                yield key


def _select_keys_in_disputed_passages(table: Table, passage_id: ColumnElement[int], keys: Sequence[str]) -> Select[str]:
    return select(table.c.key).where(
        conflicts.c.dispute.not_in(select(resolutions.c.dispute)),
        table.c.passage == passage_id,
        # The redundant IN, and the concatenation that disables the key index, make the query planner start from
        # the conflicts, which are far fewer than the claims and the mentions.
        table.c.passage.in_(select(passage_id).correlate(None)),
        (table.c.key + "").in_(keys),
    )
