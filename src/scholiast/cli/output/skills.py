"""Printing skills, their statistics, and the previews for installing and publishing them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.changes import format_headline, print_change_preview
from scholiast.cli.output.console import format_hint, print_message, print_text
from scholiast.cli.output.proposals import print_proposal
from scholiast.cli.output.tables import print_table
from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import collapse_whitespace, format_count, format_dollars

if TYPE_CHECKING:
    from scholiast.exchange.skills.installer import InstallCandidate, SkillUpdateReport
    from scholiast.exchange.skills.publisher import SkillPublication
    from scholiast.learning.proposal_views import ChangePreview
    from scholiast.learning.skills import Skill, SkillDetail, SkillStatistics

_MAX_DESCRIPTION_LENGTH = 100
_MAX_FULL_PREVIEWS = 3


def print_skills(skills: Sequence[Skill]) -> None:
    """Print `skills` as a table."""
    if not skills:
        print_message("There are no skills. Try `scholiast skills install bundled`, `skills add PATH` or `teach`.")
        return
    rows = [
        (skill.name, skill.revision if skill.enabled else "disabled", skill.description[:_MAX_DESCRIPTION_LENGTH])
        for skill in skills
    ]
    print_table(("name", "revision", "description"), rows)


def print_skill_file(skill: SkillDetail, path: str) -> None:
    """Print the file `path` of `skill` to standard output, and the skill's state to standard error."""
    file_names = ", ".join(skill.files)
    if path not in skill.files:
        raise ScholiastError(f"The skill has no file {path}. It has: {file_names}.")
    state = "active" if skill.enabled else "inactive"
    word_count = format_count(skill.words, "word")
    print_message(f"{skill.name}, revision {skill.revision}, {state}; {word_count} in {file_names}")
    if skill.edited:
        edited_names = ", ".join(skill.edited)
        print_message(
            f"Edited on disk, and not loaded: {edited_names}. Run `skills diff`, then `skills adopt` to import them.",
            "yellow",
        )
    print_text(skill.files[path], nl=False)


def print_skill_previews(previews: Sequence[ChangePreview]) -> None:
    """Print `previews`. If there are many, a new skill without a high-severity finding gets only its headline."""
    for preview in previews:
        is_new_skill = preview.summary.startswith("Add")
        has_high_finding = any(finding.level == "high" for finding in preview.findings)
        if len(previews) > _MAX_FULL_PREVIEWS and is_new_skill and not has_high_finding:
            click.echo(format_headline(preview))
        else:
            print_change_preview(preview)


def print_skill_statistics(records: Sequence[SkillStatistics]) -> None:
    """Print `records`, one for each revision of a skill, as a table."""
    if not records:
        print_message("No skill has been loaded yet.")
        return
    rows = []
    for record in records:
        pass_rate = "unchecked" if record.pass_rate is None else f"{record.pass_rate:.0%} of {record.checked}"
        rows.append((record.name, record.revision, record.uses, pass_rate, record.tokens, format_dollars(record.cost)))
    print_table(("name", "revision", "uses", "passed", "tokens", "cost"), rows)


def print_install_candidate(candidate: InstallCandidate) -> None:
    """Print the preview and the installer's notes for `candidate`."""
    print_change_preview(candidate.preview)
    for note in candidate.notes:
        print_text(f"  {collapse_whitespace(note)}")
    click.echo()


def print_update_report(report: SkillUpdateReport) -> None:
    """Print the proposals in `report`, each with the command that approves it."""
    for proposal in report.proposals:
        print_proposal(proposal)
        if proposal.state != "rejected":
            click.echo(format_hint(f"  To approve it: scholiast review approve {proposal.id}"))
        click.echo()
    click.echo(f"{format_count(len(report.proposals), 'skill')} changed upstream, {len(report.unchanged)} unchanged.")


def print_publication(publication: SkillPublication) -> None:
    """Print every file and the statistics in `publication` to standard error."""
    for path, text in publication.files.items():
        content = "(binary file)" if "\0" in text else text
        print_message(f"── {path}\n{content}")
    statistics = ", ".join(f"{count} {label}" for label, count in publication.evidence.items())
    print_message(f"── Statistics: {statistics}")
