"""What the fork server loads once for all of its children. It must start no thread, and read no home."""

import gc
from importlib import import_module
from pkgutil import walk_packages

import scholiast
from scholiast.core.progress import ignore_progress
from scholiast.core.settings.schema import SearchSettings
from scholiast.entailment.classifier import load_classifier
from scholiast.entailment.language import is_plausibly_english
from scholiast.search.encoders import EncoderLoader
from scholiast.web.rendering import _TEMPLATES

# Programs, and modules whose libraries are large and rarely needed or read the environment on import.
_EXCLUDED_NAME_PARTS = (
    "__main__",
    "migrations.env",
    "hermes_plugin",
    "mcp.",
    "browser.",
    "adapters.",
    "llama_cpp.",
    "pydantic_ai",
    "documents.ocr",
    "_export",
)
_LIBRARY_MODULES = ("sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql.psycopg", "httpcore2", "uvicorn")


def preload_scholiast():
    gc.disable()
    _import_modules()
    _load_models()
    _compile_templates()
    gc.freeze()  # a collection in a child would otherwise copy every page
    gc.enable()


def _import_modules():
    for module in walk_packages(scholiast.__path__, "scholiast."):
        if not any(part in module.name for part in _EXCLUDED_NAME_PARTS):
            import_module(module.name)
    for name in _LIBRARY_MODULES:
        import_module(name)


def _load_models():
    """Fill the process-wide caches of sessions and tokenizers. A single input runs without a thread pool."""

    settings = SearchSettings()
    encoders = EncoderLoader(settings)
    encoders.embedder.embed_query("kiln")
    encoders.reranker.score_texts("kiln", ["kiln"])
    load_classifier(settings.entailment_model, ignore_progress)
    is_plausibly_english("Öfen")  # non-ASCII text loads the language identifier


def _compile_templates():
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)
