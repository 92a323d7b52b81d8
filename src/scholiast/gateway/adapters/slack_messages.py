"""Convert between Slack's message formats and text."""

import re
from collections.abc import Sequence
from typing import Any

from scholiast.gateway.adapter import Button
from scholiast.gateway.adapters.styled_text import Span, parse_styled_blocks

type JsonObject = dict[str, Any]

_CONTROL_SEQUENCE_PATTERN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_ELEMENT_TYPES = {"text": "rich_text_section", "quote": "rich_text_quote", "code": "rich_text_preformatted"}


def escape_text(text: str) -> str:
    """Escape the three characters that Slack reserves, so that `text` has no mention and no link."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape_text(text: str) -> str:
    """Return the text that the sender saw for `text`, with the target of each labelled link."""
    text = _CONTROL_SEQUENCE_PATTERN.sub(_replace_control_sequence, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _replace_control_sequence(match: re.Match[str]) -> str:
    target, label = match[1], match[2] or ""
    if target.startswith(("@", "#")):
        return target[0] + (label or target[1:])
    if target.startswith("!"):
        return label or f"@{target[1:]}"
    if label and target.partition(":")[2].removeprefix("//") == label:  # Slack made the link, as for "setup.py"
        return label
    return f"{label} ({target})" if label and label != target else target


def build_blocks(markdown: str, buttons: Sequence[Button], block_id: str) -> list[JsonObject]:
    """Return the Block Kit blocks of a message, the first of which has `block_id`.

    Rich text is literal. Slack's mrkdwn has no escape for its own markers, so it could not show a diff unchanged.
    """
    sections: list[JsonObject] = []
    previous_kind = None
    for block in parse_styled_blocks(markdown):
        elements = [_build_inline_element(span) for span in block.spans]
        if block.kind == previous_kind != "code":
            sections[-1]["elements"] += [_build_inline_element(Span("\n\n")), *elements]
        else:
            sections.append({"type": _ELEMENT_TYPES[block.kind], "elements": elements})
        previous_kind = block.kind
    sections = sections or [{"type": _ELEMENT_TYPES["text"], "elements": [_build_inline_element(Span(markdown))]}]
    blocks: list[JsonObject] = [{"type": "rich_text", "block_id": block_id, "elements": sections}]
    if buttons:
        blocks.append({"type": "actions", "elements": [_build_button(button) for button in buttons]})
    return blocks


def _build_inline_element(span: Span) -> JsonObject:
    element: JsonObject = {"type": "text", "text": span.text}
    if "link" in span.styles:
        element = {"type": "link", "url": span.text}
    if styles := span.styles - {"link"}:
        element["style"] = dict.fromkeys(sorted(styles), True)
    return element


def _build_button(button: Button) -> JsonObject:
    label = {"type": "plain_text", "text": button.label}
    return {"type": "button", "text": label, "action_id": button.data, "value": button.data}
