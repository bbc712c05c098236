"""Writes the published weights of SmolLM2 and of the sentence encoder as GGUF files."""

import base64
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from agentlab.progress import progress

Json = dict[str, Any]


def convert(config_file: Path, tokenizer_file: Path, tensor_file: Path, target: Path) -> None:
    config, tokenizer = json.loads(config_file.read_bytes()), json.loads(tokenizer_file.read_bytes())
    family = config["model_type"]
    describe, prepare = {"llama": (_describe_llama, _llama_tensor), "bert": (_describe_bert, _bert_tensor)}[
        family
    ]
    writer = gguf.GGUFWriter(target, family)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    describe(writer, config, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], config["num_hidden_layers"])
    with SafetensorsLocal(tensor_file) as tensors:
        used = [name for name in tensors if not name.startswith(("pooler", "embeddings.position_ids"))]
        for name in progress("Converting the model", total=len(used), unit="tensor", iterable=used):
            tensor = tensors[name]
            stored = np.frombuffer(tensor.mmap_bytes(), np.uint8)
            values = gguf.dequantize(stored, gguf.GGMLQuantizationType[tensor.dtype]).reshape(tensor.shape)
            values, precision = prepare(name, values, config)
            kind = gguf.GGMLQuantizationType["F32" if values.ndim == 1 else precision]
            renamed = names.get_name(name, try_suffixes=(".weight", ".bias")) or name
            writer.add_tensor(renamed, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _llama_tensor(name: str, values: NDArray[Any], config: Json) -> tuple[NDArray[Any], str]:
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if count := heads.get(name.split(".")[-2]):
        # llama.cpp rotates neighbouring pairs of a head's rows, where transformers pairs its two halves.
        values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    # The embeddings are also the output layer, which suffers most from coarse values.
    return values, "Q8_0" if "embed" in name else "Q4_0"


def _bert_tensor(name: str, values: NDArray[Any], config: Json) -> tuple[NDArray[Any], str]:
    return values, "F32" if "position" in name or "token_type" in name else "Q8_0"


def _describe_llama(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    vocabulary = tokenizer["model"]["vocab"]
    _add_tokens(writer, sorted(vocabulary, key=vocabulary.get), tokenizer)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _describe_bert(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    pieces = tokenizer["model"]["vocab"]
    pieces += [(f"<unused{row}>", -1e4) for row in range(len(pieces), config["vocab_size"])]
    tokens = [token for token, _ in pieces]
    _add_tokens(writer, tokens, tokenizer)
    writer.add_token_scores([score for _, score in pieces])
    writer.add_tokenizer_model("t5")  # llama.cpp's name for any unigram tokenizer
    writer.add_precompiled_charsmap(base64.b64decode(tokenizer["normalizer"]["precompiled_charsmap"]))
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    writer.add_bos_token_id(tokens.index("<s>"))
    writer.add_eos_token_id(tokens.index("</s>"))
    writer.add_unk_token_id(tokens.index("<unk>"))
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)


def _add_tokens(writer: gguf.GGUFWriter, tokens: list[str], tokenizer: Json) -> None:
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in tokens])
