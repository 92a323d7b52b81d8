"""Downloading one GGUF model from a hub repository that has several quantizations of it."""

import re
from collections.abc import Iterable
from pathlib import Path

from scholiast.core.model_hub import DownloadError, download_file, list_files
from scholiast.core.progress import ProgressCallback
from scholiast.models.messages import ModelError

_PREFERRED_QUANTIZATIONS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q8_0")
_SHARD_SUFFIX_PATTERN = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


def download_model(name: str, on_progress: ProgressCallback) -> Path:
    """Return the file or first shard of the model `name`, `OWNER/REPO[:QUANT]`. A cached model needs no request."""
    repository, _, quantization = name.partition(":")
    try:
        if cached_path := _find_cached_model(repository, quantization):
            return cached_path
        files = [file for file in list_files(repository) if file.endswith(".gguf")]
        selected_files = _select_model_files(files, quantization)
        if not selected_files:
            hint = f"It has {', '.join(sorted(files)[:12])}." if files else "Look for one whose name ends in -GGUF."
            raise ModelError(f"The repository {repository} has no {quantization or 'GGUF'} file. {hint}")
        paths = [
            download_file(repository, file, on_progress, f"Downloading {Path(file).name}") for file in selected_files
        ]
    except DownloadError as error:
        raise ModelError(f"The model {repository} is not available: {str(error).rstrip('.')}.") from error
    return paths[0]


def _select_model_files(files: Iterable[str], quantization: str) -> list[str]:
    """Return all shards of the model with `quantization`, or with the most preferred one if that is empty."""
    model_files = sorted((file for file in files if "mmproj" not in file.lower()), key=lambda file: (len(file), file))
    candidates = [quantization] if quantization else _PREFERRED_QUANTIZATIONS
    for candidate in candidates:
        pattern = re.compile(rf"(?:^|[-._/]){re.escape(candidate.removesuffix('.gguf'))}[-./]", re.IGNORECASE)
        if match := next(filter(pattern.search, model_files), None):
            return _list_shards(match)
    return _list_shards(model_files[0]) if model_files and not quantization else []


def _list_shards(file: str) -> list[str]:
    if not (shard := _SHARD_SUFFIX_PATTERN.search(file)):
        return [file]
    return [f"{file[: shard.start()]}-{number:05}-of-{shard[1]}.gguf" for number in range(1, int(shard[1]) + 1)]


def _find_cached_model(repository: str, quantization: str) -> Path | None:
    from huggingface_hub import constants

    snapshots = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
    for snapshot in sorted(snapshots.glob("*"), key=lambda directory: -directory.stat().st_mtime):
        selected_files = _select_model_files(
            (path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*.gguf")), quantization
        )
        if selected_files and all((snapshot / file).exists() for file in selected_files):
            return snapshot / selected_files[0]
    return None
