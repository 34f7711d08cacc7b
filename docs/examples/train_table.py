#!/usr/bin/env python3
"""Train an embedding table with ptxgen's row-sparse Adam, on PyTorch's own tensors and stream.

The same optimiser in plain torch runs beside it, and both losses are printed.

    LD_LIBRARY_PATH=build/lib python3 docs/examples/train_table.py
"""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_float, c_size_t, c_uint32, c_uint64, c_void_p

import torch

ROWS, DIM, BATCH, EVENTS = 20_000, 64, 8192, 200
BETA2, EPS, RATE = 0.99, 1e-8, 0.02

runtime = ctypes.CDLL("libptxrt.so.0")
runtime.ptx_status_message.restype = ctypes.c_char_p


class Options(ctypes.Structure):
    """ptx_row_table_options, as far as this example needs it: the rest keep their defaults."""

    _fields_ = [
        ("size", c_size_t),
        ("rows", c_uint64),
        *[(name, c_uint32) for name in ("dim", "max_entries", "history_length", "row_bits")],
        *[(name, c_uint32) for name in ("grad_type", "stochastic")],
        *[(name, c_uint64) for name in ("seed", "first_row", "table")],
    ]


class Step(ctypes.Structure):
    """ptx_row_step."""

    _fields_ = [
        ("size", c_size_t),
        ("event", c_uint32),
        *[(name, c_float) for name in ("beta2", "eps", "step_size", "decay", "grad_mul", "sq_mul")],
    ]


def check(status: int) -> None:
    if status:
        raise RuntimeError(runtime.ptx_status_message().decode())


def step_size(event: int) -> float:
    return RATE * (1 - BETA2**event) ** 0.5


class SparseAdam:
    def __init__(self, weights: torch.Tensor) -> None:
        self.device, self.stream, self.table = c_void_p(), c_void_p(), c_void_p()
        check(runtime.ptx_device_open(b"cuda:0", None, byref(self.device)))
        native = c_void_p(torch.cuda.current_stream().cuda_stream)
        check(runtime.ptx_stream_wrap(self.device, native, byref(self.stream)))
        options = Options()
        runtime.ptx_row_table_options_init_sized(byref(options), c_size_t(ctypes.sizeof(options)))
        options.rows, options.dim, options.max_entries = ROWS, DIM, BATCH
        options.row_bits, options.table = 64, weights.data_ptr()
        check(runtime.ptx_row_table_new(self.device, byref(options), byref(self.table)))

    def step(self, event: int, rows: torch.Tensor, grad: torch.Tensor) -> None:
        step = Step(ctypes.sizeof(Step), event, BETA2, EPS, step_size(event), 0, 1, 1 - BETA2)
        entries = c_uint64(rows.data_ptr()), c_uint64(grad.data_ptr()), len(rows)
        check(runtime.ptx_row_table_step(self.table, self.stream, byref(step), *entries))

    def close(self) -> None:
        runtime.ptx_row_table_free(self.table)
        runtime.ptx_stream_free(self.stream)
        runtime.ptx_device_close(self.device)


class DenseAdam:
    def __init__(self, weights: torch.Tensor) -> None:
        self.weights, self.moment = weights, torch.zeros(ROWS, 1, device="cuda")

    def step(self, event: int, rows: torch.Tensor, grad: torch.Tensor) -> None:
        summed = torch.zeros(ROWS, DIM, device="cuda").index_add_(0, rows, grad.float())
        self.moment = self.moment * BETA2 + summed.square().mean(1, keepdim=True) * (1 - BETA2)
        update = summed / (self.moment.sqrt() + EPS) * step_size(event)
        self.weights.copy_(self.weights.float() - update)


def train(weights: torch.Tensor, step: Callable[..., None]) -> list[float]:
    torch.manual_seed(0)
    target, losses = torch.randn(ROWS, DIM, device="cuda"), []
    for event in range(1, EVENTS + 1):
        rows = torch.randint(ROWS, (BATCH,), device="cuda")
        looked_up = weights[rows].requires_grad_()
        loss = (looked_up.float() - target[rows]).square().mean()
        loss.backward()
        step(event, rows, looked_up.grad)
        losses.append(loss.item())
    return losses


def main() -> None:
    tables = [torch.zeros(ROWS, DIM, dtype=torch.bfloat16, device="cuda") for _ in range(2)]
    sparse = SparseAdam(tables[0])
    ours, plain = train(tables[0], sparse.step), train(tables[1], DenseAdam(tables[1]).step)
    sparse.close()
    print("event   ptxgen    torch")
    for event in (1, 50, 100, 150, EVENTS):
        print(f"{event:5} {ours[event - 1]:8.5f} {plain[event - 1]:8.5f}")


if __name__ == "__main__":
    main()
