"""Run an encoder's published ONNX graph, whatever its architecture."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# How the graph's output becomes a result: by one of three pooling modes, or as a relevance score.
OutputMode = Literal["mean", "cls", "lasttoken", "score"]

_PREFERRED_OUTPUT_NAMES = ("sentence_embedding", "last_hidden_state", "token_embeddings")
_NUMPY_TYPE_NAMES = {"float": "float32", "double": "float64"}


def create_session(graph_path: Path) -> Any:
    """Return a single-threaded ONNX Runtime session for `graph_path`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # official builds report usage unless this is set before the import
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows builds that ignore the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, so logging them would duplicate them
    return onnxruntime.InferenceSession(graph_path, options, ["CPUExecutionProvider"])


def list_external_data(graph_path: Path) -> list[str]:
    """Return the paths of the external data files of `graph_path`, relative to its directory."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(graph_path, load_external_data=False).graph
    except DecodeError as error:
        raise ValueError(f"its {graph_path.name} is not an ONNX file") from error
    entries = (entry for tensor in _iterate_tensors(graph) for entry in tensor.external_data)
    locations = sorted({entry.value for entry in entries if entry.key == "location"})
    for location in locations:
        path = PureWindowsPath(location)  # parses both kinds of separator
        if path.anchor or ".." in path.parts:
            raise ValueError(f"its external data path {location} is outside the graph's directory")
    return locations


class OnnxModel:
    """The graph at `graph_path`, whose output is reduced according to `output_mode`."""

    def __init__(self, graph_path: Path, output_mode: OutputMode) -> None:
        self._session = create_session(graph_path)
        self._output_mode = output_mode
        self._inputs = self._session.get_inputs()
        output_names = [output.name for output in self._session.get_outputs()]
        preferred_names = ("logits",) if output_mode == "score" else _PREFERRED_OUTPUT_NAMES
        self._output_name = next((name for name in preferred_names if name in output_names), output_names[0])
        self.has_sentence_embedding = self._output_name == "sentence_embedding"

    def encode_tokens(self, token_ids: Sequence[int], type_ids: Sequence[int]) -> NDArray[np.float32]:
        """Return a matrix with one row for the unpadded sequence `token_ids`: a unit vector, or a log-odds score."""
        if not token_ids:  # a tokenizer without special tokens returns no token for empty text
            token_ids = type_ids = [0]
        input_feed = {node.name: _create_input(node, token_ids, type_ids) for node in self._inputs}
        output = np.asarray(self._session.run([self._output_name], input_feed)[0], np.float32)
        if self._output_mode == "score":
            if output.ndim > 2 or output.size > 2:
                raise ValueError(f"its output {self._output_name} has shape {output.shape}, not one or two logits")
            logits = output.reshape(1, -1)
            return logits if logits.size == 1 else logits[:, 1:] - logits[:, :1]
        if output.ndim == 3 and self._output_mode == "mean":
            output = output.mean(axis=1)
        elif output.ndim == 3:
            output = output[:, 0 if self._output_mode == "cls" else -1]
        if output.ndim != 2 or self._output_name == "logits":
            raise ValueError(f"its output {self._output_name} is not an embedding")
        return output / max(float(np.linalg.norm(output)), 1e-12)


def _create_input(node: Any, token_ids: Sequence[int], type_ids: Sequence[int]) -> NDArray[Any]:
    type_name = node.type.removeprefix("tensor(").removesuffix(")")
    dtype = _NUMPY_TYPE_NAMES.get(type_name, type_name)
    match node.name:
        case "input_ids":
            return np.array([token_ids], dtype)
        case "token_type_ids":
            return np.array([type_ids], dtype)
        case "attention_mask":
            return np.ones((1, len(token_ids)), dtype)
        case "position_ids":
            return np.arange(len(token_ids), dtype=dtype)[None]
        case name if name.startswith("past_key_values."):  # a decoder's attention cache, which starts empty
            return np.zeros([1, *(size if isinstance(size, int) else 0 for size in node.shape[1:])], dtype)
    raise ValueError(f"its input {node.name} is not supported")


def _iterate_tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield attribute.t
            if attribute.HasField("g"):
                yield from _iterate_tensors(attribute.g)
