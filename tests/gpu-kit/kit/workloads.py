"""What is timed, at what size, and against which aim."""

from dataclasses import dataclass
from math import prod

LAUNCH_AIM = 1.2

# Triton's choices: the tile's sizes, then its warps and its stages.
TRITON_CHOICES = {
    "half product": (
        "128x128x64.w4.s3",
        "128x256x64.w8.s3",
        "128x128x32.w4.s4",
        "128x128x64.w8.s4",
        "128x256x64.w8.s4",
    ),
    "single product": ("128x128x16.w8.s3", "128x64x32.w4.s3", "64x64x32.w4.s3"),
    "attention": ("128x64.w4.s3", "128x64.w8.s3", "64x64.w4.s3", "128x128.w8.s2", "128x128.w8.s3"),
    "softmax": ("1.w4.s1", "1.w8.s1", "1.w16.s1"),
    "bias_gelu": ("1x1024.w4.s1", "4x1024.w8.s1"),
}

# The memory-bound kernels, with the bytes that they read and write for each element of their sizes.
BYTES = {"softmax": 8, "bias_gelu": 8, "add": 12, "rms_norm": 8, "sum": 4, "transpose": 8, "matvec_q4": 18 / 32}

# The formats of the language model's weights.
FORMATS = ("f16", "q8_0", "q4_0")


@dataclass(frozen=True)
class Workload:
    """A kernel at one size: M, K and N; heads, length and width; rows and columns; or a length."""

    kernel: str
    dtype: str
    sizes: tuple[int, ...]

    @staticmethod
    def of(item: str) -> "Workload":
        """The workload of an item, which is `KERNEL/TYPE/SIZES/WHO/TILE`."""
        kernel, dtype, sizes, _, _ = item.split("/")
        return Workload(kernel, dtype, tuple(map(int, sizes.split("x"))))

    def __str__(self) -> str:
        return f"{self.kernel}/{self.dtype}/{'x'.join(map(str, self.sizes))}"

    @property
    def memory_bound(self) -> bool:
        return self.kernel in (*BYTES, "decode")

    @property
    def work(self) -> int:
        """The bytes read and written if it is memory-bound, and otherwise the operations of its dots."""
        if self.kernel in BYTES:
            return int(BYTES[self.kernel] * prod(self.sizes))
        if self.kernel == "decode":
            return 8 * prod(self.sizes[1:])
        if self.kernel == "attention":
            heads, length, width = self.sizes
            return 2 * heads * length * (length + 1) * width
        m, k, n = self.sizes
        return 2 * m * k * n

    def aims(self, rung: str) -> dict[str, float]:
        """The least speed of ours on a rung, as a share of that of each baseline."""
        if self.memory_bound:
            return {"read": 0.85} if self.kernel in ("decode", "matvec_q4") else {"copy": 0.9}
        if rung == "sm_80" and self.kernel != "linear_gelu":
            return {"triton-sm_80": 0.9}
        if rung == "sm_90a" and (self.kernel, self.dtype) == ("matmul", "f16") and len(set(self.sizes)) == 1:
            return {"cublas": 0.9, "triton": 1.0}
        if rung == "sm_90a" and self.kernel == "attention" and self.sizes[2] == 128:
            return {"flash": 1.0, "triton": 1.0}
        return {}

    @property
    def pytorch_choices(self) -> tuple[str, ...]:
        special = {"matmul": ("cublas",), "attention": ("flash", "eager"), "matvec_q4": ()}
        return special.get(self.kernel, ("eager",))

    @property
    def triton_choices(self) -> tuple[str, ...]:
        product = "single product" if self.dtype == "f32" else "half product"
        return TRITON_CHOICES.get(product if self.kernel in ("matmul", "linear_gelu") else self.kernel, ())


def workloads(small: bool) -> list[Workload]:
    """The most telling first, since the budget cuts from the end. The memory-bound ones exceed any GPU's cache."""
    table = [
        ("matmul", "f16", (4096, 4096, 4096), (24, 48, 40)),
        ("attention", "f16", (32, 4096, 128), (1, 19, 128)),
        ("matmul", "f16", (8192, 8192, 8192), (24, 80, 40)),
        ("sum", "f32", (1 << 26,), (72,)),
        ("decode", "f32", (8, 524288, 128), (8, 40, 128)),
        ("matvec_q4", "f32", (49152, 4096), (9, 64)),
        ("attention", "f16", (32, 4096, 64), (2, 19, 64)),
        ("softmax", "f32", (16384, 4096), (3, 2048)),
        ("bias_gelu", "f32", (16384, 4096), (3, 72)),
        ("linear_gelu", "f16", (4096, 1024, 4096), (24, 16, 40)),
        ("matmul", "f16", (512, 4096, 4096), (40, 16, 24)),
        ("matmul", "bf16", (4096, 4096, 4096), (24, 16, 40)),
        ("matmul", "f32", (4096, 4096, 4096), (24, 16, 40)),
        ("linear_gelu", "f32", (4096, 1024, 4096), (24, 16, 40)),
        ("softmax", "f32", (65536, 1024), (5, 72)),
        ("rms_norm", "f32", (16384, 4096), (3, 72)),
        ("add", "f32", (1 << 26,), (72,)),
        ("transpose", "f32", (8192, 8192), (5, 72)),
    ]
    return [Workload(kernel, dtype, tiny if small else full) for kernel, dtype, full, tiny in table]
