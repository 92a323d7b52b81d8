"""Converting a SKILL.md to the strict Agent Skills format, which skills-ref validates."""

import json
import re
import unicodedata
from typing import Any, NamedTuple

from scholiast.instructions.skills import parse_skill_header

_MAX_NAME_LENGTH = 64
_MAX_FIELD_LENGTHS = {"description": 1024, "compatibility": 500}
_OPTIONAL_STANDARD_KEYS = ("license", "compatibility", "allowed-tools")
_RESTRICTION_KEY = re.compile(
    r"^(?:dis(?:allow|able)|requir|prerequisites|platforms|environments|user-invocable|paths)"
)
# skills-ref ends the front matter at the first `---`, even inside a value. YAML does not preserve the other characters.
_NEEDS_ESCAPING = re.compile(r"-(?=--)|[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class ConvertedSkill(NamedTuple):
    name: str
    text: str  # of SKILL.md
    restrictions: list[str]  # those for which the standard has no field; the body states them


def convert_to_standard_format(name: str, files: dict[str, str]) -> ConvertedSkill:
    """Convert the SKILL.md in `files`. Non-standard fields move under `metadata`, and `name` is normalized."""
    header = parse_skill_header(files, name)
    name_words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower())
    standard_name = "-".join(name_words)[:_MAX_NAME_LENGTH].rstrip("-")

    extra_fields = {key: value for key, value in header.fields.items() if key not in ("name", "description")}
    if "allowed_tools" in extra_fields:
        extra_fields.setdefault("allowed-tools", extra_fields.pop("allowed_tools"))
    fields = {"name": standard_name, "description": header.description}
    for key in _OPTIONAL_STANDARD_KEYS:
        if key in extra_fields:
            fields[key] = _flatten_value(extra_fields.pop(key))
    if _flatten_value(extra_fields.get("disable-model-invocation", "")).lower() == "true":
        fields["description"] = f"Use only when the user asks for it by name. {header.description}"

    restrictions = [
        f"{key}: {_flatten_value(value)}" for key, value in extra_fields.items() if _RESTRICTION_KEY.match(key)
    ]
    preamble = []
    if restrictions:
        preamble.append(f"This skill is restricted. Keep to: {'; '.join(restrictions)}.")
    for key, max_length in _MAX_FIELD_LENGTHS.items():
        if len(fields.get(key, "")) > max_length:
            preamble.append(f"Its {key} in full: {fields[key]}")
            fields[key] = fields[key][: max_length - 1] + "…"

    if isinstance(extra_fields.get("metadata"), dict):
        existing_metadata = extra_fields.pop("metadata")
        extra_fields = existing_metadata | extra_fields
    text = "\n\n".join([_render_front_matter(fields, extra_fields), *preamble, header.body.lstrip("\n")])
    return ConvertedSkill(standard_name, text, restrictions)


def _render_front_matter(fields: dict[str, str], metadata: dict[str, Any]) -> str:
    lines = [f"{key}: {_quote_scalar(value)}" for key, value in fields.items()]
    if metadata:
        lines.append("metadata:")
        lines += [f"  {_quote_scalar(key)}: {_quote_scalar(_flatten_value(value))}" for key, value in metadata.items()]
    return "\n".join(["---", *lines, "---"])


def _flatten_value(value: object) -> str:
    """The standard allows only strings as values."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return " ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _quote_scalar(text: str) -> str:
    return _NEEDS_ESCAPING.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))
