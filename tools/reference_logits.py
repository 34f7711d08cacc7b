#!/usr/bin/env python3
"""Compute a GGUF model's logits in float64, with the format's own library undoing the quantisation.

An oracle that shares no code with the project, for llama, qwen2 and qwen3 files. Needs numpy and
gguf. Logits are float32, one row of the vocabulary's length for each token fed.

    reference_logits.py model.gguf 1,2,3 --write logits.f32
    reference_logits.py model.gguf 1,2,3 --compare logits.f32 [--tolerance 0.005] [--cache f16]
"""

import argparse
import sys
from typing import Any

import gguf
import numpy as np


class Model:
    def __init__(self, path: str, cache: str) -> None:
        self.file = gguf.GGUFReader(path)
        self.arch = self.file.fields["general.architecture"].contents()
        self.stored = {tensor.name: tensor for tensor in self.file.tensors}
        self.cache_type = np.float16 if cache == "f16" else np.float64
        self.heads = self.setting("attention.head_count")
        self.kv_heads = self.setting("attention.head_count_kv", self.heads)
        width = self.setting("embedding_length")
        self.dim = self.setting("attention.key_length", width // self.heads)

    def setting(self, key: str, default: float | None = None) -> Any:
        field = self.file.fields.get(f"{self.arch}.{key}")
        return field.contents() if field else default

    def tensor(self, name: str) -> np.ndarray:
        stored = self.stored[name]
        return gguf.dequantize(stored.data, stored.tensor_type).astype(np.float64)

    def linear(self, x: np.ndarray, name: str) -> np.ndarray:
        y: np.ndarray = x @ self.tensor(f"{name}.weight").T
        if f"{name}.bias" in self.stored:
            y += self.tensor(f"{name}.bias")
        return y

    def norm(self, x: np.ndarray, name: str) -> np.ndarray:
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        eps = self.setting("attention.layer_norm_rms_epsilon")
        return np.asarray(x / np.sqrt(mean_square + eps) * self.tensor(f"{name}.weight"))

    def rotate(self, x: np.ndarray) -> np.ndarray:
        rates = self.setting("rope.freq_base", 1e4) ** (-np.arange(0, self.dim, 2) / self.dim)
        if "rope_freqs.weight" in self.stored:
            rates = rates / self.tensor("rope_freqs.weight")
        if self.setting("rope.scaling.type") != "none":
            scale = self.setting("rope.scaling.factor", self.setting("rope.scale_linear"))
            rates = rates / (scale or 1)
        angles = np.arange(len(x))[:, None, None] * rates
        if self.arch == "llama":
            first, second = slice(0, None, 2), slice(1, None, 2)
        else:
            first, second = slice(0, self.dim // 2), slice(self.dim // 2, None)
        out = np.empty_like(x)
        out[..., first] = x[..., first] * np.cos(angles) - x[..., second] * np.sin(angles)
        out[..., second] = x[..., first] * np.sin(angles) + x[..., second] * np.cos(angles)
        return out

    def project_qkv(self, x: np.ndarray, at: str) -> list[np.ndarray]:
        if at + "attn_qkv.weight" not in self.stored:
            return [self.linear(x, f"{at}attn_{part}") for part in "qkv"]
        ends = [self.heads * self.dim, (self.heads + self.kv_heads) * self.dim]
        return np.split(self.linear(x, at + "attn_qkv"), ends, axis=1)

    def cached(self, x: np.ndarray) -> np.ndarray:
        """Keys or values as the cache holds them, repeated for each query head."""
        rounded: np.ndarray = x.astype(self.cache_type).astype(np.float64)
        return np.repeat(rounded, self.heads // self.kv_heads, axis=1)

    def attention(self, x: np.ndarray, at: str) -> np.ndarray:
        count = len(x)
        q, k, v = (part.reshape(count, -1, self.dim) for part in self.project_qkv(x, at))
        if at + "attn_q_norm.weight" in self.stored:
            q, k = self.norm(q, at + "attn_q_norm"), self.norm(k, at + "attn_k_norm")
        scores = np.einsum("thd,shd->hts", self.rotate(q), self.cached(self.rotate(k)))
        scores = scores / np.sqrt(self.dim) + np.triu(np.full((count, count), -np.inf), 1)
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        mixed = np.einsum("hts,shd->thd", shares, self.cached(v))
        return self.linear(mixed.reshape(count, -1), at + "attn_output")

    def feed_forward(self, x: np.ndarray, at: str) -> np.ndarray:
        gate = self.linear(x, at + "ffn_gate")
        silu = gate * (1 + np.tanh(gate / 2)) / 2
        return self.linear(silu * self.linear(x, at + "ffn_up"), at + "ffn_down")

    def logits(self, tokens: list[int]) -> np.ndarray:
        x = self.tensor("token_embd.weight")[tokens]
        for layer in range(self.setting("block_count")):
            at = f"blk.{layer}."
            x = x + self.attention(self.norm(x, at + "attn_norm"), at)
            x = x + self.feed_forward(self.norm(x, at + "ffn_norm"), at)
        output = "output" if "output.weight" in self.stored else "token_embd"
        return self.linear(self.norm(x, "output_norm"), output)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("tokens")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--write")
    action.add_argument("--compare")
    parser.add_argument("--tolerance", type=float, default=0.005)
    parser.add_argument(
        "--cache", choices=["f64", "f16"], default="f64", help="round keys and values to this"
    )
    args = parser.parse_args()
    tokens = [int(token) for token in args.tokens.split(",")]
    expected = Model(args.model, args.cache).logits(tokens)
    if args.write:
        expected.astype("<f4").tofile(args.write)
        return 0
    found = np.fromfile(args.compare, "<f4").reshape(expected.shape)
    worst: float = np.max(
        np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    )
    print(f"worst relative error of a token's logits: {worst:.2e}")
    return 0 if worst <= args.tolerance else 1


if __name__ == "__main__":
    sys.exit(main())
