"""Completion of slash commands and `@path` mentions."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from scholiast.agent.attachments import MENTION_START_PATTERN, format_mention
from scholiast.agent.workspace import Workspace
from scholiast.cli.chat.session import ChatSession
from scholiast.cli.chat.slash_commands import SLASH_COMMANDS
from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import replace_control_characters

_PARTIAL_MENTION_PATTERN = re.compile(MENTION_START_PATTERN + r'(?:"(?P<quoted>[^"]*)|(?P<bare>[^\s"]*))\Z')
_MAX_COMPLETION_COUNT = 50
_MAX_SEARCHED_FILE_COUNT = 20_000


class ChatCompleter(Completer):
    def __init__(self, session: ChatSession) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if re.fullmatch(r"/[\w.-]*", document.text_before_cursor):
            yield from self._complete_command(document.text_before_cursor)
        elif match := _PARTIAL_MENTION_PATTERN.search(document.current_line_before_cursor):
            workspace = Workspace(Path(self._session.conversation.transcript.workspace), self._session.expert.home.path)
            for path in islice(_find_paths(workspace, match["quoted"] or match["bare"] or ""), _MAX_COMPLETION_COUNT):
                mention = format_mention(path)
                if path.endswith("/"):
                    mention = mention.removesuffix('"')  # the path can be continued
                yield Completion(mention, -len(match[0]), display=replace_control_characters(path))

    def _complete_command(self, prefix: str) -> Iterator[Completion]:
        descriptions = {name: command.description for name, command in SLASH_COMMANDS.items()}
        for skill_name in self._session.conversation.prompt_context.list_skill_names():
            descriptions.setdefault(skill_name, "A skill")
        for name, description in descriptions.items():
            if f"/{name}".startswith(prefix):
                yield Completion(f"/{name}", -len(prefix), display_meta=description)


def _find_paths(workspace: Workspace, prefix: str) -> Iterator[str]:
    """Yield the entries that start with `prefix`. If there are none, yield the files whose path contains it."""
    from scholiast.knowledge.file_discovery import iterate_file_paths

    if entries := _list_matching_entries(workspace, prefix):
        yield from entries
    elif prefix:
        for path in islice(iterate_file_paths(workspace.path, workspace.home), _MAX_SEARCHED_FILE_COUNT):
            relative_path = os.path.relpath(path, workspace.path)
            if prefix.casefold() in relative_path.casefold():
                yield relative_path


def _list_matching_entries(workspace: Workspace, prefix: str) -> list[str]:
    """A hidden entry matches only if its leading dot is in `prefix`."""
    directory, name_prefix = os.path.split(prefix)
    try:
        entries = list(os.scandir(workspace.resolve_readable_path(directory)))
    except ScholiastError, OSError, ValueError:
        return []
    return sorted(
        os.path.join(directory, entry.name) + ("/" if os.path.isdir(entry) else "")
        for entry in entries
        if entry.name.casefold().startswith(name_prefix.casefold()) and (name_prefix or not entry.name.startswith("."))
    )
