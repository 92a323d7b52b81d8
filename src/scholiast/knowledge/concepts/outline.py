"""Orders the main concepts into chapters, so that a concept follows the concepts that its definition uses."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from sqlalchemy import select

from scholiast.knowledge.concepts.graph import ConceptGraph
from scholiast.knowledge.concepts.pages import ConceptPage
from scholiast.knowledge.concepts.terms import compute_concept_key
from scholiast.store.schema.concepts import mentions

_MAX_CHAPTER_CONCEPTS = 12
_MIN_CHAPTER_CONCEPTS = 3
_MAX_NAME_WORDS = 5
_PREREQUISITE_SIMILARITY = 1.0  # shared among the concepts that have the same prerequisite


def find_prerequisites(graph: ConceptGraph, pages: Mapping[str, ConceptPage]) -> dict[str, list[str]]:
    """Return, for each root key in `pages`, the others that its definition names. The result has no cycle.

    `pages` is in descending order of importance. Where definitions use each other, the more important one is first.
    """
    ranks = {root: rank for rank, root in enumerate(pages)}
    dependencies = [(root, other) for root in pages for other in _find_named_roots(graph, pages, root)]
    dependencies.sort(key=lambda dependency: ranks[dependency[1]] - ranks[dependency[0]])
    prerequisites: dict[str, list[str]] = {root: [] for root in pages}
    for root, other in dependencies:
        if root not in _list_with_prerequisites(other, prerequisites):
            prerequisites[root].append(other)
    return prerequisites


def create_chapters(graph: ConceptGraph, prerequisites: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Group the keys of `prerequisites`, which are in descending order of importance, into ordered chapters.

    Concepts that share passages or define each other share a chapter, unless an earlier chapter needs one of them.
    """
    ranks = {root: rank for rank, root in enumerate(prerequisites)}
    similarities = _compute_similarities(graph, list(prerequisites))
    dependent_counts = Counter(other for others in prerequisites.values() for other in others)
    for root, others in prerequisites.items():
        for other in others:
            pair = frozenset((root, other))
            similarities[pair] = similarities.get(pair, 0) + _PREREQUISITE_SIMILARITY / (1 + dependent_counts[other])
    clusters = _cluster_roots(list(prerequisites), similarities)
    closures = {root: _list_with_prerequisites(root, prerequisites) for root in prerequisites}
    chapters: list[list[str]] = []
    ordered_roots: set[str] = set()

    def expand_cluster(cluster: list[str]) -> list[str]:
        required_roots = (other for root in sorted(cluster, key=ranks.__getitem__) for other in closures[root])
        return [root for root in dict.fromkeys(required_roots) if root not in ordered_roots]

    def compute_cost(cluster: list[str]) -> tuple[int, int]:
        return len(set(expand_cluster(cluster)) - set(cluster)), min(ranks[root] for root in cluster)

    # The chapter of the most important concept is first. Then comes the one that lacks the fewest prerequisites.
    clusters.sort(key=lambda cluster: min(ranks[root] for root in cluster))
    while clusters:
        cluster = min(clusters, key=compute_cost) if chapters else clusters[0]
        clusters.remove(cluster)
        roots = expand_cluster(cluster)
        ordered_roots.update(roots)
        if chapters and len(roots) < _MIN_CHAPTER_CONCEPTS and len(chapters[-1]) < _MAX_CHAPTER_CONCEPTS:
            chapters[-1] += roots
        elif roots:
            chapters.append(roots)
    return chapters


def _find_named_roots(graph: ConceptGraph, pages: Mapping[str, ConceptPage], root: str) -> list[str]:
    """Return the other keys of `pages` that the definition of `root` names. The longest name matches first."""
    definition = pages[root].definition
    if definition is None:
        return []
    words = compute_concept_key(definition.quote).split()
    named_roots = []
    start = 0
    while start < len(words):
        phrases = (words[start : start + length] for length in range(_MAX_NAME_WORDS, 0, -1))
        phrase = next((phrase for phrase in phrases if graph.find_root(" ".join(phrase)) in pages), [])
        other = graph.find_root(" ".join(phrase))
        # The word "set" does not name the command SET.
        if phrase and other != root and (not pages[other].name.isupper() or pages[other].name in definition.quote):
            named_roots.append(other)
        start += len(phrase) or 1
    return list(dict.fromkeys(named_roots))


def _list_with_prerequisites(root: str, prerequisites: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the transitive prerequisites of `root` in topological order, followed by `root`."""
    ordered_roots: dict[str, None] = {}

    def visit_root(current_root: str) -> None:
        for other in prerequisites[current_root]:
            if other not in ordered_roots:
                visit_root(other)
        ordered_roots[current_root] = None

    visit_root(root)
    return list(ordered_roots)


def _compute_similarities(graph: ConceptGraph, roots: Sequence[str]) -> dict[frozenset[str], float]:
    """Return the cosine similarity of the passage sets of each two `roots` that share a passage."""
    keys = [key for root in roots for key in graph.list_keys(root)]
    roots_by_passage: defaultdict[int, set[str]] = defaultdict(set)
    query = select(mentions.c.passage, mentions.c.key).where(mentions.c.key.in_(keys))
    for passage_id, key in graph.connection.execute(query).all():
        roots_by_passage[passage_id].add(graph.find_root(key))
    shared_counts = Counter(frozenset(pair) for group in roots_by_passage.values() for pair in combinations(group, 2))
    return {
        pair: count / math.sqrt(math.prod(graph.mention_counts[root] for root in pair))
        for pair, count in shared_counts.items()
    }


def _cluster_roots(roots: Sequence[str], similarities: Mapping[frozenset[str], float]) -> list[list[str]]:
    """Cluster `roots` agglomeratively, by average linkage, into clusters of at most `_MAX_CHAPTER_CONCEPTS`."""
    clusters = {index: [root] for index, root in enumerate(roots)}
    similarity_sums = {
        (first, second): similarity
        for first, second in combinations(clusters, 2)
        if (similarity := similarities.get(frozenset((roots[first], roots[second]))))
    }
    while True:
        linkages = {
            (first, second): total / (len(clusters[first]) * len(clusters[second]))
            for (first, second), total in similarity_sums.items()
            if len(clusters[first]) + len(clusters[second]) <= _MAX_CHAPTER_CONCEPTS
        }
        if not linkages:
            return list(clusters.values())
        kept, merged = max(linkages, key=linkages.__getitem__)
        clusters[kept] += clusters.pop(merged)
        del similarity_sums[kept, merged]
        for other in clusters.keys() - {kept}:
            if total := similarity_sums.pop((min(other, merged), max(other, merged)), 0):
                pair = (min(other, kept), max(other, kept))
                similarity_sums[pair] = similarity_sums.get(pair, 0) + total
