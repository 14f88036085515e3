"""Launches the Triton kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kit.peers import triton_kernels as kernels
from kit.peers.pytorch import Prepared
from kit.workloads import Workload


def plan(workload: Workload, tensors: Sequence[Any], tile: Sequence[int]) -> tuple[Any, tuple[int, ...], list[Any]]:
    """The kernel, its grid and its arguments. The last tensor is the output."""
    sizes = workload.sizes

    def tiles() -> int:
        return math.ceil(sizes[0] / tile[0]) * math.ceil(sizes[-1] / tile[1])

    match workload.kernel:
        case "attention":
            heads, length, width = sizes
            scale = math.log2(math.e) / math.sqrt(width)
            return kernels.attention, (math.ceil(length / tile[0]), heads), [*tensors, length, scale, *tile, width]
        case "softmax":
            return kernels.softmax, sizes[:1], [*tensors, sizes[1], 1 << (sizes[1] - 1).bit_length()]
        case "bias_gelu":
            return kernels.bias_gelu, (tiles(),), [*tensors, *sizes, *tile]
        case _:
            # A plain matmul has no bias, and never reads what stands in its place.
            arguments = [*tensors[:2], *tensors[-2:], *sizes, *tile, workload.kernel == "linear_gelu"]
            return kernels.product, (tiles(),), arguments


def operation(workload: Workload, prepared: Prepared, choice: str, forced: bool) -> Callable[[], torch.Tensor]:
    """`forced` asks for proof that Triton obeyed `TRITON_OVERRIDE_ARCH=sm80`."""
    tile, warps, stages = choice.split(".")
    output = torch.full_like(prepared.truth, math.nan, dtype=prepared.inputs[0].dtype)
    kernel, grid, arguments = plan(workload, [*prepared.inputs, output], [int(size) for size in tile.split("x")])
    options = {"num_warps": int(warps[1:]), "num_stages": int(stages[1:]), "enable_fp_fusion": True}
    compiled = kernel[grid](*arguments, **options)
    if forced and (compiled.metadata.arch != "sm80" or any(new in compiled.asm["ptx"] for new in ("wgmma", "tcgen05"))):
        raise ValueError("this Triton cannot be forced to make its code for sm_80")

    def work() -> torch.Tensor:
        kernel[grid](*arguments, **options)
        return output

    return work
