"""Creating a tool, with its JSON Schema and argument validation, from a function's signature and docstring."""

import inspect
from collections.abc import Callable, Generator
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints, is_typeddict

from scholiast.agent.events import Event
from scholiast.agent.tool_output import ToolOutput
from scholiast.core.errors import ScholiastError
from scholiast.models.messages import JsonObject, ToolSpec

_JSON_TYPES: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}

type ToolStream = Generator[Event, None, ToolOutput]  # of a tool that reports events while it runs


class ToolArgumentError(ScholiastError):
    """The arguments of a call do not match the tool's schema."""


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    run: Callable[[JsonObject], ToolOutput | ToolStream]


def define_tool(function: Callable[..., ToolOutput | ToolStream]) -> Tool:
    """Create a tool that calls `function`. Its docstring is sent with every request, so keep it short.

    A parameter is a `str`, `int`, `float`, `bool`, `Literal`, `TypedDict`, or a list of one of these. It is
    optional if it has a default, and its type may then include None. `Annotated[type, "text"]` adds a description.
    """
    parameters = inspect.signature(function).parameters
    properties = {name: _create_schema(parameter.annotation) for name, parameter in parameters.items()}
    required_names = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]

    def run_tool(arguments: JsonObject) -> ToolOutput | ToolStream:
        values = _remove_nulls(arguments)
        if unknown_names := values.keys() - properties.keys():
            raise ToolArgumentError(f"There is no parameter {min(unknown_names)}. There are: {', '.join(properties)}.")
        for name in required_names:
            if name not in values:
                raise ToolArgumentError(f"The parameter {name} is missing.")
        for name, value in values.items():
            if not _matches_schema(value, properties[name]):
                raise ToolArgumentError(f"The parameter {name} must be {_describe_schema(properties[name])}.")
        return function(**values)

    description = " ".join((function.__doc__ or "").split())
    schema = {"type": "object", "properties": properties, "required": required_names}
    return Tool(ToolSpec(function.__name__, description, schema), run_tool)


def _remove_nulls(arguments: JsonObject) -> dict[str, Any]:
    """Some models send null for each parameter that they omit."""
    return {name: value for name, value in arguments.items() if value is not None}


def _create_schema(annotation: Any) -> dict[str, Any]:
    if isinstance(annotation, TypeAliasType):
        return _create_schema(annotation.__value__)
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return {**_create_schema(arguments[0]), "description": arguments[1]}
    if origin is list:
        return {"type": "array", "items": _create_schema(arguments[0])}
    if is_typeddict(annotation):
        properties = {name: _create_schema(hint) for name, hint in get_type_hints(annotation).items()}
        return {"type": "object", "properties": properties, "required": sorted(annotation.__required_keys__)}
    if origin is Literal and len({type(value) for value in arguments}) == 1:
        return {**_create_schema(type(arguments[0])), "enum": list(arguments)}
    if origin is Union:
        non_null_types = [argument for argument in arguments if argument is not NoneType]
        if len(non_null_types) == 1:
            return _create_schema(non_null_types[0])
    if annotation not in _JSON_TYPES:
        raise TypeError(f"A tool parameter cannot have the type {annotation}. See `define_tool` for the valid types.")
    return {"type": _JSON_TYPES[annotation]}


def _matches_schema(value: Any, schema: JsonObject) -> bool:
    if isinstance(value, list):
        return "items" in schema and all(_matches_schema(item, schema["items"]) for item in value)
    if isinstance(value, dict) and "properties" in schema:
        fields = _remove_nulls(value)
        has_valid_names = set(schema["required"]) <= fields.keys() <= schema["properties"].keys()
        return has_valid_names and all(_matches_schema(fields[name], schema["properties"][name]) for name in fields)
    if "enum" in schema and value not in schema["enum"]:
        return False
    json_type = _JSON_TYPES.get(type(value))
    return json_type == schema["type"] or (json_type == "integer" and schema["type"] == "number")


def _describe_schema(schema: JsonObject) -> str:
    if "enum" in schema:
        return f"one of: {', '.join(map(str, schema['enum']))}"
    if "properties" in schema.get("items", {}):
        return f"an array of objects with the properties: {', '.join(schema['items']['properties'])}"
    return f"of type {schema['type']}"
