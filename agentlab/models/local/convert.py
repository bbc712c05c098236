"""Writes SmolLM2's published weights as a 4-bit GGUF file."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from agentlab.progress import progress


def convert(config_file: Path, tokenizer_file: Path, tensor_file: Path, target: Path) -> None:
    config = json.loads(config_file.read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config)
    _add_tokenizer(writer, json.loads(tokenizer_file.read_bytes()), config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with (
        SafetensorsLocal(tensor_file) as tensors,
        progress("Converting the model", total=len(tensors), unit="tensor") as bar,
    ):
        for name, tensor in tensors.items():
            stored = np.frombuffer(tensor.mmap_bytes(), np.uint8)
            values = gguf.dequantize(stored, gguf.GGMLQuantizationType[tensor.dtype]).reshape(tensor.shape)
            if count := heads.get(name.split(".")[-2]):
                values = _interleave(values, count)
            # The embeddings are also the output layer, which suffers most from coarse values.
            kind = gguf.GGMLQuantizationType[
                "F32" if values.ndim == 1 else "Q8_0" if "embed" in name else "Q4_0"
            ]
            renamed = names.get_name(name, try_suffixes=(".weight",)) or name
            writer.add_tensor(renamed, gguf.quantize(values, kind), raw_dtype=kind)
            bar.update()
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _interleave(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """Reorder each head's rows: llama.cpp rotates neighbouring pairs where transformers pairs two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
