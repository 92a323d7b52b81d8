from typing import Annotated, Literal

import pytest

from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import define_tool
from scholiast.core.errors import ScholiastError


@define_tool
def fire_kiln(
    hours: Annotated[float, "duration"], mode: Literal["bisque", "glaze"] = "bisque", cone: int | None = None
) -> ToolOutput:
    """Fire the kiln."""
    return ToolOutput(f"{hours} {mode} {cone}")


def test_the_schema_describes_float_literal_and_optional_parameters():
    assert fire_kiln.spec.parameters == {
        "type": "object",
        "properties": {
            "hours": {"type": "number", "description": "duration"},
            "mode": {"type": "string", "enum": ["bisque", "glaze"]},
            "cone": {"type": "integer"},
        },
        "required": ["hours"],
    }


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [({"hours": 1.5, "mode": "glaze", "cone": 6}, "1.5 glaze 6"), ({"hours": 2, "cone": None}, "2 bisque None")],
)
def test_valid_arguments_reach_the_function(arguments, expected_text):
    assert fire_kiln.run(arguments).text == expected_text


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"hours": True}, "hours must be of type number"),
        ({"hours": 1, "mode": "raku"}, "mode must be one of: bisque, glaze"),
        ({"hours": 1, "cone": 1.5}, "cone must be of type integer"),
    ],
)
def test_an_invalid_argument_is_named(arguments, expected_error):
    with pytest.raises(ScholiastError, match=expected_error):
        fire_kiln.run(arguments)


def test_an_unsupported_parameter_type_fails_at_definition():
    def load_kiln(pots: dict[str, int]) -> ToolOutput: ...

    with pytest.raises(TypeError, match="cannot have the type"):
        define_tool(load_kiln)
