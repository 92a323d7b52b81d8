"""Rewriting a tool's parameter schema as one object schema.

Anthropic and OpenAI reject `anyOf`, `oneOf` and `allOf` at the top level, and Ollama drops them. The rewritten schema
accepts every value that the original does, and the tool still validates its own arguments.
"""

import json
from dataclasses import replace
from typing import Any

from scholiast.models.messages import JsonObject, ToolSpec

_UNION_KEYWORDS = ("anyOf", "oneOf")
_COMPOSITION_KEYWORDS = (*_UNION_KEYWORDS, "allOf", "$ref")
_MAX_EXPANDED_SCHEMAS = 200  # references may form a cycle, or expand exponentially


def flatten_parameters(tool: ToolSpec) -> ToolSpec:
    """Return `tool` without top-level composition. Its description then lists the alternative required parameters."""
    schema = tool.parameters
    if schema.keys().isdisjoint(_COMPOSITION_KEYWORDS):
        return tool
    merger = _SchemaMerger(schema)
    required = merger.merge_schema(schema)
    properties = {
        name: variants[0] if len(variants) == 1 else {"anyOf": variants}
        for name, variants in merger.property_variants.items()
    }
    omitted_keywords = (*_COMPOSITION_KEYWORDS, "discriminator")
    flat_schema = {keyword: value for keyword, value in schema.items() if keyword not in omitted_keywords}
    flat_schema |= {"type": "object", "properties": properties, "required": required}
    description = "\n".join([tool.description, *merger.constraints]).strip()
    return replace(tool, description=description, parameters=flat_schema)


class _SchemaMerger:
    def __init__(self, root: JsonObject) -> None:
        self.property_variants: dict[str, list[Any]] = {}
        self.constraints: list[str] = []  # sentences for the tool's description
        self._root = root
        self._expanded_count = 0

    def merge_schema(self, schema: Any) -> list[str]:
        """Collect the properties of `schema` and its subschemas. Return the names that every valid value has."""
        self._expanded_count += 1
        if not isinstance(schema, dict) or self._expanded_count > _MAX_EXPANDED_SCHEMAS:
            return []
        for name, property_schema in _get_keyword(schema, "properties", dict).items():
            variants = self.property_variants.setdefault(name, [])
            if property_schema not in variants:
                variants.append(property_schema)
        required = [name for name in _get_keyword(schema, "required", list) if isinstance(name, str)]
        for subschema in _get_keyword(schema, "allOf", list):
            required += self.merge_schema(subschema)
        if reference := _get_keyword(schema, "$ref", str):
            required += self.merge_schema(self._resolve_reference(reference))
        for keyword in _UNION_KEYWORDS:
            if alternatives := _get_keyword(schema, keyword, list):
                required += self._merge_alternatives(alternatives)
        return list(dict.fromkeys(required))

    def _merge_alternatives(self, alternatives: list[Any]) -> list[str]:
        required_lists = [self.merge_schema(alternative) for alternative in alternatives]
        if all(required_lists) and any(names != required_lists[0] for names in required_lists):
            self.constraints.append(f"Give one of these parameter sets: {', '.join(map(json.dumps, required_lists))}.")
        return [name for name in required_lists[0] if all(name in names for names in required_lists)]

    def _resolve_reference(self, reference: str) -> Any:
        target: Any = self._root if reference.startswith("#/") else None
        for segment in reference.split("/")[1:]:
            target = target.get(segment.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target


def _get_keyword[T](schema: JsonObject, keyword: str, expected_type: type[T]) -> T:
    """The schema comes from an MCP server, so a value of another type counts as empty."""
    value = schema.get(keyword)
    return value if isinstance(value, expected_type) else expected_type()
