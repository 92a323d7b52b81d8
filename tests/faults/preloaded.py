"""Imported once by the fork server, so that its children have no start-up cost."""

import gc
from importlib import import_module
from pkgutil import walk_packages

import scholiast

_INCLUDED_PACKAGES = (
    "agent",
    "cli",
    "conversations",
    "documents",
    "exchange",
    "expert",
    "instructions",
    "jobs",
    "knowledge",
    "learning",
    "search",
    "store",
)
_EXCLUDED_NAME_PARTS = ("migrations.env", "mcp", "hermes_plugin", "landlock_launcher")
_EXTRA_MODULES = (
    "scholiast.models.providers",
    "scholiast.models.openai_compatible.client",
    "sqlalchemy.dialects.sqlite",
    "httpcore2",
)


def _preload_modules():
    for module in walk_packages(scholiast.__path__, "scholiast."):
        is_excluded = any(part in module.name for part in _EXCLUDED_NAME_PARTS)
        if module.name.split(".")[1] in _INCLUDED_PACKAGES and not is_excluded:
            import_module(module.name)
    for name in _EXTRA_MODULES:
        import_module(name)
    gc.freeze()


_preload_modules()
