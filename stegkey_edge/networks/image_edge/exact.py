"""Integer arithmetic on float32 tensors, in forms that ONNX Runtime and TensorRT both run fast.

Every value is a whole number below 2**24, so each sum and product is exact in any order.
"""

import torch
from torch import Tensor


def lookup(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]` for vectors. GatherElements is five times as fast as Gather on the CPU."""
    return table.gather(0, index.int())


def count_up(length: int, like: Tensor) -> Tensor:
    """0, 1, ... length - 1."""
    return torch.arange(length, dtype=torch.int32, device=like.device).float()


def modulo(values: Tensor, modulus: Tensor) -> Tensor:
    """`values` modulo a power of two."""
    return values - (values / modulus).floor() * modulus


def running_sum(values: Tensor, runs: tuple[int, ...]) -> Tensor:
    """The inclusive running sum of a vector whose length is a multiple of the product of `runs`.

    Sums are products with triangular matrices, run by run: TensorRT 10.3 turns CumSum into a loop.
    """
    run = runs[0] if runs else values.shape[0]
    order = count_up(run, values)
    within = values.reshape(-1, run) @ (order[:, None] <= order[None]).float()
    if not runs:
        return within.reshape(-1)
    totals = within[:, -1]
    return (within + (running_sum(totals, runs[1:]) - totals)[:, None]).reshape(-1)
