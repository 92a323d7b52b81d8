"""Rendering templates. All values are escaped, except the markup of the `markdown` filter and of rendered sources."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from fastapi import Request, Response
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from scholiast.core.formatting import (
    escape_invisible_characters,
    format_count,
    format_dollars,
    format_position,
    replace_control_characters,
)
from scholiast.core.identity import get_current_actor
from scholiast.knowledge.verification.confidence import get_source_display_name
from scholiast.store.locations import is_url
from scholiast.web import chart_layout, diffs, quotes

_CITATION_MARKER = re.compile(r"\[(\d{1,3})\]")
_BINARY_CHARACTER = re.compile("[\0\ud800-\udfff]")


class _SafeMarkdown(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"html": False})
        self.disable("image")
        self.add_render_rule("link_open", _render_link)
        self.add_render_rule("th_open", _render_table_cell)
        self.add_render_rule("td_open", _render_table_cell)
        self.add_render_rule("text", _render_text)

    def validateLink(self, url: str) -> bool:
        return is_url(url)


def _render_link(renderer: Any, tokens: Sequence[Any], index: int, options: Any, env: Any) -> Any:
    token = tokens[index]
    token.attrs |= {"rel": "noreferrer", "target": "_blank", "title": token.attrs["href"]}
    return renderer.renderToken(tokens, index, options, env)


def _render_table_cell(renderer: Any, tokens: Sequence[Any], index: int, options: Any, env: Any) -> str:
    return f"<{tokens[index].tag}>"  # alignment would be an inline style, which the Content Security Policy forbids


def _render_text(renderer: Any, tokens: Sequence[Any], index: int, options: Any, env: Any) -> str:
    def link_citation(marker: re.Match[str]) -> str:
        if 0 < int(marker[1]) <= env["citation_count"]:
            return f'<a class="cited" href="#{env["id_prefix"]}quote-{marker[1]}">{marker[1]}</a>'
        return marker[0]

    return _CITATION_MARKER.sub(link_citation, str(Markup.escape(tokens[index].content)))


_MARKDOWN = _SafeMarkdown()


def _render_markdown(text: str, citation_count: int = 0, id_prefix: str = "") -> Markup:
    """Render a model's `text` without HTML or images. Markers from [1] to `citation_count` link to their quotes.

    The id of each quote's element starts with `id_prefix`.
    """
    return Markup(_MARKDOWN.render(text, {"citation_count": citation_count, "id_prefix": id_prefix}))


def _format_date(time: datetime | float) -> str:
    date = time if isinstance(time, datetime) else datetime.fromtimestamp(time)
    return f"{date:%Y-%m-%d}"


_TEMPLATES = Environment(
    loader=PackageLoader("scholiast.web"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    extensions=["jinja2.ext.do"],
)
_TEMPLATES.globals |= {"chart_layout": chart_layout, "diffs": diffs, "get_link_parameters": quotes.get_link_parameters}
_TEMPLATES.filters |= {
    "markdown": _render_markdown,
    "count": format_count,
    "dollars": format_dollars,
    "position": format_position,
    "file_name": get_source_display_name,
    "escape_invisible": lambda text: "\n".join(map(escape_invisible_characters, text.split("\n"))),
    "is_text": lambda text: not _BINARY_CHARACTER.search(text),
    "number": "{:,}".format,
    "percent": lambda fraction: "–" if fraction is None else f"{fraction:.0%}",
    "state_label": lambda state: "unverified proposal" if state == "lead" else state,
    "date": _format_date,
    "in_time_zone": lambda time, zone: time.astimezone(ZoneInfo(zone)) if zone else time,
    "datetime": lambda time: f"{time:%Y-%m-%d %H:%M}" if time else "–",
}


def render_fragment(template_name: str, **values: Any) -> str:
    """Render `template_name` with only `values`."""
    return replace_control_characters(_TEMPLATES.get_template(f"{template_name}.html").render(values))


def render_page(request: Request, template_name: str, status_code: int = 200, /, **values: Any) -> Response:
    """Render `template_name` with `values`, and with the variables that every page uses."""
    root_path = request.scope.get("root_path", "")
    expert = request.app.state.expert

    def build_url(path: str, **parameters: object) -> str:
        query = urlencode({name: value for name, value in parameters.items() if value}, errors="replace")
        return f"{root_path}/{path}?{query}" if query else f"{root_path}/{path}"

    html = _TEMPLATES.get_template(f"{template_name}.html").render(
        expert_name=expert.name,
        model_name=expert.settings.model.name,
        actor=get_current_actor(),
        proposal_counts=expert.count_proposals() if status_code == 200 else {},
        url_for=build_url,
        render_quote=partial(quotes.render_quote, expert.source_layouts),
        render_snippet=partial(quotes.render_snippet, expert.source_layouts),
        **values,
    )
    return Response(replace_control_characters(html), status_code, media_type="text/html")
