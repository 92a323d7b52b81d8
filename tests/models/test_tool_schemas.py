import pytest

from scholiast.models.messages import ToolSpec
from scholiast.models.tool_schemas import flatten_parameters

STRING = {"type": "string"}
BY_ID = {"properties": {"kind": {"const": "id"}, "id": STRING}, "required": ["kind", "id"]}
BY_URL = {"properties": {"kind": {"const": "url"}, "url": STRING}, "required": ["kind", "url"]}


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_alternatives_are_merged_and_described(keyword):
    schema = {keyword: [BY_ID, {"$ref": "#/$defs/ByUrl"}], "$defs": {"ByUrl": BY_URL}}
    tool = flatten_parameters(ToolSpec("get_page", "Get a page.", schema))
    kind_schema = {"anyOf": [{"const": "id"}, {"const": "url"}]}
    assert tool.parameters["properties"] == {"kind": kind_schema, "id": STRING, "url": STRING}
    assert (tool.parameters["type"], tool.parameters["required"]) == ("object", ["kind"])
    assert keyword not in tool.parameters
    assert '["kind", "id"], ["kind", "url"]' in tool.description


def test_all_of_keeps_every_required_parameter():
    schema = {"properties": {"path": STRING}, "required": ["path"], "allOf": [BY_ID]}
    assert flatten_parameters(ToolSpec("get_page", "", schema)).parameters["required"] == ["path", "kind", "id"]


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": []},
        {"oneOf": "text", "allOf": [True, {"$ref": "other.json"}, {"required": 1}]},
        {"$ref": "#/$defs/A", "$defs": {"A": {"allOf": [{"$ref": "#/$defs/A"}, {"$ref": "#/$defs/A"}]}}},
    ],
)
def test_an_invalid_or_cyclic_schema_becomes_an_empty_object(schema):
    assert flatten_parameters(ToolSpec("get_page", "", schema)).parameters["properties"] == {}
