"""PyTorch's way to do each workload, and the inputs and right answers of all the peers."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from kit.workloads import Workload

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

# The same as ours, in the timer's choices.rs.
TOLERANCES = {"f32": 1e-4, "f16": 1 / 512, "bf16": 1 / 64}

# Our kernels sum in f32 and do not round f32 factors to tf32, so the peers may not either.
torch.set_float32_matmul_precision("highest")
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


@dataclass(frozen=True)
class Prepared:
    """A workload's inputs, and its answer in f64."""

    inputs: list[torch.Tensor]
    truth: torch.Tensor
    tolerance: float

    def check(self, output: torch.Tensor) -> float:
        """The largest error, as a share of the largest element in its row. NaN never passes."""
        error = float(((output - self.truth).abs_().amax(-1) / self.truth.abs().amax(-1)).max())
        if not error <= self.tolerance:
            raise ValueError(f"wrong answer: the error is {error:.3g}, but may be {self.tolerance:.3g}")
        return error


@functools.lru_cache(maxsize=1)
def prepare(workload: Workload, device: str) -> Prepared:
    """Seeded inputs in -1..1."""
    torch.manual_seed(0)
    sizes = workload.sizes
    shapes = {
        "matmul": [sizes[:2], sizes[1:]],
        "linear_gelu": [sizes[:2], sizes[1:], sizes[2:]],
        "attention": [sizes] * 3,
        "softmax": [sizes],
        "bias_gelu": [sizes, sizes[1:]],
        "rms_norm": [sizes, sizes[1:]],
        "add": [sizes] * 2,
        "sum": [sizes],
        "transpose": [sizes],
        "decode": [(1, *sizes[::2]), (1, *sizes[1:]), (1, *sizes[1:])],
    }[workload.kernel]
    inputs = [(torch.rand(shape, device=device) * 2 - 1).to(DTYPES[workload.dtype]) for shape in shapes]
    exact = [tensor.double() for tensor in inputs]
    if workload.kernel == "attention":
        # In f64 the scores reach memory, and those of all the heads would not fit.
        heads = zip(*(tensor.split(1) for tensor in exact), strict=True)
        truth = torch.cat([operation(workload, head)() for head in heads])
    else:
        truth = operation(workload, exact)()
    return Prepared(inputs, truth, TOLERANCES[workload.dtype])


def backend(choice: str) -> AbstractContextManager[object]:
    """Holds attention to the flash back end if that is the choice. Otherwise PyTorch picks one."""
    forced: AbstractContextManager[object] = sdpa_kernel(SDPBackend.FLASH_ATTENTION)
    return forced if choice == "flash" else nullcontext()


def operation(workload: Workload, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
    gelu = functools.partial(functional.gelu, approximate="tanh")
    # The fused kernels of attention take only tensors with a batch dimension.
    batched = [tensor[None] for tensor in inputs]
    return {
        "matmul": lambda: torch.mm(inputs[0], inputs[1]),
        "linear_gelu": lambda: gelu(torch.addmm(inputs[2], inputs[0], inputs[1])),
        "attention": lambda: functional.scaled_dot_product_attention(*batched, is_causal=True)[0],
        "softmax": lambda: torch.softmax(inputs[0], -1),
        "bias_gelu": lambda: gelu(inputs[0] + inputs[1]),
        "rms_norm": lambda: functional.rms_norm(inputs[0], inputs[1].shape, inputs[1], 1e-5),
        "add": lambda: inputs[0] + inputs[1],
        "sum": lambda: inputs[0].sum(0, keepdim=True),
        "transpose": lambda: inputs[0].T.contiguous(),
        "decode": lambda: functional.scaled_dot_product_attention(*batched)[0],
    }[workload.kernel]
