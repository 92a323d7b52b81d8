"""Proposals from MCP clients. No local check has seen the client's work, so they are always unverified."""

import re
from dataclasses import dataclass
from datetime import date

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import Settings
from scholiast.exchange.repository import list_proposals_by_author_prefix
from scholiast.instructions.memories import MemoryNote, MemorySubject, generate_memory_id
from scholiast.instructions.proposal_details import ProposalDetails
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change, Content, load_revision
from scholiast.instructions.skills import SKILL_FILE, create_skill_content, normalize_skill_name, parse_front_matter
from scholiast.learning.assessment import check_word_limits
from scholiast.learning.proposal_pipeline import ProposalPipeline
from scholiast.learning.proposal_views import ProposalView, create_proposal_view
from scholiast.learning.skill_edits import SkillEdit

_AUTHOR_PREFIX = "MCP client "  # stored; it prevents a client from impersonating the owner through its name
_MAX_CLIENT_NAME_LENGTH = 40
_MAX_TEXT_LENGTH = 20_000


@dataclass(frozen=True)
class ExternalProposalService:
    instructions: InstructionRepository
    pipeline: ProposalPipeline
    settings: Settings
    redactor: Redactor

    def propose_memory(self, client: str, text: str, about: MemorySubject = "work") -> ProposalView:
        """Store `text` as an unverified memory proposal from `client`. `about` is the memory's subject."""
        note = MemoryNote(self._sanitize_text(text), about, date.today().isoformat())
        return self._store_proposal(client, Change("memory", generate_memory_id(), None, note.to_content()), None)

    def propose_skill(
        self, client: str, name: str, text: str, description: str = "", replaces: str = ""
    ) -> ProposalView:
        """Store an unverified proposal from `client` for the skill `name`.

        For a new skill, `text` is its body and `description` is used unless `text` has front matter. For an existing
        skill, `text` takes the place of `replaces` or, if that is empty, is appended.
        """
        name = normalize_skill_name(name)
        text = self._sanitize_text(text)
        current = self.instructions.get_instruction("skill", name)
        if current or replaces:
            edit = SkillEdit("patch" if replaces else "append", name, SKILL_FILE, text, replaces)
        else:
            if not parse_front_matter(text)[0]:
                text = create_skill_content(name, self._sanitize_text(description), text).text
            edit = SkillEdit("create", name, SKILL_FILE, text)
        old_content = current.content if current else None
        change = Change("skill", name, current.revision if current else None, edit.apply_to(old_content))
        return self._store_proposal(client, change, old_content)

    def _sanitize_text(self, text: str) -> str:
        if len(text) > _MAX_TEXT_LENGTH:
            raise MisuseError(
                f"A proposal has at most {_MAX_TEXT_LENGTH:,} characters, and this one has {len(text):,}. Shorten it."
            )
        return self.redactor(text.encode(errors="replace").decode())

    def _store_proposal(self, client: str, change: Change, old_content: Content | None) -> ProposalView:
        limits = self.settings.skills
        is_new_skill = change.kind == "skill" and not old_content
        max_added_words = limits.new_words if is_new_skill else limits.change_words
        check_word_limits(old_content, change.content, max_added_words, limits.total_words)

        with self.instructions.database.read() as connection:
            client_proposals = list_proposals_by_author_prefix(connection, _AUTHOR_PREFIX, ["lead", "rejected"])
            proposals_on_same_base = [
                (proposal, load_revision(connection, proposal.revision))
                for proposal in client_proposals
                if proposal.base == change.base
            ]
        for proposal, content in proposals_on_same_base:
            if content and change.content and content.files == change.content.files:
                return create_proposal_view(self.instructions, proposal)
        # All clients share one limit, because each chooses its own name.
        unverified_count = sum(proposal.state == "lead" for proposal in client_proposals)
        if unverified_count >= self.settings.learning.queue_limit:
            raise ScholiastError(
                f"{unverified_count} proposals from clients wait for the owner, and no more are taken. "
                "Try again after the owner has reviewed them."
            )

        client_name = re.sub(r"[^\w.-]+", "-", self.redactor(client), flags=re.ASCII)[:_MAX_CLIENT_NAME_LENGTH]
        author = _AUTHOR_PREFIX + (client_name or "unnamed")
        details = ProposalDetails(is_supported_by_quote=False)
        proposal = self.pipeline.create_unverified_proposal(change, author, None, details)
        reason = f"The {author} proposed it, and nothing here has verified it."
        return create_proposal_view(self.instructions, self.instructions.update_proposal(proposal, reason=reason))
