"""Export a DeBERTa-v3 sequence classifier as an ONNX graph with int8 weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from safetensors import safe_open

from scholiast.search.onnx_export import CONTRIB_DOMAIN, GraphBuilder, create_index_array, quantize_rows

_BLOCK_SIZE = 128
_UNSIGNED_ZERO_POINT = 128
_INT8_ACCURACY_LEVEL = 4  # MatMulNBits quantizes the activations too
_ATTENTION_TERM_COUNT = 3  # content to content, content to position, and position to content


def read_entailment_labels(config: Mapping[str, Any]) -> list[str]:
    """Return the label of each logit. Raise `ValueError` unless `config` is of a DeBERTa-v3 entailment model."""
    is_deberta = config.get("model_type") == "deberta-v2" and config.get("share_att_key")
    if not is_deberta or config.get("position_biased_input") or config.get("conv_kernel_size"):
        raise ValueError("it is not a DeBERTa-v3 checkpoint")
    labels_by_index = {int(index): label.lower() for index, label in config.get("id2label", {}).items()}
    labels = [labels_by_index[index] for index in sorted(labels_by_index)]
    if sorted(labels) != ["contradiction", "entailment", "neutral"]:
        raise ValueError("its labels are not entailment, neutral and contradiction")
    return labels


def export_deberta_to_onnx(weights_path: Path, config: Mapping[str, Any], output_path: Path) -> None:
    """Write the classifier with `weights_path` and `config` to `output_path`, as a graph with two outputs.

    They are the logits, and the mean hidden state at two thirds of the depth. The layers above it specialize in
    entailment, so they are worse features for other classifiers.
    """
    with safe_open(weights_path, framework="numpy") as checkpoint:
        builder = _DebertaGraphBuilder(checkpoint, config)
        pooled = builder.add_encoder(first_token_only=True)
        logits = builder.add_classifier(pooled)
        hidden_states = builder.layer_outputs[len(builder.layer_outputs) * 2 // 3 - 1]
        features = builder.add_node("ReduceMean", hidden_states, axes=[1], keepdims=0)
        builder.save_graph([logits, features], output_path)


class _DebertaGraphBuilder(GraphBuilder):
    """DeBERTa differs from BERT in that positions are relative, and enter each layer as an attention bias."""

    def __init__(self, checkpoint: Any, config: Mapping[str, Any]) -> None:
        super().__init__(checkpoint, config)
        self._head_count = config["num_attention_heads"]
        self._attention_scale = (config["hidden_size"] // self._head_count * _ATTENTION_TERM_COUNT) ** -0.5
        self._position_embeddings = self._load_position_embeddings()
        self._add_position_indexes()

    def _add_embeddings(self) -> str:
        return self._add_norm("embeddings.LayerNorm", self._add_word_embeddings())

    def _add_attention(self, name: str, hidden_states: str, first_token_only: bool) -> str:
        queries = self._add_dense(f"{name}.query_proj", hidden_states)
        keys = self._add_dense(f"{name}.key_proj", hidden_states)
        values = self._add_dense(f"{name}.value_proj", hidden_states)
        query_scores = self._add_position_scores(queries, f"{name}.key_proj", self._query_indexes)
        key_scores = self._add_position_scores(keys, f"{name}.query_proj", self._key_indexes)
        bias = self.add_node("Add", query_scores, self.add_node("Transpose", key_scores, perm=[0, 1, 3, 2]))
        attention = self.add_node(
            "MultiHeadAttention",
            *(queries, keys, values, "", "", bias),
            num_heads=self._head_count,
            scale=self._attention_scale,
            domain=CONTRIB_DOMAIN,
        )
        return self._add_first_token(attention) if first_token_only else attention

    def _add_pooler_activation(self, projected: str) -> str:
        return self.add_node("Gelu", projected, domain=CONTRIB_DOMAIN)

    def _add_dense(self, name: str, hidden_states: str) -> str:
        """Quantize each block of each token on its own. With one scale, DeBERTa's outliers change 3 labels in 10."""
        weight, bias = self._load_weight_and_bias(name)
        output_size, input_size = weight.shape
        quantized, scales = quantize_rows(weight.reshape(-1, _BLOCK_SIZE), np.iinfo(np.int8).max)
        blocks = (quantized.view(np.uint8) ^ _UNSIGNED_ZERO_POINT).reshape(output_size, -1, _BLOCK_SIZE)
        return self.add_node(
            "MatMulNBits",
            *(hidden_states, blocks, scales.reshape(output_size, -1), "", "", bias),
            K=input_size,
            N=output_size,
            bits=8,
            block_size=_BLOCK_SIZE,
            accuracy_level=_INT8_ACCURACY_LEVEL,
            domain=CONTRIB_DOMAIN,
        )

    def _add_position_indexes(self) -> None:
        """Add the range of position buckets that the input's length needs, and each token pair's index into it."""
        token_count = self.add_node("Shape", "ids", start=1)
        square_shape = self.add_node("Concat", token_count, token_count, axis=0)
        buckets = self.add_node("Slice", self._compute_position_buckets(), create_index_array(0, 0), square_shape)
        buckets = self.add_node("Cast", buckets, to=TensorProto.INT64)
        flat_buckets = self.add_node("Reshape", buckets, create_index_array(-1))
        self._bucket_start = self.add_node("ReduceMin", flat_buckets)
        self._bucket_end = self.add_node("Add", self.add_node("ReduceMax", flat_buckets), create_index_array(1))
        indexes = self.add_node("Sub", buckets, self._bucket_start)
        bias_shape = self.add_node("Concat", create_index_array(1, self._head_count), square_shape, axis=0)
        self._query_indexes = self.add_node("Expand", indexes, bias_shape)
        self._key_indexes = self.add_node("Expand", self.add_node("Transpose", indexes), bias_shape)

    def _add_position_scores(self, states: str, projection_name: str, indexes: str) -> str:
        """Score each token of `states` against its position relative to every other token."""
        weight, bias = self._load_weight_and_bias(projection_name)
        projected = (self._position_embeddings @ weight.T + bias) * self._attention_scale
        table = projected.reshape(len(projected), self._head_count, -1).transpose(1, 2, 0)
        positions = self.add_node("Slice", table, self._bucket_start, self._bucket_end, create_index_array(2))
        heads = self.add_node("Reshape", states, create_index_array(0, 0, self._head_count, -1))
        heads = self.add_node("Transpose", heads, perm=[0, 2, 1, 3])
        return self.add_node("GatherElements", self.add_node("MatMul", heads, positions), indexes, axis=3)

    def _compute_position_buckets(self) -> NDArray[np.int32]:
        """Return the bucket of each pair of positions: exact for short distances, and logarithmic for long ones."""
        bucket_count = self._config["position_buckets"]
        max_tokens = self._config["max_position_embeddings"]
        exact_range = bucket_count // 2
        offsets = np.arange(max_tokens)[:, None] - np.arange(max_tokens)
        distances = np.abs(offsets).clip(min=exact_range)
        log_fractions = np.log(distances / exact_range) / np.log((max_tokens - 1) / exact_range)
        log_offsets = np.sign(offsets) * (np.ceil(log_fractions * (exact_range - 1)) + exact_range)
        buckets = np.where(np.abs(offsets) <= exact_range, offsets, log_offsets) + bucket_count
        return np.asarray(buckets.clip(0, 2 * bucket_count - 1), np.int32)

    def _load_position_embeddings(self) -> NDArray[np.float32]:
        embeddings = self._load_tensor("encoder.rel_embeddings.weight")
        centered = embeddings - embeddings.mean(axis=1, keepdims=True)
        deviations = np.sqrt(embeddings.var(axis=1, keepdims=True) + self._config["layer_norm_eps"])
        weight, bias = self._load_weight_and_bias("encoder.LayerNorm")
        return np.asarray(centered / deviations * weight + bias, np.float32)
