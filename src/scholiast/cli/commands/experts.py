"""The `experts` commands."""

from typing import Any, get_args

import click

from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.context import open_expert, open_expert_registry
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import combine_options, json_option, split_list_option, yes_option
from scholiast.cli.output.changes import print_change_preview
from scholiast.cli.output.console import print_message, print_result
from scholiast.cli.output.experts import print_profile, print_profiles
from scholiast.cli.output.proposals import print_applied_changes

_profile_options = combine_options(
    click.argument("name"),
    click.option("--persona", metavar="TEXT", help="Who the expert is and how it works."),
    click.option("--model", metavar="PROVIDER:NAME", help="The expert's chat model."),
    click.option(
        "--tools",
        metavar="LIST",
        help="Its toolsets: any of files,terminal,web,browser,knowledge,archive,memory,skills,jobs,delegation.",
    ),
    click.option("--consult", metavar="LIST", help="The experts that it may consult."),
)


@click.group("experts", cls=ListByDefaultGroup)
def manage_experts() -> None:
    """Create, list, change, rename and remove experts."""


@manage_experts.command("list")
@json_option
def list_experts(as_json: bool) -> None:
    """List the experts."""
    registry = open_expert_registry()
    profiles = [registry.get_profile(name) for name in registry.list_names()]
    print_result(profiles, as_json, print_profiles)


@manage_experts.command("show")
@click.argument("name")
@json_option
def show_expert(name: str, as_json: bool) -> None:
    """Show an expert's model, tools and persona."""
    print_result(open_expert_registry().get_profile(name), as_json, print_profile)


@manage_experts.command("create")
@_profile_options
def create_expert(name: str, persona: str | None, model: str | None, tools: str | None, consult: str | None) -> None:
    """Create an expert."""
    settings = _collect_settings(model, tools, consult)
    print_profile(open_expert_registry().create_expert(name, settings, persona))


@manage_experts.command("set")
@_profile_options
def update_expert(name: str, persona: str | None, model: str | None, tools: str | None, consult: str | None) -> None:
    """Change an expert. The change applies to new conversations."""
    settings = _collect_settings(model, tools, consult)
    print_profile(open_expert_registry().update_expert(name, settings, persona))


@manage_experts.command("adopt")
@yes_option
def import_persona_edit(yes: bool) -> None:
    """Import your edit of SOUL.md as this expert's persona."""
    with open_expert() as expert:
        preview, change = expert.review.preview_persona_edit()
        if not preview.diff:
            print_message("SOUL.md matches the approved persona.")
            return
        print_change_preview(preview)
        require_confirmation("Activate this persona?", yes)
        print_applied_changes(expert.review.apply_change(change))


@manage_experts.command("rename")
@click.argument("old_name", metavar="OLD")
@click.argument("new_name", metavar="NEW")
def rename_expert(old_name: str, new_name: str) -> None:
    """Rename an expert."""
    open_expert_registry().rename_expert(old_name, new_name)
    click.echo(f"{old_name} is now {new_name}.")


@manage_experts.command("remove")
@click.argument("name")
@yes_option
def remove_expert(name: str, yes: bool) -> None:
    """Delete an expert permanently. Its backups are kept."""
    registry = open_expert_registry()
    resolved_name = registry.resolve_existing_name(name)
    require_confirmation(f"Delete {resolved_name}, with all its knowledge and conversations?", yes)
    backup_directory = registry.remove_expert(name)
    click.echo(f"Removed {name}.")
    if backup_directory:
        click.echo(f"Its backups are kept in {backup_directory}. Delete that directory to erase them too.")


def _parse_toolsets(tools: str) -> list[str]:
    from scholiast.core.settings.schema import ToolsetName

    choice = click.Choice(get_args(ToolsetName))
    return [choice.convert(name, None, None) for name in split_list_option(tools)]


def _collect_settings(model: str | None, tools: str | None, consult: str | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if tools is not None:
        settings["agent.tools"] = _parse_toolsets(tools)
    if consult is not None:
        settings["agent.consult"] = split_list_option(consult)
    if model is not None:
        settings["model.name"] = model
    return settings
