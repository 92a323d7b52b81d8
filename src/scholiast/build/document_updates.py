"""Appends a build's deltas verbatim to PROJECT.md or CONVENTIONS.md, through the approval service."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from scholiast.build.repository import list_builds, save_build
from scholiast.build.state import Build, Delta, ProjectDocument
from scholiast.core.errors import ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.errors import ConflictError
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change, Content, decode_lossless, encode_lossless, save_revision
from scholiast.learning.assessment import assess_change
from scholiast.learning.proposal_views import ChangePreview, create_change_preview

_VERSION_HEADING = re.compile(r"^## Version (\d+),", re.MULTILINE)


@dataclass(frozen=True)
class DocumentUpdate:
    """A planned addition to one project document."""

    build: str  # the build's name
    document: ProjectDocument
    version: str
    deltas: tuple[int, ...]  # their ids
    before: Content
    change: Change
    preview: ChangePreview


def plan_document_updates(
    instructions: InstructionRepository,
    build: Build,
    delta_ids: Sequence[int],
    target_document: ProjectDocument | None,
    approver: str,
) -> list[DocumentUpdate]:
    """Plan one update for each affected document. No document changes yet.

    Args:
        delta_ids: The deltas of `build` to append. If empty, all open deltas are appended.
        target_document: Overrides the `belongs_in` of each delta.
        approver: The name for the heading. If empty, the current actor's name is used.
    """
    open_deltas = {delta.id: delta for delta in build.deltas if not delta.folded}
    deltas_by_document: dict[ProjectDocument, list[Delta]] = {}
    for delta_id in dict.fromkeys(delta_ids or open_deltas):
        if delta_id not in open_deltas:
            raise ScholiastError(f"{build.name} has no open delta {delta_id}. See: scholiast build show {build.name}")
        delta = open_deltas[delta_id]
        deltas_by_document.setdefault(target_document or delta.belongs_in, []).append(delta)
    return [
        _plan_update(instructions, build, document, deltas, approver or get_current_actor().name)
        for document, deltas in deltas_by_document.items()
    ]


def apply_document_update(instructions: InstructionRepository, update: DocumentUpdate) -> None:
    """Write `update` to its file. The previous content is recorded first, so that `undo` can restore it."""
    change = update.change
    path = Path(change.name)
    if _read_document(path) != update.before:
        raise ConflictError(f"Conflict: {path} has changed since the update was shown. Nothing was changed.")
    instructions.approval.apply_changes("adopt", [instructions.create_change("document", change.name, update.before)])
    [entry] = instructions.approval.apply_changes("fold", [change])
    path.write_bytes(encode_lossless(change.content.text if change.content else ""))
    [build] = (build for build in list_builds(instructions.database) if build.name == update.build)
    for delta in build.deltas:
        if delta.id in update.deltas:
            delta.folded = f"{update.document}, {update.version}"
            delta.entry = entry.hash
    save_build(instructions.database, build)


def _plan_update(
    instructions: InstructionRepository, build: Build, document: ProjectDocument, deltas: Sequence[Delta], approver: str
) -> DocumentUpdate:
    path = Path(build.repository, document)
    before = _read_document(path)
    version_number = max(map(int, _VERSION_HEADING.findall(before.text)), default=0) + 1
    heading = f"## Version {version_number}, approved by {approver} on {date.today()}"
    existing_text = before.text or f"# {document.removesuffix('.md').capitalize()}\n"
    after = Content({document: _append_section(existing_text, heading, deltas)})
    redactor = Redactor(instructions.settings.list_secrets())
    with instructions.database.write() as connection:
        base_revision = save_revision(connection, Change("document", str(path), None, before), redactor)
    change = Change("document", str(path), base_revision, after)
    # The generated heading mentions approval, which would classify every update as a permission change.
    screened = Content({document: after.text.replace(heading, "##")})
    # An update only appends and is never auto-approved, so the scan's rules suffice.
    assessment = assess_change("document", before, screened, permission_changes=())
    preview = replace(create_change_preview(instructions, change, assessment), conflict=False)
    delta_ids = tuple(delta.id for delta in deltas)
    return DocumentUpdate(build.name, document, f"version {version_number}", delta_ids, before, change, preview)


def _append_section(text: str, heading: str, deltas: Sequence[Delta]) -> str:
    separator = "\n" if text.endswith("\n") else "\n\n"
    section = f"{separator}{heading}\n\n" + "".join(f"- {delta.text}\n" for delta in deltas)
    if "\r\n" in text:
        section = section.replace("\n", "\r\n")
    return text + section


def _read_document(path: Path) -> Content:
    if path.is_symlink() and not path.resolve().is_relative_to(path.parent):
        raise ScholiastError(f"{path} is a symbolic link to a file outside the repository. Replace it with a file.")
    return Content({path.name: decode_lossless(path.read_bytes()) if path.exists() else ""})
