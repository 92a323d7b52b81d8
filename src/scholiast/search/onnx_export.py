"""Export a BERT checkpoint as an ONNX graph with int8 weights, so that it runs without torch.

The graph takes one unpadded sequence. Activations are quantized over the whole input, so in a batch the result for one
text would depend on the other texts.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data
from safetensors import safe_open

# A unit vector by mean pooling or from the first token, or a relevance score. The value is hashed into the fingerprint.
OutputHead = Literal["mean", "first", "score"]

CONTRIB_DOMAIN = "com.microsoft"  # the domain of onnxruntime's fused operators
_MAX_QUANTIZED_WEIGHT = 63  # 7 bits: without VNNI, AVX2 sums pairs of products in 16 bits, which 8 would overflow
_MAX_QUANTIZED_EMBEDDING = 127
_VOCABULARY_BATCH_SIZE = 8192  # a whole multilingual vocabulary takes 400 MB as floats
_MIN_EXTERNAL_TENSOR_BYTES = 1024  # shape inference needs the small tensors inside the graph


def export_to_onnx(weights_path: Path, config: Mapping[str, Any], output_head: OutputHead, output_path: Path) -> None:
    """Write the model with `weights_path` and `config` to `output_path`, as a graph that ends in `output_head`."""
    with safe_open(weights_path, framework="numpy") as checkpoint:
        builder = GraphBuilder(checkpoint, config)
        pooled = builder.add_encoder(first_token_only=output_head != "mean")
        if output_head == "score":
            output = builder.add_classifier(pooled)
        else:
            output = builder.add_node("LpNormalization", pooled)
        builder.save_graph([output], output_path)


class GraphBuilder:
    """Builds a BERT graph. Each `add_` method appends to it and returns the name of the resulting tensor."""

    def __init__(self, checkpoint: Any, config: Mapping[str, Any]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.layer_outputs: list[str] = []
        self._checkpoint = checkpoint
        self._checkpoint_keys = {
            key.removeprefix("bert.").removeprefix("deberta."): key
            for key in checkpoint.keys()  # noqa: SIM118
        }
        self._config = config

    def add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output_name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def add_encoder(self, first_token_only: bool) -> str:
        """Add all layers. The result is the mean of all tokens, or with `first_token_only` the first token."""
        hidden_states = self._add_embeddings()
        layer_count = self._config["num_hidden_layers"]
        for index in range(layer_count):
            is_last = index == layer_count - 1
            hidden_states = self._add_layer(f"encoder.layer.{index}", hidden_states, first_token_only and is_last)
            self.layer_outputs.append(hidden_states)
        return self.add_node("ReduceMean", hidden_states, axes=[1], keepdims=0)

    def add_classifier(self, pooled: str) -> str:
        projected = self.add_node("Gemm", pooled, *self._load_weight_and_bias("pooler.dense"), transB=1)
        activated = self._add_pooler_activation(projected)
        return self.add_node("Gemm", activated, *self._load_weight_and_bias("classifier"), transB=1)

    def save_graph(self, output_names: list[str], output_path: Path) -> None:
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in ("ids", "types")]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in output_names]
        model = helper.make_model(
            helper.make_graph(self.nodes, "encoder", inputs, outputs, self.constants),
            ir_version=8,
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB_DOMAIN, 1)],
        )
        # ONNX Runtime maps external data into memory, and would copy weights inside the graph several times.
        data_path = output_path.with_suffix(".data")
        data_path.unlink(missing_ok=True)  # `onnx.save` would append to the file of an interrupted export
        for tensor in model.graph.initializer:
            if len(tensor.raw_data) >= _MIN_EXTERNAL_TENSOR_BYTES:
                set_external_data(tensor, data_path.name)
        onnx.save(model, output_path)

    def _add_embeddings(self) -> str:
        words = self._add_word_embeddings()
        token_count = self.add_node("Shape", "ids", start=1)
        position_table = self._load_tensor("embeddings.position_embeddings.weight")
        positions = self.add_node("Slice", position_table, create_index_array(0), token_count)
        token_types = self.add_node("Gather", self._load_tensor("embeddings.token_type_embeddings.weight"), "types")
        return self._add_residual_norm("embeddings.LayerNorm", self.add_node("Add", words, positions), token_types)

    def _add_word_embeddings(self) -> str:
        quantized, scales = self._quantize_vocabulary()
        words = self.add_node("Cast", self.add_node("Gather", quantized, "ids"), to=TensorProto.FLOAT)
        return self.add_node("Mul", words, self.add_node("Gather", scales, "ids"))

    def _add_layer(self, name: str, hidden_states: str, first_token_only: bool) -> str:
        attention = self._add_attention(f"{name}.attention.self", hidden_states, first_token_only)
        attention = self._add_dense(f"{name}.attention.output.dense", attention)
        if first_token_only:
            hidden_states = self._add_first_token(hidden_states)
        hidden_states = self._add_residual_norm(f"{name}.attention.output.LayerNorm", attention, hidden_states)
        intermediate = self._add_dense(f"{name}.intermediate.dense", hidden_states)
        intermediate = self.add_node("Gelu", intermediate, domain=CONTRIB_DOMAIN)
        output = self._add_dense(f"{name}.output.dense", intermediate)
        return self._add_residual_norm(f"{name}.output.LayerNorm", output, hidden_states)

    def _add_attention(self, name: str, hidden_states: str, first_token_only: bool) -> str:
        keys = self._add_dense(f"{name}.key", hidden_states)
        values = self._add_dense(f"{name}.value", hidden_states)
        if first_token_only:
            hidden_states = self._add_first_token(hidden_states)
        queries = self._add_dense(f"{name}.query", hidden_states)
        head_count = self._config["num_attention_heads"]
        return self.add_node("MultiHeadAttention", queries, keys, values, num_heads=head_count, domain=CONTRIB_DOMAIN)

    def _add_first_token(self, hidden_states: str) -> str:
        starts, ends, axes = map(create_index_array, (0, 1, 1))
        return self.add_node("Slice", hidden_states, starts, ends, axes)

    def _add_pooler_activation(self, projected: str) -> str:
        return self.add_node("Tanh", projected)

    def _add_dense(self, name: str, hidden_states: str) -> str:
        weight, bias = self._load_weight_and_bias(name)
        quantized, scales = quantize_rows(weight, _MAX_QUANTIZED_WEIGHT)
        return self.add_node(
            "DynamicQuantizeMatMul", hidden_states, quantized.T, scales.ravel(), "", bias, domain=CONTRIB_DOMAIN
        )

    def _add_residual_norm(self, name: str, hidden_states: str, residual: str) -> str:
        return self._add_norm(name, self.add_node("Add", hidden_states, residual))

    def _add_norm(self, name: str, hidden_states: str) -> str:
        epsilon = self._config["layer_norm_eps"]
        return self.add_node("LayerNormalization", hidden_states, *self._load_weight_and_bias(name), epsilon=epsilon)

    def _add_constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name

    def _quantize_vocabulary(self) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        vocabulary = self._checkpoint.get_slice(self._checkpoint_keys["embeddings.word_embeddings.weight"])
        row_count = vocabulary.get_shape()[0]
        batches = [
            quantize_rows(vocabulary[start : min(start + _VOCABULARY_BATCH_SIZE, row_count)], _MAX_QUANTIZED_EMBEDDING)
            for start in range(0, row_count, _VOCABULARY_BATCH_SIZE)
        ]
        quantized_batches, scale_batches = zip(*batches, strict=True)
        return np.concatenate(quantized_batches), np.concatenate(scale_batches)

    def _load_weight_and_bias(self, name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self._load_tensor(f"{name}.weight"), self._load_tensor(f"{name}.bias")

    def _load_tensor(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._checkpoint.get_tensor(self._checkpoint_keys[name]), np.float32)


def quantize_rows(rows: NDArray[Any], max_value: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return `rows` as integers of magnitude at most `max_value`, and for each row the scale that restores it."""
    rows = rows.astype(np.float32, copy=False)
    scales = np.abs(rows).max(axis=1, keepdims=True).clip(min=1e-12) / max_value
    return np.rint(rows / scales).astype(np.int8), scales


def create_index_array(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)
