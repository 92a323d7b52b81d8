"""Printing answers, claim verdicts and search hits. Quotes are printed exactly as written."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from scholiast.cli.output.citation_checks import print_citation_checks
from scholiast.cli.output.console import print_message, shorten_path
from scholiast.cli.output.rich_text import (
    INDENT,
    QUOTE_MARGIN,
    create_console,
    extract_snippet,
    highlight_query_terms,
    print_wrapped,
)
from scholiast.core.formatting import collapse_whitespace, format_position, replace_control_characters

if TYPE_CHECKING:
    from scholiast.knowledge.answers import Answer, Citation, Quote
    from scholiast.knowledge.retrieval import SearchHit
    from scholiast.knowledge.verification.verifier import ClaimVerdict

_MAX_CITATIONS_PER_SECTION = 3
_VERDICT_COLORS = {"supported": "green", "refuted": "red", "superseded": "red"}
_CODE_FENCE_PATTERN = re.compile(r"\s*(```|~~~)")
_LIST_MARKER_PATTERN = re.compile(r"\s*([-*+•–]|\d+[.)])\s+")


def print_answer(answer: Answer, question: str) -> None:
    """Print `answer` with its citations and disputes, and highlight the words of `question`."""
    console = create_console()
    open_dispute_remarks = [notice.remark for notice in answer.contests if notice.state == "open"]
    for remark in dict.fromkeys(open_dispute_remarks):
        console.print(Text(f"Disputed. {remark}\n", "bold yellow"))
    # Without an author, which is the model that wrote the text, the citations are the answer.
    if answer.author or not answer.citations:
        text = Text(replace_control_characters(answer.text), "" if answer.author else "yellow")
        text.highlight_regex(r"\[\d+\]", "cyan")
        text.highlight_words(["[unsupported]"], "bold red")
        text.highlight_words(["[not checked]"], "bold yellow")
        print_wrapped(console, text)
    for number, citation in enumerate(answer.citations, 1):
        if number > 1 or answer.author:
            console.print()
        _print_citation(console, number, citation, question)
    for note in answer.notes if answer.citations and not answer.author else ():  # otherwise the text has them
        console.print()
        print_wrapped(console, Text(replace_control_characters(note), "yellow"))
    for notice in answer.contests:
        if notice.state == "open":
            label = "To resolve"
        else:
            label = replace_control_characters(notice.remark).rstrip(".") + ". To review"
        console.print()
        print_wrapped(console, Text(f"{label}: scholiast disputes show {notice.dispute}", "yellow"))
    if any(check.verdict != "supported" for check in answer.citation_checks):
        console.print()
        print_citation_checks(answer.citation_checks)
    if answer.nearest:
        console.print("\nClosest passages, which are not an answer:\n", style="dim")
        print_search_hits(answer.nearest, question)


def print_verdict(verdict: ClaimVerdict, claim: str) -> None:
    """Print `verdict` with the evidence on each side, and highlight the words of `claim`."""
    console = create_console()
    reason, *confidence_terms = map(replace_control_characters, verdict.why)
    status = Text(f"{verdict.status.capitalize()}.", f"bold {_VERDICT_COLORS.get(verdict.status, 'yellow')}")
    confidence = f" Confidence {verdict.confidence:.2f}." if verdict.supporting and confidence_terms else ""
    console.print(Text.assemble(status, " ", reason, confidence), soft_wrap=True)
    if verdict.author:
        disclaimer = f"The evidence was classified by {verdict.author}, which can be wrong."
        console.print(replace_control_characters(disclaimer), style="dim")
    citation_number = 0
    sections = {"For": verdict.supporting, "Against": verdict.opposing, "Closest passages": verdict.related}
    for title, citations in sections.items():
        for index, citation in enumerate(citations[:_MAX_CITATIONS_PER_SECTION]):
            console.print(f"\n{title}" if index == 0 else "", style="bold")
            citation_number += 1
            _print_citation(console, citation_number, citation, claim)
        omitted_count = len(citations) - _MAX_CITATIONS_PER_SECTION
        if omitted_count > 0:
            console.print(f"\nand {omitted_count} more, which --json lists", style="dim")
    if confidence_terms:
        console.print("\n" + "\n".join(confidence_terms), style="dim", soft_wrap=True)


def print_search_hits(hits: Sequence[SearchHit], query: str) -> None:
    """Print the location and a snippet of each of `hits`, and highlight the words of `query`."""
    if not hits:
        print_message("Nothing found.")
        return
    console = create_console()
    for number, hit in enumerate(hits, 1):
        if number > 1:
            console.print()
        print_source_location(console, f"{number:>2}.", hit)
        if hit.feedback:
            print_wrapped(console, Text(f"The owner marked this as a {hit.feedback} answer.", "yellow"), INDENT)
        print_wrapped(console, highlight_query_terms(extract_snippet(hit.text, query), query), INDENT)


def print_source_location(console: Console, label: str, passage: Quote | SearchHit) -> None:
    """Print `label`, then the source, position, trust label and heading of `passage`."""
    position = format_position(passage.page, passage.locator, passage.is_ocr)
    location = replace_control_characters(", ".join(filter(None, [shorten_path(passage.source), position])))
    line = Text.assemble((label, "bold cyan"), " ", (location, "cyan"))
    if passage.trust != "trusted":
        line.append("  untrusted", "yellow")
    console.print(line, soft_wrap=True)
    heading = passage.heading if passage.title in passage.heading else f"{passage.title} > {passage.heading}"
    print_wrapped(console, Text(replace_control_characters(heading.removesuffix(" > ")), "dim"), INDENT)


def _print_citation(console: Console, number: int, citation: Citation, query: str) -> None:
    highlighted_text = citation.quote[slice(*citation.highlight)] if citation.highlight else ""
    highlighted_paragraphs = [collapse_whitespace(paragraph) for paragraph in highlighted_text.split("\n\n")]
    for line, is_code in _split_quote_lines(citation):
        if is_code:
            print_wrapped(console, Text(line, "green"), QUOTE_MARGIN, wrap=False)
        else:
            list_marker = _LIST_MARKER_PATTERN.match(line)
            hanging_indent = list_marker.end() if list_marker else 0
            text = highlight_query_terms(line, query)
            if highlighted_text:
                text.highlight_words(highlighted_paragraphs, "underline")
            print_wrapped(console, text, QUOTE_MARGIN, hanging_indent)
    print_source_location(console, f"[{number}]", citation)


def _split_quote_lines(citation: Citation) -> Iterator[tuple[str, bool]]:
    """Yield each line of the quote, and whether it is code. Hard-wrapped prose is joined into one line."""
    quote = f"{citation.columns}\n{citation.quote}" if citation.columns else citation.quote
    quote = replace_control_characters(quote).expandtabs(4)
    in_code_block = citation.kind == "code" and not _CODE_FENCE_PATTERN.match(quote)
    paragraph = ""
    for line in quote.split("\n"):
        is_fence = bool(_CODE_FENCE_PATTERN.match(line))
        is_list_item = bool(_LIST_MARKER_PATTERN.match(line))
        is_blank = not line.strip()
        is_indented_code = not paragraph and line.startswith("    ") and not is_list_item
        is_table_row = line.lstrip().startswith("|") or citation.kind in ("table", "record")
        if paragraph and (is_fence or is_list_item or is_table_row or is_blank):
            yield paragraph, False
            paragraph = ""
        if is_fence:
            in_code_block = not in_code_block
        elif in_code_block or is_indented_code:
            yield line, True
        elif is_table_row or is_blank:
            yield line, False
        elif paragraph:
            paragraph += f" {line.strip()}"
        else:
            paragraph = line
    if paragraph:
        yield paragraph, False
