"""Cache an encoder from the model hub or a local directory as ONNX, for offline use.

A BERT checkpoint is converted to a quantized graph. Any other model must include its own graph, which is copied.
The entailment model is a DeBERTa-v3 checkpoint, which is converted too.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import platformdirs
from numpy.typing import NDArray

from scholiast.core.errors import ScholiastError
from scholiast.core.model_hub import (
    PINNED_REVISIONS,
    DownloadError,
    FileNotOnHubError,
    HubUnavailableError,
    download_file,
    list_files,
)
from scholiast.core.progress import ProgressCallback
from scholiast.search.onnx_model import OnnxModel, OutputMode, list_external_data

if TYPE_CHECKING:
    from scholiast.search.onnx_export import OutputHead

EncoderRole = Literal["embedder", "reranker", "entailment model"]

_EXPORT_VERSION = 1  # increment it when the same checkpoint would produce different vectors
_METADATA_FILENAME = "card.json"
_WEIGHTS_FILENAME = "model.safetensors"
_GRAPH_FILENAMES = ("onnx/model.onnx", "model.onnx")
_CACHED_GRAPH_FILENAME = "onnx/model.onnx"
_OUTPUT_MODE_FILENAME = "output_mode.txt"
_MODULES_FILENAME = "modules.json"
_TOKENIZER_CONFIG_FILENAME = "tokenizer_config.json"
_POOLING_CONFIG_FILENAME = "1_Pooling/config.json"
_LENGTH_CONFIG_FILENAME = "sentence_bert_config.json"
_PROMPT_CONFIG_FILENAME = "config_sentence_transformers.json"
_OPTIONAL_EMBEDDER_FILENAMES = (_POOLING_CONFIG_FILENAME, _LENGTH_CONFIG_FILENAME, _PROMPT_CONFIG_FILENAME)
_OPTIONAL_GRAPH_FILENAMES = (*_OPTIONAL_EMBEDDER_FILENAMES, _MODULES_FILENAME, _TOKENIZER_CONFIG_FILENAME)
_POOLING_MODES: dict[str, OutputMode] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
    "lasttoken": "lasttoken",
}
_MAX_GRAPH_TOKENS = 512  # more than a passage has; attention's memory is quadratic in it
_FINGERPRINT_SIGN_COUNT = 32
_UNSUPPORTED_MODEL_MESSAGE = "it is not a BERT safetensors checkpoint, and has no onnx/model.onnx or model.onnx"

LABELS_FILENAME = "labels.json"  # the entailment model's labels, in the order of its logits
MIN_SAME_MODEL_COSINE = 0.99  # between two vectors of one text; a server's arithmetic is not deterministic


@dataclass(frozen=True)
class EncoderMetadata:
    """The properties of an encoder that are available without loading it. The fields are the keys of `card.json`."""

    fingerprint: str  # depends on the weights, not on the model's name
    dimensions: int
    max_tokens: int
    query_prefix: str
    passage_prefix: str


def prepare_encoder(name: str, role: EncoderRole, on_progress: ProgressCallback) -> tuple[Path, EncoderMetadata]:
    """Return the directory with the graph and `tokenizer.json` for the encoder `name`, and its metadata.

    On first use, download the checkpoint, reporting to `on_progress`, and convert it for `role`.
    """
    try:
        cache_directory = get_encoder_cache_directory(name, role)
        metadata_path = cache_directory / _METADATA_FILENAME
        if not metadata_path.exists():
            from filelock import FileLock

            cache_directory.mkdir(parents=True, exist_ok=True)
            with FileLock(cache_directory / "lock"):
                if not metadata_path.exists():
                    _populate_cache(name, role, cache_directory, on_progress)
        return cache_directory, EncoderMetadata(**json.loads(metadata_path.read_bytes()))
    except HubUnavailableError:
        raise
    except (DownloadError, OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise ScholiastError(f"The {role} {name} is not available: {cause}.") from error


def is_encoder_downloaded(name: str, role: EncoderRole) -> bool:
    """Return whether `prepare_encoder` needs no network for the encoder `name` in `role`."""
    if get_local_checkpoint_directory(name):
        return True
    return (get_encoder_cache_directory(name, role) / _METADATA_FILENAME).exists()


def load_published_model(cache_directory: Path) -> OnnxModel | None:
    """Return the published graph in `cache_directory`, or None if it holds a converted BERT checkpoint."""
    mode_path = cache_directory / _OUTPUT_MODE_FILENAME
    if not mode_path.exists():
        return None
    return OnnxModel(cache_directory / _CACHED_GRAPH_FILENAME, cast("OutputMode", mode_path.read_text()))


def resolve_endpoint_fingerprint(model_name: str, probe_vector: NDArray[np.float32]) -> str:
    """Return the fingerprint of the model that a server calls `model_name`, and that returned `probe_vector`.

    A name does not identify weights, so the signs of some components are hashed too. Rounding can flip a sign, so
    the vector is cached, and a nearly equal vector gets the cached fingerprint.
    """
    identity = f"{model_name.removesuffix(':latest')} {len(probe_vector)}".encode()
    directory = _get_cache_root() / f"endpoint-{hashlib.sha256(identity).hexdigest()[:16]}"
    for path in sorted(directory.glob("*.vector")):
        with suppress(OSError, ValueError):
            if np.fromfile(path, np.float32) @ probe_vector >= MIN_SAME_MODEL_COSINE:
                return path.stem
    fingerprint = hashlib.sha256(identity + (probe_vector[:_FINGERPRINT_SIGN_COUNT] > 0).tobytes()).hexdigest()[:16]
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        probe_vector.tofile(directory / f"{fingerprint}.vector")
    return fingerprint


def get_default_prompts(name: str) -> dict[str, str]:
    """Return the query and passage prefixes of the model `name`, for families that only document them in prose."""
    words = Path(name).name.lower().partition(":")[0].split("-")
    if "e5" in words:
        return {"query": "query: ", "passage": "passage: "}
    if words[:3] == ["nomic", "embed", "text"]:
        return {"query": "search_query: ", "passage": "search_document: "}
    return {}


def get_local_checkpoint_directory(name: str) -> Path | None:
    """Return the encoder `name` as a path, or None if it is the name of a hub repository."""
    path = Path(name).expanduser()
    if path.is_dir() or path.is_absolute() or name.startswith("."):
        return path
    return None


def get_encoder_cache_directory(name: str, role: EncoderRole) -> Path:
    """Return the cache directory for the encoder `name` in `role`. It may not exist yet."""
    source = name
    if checkpoint := get_local_checkpoint_directory(name):
        weights_paths = [checkpoint / _WEIGHTS_FILENAME]
        if graph_path := _find_published_graph(checkpoint):
            optional_paths = [checkpoint / filename for filename in _OPTIONAL_GRAPH_FILENAMES]
            # The graph's siblings include its external data.
            weights_paths = sorted(filter(Path.is_file, [*graph_path.parent.iterdir(), *optional_paths]))
        versions = [f"{stat.st_size} {stat.st_mtime_ns}" for stat in map(Path.stat, weights_paths)]
        source = " ".join([str(checkpoint.resolve()), *versions])
    cache_key = hashlib.sha256(f"{_EXPORT_VERSION} {role} {source}".encode()).hexdigest()[:16]
    return _get_cache_root() / cache_key


def _get_cache_root() -> Path:
    return platformdirs.user_cache_path("scholiast") / "encoders"


def _populate_cache(name: str, role: EncoderRole, cache_directory: Path, on_progress: ProgressCallback) -> None:
    if role == "entailment model":
        _convert_entailment_model(name, cache_directory, on_progress)
        return
    checkpoint = get_local_checkpoint_directory(name) or _download_checkpoint(name, role, on_progress)
    if graph_path := _find_published_graph(checkpoint):
        _copy_published_graph(name, role, checkpoint, graph_path, cache_directory)
    else:
        _convert_checkpoint(name, role, checkpoint, cache_directory)


def _convert_entailment_model(name: str, cache_directory: Path, on_progress: ProgressCallback) -> None:
    from scholiast.search.deberta_export import export_deberta_to_onnx, read_entailment_labels

    def get_file(filename: str) -> Path:
        if checkpoint := get_local_checkpoint_directory(name):
            return checkpoint / filename
        return download_file(name, filename, on_progress, "Downloading the entailment model")

    config = json.loads(get_file("config.json").read_bytes())
    (cache_directory / LABELS_FILENAME).write_text(json.dumps(read_entailment_labels(config)))
    shutil.copyfile(get_file("tokenizer.json"), cache_directory / "tokenizer.json")
    weights_path = get_file(_WEIGHTS_FILENAME)
    with _translate_export_errors("entailment model"):
        export_deberta_to_onnx(weights_path, config, cache_directory / "graph.onnx")
    _write_metadata(_create_metadata(name, weights_path.parent, config, "score"), cache_directory)


def _download_checkpoint(repository: str, role: EncoderRole, on_progress: ProgressCallback) -> Path:
    def download_model_file(filename: str) -> Path:
        return download_file(repository, filename, on_progress, f"Downloading the {role}")

    checkpoint = download_model_file("config.json").parent
    is_convertible = _is_convertible(checkpoint)
    filenames = [_WEIGHTS_FILENAME, *_OPTIONAL_EMBEDDER_FILENAMES]
    if repository not in PINNED_REVISIONS:
        try:
            filenames = list_files(repository)
        except DownloadError:
            if not is_convertible:  # a BERT checkpoint needs no listing, and may be in the hub's local cache
                raise
    if is_convertible and _WEIGHTS_FILENAME in filenames:
        download_model_file(_WEIGHTS_FILENAME)
        optional_filenames: tuple[str, ...] = _OPTIONAL_EMBEDDER_FILENAMES if role == "embedder" else ()
    elif graph_filename := next((filename for filename in _GRAPH_FILENAMES if filename in filenames), None):
        for location in list_external_data(download_model_file(graph_filename)):
            download_model_file((Path(graph_filename).parent / location).as_posix())
        optional_filenames = _OPTIONAL_GRAPH_FILENAMES
    else:
        raise ValueError(_UNSUPPORTED_MODEL_MESSAGE)
    download_model_file("tokenizer.json")
    for filename in optional_filenames:
        if filename in filenames:
            with suppress(FileNotOnHubError):
                download_model_file(filename)
    return checkpoint


def _is_convertible(checkpoint: Path) -> bool:
    config = _read_optional_json(checkpoint / "config.json")
    is_bert = (config.get("model_type"), config.get("hidden_act")) == ("bert", "gelu")
    return is_bert and config.get("position_embedding_type") != "alibi"


def _find_published_graph(checkpoint: Path) -> Path | None:
    """Return the ONNX file in `checkpoint`, or None if there is none or its BERT weights take precedence."""
    if (checkpoint / _WEIGHTS_FILENAME).exists() and _is_convertible(checkpoint):
        return None
    return next(filter(Path.is_file, (checkpoint / filename for filename in _GRAPH_FILENAMES)), None)


def _copy_published_graph(
    name: str, role: EncoderRole, checkpoint: Path, graph_path: Path, cache_directory: Path
) -> None:
    import tokenizers

    output_mode = "score" if role == "reranker" else _read_pooling_mode(checkpoint)
    prompts = _read_prompts(name, checkpoint)
    passage_prefix = prompts.get("passage") or prompts.get("document") or ""
    max_tokens = _read_max_tokens(checkpoint)
    hasher = hashlib.sha256(f"{_EXPORT_VERSION} {output_mode} {max_tokens} {passage_prefix}".encode())
    cached_graph_path = cache_directory / _CACHED_GRAPH_FILENAME
    tokenizer_path = cache_directory / "tokenizer.json"
    copies = {checkpoint / "tokenizer.json": tokenizer_path, graph_path: cached_graph_path}
    for location in list_external_data(graph_path):
        copies[graph_path.parent / location] = cached_graph_path.parent / location
    for source_path, target_path in copies.items():
        target_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, target_path)
        with target_path.open("rb") as file:
            hasher.update(hashlib.file_digest(file, "sha256").digest())
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_path)).compile()
        tokens = tokenizer.encode(("a", "a") if role == "reranker" else "a", padding=None)
        model = OnnxModel(cached_graph_path, output_mode)
        dimensions = model.encode_tokens(tokens.ids, tokens.type_ids).shape[1]
    except Exception as error:  # the errors of ONNX Runtime and of the tokenizer have no narrower common class
        raise ValueError(str(error) or type(error).__name__) from error
    modules = _read_optional_json(checkpoint / _MODULES_FILENAME)
    if any(module.get("type", "").endswith(".Dense") for module in modules) and not model.has_sentence_embedding:
        raise ValueError("its graph lacks the Dense module that modules.json lists")
    (cache_directory / _OUTPUT_MODE_FILENAME).write_text(output_mode)
    fingerprint = hasher.hexdigest()[:16]
    metadata = EncoderMetadata(fingerprint, dimensions, max_tokens, prompts.get("query", ""), passage_prefix)
    _write_metadata(metadata, cache_directory)


def _read_pooling_mode(checkpoint: Path) -> OutputMode:
    config = _read_optional_json(checkpoint / _POOLING_CONFIG_FILENAME)
    flags = [key.removeprefix("pooling_mode_") for key in config if key.startswith("pooling_mode_") and config[key]]
    mode_name = str(config.get("pooling_mode") or "+".join(flags) or "mean")
    if mode_name not in _POOLING_MODES:
        raise ValueError(f"its pooling mode {mode_name} is not supported")
    return _POOLING_MODES[mode_name]


def _read_max_tokens(checkpoint: Path) -> int:
    limits = [
        _read_optional_json(checkpoint / _LENGTH_CONFIG_FILENAME).get("max_seq_length"),
        _read_optional_json(checkpoint / _TOKENIZER_CONFIG_FILENAME).get("model_max_length"),
        _read_optional_json(checkpoint / "config.json").get("max_position_embeddings"),
        _MAX_GRAPH_TOKENS,
    ]
    return int(min(filter(None, limits)))


def _convert_checkpoint(name: str, role: EncoderRole, checkpoint: Path, cache_directory: Path) -> None:
    from scholiast.search.onnx_export import export_to_onnx

    config = json.loads((checkpoint / "config.json").read_bytes())
    if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
        raise ValueError(_UNSUPPORTED_MODEL_MESSAGE)
    output_head = _select_output_head(role, checkpoint)
    with _translate_export_errors(role):
        export_to_onnx(checkpoint / _WEIGHTS_FILENAME, config, output_head, cache_directory / "graph.onnx")
    shutil.copyfile(checkpoint / "tokenizer.json", cache_directory / "tokenizer.json")
    _write_metadata(_create_metadata(name, checkpoint, config, output_head), cache_directory)


@contextmanager
def _translate_export_errors(role: EncoderRole) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except KeyError as error:
        raise ValueError(f"it is not a valid {role}, because it lacks {error}") from error
    except (SafetensorError, TypeError) as error:
        raise ValueError(f"its weights cannot be read ({error})") from error


def _write_metadata(metadata: EncoderMetadata, cache_directory: Path) -> None:
    """Write `metadata` atomically. Call it last, because the file marks `cache_directory` as complete."""
    temporary_path = cache_directory / "card.draft"
    temporary_path.write_text(json.dumps(asdict(metadata)))
    temporary_path.replace(cache_directory / _METADATA_FILENAME)


def _select_output_head(role: EncoderRole, checkpoint: Path) -> OutputHead:
    if role == "reranker":
        return "score"
    pooling_config = _read_optional_json(checkpoint / _POOLING_CONFIG_FILENAME)
    return "first" if pooling_config.get("pooling_mode_cls_token") else "mean"


def _create_metadata(name: str, checkpoint: Path, config: dict[str, Any], output_head: OutputHead) -> EncoderMetadata:
    prompts = _read_prompts(name, checkpoint)
    passage_prefix = prompts.get("passage") or prompts.get("document") or ""
    with (checkpoint / _WEIGHTS_FILENAME).open("rb") as weights_file:
        hasher = hashlib.file_digest(weights_file, "sha256")
    hasher.update(f"{_EXPORT_VERSION} {output_head} {passage_prefix}".encode())
    length_config = _read_optional_json(checkpoint / _LENGTH_CONFIG_FILENAME)
    return EncoderMetadata(
        fingerprint=hasher.hexdigest()[:16],
        dimensions=config["hidden_size"],
        max_tokens=length_config.get("max_seq_length") or config["max_position_embeddings"],
        query_prefix=prompts.get("query", ""),
        passage_prefix=passage_prefix,
    )


def _read_prompts(name: str, checkpoint: Path) -> dict[str, str]:
    prompts: dict[str, str] | None = _read_optional_json(checkpoint / _PROMPT_CONFIG_FILENAME).get("prompts")
    return prompts or get_default_prompts(name)


def _read_optional_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
