#!/usr/bin/env python3
"""Write a GGUF file with a published model's shapes and quantisation mix, and random weights.

Timing does not depend on what the weights mean, so such a file stands in where the real one
cannot be had. llama.cpp loads it; it has no tokenizer, so feed it token ids. Needs numpy.

    make_gguf.py qwen2.5-7b out.gguf [--mix q4_k_m] [--set layers=2 --set kv_heads=1] [--seed N]
"""

import argparse
import ast
import math
import os
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np


class Shape(NamedTuple):
    arch: str
    layers: int
    hidden: int
    ffn: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    rope_base: float
    eps: float
    tied: bool
    context: int = 32768


class Format(NamedTuple):
    type_id: int
    block_weights: int
    block_bytes: int
    # The index of each f16 scale in a block, and its value for weights of mean 0 and deviation 1.
    scales: tuple[tuple[int, float], ...] = ()


class Tensor(NamedTuple):
    name: str
    dims: tuple[int, ...]  # the contiguous one first
    kind: str

    @property
    def blocks(self) -> int:
        return math.prod(self.dims) // FORMATS[self.kind].block_weights

    @property
    def size(self) -> int:
        return self.blocks * FORMATS[self.kind].block_bytes


SHAPES = {
    "llama-3.1-70b": Shape("llama", 80, 8192, 28672, 64, 8, 128, 128256, 5e5, 1e-5, False, 131072),
    "qwen2.5-14b": Shape("qwen2", 48, 5120, 13824, 40, 8, 128, 152064, 1e6, 1e-6, False),
    "llama-3.1-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256, 5e5, 1e-5, False, 131072),
    "qwen2.5-7b": Shape("qwen2", 28, 3584, 18944, 28, 4, 128, 152064, 1e6, 1e-6, False),
    "llama-3.2-3b": Shape("llama", 28, 3072, 8192, 24, 8, 128, 128256, 5e5, 1e-5, True, 131072),
    "llama-3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, 5e5, 1e-5, True, 131072),
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, 1e6, 1e-6, True),
    "qwen2.5-0.5b": Shape("qwen2", 24, 896, 4864, 14, 2, 64, 151936, 1e6, 1e-6, True),
    "smollm2-135m": Shape("llama", 30, 576, 1536, 9, 3, 64, 49152, 1e5, 1e-5, True),
    "tiny": Shape("qwen2", 2, 512, 768, 8, 2, 64, 512, 1e6, 1e-6, False),
}
FORMATS = {
    "f32": Format(0, 1, 4),
    "f16": Format(1, 1, 2),
    "bf16": Format(30, 1, 2),
    "q4_0": Format(2, 32, 18, ((0, 1 / 4.6),)),
    "q4_1": Format(3, 32, 20, ((0, 1 / 4.6), (1, -7.5 / 4.6))),
    "q5_0": Format(6, 32, 22, ((0, 1 / 9.2),)),
    "q5_1": Format(7, 32, 24, ((0, 1 / 9.2), (1, -15.5 / 9.2))),
    "q8_0": Format(8, 32, 34, ((0, 1 / 74),)),
    "q4_k": Format(12, 256, 144, ((0, 1 / 260), (1, 7.5 / 260))),
    "q5_k": Format(13, 256, 176, ((0, 1 / 525), (1, 15.5 / 525))),
    "q6_k": Format(14, 256, 210, ((-1, 1 / 1370),)),
}
# What a quantiser writes where a row is no multiple of 256 weights.
FALLBACK = {"q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0"}
# The format of most matrices, and that of the sensitive ones.
MIXES = {"q4_k_m": ("q4_k", "q6_k"), "q5_k_m": ("q5_k", "q6_k")} | {f: (f, f) for f in FORMATS}
ALIGN = 32
# Large tensors are cut from a ring of random blocks. Its length is a prime above any number of
# rows, so no two rows of a tensor are the same.
RING_BLOCKS = 262147
SMALLEST_FROM_RING = 1 << 20  # weights


def layer_tensors(s: Shape, base: str, sensitive: str) -> Iterator[Tensor]:
    q_dim, kv_dim = s.heads * s.head_dim, s.kv_heads * s.head_dim
    yield Tensor("attn_norm.weight", (s.hidden,), "f32")
    yield Tensor("attn_q.weight", (s.hidden, q_dim), base)
    yield Tensor("attn_k.weight", (s.hidden, kv_dim), base)
    yield Tensor("attn_v.weight", (s.hidden, kv_dim), sensitive)
    yield Tensor("attn_output.weight", (q_dim, s.hidden), base)
    yield Tensor("ffn_norm.weight", (s.hidden,), "f32")
    yield Tensor("ffn_gate.weight", (s.hidden, s.ffn), base)
    yield Tensor("ffn_up.weight", (s.hidden, s.ffn), base)
    yield Tensor("ffn_down.weight", (s.ffn, s.hidden), sensitive)
    if s.arch == "qwen2":
        for part, rows in (("q", q_dim), ("k", kv_dim), ("v", kv_dim)):
            yield Tensor(f"attn_{part}.bias", (rows,), "f32")
    if s.arch == "qwen3":
        for part in "qk":
            yield Tensor(f"attn_{part}_norm.weight", (s.head_dim,), "f32")


def model_tensors(s: Shape, mix: str) -> Iterator[Tensor]:
    base, finer = MIXES[mix]
    yield Tensor("token_embd.weight", (s.hidden, s.vocab), finer if s.tied else base)
    yield Tensor("output_norm.weight", (s.hidden,), "f32")
    if not s.tied:
        yield Tensor("output.weight", (s.hidden, s.vocab), finer)
    eighth = s.layers // 8
    for i in range(s.layers):
        rich = i < eighth or i >= 7 * s.layers // 8 or (i - eighth) % 3 == 2
        for tensor in layer_tensors(s, base, finer if rich else base):
            yield tensor._replace(name=f"blk.{i}.{tensor.name}")


def with_fallback(tensor: Tensor) -> Tensor:
    if tensor.dims[0] % 256 == 0:
        return tensor
    return tensor._replace(kind=FALLBACK.get(tensor.kind, tensor.kind))


def random_blocks(rng: np.random.Generator, tensor: Tensor, count: int) -> np.ndarray:
    """Weights of mean 0 with a deviation near 1/sqrt(row length); norms near 1."""
    deviation = tensor.dims[0] ** -0.5
    if tensor.kind == "f32":
        return (rng.normal(0, 0.1, count) + ("norm" in tensor.name)).astype("<f4")
    if tensor.kind in ("f16", "bf16"):
        values = rng.standard_normal(count, dtype=np.float32) * np.float32(deviation)
        if tensor.kind == "f16":
            return values.astype("<f2")
        return np.asarray(values.view("<u4") >> 16, "<u2")
    halves = count * FORMATS[tensor.kind].block_bytes // 2
    bits = rng.bit_generator.random_raw(-(-halves // 4))
    blocks: np.ndarray = bits.view("<f2")[:halves].reshape(count, -1)
    scale = deviation * rng.uniform(0.5, 1.5, count)
    if tensor.kind in ("q4_0", "q5_0"):
        scale *= rng.choice([-1, 1], count)  # their codes are off centre by half a step
    for index, value in FORMATS[tensor.kind].scales:
        blocks[:, index] = scale * value
    return blocks


class Weights:
    """Hands out each tensor's bytes, in pieces."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.rings: dict[tuple[str, int], memoryview] = {}

    def draw(self, tensor: Tensor, blocks: int) -> memoryview:
        return random_blocks(self.rng, tensor, blocks).reshape(-1).view(np.uint8).data

    def pieces(self, tensor: Tensor) -> Iterator[memoryview]:
        if math.prod(tensor.dims) < SMALLEST_FROM_RING:
            yield self.draw(tensor, tensor.blocks)
            return
        form, key = FORMATS[tensor.kind], (tensor.kind, tensor.dims[0])
        per_unit = max(1, 32 // form.block_weights)
        if key not in self.rings:
            self.rings[key] = self.draw(tensor, RING_BLOCKS * per_unit)
        start = int(self.rng.integers(RING_BLOCKS)) * per_unit * form.block_bytes
        left = tensor.size
        while left:
            piece = self.rings[key][start : start + left]
            yield piece
            start, left = 0, left - len(piece)


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def entry(key: str, value: str | float) -> bytes:
    if isinstance(value, str):
        return text(key) + struct.pack("<I", 8) + text(value)
    if isinstance(value, float):
        return text(key) + struct.pack("<If", 6, value)
    return text(key) + struct.pack("<II", 4, value)


def padded(size: int) -> int:
    return -(-size // ALIGN) * ALIGN


def header(s: Shape, tensors: list[Tensor]) -> bytes:
    settings = {
        "context_length": s.context,
        "block_count": s.layers,
        "embedding_length": s.hidden,
        "feed_forward_length": s.ffn,
        "attention.head_count": s.heads,
        "attention.head_count_kv": s.kv_heads,
        "attention.key_length": s.head_dim,
        "attention.value_length": s.head_dim,
        "vocab_size": s.vocab,
        "rope.freq_base": float(s.rope_base),
        "attention.layer_norm_rms_epsilon": float(s.eps),
    }
    entries = [entry("general.architecture", s.arch), entry("tokenizer.ggml.model", "none")]
    entries += [entry(f"{s.arch}.{key}", value) for key, value in settings.items()]
    out = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(entries)) + b"".join(entries)
    offset = 0
    for tensor in tensors:
        rank, type_id = len(tensor.dims), FORMATS[tensor.kind].type_id
        out += text(tensor.name) + struct.pack(f"<I{rank}QIQ", rank, *tensor.dims, type_id, offset)
        offset += padded(tensor.size)
    return out


def write_at(descriptor: int, data: memoryview, offset: int) -> None:
    while len(data):
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


def write(path: str, s: Shape, mix: str, seed: int) -> None:
    tensors = [with_fallback(tensor) for tensor in model_tensors(s, mix)]
    weights = Weights(seed)
    with open(path, "wb") as out, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as writers:
        offset, jobs = padded(out.write(header(s, tensors))), []
        for tensor in tensors:
            for piece in weights.pieces(tensor):
                jobs.append(writers.submit(write_at, out.fileno(), piece, offset))
                offset += len(piece)
            offset = padded(offset)
        for job in jobs:
            job.result()
        out.truncate(offset)
    streamed = sum(t.size for t in tensors if s.tied or t.name != "token_embd.weight")
    print(f"{path}: {streamed} weight bytes read per token")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("path")
    parser.add_argument("--mix", default="q4_k_m", choices=MIXES)
    parser.add_argument(
        "--set", action="append", default=[], metavar="FIELD=VALUE", help=", ".join(Shape._fields)
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    fields = SHAPES[args.shape]._asdict()
    for change in args.set:
        field, _, value = change.partition("=")
        if field not in fields or not value:
            parser.error(f"--set takes FIELD=VALUE, where FIELD is one of {', '.join(fields)}")
        fields[field] = value if field == "arch" else ast.literal_eval(value)
    write(args.path, Shape(**fields), args.mix, args.seed)


if __name__ == "__main__":
    main()
