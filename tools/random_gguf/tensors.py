"""The tensors that each architecture has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .shapes import Shape

Dims = tuple[int, ...]  # the contiguous one first


class Tensor(NamedTuple):
    name: str
    dims: Dims
    kind: str = ""  # empty until the mix has chosen
    gain: float = 1.0  # times the usual deviation: 0.1 in f32, else 1/sqrt(row length)
    mean: float | np.ndarray = 0.0  # f32 only


def matrix(name: str, *dims: int, gain: float = 1.0) -> Tensor:
    return Tensor(f"{name}.weight", dims, gain=gain)


def floats(name: str, *dims: int, mean: float | np.ndarray = 0.0, deviation: float = 0.1) -> Tensor:
    return Tensor(name, dims, "f32", deviation / 0.1, mean)


def norm(name: str, length: int, mean: float = 1.0) -> Tensor:
    return floats(f"{name}.weight", length, mean=mean, deviation=0.1 * mean)


def attention(s: Shape, layer: int) -> Iterator[Tensor]:
    head_dim = s.head_dim_at(layer)
    q_dim, kv_dim = s.heads * head_dim, s.kv_heads_at(layer) * head_dim
    if s.arch == "phi3":
        yield matrix("attn_qkv", s.hidden, q_dim + 2 * kv_dim)
    else:
        yield matrix(
            "attn_q", s.hidden, 2 * q_dim if s.delta_dim else q_dim
        )  # qwen35: a gate follows each head
        if s.has_kv(layer):
            yield matrix("attn_k", s.hidden, kv_dim)
            if not (s.k_is_v and s.is_full(layer)):
                yield matrix("attn_v", s.hidden, kv_dim)
    yield matrix("attn_output", q_dim, s.hidden)


def attention_vectors(s: Shape, layer: int) -> Iterator[Tensor]:
    head_dim = s.head_dim_at(layer)
    if s.arch in ("qwen2", "gpt-oss"):
        for part, heads in zip("qkv", (s.heads, s.kv_heads, s.kv_heads)):
            yield floats(f"attn_{part}.bias", heads * head_dim)
    if s.arch == "gpt-oss":
        yield floats("attn_output.bias", s.hidden)
        yield floats("attn_sinks.weight", s.heads, mean=1.0, deviation=1.0)
    if s.arch.startswith(("qwen3", "gemma")):
        yield norm("attn_q_norm", head_dim)
        if s.has_kv(layer):  # gemma4 does not scale its scores, so its keys have to be small
            yield norm("attn_k_norm", head_dim, head_dim**-0.5 if s.arch == "gemma4" else 1.0)


def delta_net(s: Shape) -> Iterator[Tensor]:
    v_dim = s.delta_value_heads * s.delta_dim
    channels = 2 * s.delta_key_heads * s.delta_dim + v_dim
    yield matrix("attn_qkv", s.hidden, channels)
    yield matrix("attn_gate", s.hidden, v_dim)
    yield matrix("ssm_alpha", s.hidden, s.delta_value_heads)
    yield matrix("ssm_beta", s.hidden, s.delta_value_heads)
    yield floats("ssm_conv1d.weight", s.conv, channels, deviation=s.conv**-0.5)
    yield floats("ssm_dt.bias", s.delta_value_heads, mean=-1.0, deviation=1.5)
    yield floats(
        "ssm_a", s.delta_value_heads, mean=-0.4, deviation=0.06
    )  # negative, so that the state decays
    yield norm("ssm_norm", s.delta_dim)
    yield matrix("ssm_out", v_dim, s.hidden)


def dense_ffn(s: Shape, width: int, suffix: str = "") -> Iterator[Tensor]:
    if s.arch != "phi3":
        yield matrix(f"ffn_gate{suffix}", s.hidden, width)
    yield matrix(f"ffn_up{suffix}", s.hidden, 2 * width if s.arch == "phi3" else width)
    yield matrix(f"ffn_down{suffix}", width, s.hidden)


def expert_ffn(s: Shape) -> Iterator[Tensor]:
    width = s.expert_ffn or s.ffn
    gain = 3.5 if s.arch == "gpt-oss" else 1.0  # enough to reach its clamp at 7
    yield floats("ffn_gate_inp.weight", s.hidden, s.experts, deviation=s.hidden**-0.5)
    if s.fused_experts:
        yield matrix("ffn_gate_up_exps", s.hidden, 2 * width, s.experts)
    else:
        yield matrix("ffn_gate_exps", s.hidden, width, s.experts, gain=gain)
        yield matrix("ffn_up_exps", s.hidden, width, s.experts, gain=gain)
    yield matrix("ffn_down_exps", width, s.hidden, s.experts, gain=gain**-2)
    if s.shared_ffn:
        yield floats("ffn_gate_inp_shexp.weight", s.hidden, deviation=s.hidden**-0.5)
        yield from dense_ffn(s, s.shared_ffn, "_shexp")
    if s.arch == "gpt-oss":
        yield floats("ffn_gate_inp.bias", s.experts, deviation=0.3)
        yield floats("ffn_gate_exps.bias", width, s.experts, deviation=0.5)
        yield floats("ffn_up_exps.bias", width, s.experts, deviation=0.5)
        yield floats("ffn_down_exps.bias", s.hidden, s.experts)
    if s.arch == "gemma4":
        yield floats(
            "ffn_gate_inp.scale", s.hidden, mean=s.hidden**0.5, deviation=0.1 * s.hidden**0.5
        )
        yield floats("ffn_down_exps.scale", s.experts, mean=1.0, deviation=0.2)
        yield from (
            norm(name, s.hidden)
            for name in ("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
        )


def layer_tensors(s: Shape, layer: int) -> Iterator[Tensor]:
    recurrent = s.delta_dim and not s.is_full(layer)
    yield norm("attn_norm", s.hidden)
    yield from delta_net(s) if recurrent else attention(s, layer)
    yield norm(
        "post_attention_norm" if s.arch in ("qwen35", "qwen35moe", "gpt-oss") else "ffn_norm",
        s.hidden,
    )
    if not s.experts or s.arch == "gemma4":
        yield from dense_ffn(s, s.ffn_at(layer))
    if s.experts:
        yield from expert_ffn(s)
    if not recurrent:
        yield from attention_vectors(s, layer)
    if s.arch.startswith("gemma"):
        yield from (norm(name, s.hidden) for name in ("post_attention_norm", "post_ffw_norm"))
    if s.arch == "gemma4":  # with the same scale at any depth, a deep net would be chaotic
        yield floats("layer_output_scale.weight", 1, mean=0.75 ** min(1, 8 / s.layers))
    if s.per_layer:
        yield matrix("inp_gate", s.hidden, s.per_layer)
        yield matrix("proj", s.per_layer, s.hidden)
        yield norm("post_norm", s.hidden)
    if layer >= s.layers:
        yield matrix("nextn.eh_proj", 2 * s.hidden, s.hidden)
        yield from (
            norm(f"nextn.{name}", s.hidden) for name in ("enorm", "hnorm", "shared_head_norm")
        )


def model_tensors(s: Shape) -> Iterator[Tensor]:
    yield matrix("token_embd", s.hidden, s.vocab)
    yield norm("output_norm", s.hidden)
    if not s.tied:
        yield matrix("output", s.hidden, s.vocab)
    if s.scaling == "longrope":
        pairs = (s.rope_dims or s.head_dim) // 2
        for name, last in (("long", 40.0), ("short", 2.5)):
            yield floats(
                f"rope_factors_{name}.weight",
                pairs,
                mean=np.geomspace(1.05, last, pairs),
                deviation=0.0,
            )
    if s.arch == "gemma4":  # a huge divisor keeps a pair still
        turns = np.arange(0, s.full_head_dim, 2) < s.rope_dims
        yield floats(
            "rope_freqs.weight", len(turns), mean=np.where(turns, 1.0, 1e30), deviation=0.0
        )
    if s.per_layer:
        yield matrix("per_layer_token_embd", s.per_layer * s.layers, s.vocab, gain=s.layers**0.5)
        yield Tensor("per_layer_model_proj.weight", (s.hidden, s.per_layer * s.layers), "bf16")
        yield norm("per_layer_proj_norm", s.per_layer)
    for layer in range(s.layers + s.draft_layers):
        yield from (
            tensor._replace(name=f"blk.{layer}.{tensor.name}") for tensor in layer_tensors(s, layer)
        )
