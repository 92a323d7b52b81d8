"""Files that users send to a conversation, and files of the workspace that a reply includes."""

import asyncio
import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from scholiast.agent.attachments import format_mention, read_mentioned_files
from scholiast.agent.conversation import Conversation
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.workspace import Workspace
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.gateway.adapter import IncomingFile, OutgoingFile, TransientError
from scholiast.gateway.store import ReceivedFile
from scholiast.learning.checked_conversation import CheckedConversation
from scholiast.models.images import IMAGE_SUFFIXES, encode_image
from scholiast.models.messages import ImagePart
from scholiast.store.tainted_files import TaintedFiles

_ATTACHMENT_DIRECTORY = "attachments"
_MAX_INCOMING_BYTES = 20 << 20  # the most that Telegram lets a bot download
_MAX_OUTGOING_BYTES = 50 << 20  # for all files of one reply
_MAX_FILE_COUNT = 10  # of one message, in either direction
_MAX_STEM_LENGTH = 48  # at four bytes per character, a name stays within 255 bytes
_MAX_SUFFIX_LENGTH = 10
_DOWNLOAD_RETRY_DELAYS = (0.5, 2)
_INLINE_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


@dataclass
class AttachedContent:
    texts: list[str] = field(default_factory=list)
    images: list[ImagePart] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # one sentence for each file that cannot be read


async def download_files(files: Sequence[IncomingFile], redact: Redactor) -> tuple[ReceivedFile, ...]:
    """Download `files`. One that fails or exceeds a limit is returned with its `error`."""
    downloaded = await asyncio.gather(*(_download_file(file, redact) for file in files[:_MAX_FILE_COUNT]))
    error = f"A message can have {_MAX_FILE_COUNT} files."
    skipped = [ReceivedFile(_sanitize_name(file.name), b"", error) for file in files[_MAX_FILE_COUNT:]]
    return (*downloaded, *skipped)


def attach_files(
    files: Iterable[ReceivedFile], conversation: Conversation, workspace: Workspace, tainted_files: TaintedFiles
) -> AttachedContent:
    """Save `files` in `workspace` as untrusted, and read them with the tools of `conversation`."""
    content = AttachedContent()
    for file in files:
        try:
            if file.error:
                raise ScholiastError(file.error)
            path = _save_file(file, workspace, tainted_files)
            if PurePosixPath(path).suffix.lower() in IMAGE_SUFFIXES:
                content.images.append(encode_image(file.data, "attached image"))
                content.texts.append(f"[The attached image is saved as {path}]")
                continue
            [(_, output)] = read_mentioned_files(format_mention(path), workspace.path, conversation.tools)
            content.texts.append(f"[Attached file, saved as {path}]\n{output.text}")
            if output.failed:
                content.problems.append(f"{file.name} was saved, but not read. {output.text.removeprefix('Error: ')}")
        except (ScholiastError, OSError) as error:
            content.problems.append(f"{file.name} was not attached. {error}")
            content.texts.append(f"[{content.problems[-1]}]")
    return content


def create_send_file_tool(
    conversation: CheckedConversation, workspace: Workspace, redact: Redactor, requested_paths: list[str]
) -> Tool:
    """Return the tool with which the model appends to `requested_paths`."""

    def send_file(path: str) -> ToolOutput:
        """Attach a file of the workspace to your reply. Files that you write are attached without this."""
        _load_file(path, conversation, redact, _MAX_OUTGOING_BYTES)
        requested_paths.append(str(workspace.resolve_readable_path(path).relative_to(workspace.path)))
        return ToolOutput("It will be attached.")

    return define_tool(send_file)


def load_reply_files(
    paths: Iterable[str], conversation: CheckedConversation, workspace: Workspace, redact: Redactor
) -> tuple[tuple[OutgoingFile, ...], list[str]]:
    """Return the files at `paths` that can be sent, and a sentence about each that cannot."""
    existing_paths = [path for path in dict.fromkeys(paths) if (workspace.path / path).is_file()]
    files = []
    problems = []
    remaining_bytes = _MAX_OUTGOING_BYTES
    for path in existing_paths[:_MAX_FILE_COUNT]:
        try:
            files.append(_load_file(path, conversation, redact, remaining_bytes))
            remaining_bytes -= len(files[-1].data)
        except (ScholiastError, OSError) as error:
            problems.append(f"{path} was not sent: {str(error).removesuffix('.')}.")
    if omitted_paths := existing_paths[_MAX_FILE_COUNT:]:
        problems.append(f"A reply has up to {_MAX_FILE_COUNT} files, so {len(omitted_paths):,} more were not sent.")
    return tuple(files), problems


def create_outgoing_file(name: str, data: bytes) -> OutgoingFile:
    return OutgoingFile(name, data, is_image=name.lower().endswith(_INLINE_IMAGE_SUFFIXES))


async def _download_file(file: IncomingFile, redact: Redactor) -> ReceivedFile:
    name = _sanitize_name(file.name)
    oversized_file = ReceivedFile(name, b"", f"It is over the limit of {_MAX_INCOMING_BYTES >> 20} MiB.")
    if file.size > _MAX_INCOMING_BYTES:
        return oversized_file
    retry_delays = iter(_DOWNLOAD_RETRY_DELAYS)
    while True:
        try:
            data = await file.download()
        except ScholiastError as error:
            if not isinstance(error, TransientError):
                return ReceivedFile(name, b"", redact(str(error)))
            delay = next(retry_delays, None)
            if delay is None:
                return ReceivedFile(name, b"", "Its download failed. Send it again.")
            await asyncio.sleep(delay)
        else:
            return ReceivedFile(name, data) if len(data) <= _MAX_INCOMING_BYTES else oversized_file


def _sanitize_name(name: str) -> str:
    """Return a file name with no directory, no leading dot, and only word characters, dots and hyphens."""
    base_name = PurePosixPath(name.replace("\\", "/")).name
    path = PurePosixPath(re.sub(r"[^\w.-]", "_", base_name).strip(".-") or "file")
    return path.stem[:_MAX_STEM_LENGTH] + path.suffix[:_MAX_SUFFIX_LENGTH]


def _save_file(file: ReceivedFile, workspace: Workspace, tainted_files: TaintedFiles) -> str:
    """Return the relative path. Its directory is named after the content, so an upload replaces no other file."""
    path = f"{_ATTACHMENT_DIRECTORY}/{hashlib.sha256(file.data).hexdigest()[:8]}/{file.name}"
    destination = workspace.resolve_writable_path(path)
    tainted_files.mark_paths([destination], record_content=False)
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_bytes(file.data)
    tainted_files.mark_paths([destination])
    return path


def _load_file(path: str, conversation: CheckedConversation, redact: Redactor, max_bytes: int) -> OutgoingFile:
    """`redact` has the gateway's tokens, which are not in the settings of every expert."""
    data = conversation.read_outgoing_file(path, max_bytes)
    if b"\0" not in data and redact.find_secrets(data.decode(errors="replace")):
        raise ScholiastError("it contains a secret")
    return create_outgoing_file(redact(PurePosixPath(path).name), data)
