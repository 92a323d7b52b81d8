"""The concept graph: which keys form one concept, what each concept is named, and the edges between concepts."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Executable,
    Subquery,
    bindparam,
    case,
    func,
    literal_column,
    select,
)

from scholiast.core.caching import thread_safe_cached_property
from scholiast.knowledge.concepts.claims import ALIAS, IS_A, PART_OF, DefinitionRank, MentionRole
from scholiast.knowledge.concepts.recurring_terms import TermUsage, compute_recurrence_threshold, select_recurring_terms
from scholiast.knowledge.concepts.repository import load_merges
from scholiast.knowledge.concepts.splits import load_split_keys
from scholiast.knowledge.concepts.terms import compute_concept_key, is_identifier, split_qualified_name
from scholiast.store.database import split_into_batches
from scholiast.store.schema.concepts import claim_extraction_state, claims, concept_splits, mentions, relations
from scholiast.store.schema.search import index_deletions
from scholiast.store.schema.sources import passages

_WORD_PREFIX_CHARACTERS = 3  # expansions of an abbreviation are equal if their words share prefixes of this length

_MIN_COMMON_WORD_PASSAGES = 10  # such a word has a meaning of its own, besides that of a qualified namesake

# A definition outside a glossary, a reference or the term's own section often covers only one meaning of a common word.
_DEFINITION_WEIGHTS = {DefinitionRank.NONE: 0.05, DefinitionRank.INCIDENTAL: 0.1, DefinitionRank.EXPLICIT: 0.4}

_EDGE_QUERY = select(claims.c.id, *relations.c["kind", "key", "name"], claims.c.key, claims.c.author).join(relations)
_VERSION_QUERY = select(
    select(func.max(claim_extraction_state.c.passage)).scalar_subquery(),
    select(func.max(claims.c.id)).scalar_subquery(),
    select(func.max(index_deletions.c.id)).scalar_subquery(),
    select(func.count(concept_splits.c.id) + func.count(concept_splits.c.undone)).scalar_subquery(),
)


class ConceptEdge(NamedTuple):
    """A relation between two keys, stated by one claim."""

    claim_id: int
    subject: str  # the root key of a concept
    target: str  # the root key of a concept, or the key of a name that is not a concept
    kind: str
    target_name: str  # as spelled in the claim


class PrimaryClaim(NamedTuple):
    """The best definition of a concept, or its first claim if it has no definition."""

    definition_rank: int
    claim_id: int


class _SpellingRank(NamedTuple):
    """Orders the spellings of a key. The greatest is displayed."""

    creates_concept: bool
    negative_length: int  # prefers the singular
    is_heading: bool
    mention_count: int
    name: str


def select_top_mentions(keys: Iterable[str], limit: int | None) -> Subquery:
    """Select the mentions of `keys`, definitions and headings first. `limit` bounds the cost of a very common word."""
    return select(mentions).where(mentions.c.key.in_(keys)).order_by(mentions.c.role.desc()).limit(limit).subquery()


def load_graph_version(connection: Connection) -> tuple[Any, ...]:
    """Return a value that changes whenever claims or mentions do. It does not cover the merges."""
    return tuple(connection.execute(_VERSION_QUERY).one())


class ConceptGraph:
    """A view of the concepts that caches its query results.

    A concept is a group of keys, identified by its root key. Threads can share a graph: each calls `bind_connection`.
    """

    def __init__(self, connection: Connection) -> None:
        self._thread_state = threading.local()
        self.bind_connection(connection)
        self._spellings: dict[str, str] = {}
        self.neighbor_cache: dict[tuple[str, int], tuple[list[str], int]] = {}  # see `concept_map.py`
        self.merges = load_merges(connection)
        self._parent_keys = _load_alias_targets(connection) | self._find_merged_namesakes() | self.merges
        self._member_keys: defaultdict[str, list[str]] = defaultdict(list)
        for key in sorted(self._parent_keys):
            root = self.find_root(key)
            if root != key:
                self._member_keys[root].append(key)

    def bind_connection(self, connection: Connection) -> None:
        """Use `connection` for the current thread's queries."""
        self._thread_state.connection = connection

    @property
    def connection(self) -> Connection:
        connection: Connection = self._thread_state.connection
        return connection

    def find_root(self, key: str) -> str:
        """Return the root key of the concept that `key` belongs to."""
        if key not in self._parent_keys:
            return key
        path: list[str] = []
        while key not in path:
            path.append(key)
            key = self._parent_keys.get(key, key)
        # The path ends in a cycle, which is longer than one key if two names are aliases of each other.
        return min(path[path.index(key) :])

    def list_keys(self, root: str) -> list[str]:
        """Return `root`, followed by the other keys of its concept."""
        return [root, *self._member_keys.get(root, ())]

    def is_alias(self, key: str) -> bool:
        return self.find_root(key) != key

    @thread_safe_cached_property
    def mention_counts(self) -> Counter[str]:
        """The number of passages that mention each concept, by root key."""
        counts: Counter[str] = Counter()
        for key, passage_count in _count_concept_passages(self.connection).items():
            counts[self.find_root(key)] = passage_count
        for root in self._member_keys.keys() & counts.keys():
            counts[root] = self._query_mention_count(root)
        return counts

    def count_mentions(self, root: str) -> int:
        """Return the number of passages that mention `root`, which can also be a name that is not a concept."""
        return self.mention_counts[root] or self._query_mention_count(root)

    @thread_safe_cached_property
    def primary_claims(self) -> dict[str, PrimaryClaim]:
        """The primary claim of each subject, by root key."""
        first_id = func.min(claims.c.id)
        query = (
            select(claims.c.key, claims.c.defines, first_id)
            .group_by(claims.c.key, claims.c.defines)
            .order_by(claims.c.defines, first_id.desc())  # the best comes last, and overwrites the others
        )
        rows = self.connection.execute(query)
        return {self.find_root(key): PrimaryClaim(rank, claim_id) for key, rank, claim_id in rows}

    @thread_safe_cached_property
    def roots_by_importance(self) -> list[str]:
        """The root keys, in descending order of their passage count, weighted by the quality of their definition.

        A term that only one passage mentions comes last, unless it has a section or an entry of its own.
        """
        passage_counts = dict(self.mention_counts) | self._count_keyword_mentions()

        def compute_importance(root: str) -> tuple[bool, float]:
            rank = self.get_definition_rank(root)
            is_established = self.mention_counts[root] > 1 or rank > DefinitionRank.EXPLICIT
            return is_established, passage_counts[root] * _DEFINITION_WEIGHTS.get(rank, 1)

        return sorted(self.mention_counts, key=compute_importance, reverse=True)

    def get_definition_rank(self, root: str) -> DefinitionRank:
        primary_claim = self.primary_claims.get(root)
        return DefinitionRank(primary_claim.definition_rank) if primary_claim else DefinitionRank.NONE

    @thread_safe_cached_property
    def defined_roots(self) -> set[str]:
        """The root keys that have a definition or a section."""
        heading_keys = select(mentions.c.key).where(mentions.c.role >= MentionRole.HEADING)
        definition_keys = select(claims.c.key).where(claims.c.defines > DefinitionRank.NONE)
        roots = {self.find_root(key) for key in self.connection.scalars(heading_keys.union(definition_keys))}
        # A definition of ssl.SSLContext also defines SSLContext.
        unqualified_keys = {compute_concept_key(root.rpartition(".")[2]) for root in roots if "." in root}
        return roots | unqualified_keys | {split_qualified_name(root)[0] for root in roots}

    @thread_safe_cached_property
    def _qualified_keys(self) -> dict[str, list[str]]:
        """The keys that have a qualifier, listed under their key without it."""
        query = select(mentions.c.key).distinct().where(mentions.c.key.like("%)"))
        keys_by_base: defaultdict[str, list[str]] = defaultdict(list)
        for key in sorted(self.connection.scalars(query)):
            keys_by_base[split_qualified_name(key)[0]].append(key)
        return dict(keys_by_base)

    def list_namesakes(self, root: str) -> list[str]:
        """Return the root keys of the other concepts whose name differs from that of `root` only in its qualifier."""
        base_key = split_qualified_name(root)[0]
        roots = {self.find_root(key) for key in (base_key, *self._qualified_keys.get(base_key, ()))}
        return sorted(other for other in roots if other != root and other in self.mention_counts)

    @thread_safe_cached_property
    def edges(self) -> dict[str, list[ConceptEdge]]:
        """All edges, listed under the root key at each end."""
        return self._load_edges(_EDGE_QUERY)

    @thread_safe_cached_property
    def roots_by_breadth(self) -> list[str]:
        """The root keys, broadest first: with a section and a definition, many mentions and many narrower concepts."""
        heading_query = select(mentions.c.key).where(mentions.c.role == MentionRole.HEADING)
        definition_query = select(claims.c.key).where(claims.c.defines > DefinitionRank.INCIDENTAL)
        heading_roots = {self.find_root(key) for key in self.connection.scalars(heading_query)}
        definition_roots = {self.find_root(key) for key in self.connection.scalars(definition_query)}

        def compute_breadth(root: str) -> tuple[bool, float]:
            edges = self.edges.get(root, ())
            narrower_roots = {edge.subject for edge in edges if edge.target == root and edge.kind in (IS_A, PART_OF)}
            is_main_topic = root in heading_roots and root in definition_roots and not is_identifier(root)
            return is_main_topic, self.mention_counts[root] * (1 + len(narrower_roots)) ** 0.5

        return sorted(self.mention_counts, key=compute_breadth, reverse=True)

    def find_key(self, name: str) -> str | None:
        """Return the key of `name`, as a user typed it, or None if no passage mentions it.

        The uppercase form is tried first, because "https" probably means the acronym.
        """
        for spelling in (name.upper(), name, name.lower()):
            key = compute_concept_key(spelling)
            qualified_key = None if self.is_alias(key) else self._find_sole_meaning(key)
            if qualified_key and self._query_mention_count(key) < _MIN_COMMON_WORD_PASSAGES:
                return qualified_key
            query = select(mentions.c.key).where(mentions.c.key.in_(self.list_keys(self.find_root(key)))).limit(1)
            if self.connection.scalar(query):
                return key
        return None

    def get_spellings(self, keys: Iterable[str]) -> dict[str, str]:
        """Return the spelling of each of `keys` that has a mention.

        It is the shortest spelling in a heading, a definition or a link, or else the most frequent one.
        """
        keys = list(keys)
        columns = (mentions.c.key, mentions.c.role, mentions.c.name)
        best_ranks: dict[str, _SpellingRank] = {}
        # The mentions with lower roles are numerous, so they are read only for the keys that have no others.
        for min_role in (MentionRole.LINKED, MentionRole.USED):
            missing_keys = [key for key in keys if key not in self._spellings and key not in best_ranks]
            for batch in split_into_batches(missing_keys):
                query = select(*columns, func.count()).where(mentions.c.key.in_(batch), mentions.c.role >= min_role)
                for key, role, name, mention_count in self.connection.execute(query.group_by(*columns)):
                    rank = _rank_spelling(name, role, mention_count)
                    best_ranks[key] = max(best_ranks.get(key, rank), rank)
        spellings = {key: rank.name for key, rank in best_ranks.items()}
        for batch in split_into_batches(list(spellings)):
            for key, subject in self._load_definition_subjects(batch).items():
                # The command SET must not be shown as "Set", nor the function SPI_exec as its namesake spi_exec.
                if subject.isupper() != spellings[key].isupper() or is_identifier(subject):
                    spellings[key] = subject
        self._spellings |= spellings
        return {key: self._spellings[key] for key in keys if key in self._spellings}

    def get_display_names(self, roots: Iterable[str]) -> dict[str, str]:
        """Return the name of each of `roots`. If a root key has no mention left, one of its aliases names it."""
        keys_by_root = {root: self.list_keys(root) for root in roots}
        spellings = self.get_spellings(key for keys in keys_by_root.values() for key in keys)
        return {
            root: next((spellings[key] for key in keys if key in spellings), root)
            for root, keys in keys_by_root.items()
        }

    def load_edges(self, roots: Sequence[str]) -> dict[str, list[ConceptEdge]]:
        """Return the edges of each of `roots`, without loading all edges unless they are already cached."""
        if "edges" in vars(self):
            edges = self.edges
        else:
            keys = [key for root in roots for key in self.list_keys(root)]
            hypernyms = [phrase for root in roots for phrase in self._hypernyms_by_root.get(root, ())]
            outgoing_query = _EDGE_QUERY.where(claims.c.key.in_(keys))
            incoming_query = _EDGE_QUERY.where(relations.c.key.in_(keys + hypernyms), claims.c.key.not_in(keys))
            edges = self._load_edges(outgoing_query.union_all(incoming_query))
        return {root: edges.get(root, []) for root in roots}

    def list_roots_dependent_on(self, source_ids: set[int]) -> list[str]:
        """Return the root keys of the concepts that would not exist without `source_ids`, most mentioned first."""
        # The ids are inlined, because there can be more of them than a statement can have parameters.
        excluded_ids: BindParameter[list[int]] = bindparam(
            "ids", sorted(source_ids), expanding=True, literal_execute=True
        )
        remaining_passages = select(passages.c.id).where(passages.c.source.not_in(excluded_ids))
        remaining_keys = _count_concept_passages(self.connection, mentions.c.passage.in_(remaining_passages))
        remaining_roots = set(map(self.find_root, remaining_keys))
        return [root for root, _ in self.mention_counts.most_common() if root not in remaining_roots]

    def _load_edges(self, query: Executable) -> dict[str, list[ConceptEdge]]:
        # Sorting here is faster than in SQL. No two rows have the same claim, kind and target.
        rows = sorted(map(tuple, self.connection.execute(query).all()))
        edges: defaultdict[str, list[ConceptEdge]] = defaultdict(list)
        for claim_id, kind, target_key, target_name, subject_key, author in rows:
            subject = self.find_root(subject_key)
            if kind == ALIAS:
                edges[subject].append(ConceptEdge(claim_id, subject, target_key, kind, target_name))
                continue
            target = self._find_head_concept(target_key) if kind == IS_A else self.find_root(target_key)
            is_valid_target = target in self.mention_counts or kind == IS_A or author
            if subject in self.mention_counts and subject != target and is_valid_target:
                edge = ConceptEdge(claim_id, subject, target, kind, target_name)
                edges[subject].append(edge)
                edges[target].append(edge)
        return dict(edges)

    @thread_safe_cached_property
    def _hypernyms_by_root(self) -> dict[str, list[str]]:
        """The targets of is-a relations that have several words, listed under the concept that they end in."""
        query = select(relations.c.key).distinct().where(relations.c.kind == IS_A, relations.c.key.like("% %"))
        phrases_by_root: defaultdict[str, list[str]] = defaultdict(list)
        for phrase in self.connection.scalars(query).all():
            phrases_by_root[self._find_head_concept(phrase)].append(phrase)
        return dict(phrases_by_root)

    def _find_sole_meaning(self, key: str) -> str | None:
        """Return the only qualified form of `key`, if `key` is no concept itself and the owner has not split it."""
        qualified_keys = self._qualified_keys.get(key, ())
        if len(qualified_keys) != 1 or qualified_keys[0] in load_split_keys(self.connection):
            return None
        concept_query = select(mentions.c.key).where(mentions.c.key == key, mentions.c.role >= MentionRole.LINKED)
        return None if self.connection.scalar(concept_query.limit(1)) else qualified_keys[0]

    def _find_merged_namesakes(self) -> dict[str, str]:
        """Map a qualified key to its base key if the owner merged that, before the extraction qualified it."""
        merged_keys = {key for merge in self.merges.items() if merge[0] != merge[1] for key in merge}
        return {qualified_key: key for key in merged_keys if (qualified_key := self._find_sole_meaning(key))}

    def _load_definition_subjects(self, keys: Sequence[str]) -> dict[str, str]:
        """Return the subject of the best definition of each of `keys` that has one."""
        query = select(claims.c.key, claims.c.subject).where(claims.c.key.in_(keys), claims.c.defines > 0)
        return dict(self.connection.execute(query.order_by(claims.c.defines, claims.c.id.desc())).all())

    def _count_keyword_mentions(self) -> dict[str, int]:
        """Count only the uppercase mentions of each concept that is defined in uppercase, such as the command END."""
        query = select(claims.c.id, claims.c.key, claims.c.subject).where(claims.c.defines > DefinitionRank.NONE)
        keys = [
            key
            for claim_id, key, subject in self.connection.execute(query)
            if subject.isupper()
            and key in self.mention_counts
            and key not in self._member_keys
            and self.primary_claims[key].claim_id == claim_id
        ]
        count_query = (
            select(mentions.c.key, func.count(mentions.c.passage.distinct()))
            .where(mentions.c.name == func.upper(mentions.c.name))
            .group_by(mentions.c.key)
        )
        counts: dict[str, int] = {}
        for batch in split_into_batches(keys):
            counts.update(self.connection.execute(count_query.where(mentions.c.key.in_(batch))).all())
        return counts

    def _query_mention_count(self, root: str) -> int:
        query = select(func.count(mentions.c.passage.distinct())).where(mentions.c.key.in_(self.list_keys(root)))
        return self.connection.scalar(query) or 0

    def _find_head_concept(self, phrase: str) -> str:
        """Return the longest suffix of `phrase` that is a concept, such as "enzyme" for "digestive enzyme"."""
        if phrase in self.mention_counts:
            return phrase
        words = phrase.split()
        for start in range(len(words)):
            root = self.find_root(" ".join(words[start:]))
            if root in self.mention_counts:
                return root
        return phrase


def _count_concept_passages(connection: Connection, *conditions: ColumnElement[bool]) -> dict[str, int]:
    """Return the passage count of each key that is a concept by the mentions that satisfy `conditions`, by key."""
    threshold = compute_recurrence_threshold(connection.scalar(select(func.count(passages.c.id))) or 0)
    # The concatenation disables the index on the key. It lacks the passage, so a scan and a sort are faster.
    key_column = mentions.c.key + literal_column("''")
    passage_count_column = func.count(mentions.c.passage.distinct())
    name_count_column = func.count(case((mentions.c.role == MentionRole.NAMED, 1)))
    is_compound = mentions.c.name.like("% %") & (mentions.c.name == func.lower(mentions.c.name))
    compound_count_column = func.count(case((is_compound, 1)))
    max_role_column = func.max(mentions.c.role)
    query = (
        select(key_column, passage_count_column, name_count_column, compound_count_column, max_role_column)
        .where(*conditions)
        .group_by(key_column)
        .having((max_role_column >= MentionRole.LINKED) | (passage_count_column >= threshold))
    )
    counts = {}
    usages = {}
    for key, passage_count, name_count, compound_count, max_role in connection.execute(query):
        if max_role >= MentionRole.LINKED:
            counts[key] = passage_count
        else:
            usages[key] = TermUsage(passage_count, name_count, compound_count)
    return dict(sorted((counts | select_recurring_terms(usages, counts)).items()))


def _load_alias_targets(connection: Connection) -> dict[str, str]:
    """Map each key that the sources state to be an alias to the key that it denotes.

    Aliases that a model extracted are ignored, and so is an abbreviation with two different expansions.
    """
    query = (
        select(relations.c.key, claims.c.key).join(claims).where(relations.c.kind == ALIAS, claims.c.author.is_(None))
    )
    expansions_by_alias: defaultdict[str, set[str]] = defaultdict(set)
    for alias, key in connection.execute(query):
        expansions_by_alias[alias].add(key)
    targets: dict[str, str] = {}
    for alias, expansions in expansions_by_alias.items():
        # Comparing prefixes makes "write-ahead log" and "write-ahead logging" one expansion.
        word_prefixes = {tuple(word[:_WORD_PREFIX_CHARACTERS] for word in key.split()) for key in expansions}
        if len(word_prefixes) == 1:
            target = min(expansions)
            targets |= dict.fromkeys({alias, *expansions} - {target}, target)
    return targets


def _rank_spelling(name: str, role: int, mention_count: int) -> _SpellingRank:
    creates_concept = role >= MentionRole.LINKED
    negative_length = -len(name) if creates_concept else 0
    return _SpellingRank(creates_concept, negative_length, role == MentionRole.HEADING, mention_count, name)
