#!/usr/bin/env python3
"""Download SmolLM2-135M-Instruct from the Hugging Face hub, and write it as an f16 GGUF file.

It is a small real model to try ptxinfer on, published by Hugging Face under Apache-2.0, and the
tests use it where they find it. llama-quantize makes the other formats from the file. Needs numpy,
gguf and huggingface_hub.

    fetch_smollm2.py out.gguf [--layers N]
"""

import argparse
import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def read_bf16_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    data = np.memmap(path, np.uint8, "r")
    start = 8 + struct.unpack("<Q", data[:8].tobytes())[0]
    for name, facts in json.loads(data[8:start].tobytes()).items():
        if name == "__metadata__":
            continue
        if facts["dtype"] != "BF16":
            raise ValueError(f"{path}: {name} is {facts['dtype']}, not BF16")
        first, end = (start + offset for offset in facts["data_offsets"])
        bits = data[first:end].view("<u2").astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(facts["shape"])


def pair_neighbours(rows: np.ndarray, head_dim: int) -> np.ndarray:
    """The hub's RoPE turns row i of a head with row i + head_dim/2; GGUF's turns 2i with 2i + 1."""
    order = np.arange(head_dim).reshape(2, -1).T.ravel()
    return rows.reshape(-1, head_dim, rows.shape[1])[:, order].reshape(rows.shape)


def add_shape(out: gguf.GGUFWriter, config: Any, layers: int) -> None:
    out.add_name(REPOSITORY)
    out.add_license("apache-2.0")
    out.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    out.add_block_count(layers)
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(out: gguf.GGUFWriter, folder: Path, config: Any) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    control, normal = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL
    merges = tokenizer["model"]["merges"]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(sorted(ids, key=ids.get))
    out.add_token_types([control if i in special else normal for i in range(len(ids))])
    out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def add_tensors(out: gguf.GGUFWriter, folder: Path, config: Any, layers: int) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    head_dim = config["hidden_size"] // config["num_attention_heads"]
    for hub_name, values in read_bf16_tensors(folder / "model.safetensors"):
        name = names.get_name(hub_name, try_suffixes=[".weight"])
        if name is None:  # of a layer that is left out
            continue
        rotated = name.endswith(("attn_q.weight", "attn_k.weight"))
        rows = pair_neighbours(values, head_dim) if rotated else values
        out.add_tensor(name, rows.astype(np.float16 if rows.ndim == 2 else np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path")
    parser.add_argument("--layers", type=int, help="keep only the first N")
    args = parser.parse_args()
    folder = Path(snapshot_download(REPOSITORY, allow_patterns=FILES))
    config = read_json(folder / "config.json")
    layers = min(args.layers or config["num_hidden_layers"], config["num_hidden_layers"])
    out = gguf.GGUFWriter(args.path, "llama")
    add_shape(out, config, layers)
    add_tokenizer(out, folder, config)
    add_tensors(out, folder, config, layers)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main()
