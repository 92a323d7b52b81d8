"""Load untrusted YAML, with every scalar as a string and with limits on nesting and alias expansion."""

from typing import Any, NamedTuple

import yaml

from scholiast.core.errors import ScholiastError

_MAX_DEPTH = 100  # the libyaml binding recurses in C, where a stack overflow terminates the process
_MAX_ALIASED_CHARACTERS = 1_000_000
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _NodeSize(NamedTuple):
    character_count: int
    depth: int


class _OpenCollection(NamedTuple):
    anchor: str | None
    start_offset: int
    parent_max_depth: int


def load_yaml_documents(text: str) -> list[Any]:
    """Return the documents in `text`. Raise `yaml.YAMLError` if it is invalid, or `ScholiastError` above a limit."""
    _check_limits(text)
    return list(yaml.load_all(text, _LOADER))


def _check_limits(text: str) -> None:
    """Measure `text` as if its aliases were expanded, using parser events so that no node is constructed."""
    character_count = 0
    aliased_character_count = 0
    max_depth = 0  # reached within the innermost open collection
    sizes_by_anchor: dict[str | None, _NodeSize] = {}
    open_collections: list[_OpenCollection] = []
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append(_OpenCollection(event.anchor, character_count, max_depth))
            character_count += 1
            max_depth = len(open_collections)
        elif isinstance(event, yaml.CollectionEndEvent):
            collection = open_collections.pop()
            sizes_by_anchor[collection.anchor] = _NodeSize(
                character_count - collection.start_offset, max_depth - len(open_collections)
            )
            max_depth = max(max_depth, collection.parent_max_depth)
        elif isinstance(event, yaml.ScalarEvent):
            size = _NodeSize(len(event.value) + 1, 0)
            sizes_by_anchor[event.anchor] = size
            character_count += size.character_count
        elif isinstance(event, yaml.AliasEvent):
            # The loader rejects an undefined or recursive alias later.
            size = sizes_by_anchor.get(event.anchor, _NodeSize(0, 0))
            character_count += size.character_count
            aliased_character_count += size.character_count
            max_depth = max(max_depth, len(open_collections) + size.depth)
        if max_depth > _MAX_DEPTH:
            raise ScholiastError(f"its YAML is nested more than {_MAX_DEPTH} deep")
        if aliased_character_count > _MAX_ALIASED_CHARACTERS:
            raise ScholiastError(f"its YAML's aliases repeat more than {_MAX_ALIASED_CHARACTERS:,} characters")
