"""The `skills` subcommands for sharing: `install`, `sync`, `update`, `publish` and `export`."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

from scholiast.cli.context import open_expert
from scholiast.cli.options import UNCHECKED_PATH, json_option, yes_option
from scholiast.cli.output.console import print_failures, print_message, print_result, print_summary
from scholiast.cli.output.skills import print_install_candidate, print_publication, print_update_report
from scholiast.core.errors import ItemFailure, MisuseError
from scholiast.core.formatting import format_count, replace_control_characters

if TYPE_CHECKING:
    from scholiast.exchange.skills.installer import InstallCandidate, InstallPlan
    from scholiast.exchange.skills.publisher import SkillPublication
    from scholiast.expert import Expert

_signers_option = click.option(
    "--signers", "signers_file", metavar="FILE", help="Use this allowed signers file instead of the configured one."
)


@click.command("install")
@click.argument("source", type=UNCHECKED_PATH)
@click.argument("names", nargs=-1)
@click.option("--ref", help="A branch, tag or commit.")
@click.option("--keep-scripts", is_flag=True, help="Do not strip scripts and executables.")
@_signers_option
@click.option("--unverified", is_flag=True, help="Also install skills that no allowed signer has signed.")
@yes_option
@json_option
def install_skills(
    source: str,
    names: tuple[str, ...],
    ref: str | None,
    keep_scripts: bool,
    signers_file: str | None,
    unverified: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Install skills from a git URL, a directory or `bundled`. The default is all of them."""
    with open_expert() as expert:
        plan = expert.installer.offer(
            source, names, ref=ref, keep_scripts=keep_scripts, signers=signers_file, unverified=unverified
        )
        _confirm_and_install(expert, plan, yes, as_json)


@click.command("sync")
@click.argument("lock_file", type=UNCHECKED_PATH)
@_signers_option
@yes_option
@json_option
def sync_skills(lock_file: str, signers_file: str | None, yes: bool, as_json: bool) -> None:
    """Install exactly what another machine's skills.lock records."""
    with open_expert() as expert:
        _confirm_and_install(expert, expert.installer.offer_lock(lock_file, signers_file), yes, as_json)


@click.command("update")
@click.argument("names", nargs=-1)
@_signers_option
@json_option
def update_skills(names: tuple[str, ...], signers_file: str | None, as_json: bool) -> None:
    """Create proposals from upstream changes. Nothing changes until you approve them."""
    with open_expert() as expert:
        report = expert.installer.update(*names, signers=signers_file)
        print_result(report, as_json, print_update_report)
    _exit_on_failures(report.failed)


@click.command("publish")
@click.argument("name")
@click.option("--registry", "registry_url", metavar="URL", help="Use this git repository instead of skills.registry.")
@click.option("--key", "key_file", metavar="FILE", help="Use this SSH key instead of skills.signing_key.")
@json_option
def publish_skill(name: str, registry_url: str | None, key_file: str | None, as_json: bool) -> None:
    """Sign a skill and push it to a git repository.

    Its usage statistics are included. The command always asks for confirmation.
    """
    with open_expert() as expert:
        result = expert.publisher.publish(name, _confirm_publication, registry_url, key_file)
    print_summary(result, as_json, f"Published {result.name} to {result.registry} as {result.commit[:8]}.")


@click.command("export")
@click.argument("output_directory", type=UNCHECKED_PATH, metavar="DIRECTORY")
@click.argument("names", nargs=-1)
@json_option
def export_skills(output_directory: str, names: tuple[str, ...], as_json: bool) -> None:
    """Export skills in the strict Agent Skills format. The default is all approved skills."""
    with open_expert() as expert:
        report = expert.publisher.export(output_directory, *names)
    for note in report.notes:
        print_message(note, "yellow")
    print_summary(report, as_json, f"{format_count(len(report.folders), 'skill')} exported.")
    _exit_on_failures(report.failed)


SHARING_COMMANDS: list[click.Command] = [install_skills, update_skills, sync_skills, publish_skill, export_skills]


def _confirm_and_install(expert: Expert, plan: InstallPlan, assume_yes: bool, as_json: bool) -> None:
    approved_candidates = []
    for candidate in plan.skills:
        if not as_json:
            print_install_candidate(candidate)
        elif not assume_yes:
            with redirect_stdout(sys.stderr):  # Standard output is reserved for the JSON result.
                print_install_candidate(candidate)
        if assume_yes or _confirm_activation(candidate):
            approved_candidates.append(candidate)
    if plan.skills and not assume_yes and not sys.stdin.isatty():
        print_failures(plan.failed)
        raise MisuseError("Nothing was installed. Standard input is not a terminal, so pass --yes to confirm.")
    expert.installer.accept(approved_candidates)
    skill_results = [
        {**vars(candidate.preview), "notes": candidate.notes, "installed": candidate in approved_candidates}
        for candidate in plan.skills
    ]
    summary = f"{format_count(len(approved_candidates), 'skill')} activated, {len(plan.unchanged)} unchanged."
    print_summary({**vars(plan), "skills": skill_results}, as_json, summary)
    _exit_on_failures(plan.failed)


def _confirm_activation(candidate: InstallCandidate) -> bool:
    if not sys.stdin.isatty():
        return False
    return click.confirm(replace_control_characters(f"Activate {candidate.name}?"), err=True)


def _confirm_publication(publication: SkillPublication) -> bool:
    print_publication(publication)
    return click.confirm(replace_control_characters(f"Sign all this, and push it to {publication.registry}?"), err=True)


def _exit_on_failures(failures: Sequence[ItemFailure]) -> None:
    print_failures(failures)
    if failures:
        raise SystemExit(1)
