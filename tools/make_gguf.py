#!/usr/bin/env python3
"""Write a GGUF file with a published model's shapes and quantisation mix, and random weights.

Timing does not depend on what the weights mean, so such a file stands in where the real one
cannot be had. llama.cpp loads it; without --text, feed it token ids. Needs numpy.
Each tiny-* shape has every feature of its architecture, in sizes that 20 tokens exercise.

    make_gguf.py qwen2.5-7b out.gguf [--mix q4_k_m] [--set layers=2 --set kv_heads=1] [--seed N]
    make_gguf.py gpt-oss-120b --mix mxfp4 --dry
"""

import argparse
import ast
import os
import struct
from collections import Counter

import numpy as np
from random_gguf.formats import TYPES, random_pieces, size_of
from random_gguf.keys import Value, metadata
from random_gguf.mixes import MIXES, bytes_per_token, tensors
from random_gguf.shapes import SHAPES, Shape
from random_gguf.vocabulary import vocabulary

ALIGN = 32


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def entry(key: str, value: Value) -> bytes:
    if isinstance(value, str):
        return text(key) + struct.pack("<I", 8) + text(value)
    if isinstance(value, bool):
        return text(key) + struct.pack("<I?", 7, value)
    if isinstance(value, list) and isinstance(value[0], str):
        texts = b"".join(text(str(item)) for item in value)
        return text(key) + struct.pack("<IIQ", 9, 8, len(value)) + texts
    if isinstance(value, list):
        kind, letter = (7, "?") if isinstance(value[0], bool) else (5, "i")
        return text(key) + struct.pack(f"<IIQ{len(value)}{letter}", 9, kind, len(value), *value)
    return text(key) + (
        struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value)
    )


def write(
    path: str | os.PathLike[str],
    s: Shape,
    mix: str,
    seed: int,
    keys: dict[str, Value] | None = None,
    hollow: bool = False,
) -> None:
    meta, table, rng = (
        metadata(s) | (keys or {}),
        list(tensors(s, mix)),
        np.random.default_rng(seed),
    )
    with open(path, "wb") as out:
        out.write(b"GGUF" + struct.pack("<IQQ", 3, len(table), len(meta)))
        out.write(b"".join(entry(key, value) for key, value in meta.items()))
        offset = 0
        for name, dims, kind, *_ in table:
            out.write(
                text(name)
                + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, TYPES[kind][0], offset)
            )
            offset += -(-size_of(dims, kind) // ALIGN) * ALIGN
        end = out.tell() + -out.tell() % ALIGN + offset
        for tensor in [] if hollow else table:
            out.write(bytes(-out.tell() % ALIGN))
            out.writelines(piece.data for piece in random_pieces(rng, tensor))
        out.truncate(end)
    print(f"{path}: {bytes_per_token(s, table)} weight bytes read per token")


def describe(s: Shape, mix: str) -> str:
    table = list(tensors(s, mix))
    kinds = ", ".join(
        f"{count} {kind}" for kind, count in Counter(tensor.kind for tensor in table).most_common()
    )
    stored = sum(size_of(tensor.dims, tensor.kind) for tensor in table)
    return f"{bytes_per_token(s, table)} weight bytes read per token, of {stored} stored; tensors: {kinds}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shape", choices=SHAPES, metavar="shape", help=", ".join(SHAPES))
    parser.add_argument("path", nargs="?")
    parser.add_argument(
        "--mix", default="q4_k_m", choices=MIXES, metavar="MIX", help=", ".join(MIXES)
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="FIELD=VALUE", help=", ".join(Shape._fields)
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--text", action="store_true", help="add a tokenizer and a chat template")
    parser.add_argument("--hollow", action="store_true", help="a sparse file of zeros, for ptxdump")
    parser.add_argument("--dry", action="store_true", help="print the sizes and write nothing")
    args = parser.parse_intermixed_args()
    shape = SHAPES[args.shape]
    for field, _, value in (change.partition("=") for change in args.set):
        if field not in Shape._fields:
            parser.error(f"a shape has no field {field}")
        shape = shape._replace(
            **{field: value if isinstance(getattr(shape, field), str) else ast.literal_eval(value)}
        )
    if args.dry:
        print(f"{args.shape}: {describe(shape, args.mix)}")
    elif args.path:
        keys = vocabulary(shape.vocab) if args.text else {}
        write(args.path, shape, args.mix, args.seed, keys, args.hollow)
    else:
        parser.error("give a path, or --dry")


if __name__ == "__main__":
    main()
