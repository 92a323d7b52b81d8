"""Convert a SmolLM2 or SmolLM3 chat model to a GGUF file, for `SCHOLIAST_MODEL=local:OUT.gguf`.

python scripts/prepare_model.py 3B smol.gguf
"""

import argparse
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import gguf
import numpy as np

from scholiast.core.model_hub import download_file
from scholiast.core.progress import ignore_progress

Quantization = gguf.GGMLQuantizationType

CONFIG_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")


@dataclass(frozen=True)
class Checkpoint:
    repository: str
    quantization: Quantization
    files: tuple[str, ...] = ("model.safetensors",)  # besides CONFIG_FILES


# With 4-bit weights, the 135M model loses too much accuracy, and SmolLM3 mostly stops calling tools.
CHECKPOINTS_BY_SIZE = {
    "135M": Checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct", Quantization.Q8_0),
    "1.7B": Checkpoint("HuggingFaceTB/SmolLM2-1.7B-Instruct", Quantization.Q4_0),
    "3B": Checkpoint(
        "HuggingFaceTB/SmolLM3-3B",
        Quantization.Q8_0,
        ("chat_template.jinja", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
    ),
}
PRE_TOKENIZERS_BY_ARCHITECTURE = {"llama": "smollm", "smollm3": "smaug-bpe"}  # llama.cpp's names


def main() -> None:
    parser = argparse.ArgumentParser(description="Convert SmolLM2 (135M, 1.7B) or SmolLM3 (3B) to a GGUF file.")
    parser.add_argument("size", nargs="?", choices=CHECKPOINTS_BY_SIZE, default="1.7B")
    parser.add_argument("output_path", type=Path, metavar="OUT.gguf")
    arguments = parser.parse_args()
    checkpoint = CHECKPOINTS_BY_SIZE[arguments.size]
    convert_checkpoint(download_checkpoint(checkpoint), arguments.output_path, checkpoint.quantization)
    print(f"SCHOLIAST_MODEL=local:{arguments.output_path.resolve()}")


def download_checkpoint(checkpoint: Checkpoint) -> Path:
    filenames = (*CONFIG_FILES, *checkpoint.files)
    paths = [download_file(checkpoint.repository, filename, ignore_progress, "Downloading") for filename in filenames]
    return paths[0].parent


def convert_checkpoint(checkpoint_directory: Path, output_path: Path, quantization: Quantization) -> None:
    config = json.loads((checkpoint_directory / "config.json").read_bytes())
    tokenizer = json.loads((checkpoint_directory / "tokenizer.json").read_bytes())
    tokenizer_config = json.loads((checkpoint_directory / "tokenizer_config.json").read_bytes())
    output_path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = output_path.with_name(f"{output_path.name}.{os.getpid()}.draft")
    writer = gguf.GGUFWriter(temp_path, config["model_type"])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization.name}"])
    add_architecture_metadata(writer, config)
    template_path = checkpoint_directory / "chat_template.jinja"
    chat_template = tokenizer_config.get("chat_template") or template_path.read_text(encoding="utf-8")
    add_tokenizer_metadata(writer, config, tokenizer, chat_template)
    tensor_name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    shard_paths = sorted(checkpoint_directory.glob("*.safetensors"))
    for name, weights in chain.from_iterable(map(read_tensors, shard_paths)):
        if "q_proj" in name:
            weights = interleave_rotary_pairs(weights, config["num_attention_heads"])
        elif "k_proj" in name:
            weights = interleave_rotary_pairs(weights, config["num_key_value_heads"])
        tensor_type = select_tensor_type(name, weights, quantization)
        gguf_name = tensor_name_map.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(gguf_name, gguf.quantize(weights, tensor_type), raw_dtype=tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    temp_path.replace(output_path)


def select_tensor_type(name: str, weights: np.ndarray, default: Quantization) -> Quantization:
    if weights.ndim == 1:
        return Quantization.F32
    if "embed" in name:  # The embeddings are also the output layer, which is the most sensitive to quantization error.
        return Quantization.Q8_0
    return default


def add_architecture_metadata(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def add_tokenizer_metadata(writer: gguf.GGUFWriter, config: dict, tokenizer: dict, chat_template: str) -> None:
    token_ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(token_ids, key=token_ids.get)
    added_token_types = {
        token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS_BY_ARCHITECTURE[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([added_token_types.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)


def read_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and float32 weights of each tensor in the safetensors file at `path`."""
    with path.open("rb") as file:
        header_length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_length))
        header.pop("__metadata__", None)
        data_start = file.tell()
        for name, tensor in header.items():
            if tensor["dtype"] != "BF16":
                raise SystemExit(f"Tensor {name} has dtype {tensor['dtype']}, but only BF16 is supported.")
            start, end = tensor["data_offsets"]
            file.seek(data_start + start)
            # NumPy has no bfloat16 type. A bfloat16 is the upper 16 bits of a float32.
            upper_bits = np.frombuffer(file.read(end - start), "<u2")
            yield name, (upper_bits.astype(np.uint32) << 16).view(np.float32).reshape(tensor["shape"])


def interleave_rotary_pairs(weights: np.ndarray, head_count: int) -> np.ndarray:
    """Reorder rows for RoPE: Transformers pairs the two halves of a head, and llama.cpp pairs adjacent rows."""
    return weights.reshape(head_count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


if __name__ == "__main__":
    main()
