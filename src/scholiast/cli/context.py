"""Opening the expert, or the expert registry, for the current command."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from scholiast.cli.output.console import PROGRESS_BAR_KEY

if TYPE_CHECKING:
    from scholiast.admin.registry import ExpertRegistry
    from scholiast.expert import Expert
    from scholiast.search.encoder_cache import EncoderRole


def get_expert_option() -> str | None:
    """Return the value of the root command's `-e` option, or None if it was not given."""
    expert_name: str | None = click.get_current_context().find_root().params["expert"]
    return expert_name


def parse_setting_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with dotted setting keys: `model__name` becomes `model.name`.

    An option that overrides a setting is named with `__`, because Click's parameter names must be identifiers.
    """
    return {name.replace("__", "."): value for name, value in options.items()}


@contextmanager
def open_expert(
    setting_options: Mapping[str, Any] | None = None, preload: Collection[EncoderRole] = ()
) -> Iterator[Expert]:
    """Open the expert that `-e` names, with a progress bar. `setting_options` override its settings.

    The encoders with the roles in `preload` load in the background while the database layer is imported.
    """
    settings = parse_setting_options(setting_options or {})
    if preload:
        _start_preloading(preload, settings)

    import logging

    from scholiast.cli.output.progress_bar import ProgressBar
    from scholiast.expert import Expert

    context = click.get_current_context()
    progress_bar = ProgressBar()
    context.meta[PROGRESS_BAR_KEY] = progress_bar
    try:
        with Expert.open(get_expert_option(), on_progress=progress_bar.update, settings=settings) as expert:
            logging.getLogger(__name__).debug("Opened the expert %s for `%s`", expert.name, context.command_path)
            yield expert
    finally:
        progress_bar.clear()


def open_expert_registry() -> ExpertRegistry:
    """Return the registry of the experts in the current home directory."""
    from scholiast.admin.registry import ExpertRegistry
    from scholiast.core.paths import Home

    return ExpertRegistry(Home.locate())


def select_search_encoders(rerank: bool = True) -> tuple[EncoderRole, ...]:
    """Return the roles of the encoders that a search uses, for the `preload` parameter of `open_expert`."""
    return ("embedder", "reranker") if rerank else ("embedder",)


def _start_preloading(roles: Collection[EncoderRole], overrides: Mapping[str, Any]) -> None:
    from scholiast.core.paths import Home, resolve_expert_name

    search_settings = Home.locate().load_expert_settings(resolve_expert_name(get_expert_option()), overrides).search
    names: dict[EncoderRole, str] = {
        "embedder": search_settings.embedder,
        "reranker": search_settings.reranker,
        "entailment model": search_settings.entailment_model,
    }
    if names_by_role := {role: names[role] for role in roles if names[role]}:
        from scholiast.search.encoder_files import preload_encoders

        preload_encoders(names_by_role)
