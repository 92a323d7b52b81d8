"""Structured output: requesting JSON that conforms to a pydantic model."""

import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import ModelError, Request

_MAX_ATTEMPTS = 2


def _make_schema_strict(schema: dict[str, Any]) -> None:
    schema.update(required=list(schema["properties"]), additionalProperties=False)
    for field in (schema, *schema["properties"].values()):
        field.pop("title", None)
        field.pop("default", None)


class StructuredOutput(BaseModel):
    """The schema requires every field, as strict servers demand. The defaults apply if a server omits a field."""

    model_config = ConfigDict(json_schema_extra=_make_schema_strict)


class InvalidOutputError(ModelError):
    """The model answered, but its output does not conform to the schema."""


def request_structured_output[S: StructuredOutput](
    output_type: type[S], budget_tracker: BudgetTracker, request: Request, purpose: str
) -> S:
    """Send `request` through `budget_tracker`, and parse the reply as `output_type`.

    A code fence or a think block around the JSON is ignored. An empty or invalid reply is retried once.
    """
    request = replace(request, schema=output_type.model_json_schema())
    for _ in range(_MAX_ATTEMPTS):
        reply = budget_tracker.request_reply(request, purpose)
        text = re.sub(r"(?s)\A.*</think>", "", reply.message.text)
        json_text = text[text.find("{") : text.rfind("}") + 1]
        try:
            return output_type.model_validate_json(json_text.encode(errors="replace"))
        except ValidationError as error:
            if reply.finish_reason == "cut off":
                cause = "cut off"
            elif not text.strip():
                cause = "empty"
            else:
                cause = error.errors()[0]["msg"]
    raise InvalidOutputError(f"{budget_tracker.model.name} gave no usable JSON in {_MAX_ATTEMPTS} tries ({cause}).")
