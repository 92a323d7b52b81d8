"""The `setup` and `completion` commands."""

import os
import sys
from typing import TYPE_CHECKING

import click

from scholiast.cli.context import get_expert_option, open_expert, open_expert_registry
from scholiast.cli.output.console import format_hint, print_message
from scholiast.core.errors import MisuseError

if TYPE_CHECKING:
    from scholiast.core.settings.schema import ModelSettings

_PROVIDER_HELP = """Choose a chat model, as PROVIDER:NAME.

  Hosted, with a key    anthropic:NAME  openai:NAME  google:NAME  openrouter:NAME  deepseek:NAME
  A server of your own  ollama:NAME  lmstudio:NAME  compatible:NAME
  No server at all      local:FILE.gguf  local:OWNER/REPOSITORY   (needs the `local` extra)
"""


@click.command("setup")
@click.argument("model", required=False)
@click.option("--base-url", metavar="URL", help="The server's URL, for the provider `compatible`.")
def set_up_model(model: str | None, base_url: str | None) -> None:
    """Choose a chat model and test it.

    It is saved only if it responds: for every expert, or for the one that -e names.
    """
    model_name = _resolve_model_name(model)
    provider = model_name.partition(":")[0]
    settings = {"model.name": model_name}
    if provider == "compatible" and not base_url:
        base_url = _resolve_base_url()
    if base_url:
        settings["model.base_url"] = base_url
    if api_key := _prompt_for_api_key(provider):
        settings["model.api_key"] = api_key
    test_settings = dict(settings)
    if base_url and not api_key:
        stored_model = _load_stored_model()
        is_same_server = stored_model.base_url.rstrip("/") == base_url.rstrip("/") and stored_model.name.partition(":")[
            0
        ] in ("", provider)
        reusable_key = stored_model.api_key if is_same_server else ""
        test_settings["model.api_key"] = os.environ.get("SCHOLIAST_API_KEY") or reusable_key
        if stored_model.api_key and not is_same_server:
            settings["model.api_key"] = ""
            print_message("The stored API key is for another server, so it is not sent to this one.", "yellow")
    with open_expert(test_settings) as expert:
        print_message(f"Testing {model_name} …")
        if warning := expert.test_model():
            print_message(warning, "yellow")
    if get_expert_option():
        open_expert_registry().update_expert(expert.name, settings)
    else:
        open_expert_registry().update_home_settings(settings)
    click.echo(format_hint(f"{model_name} works, and is saved. Next: scholiast chat"))


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def print_completion_script(context: click.Context, shell: str) -> None:
    """Print the tab completion script for a shell.

    \b
    In ~/.bashrc:    eval "$(scholiast completion bash)"
    In ~/.zshrc:     eval "$(scholiast completion zsh)"
    In config.fish:  scholiast completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "scholiast", "_SCHOLIAST_COMPLETE", f"{shell}_source")


def _resolve_model_name(model_name: str | None) -> str:
    if model_name is None and sys.stdin.isatty():
        print_message(_PROVIDER_HELP)
        model_name = click.prompt("Model", err=True)
    model_name = model_name or os.environ.get("SCHOLIAST_MODEL")
    if not model_name:
        raise MisuseError(f"Name the model: scholiast setup PROVIDER:NAME\n\n{_PROVIDER_HELP}")
    return model_name


def _load_stored_model() -> ModelSettings:
    """Return the model settings that `setup` replaces: the home's, or those of the expert that -e names."""
    from scholiast.core.paths import Home, resolve_expert_name
    from scholiast.core.settings.files import load_file_settings

    home = Home.locate()
    directories = [home.path]
    if name := get_expert_option():
        directories.append(home.get_expert_directory(resolve_expert_name(name)))
    return load_file_settings([directory / "config.toml" for directory in directories]).model


def _resolve_base_url() -> str | None:
    base_url = os.environ.get("SCHOLIAST_BASE_URL")
    if not base_url and sys.stdin.isatty():
        base_url = click.prompt("Base URL")
    return base_url


def _prompt_for_api_key(provider: str) -> str:
    """Return "" without asking if `provider` takes no key, the environment has one, or there is no terminal."""
    from scholiast.models.providers import get_api_key_variable

    variable = get_api_key_variable(provider)
    if not variable and provider == "compatible":
        variable = "SCHOLIAST_API_KEY"
    if not variable or os.environ.get(variable) or not sys.stdin.isatty():
        return ""
    api_key: str = click.prompt(
        "API key, to save in your settings (Enter for none)", "", hide_input=True, show_default=False
    )
    return api_key
