"""Writes a model published as safetensors as the GGUF file that llama.cpp loads. No torch is needed."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from moot.models.local.tensors import Tensor, list_tensors

# Only what has been run on real weights: a wrong conversion loads without complaint, and writes nonsense.
ARCHITECTURES = {"LlamaForCausalLM": gguf.MODEL_ARCH.LLAMA, "SmolLM3ForCausalLM": gguf.MODEL_ARCH.SMOLLM3}
# Settings that change a model's arithmetic, and that we do not carry over.
UNSUPPORTED = ("rope_scaling", "quantization_config", "attention_bias", "mlp_bias", "use_sliding_window")
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
QUANTISATION = gguf.GGMLQuantizationType.Q8_0
HEADS_AT_ONCE = 4


def check(folder: Path) -> None:
    """Raise ValueError unless the model that the JSON files in `folder` describe can be converted."""
    config = _read_config(folder)
    _architecture(config)
    for key in UNSUPPORTED:
        if config.get(key):
            raise ValueError(f"its config.json sets {key}, which is not converted")
    _word_splitter(json.loads((folder / "tokenizer.json").read_bytes()))


def convert(folder: Path, target: Path) -> None:
    """Write the model in `folder` as one GGUF file. Raises ValueError for a model that it cannot convert."""
    check(folder)
    config = _read_config(folder)
    tensors = [tensor for file in sorted(folder.glob("*.safetensors")) for tensor in list_tensors(file)]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[_architecture(config)])
    try:
        _add_sizes(writer, config)
        _add_vocabulary(writer, folder, config["vocab_size"])
        _write_tensors(writer, tensors, config)
    finally:
        writer.close()


def _read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    rope = config.get("rope_parameters") or {}  # where transformers 5 keeps these two
    config.setdefault("rope_theta", rope.get("rope_theta", 10_000))
    if rope.get("rope_type", "default") != "default":
        config["rope_scaling"] = rope
    return config


def _architecture(config: dict[str, Any]) -> gguf.MODEL_ARCH:
    name = (config.get("architectures") or ["not given"])[0]
    if name not in ARCHITECTURES:
        raise ValueError(f"its architecture is {name}, and only {' and '.join(ARCHITECTURES)} are converted")
    return ARCHITECTURES[name]


def _word_splitter(tokenizer: dict[str, Any]) -> str:
    """llama.cpp's name for the way that a tokenizer cuts text into words."""
    splitter = tokenizer.get("pre_tokenizer") or {}
    if tokenizer["model"].get("type") == "BPE" and not tokenizer.get("normalizer"):
        match splitter.get("pretokenizers"):
            case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "add_prefix_space": False}]:
                return "smollm"
            case [{"pattern": {"Regex": words}}, {"type": "ByteLevel", "use_regex": False}] if words == LLAMA3_WORDS:
                return "llama-bpe"
    raise ValueError("its tokenizer is not of SmolLM2's or Llama 3's kind, and only those are converted")


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _add_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = [f"[PAD{index}]" for index in range(size)]  # a model may have more rows than its tokenizer has tokens
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_word_splitter(tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token["bos"] = False  # a chat template writes its own, if the model wants one
    special.add_to_gguf(writer, quiet=True)


def _write_tensors(writer: gguf.GGUFWriter, tensors: list[Tensor], config: dict[str, Any]) -> None:
    """The file lists every tensor before it holds any, so only one need be in memory at a time."""
    names = gguf.get_tensor_name_map(_architecture(config), config["num_hidden_layers"])
    for tensor in tensors:
        name = names.get_name(tensor.name, try_suffixes=[".weight"])
        if not name:
            raise ValueError(f"it has a tensor that its architecture does not: {tensor.name}")
        kind = _stored_as(tensor)
        size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind)))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in tensors:
        writer.write_tensor_data(_quantise(tensor, _stored_as(tensor), _head_size(config)))


def _stored_as(tensor: Tensor) -> gguf.GGMLQuantizationType:
    block_size, _ = gguf.GGML_QUANT_SIZES[QUANTISATION]
    if len(tensor.shape) == 1 or tensor.shape[-1] % block_size:
        return gguf.GGMLQuantizationType.F32
    return QUANTISATION


def _quantise(tensor: Tensor, kind: gguf.GGMLQuantizationType, head_size: int) -> NDArray[np.uint8]:
    result = bytearray()
    for rows in tensor.read(HEADS_AT_ONCE * head_size):
        if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
            # ggml rotates neighbouring rows of a head, where the original pairs its two halves.
            rows = rows.reshape(-1, 2, head_size // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
        result += gguf.quantize(rows, kind).tobytes()
    return np.frombuffer(result, np.uint8)
