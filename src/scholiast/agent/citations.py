"""Checking the citations of a turn's final text against the studied sources and the conversation's tool outputs."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scholiast.agent.context_window import get_tool_calls, parse_tool_arguments
from scholiast.conversations.citation_checks import CitationCheck
from scholiast.conversations.messages import StoredMessage
from scholiast.knowledge.citations.cited_sentences import find_cited_sentences

if TYPE_CHECKING:
    from scholiast.knowledge.citations.run_evidence import ReadText, RunRecord
    from scholiast.knowledge.context import KnowledgeBase

_KNOWLEDGE_TOOLS = ("knowledge_search", "knowledge_read")
_RETRIEVAL_TOOLS = (*_KNOWLEDGE_TOOLS, "web_extract", "web_search")
_WRITING_TOOLS = ("write_file", "patch")
_LOCATION_HEADER_PATTERN = re.compile(r"^(?:\[.*|https?://\S+)", re.MULTILINE)
_PAGE_HEADER_PATTERN = re.compile(r"(?:\A|\n\n)\[(https?://\S+)\]\n")


def check_citations(
    get_knowledge_base: Callable[[], KnowledgeBase],
    text: str,
    messages: Sequence[StoredMessage],
    workspace: Path | None,
) -> tuple[str, tuple[CitationCheck, ...]]:
    """Return `text` with a marker after each sentence that its citation does not support, and the checks.

    `messages` are those of the whole conversation. The knowledge base is opened only if `text` cites something.
    """
    retrieved_locations = "\n".join(
        header
        for message in messages
        if message.role == "tool" and message.speaker in _RETRIEVAL_TOOLS
        for header in _LOCATION_HEADER_PATTERN.findall(message.text)
    )
    cited_sentences = find_cited_sentences(text, retrieved_locations)
    if not retrieved_locations:
        cited_sentences = [cited for cited in cited_sentences if cited.references or cited.is_attributed]
    if not cited_sentences:
        return text, ()
    from scholiast.knowledge.citations.final_text import check_final_text

    record = _create_run_record(messages, workspace)
    return check_final_text(get_knowledge_base(), text, cited_sentences, record)


def _create_run_record(messages: Sequence[StoredMessage], workspace: Path | None) -> RunRecord:
    from scholiast.knowledge.citations.run_evidence import ReadText, RunRecord

    calls = {call.id: call for message in messages for call in get_tool_calls(message)}
    read_texts: list[ReadText] = []
    retrieved_texts: list[str] = []
    written_paths: list[str] = []
    other_texts: list[str] = []
    for message in messages:
        if message.role == "user" and message.speaker == "pipe":
            read_texts.append(ReadText("piped input", message.text))
        elif message.role == "user" and "path" in message.extra:  # an attached file
            read_texts.append(ReadText(message.extra["path"], message.text))
        elif message.role == "user":
            other_texts += [message.text, message.extra.get("postscript", "")]
        elif message.role == "tool" and (call := calls.get(message.extra["call"])):
            arguments = parse_tool_arguments(call) or {}
            other_texts += map(str, arguments.values())
            if call.name in _WRITING_TOOLS and not message.extra["failed"]:
                written_paths.append(str(arguments.get("path", "")))
            elif call.name in _KNOWLEDGE_TOOLS:
                retrieved_texts.append(message.text)
            elif call.name == "consult" or (message.extra.get("copied") and call.name != "skill_view"):
                other_texts.append(message.text)  # a model's or a person's earlier wording
            else:
                read_texts += _split_tool_output(call.name, arguments, message)
    return RunRecord(workspace, read_texts, "\n".join(retrieved_texts), written_paths, "\n".join(other_texts))


def _split_tool_output(tool_name: str, arguments: dict[str, Any], output: StoredMessage) -> Iterator[ReadText]:
    """Yield the text that `output` has from each file or page."""
    from scholiast.knowledge.citations.run_evidence import ReadText

    match tool_name:
        case "web_extract":
            _, *urls_and_pages = _PAGE_HEADER_PATTERN.split(output.text)
            requested_urls = arguments.get("urls", ())
            command = str(requested_urls[0]) if len(urls_and_pages) == 2 and len(requested_urls) == 1 else ""
            for url, page in zip(urls_and_pages[::2], urls_and_pages[1::2], strict=True):
                yield ReadText(url, page, command)  # after a redirect, the requested URL names the page too
        case "web_search":
            for result in output.text.split("\n\n"):
                if header := _LOCATION_HEADER_PATTERN.search(result):
                    yield ReadText(header[0], result.replace(header[0], ""))
        case "terminal":
            yield ReadText(tool_name, output.text, "" if output.extra["failed"] else str(arguments.get("command")))
        case _ if output.extra["failed"]:
            pass
        case "read_file":
            yield ReadText(str(arguments.get("path")), output.text)
        case "skill_view":
            yield ReadText(f"{arguments.get('name')}/{arguments.get('file_path') or 'SKILL.md'}", output.text)
        case "search_files":
            for line in output.text.splitlines():
                path, *_, matched_text = line.split(":", 2) if ":" in line else (tool_name, line)
                yield ReadText(path, matched_text)
        case _:
            yield ReadText(tool_name, output.text, " ".join(map(str, arguments.values())))
