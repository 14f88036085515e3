"""How a user's build time grows with the operations in a grid, the grids in a kernel, and the kernels in a crate."""

import random
from collections.abc import Callable

from harness.rebuild import Scratch


def kernel(body: str, name: str = "large") -> str:
    # Not seeded: the artifact cache outlives the run, and must never have seen this kernel.
    scale = f"let scale = {random.uniform(2, 3):.6f}f32;"
    return f"#[kernel]\npub fn {name}(x: &mut Tensor<f32, R, C>, y: &mut Tensor<f32, R, C>) {{ {scale} {body} }}\n"


def stores(count: int) -> str:
    store = "y.store((row, c), x.load((row, c)) * (scale + row as f32));"
    return kernel(f"for c in grid(C) {{ for row in (0..{count}i32).rev() {{ {store} }} }}")


def taps(count: int) -> str:
    term = "x.load((r, c.index() + tap)) * (scale + tap as f32)"
    total = f"(1..{count}i32).fold(x.load((r, c)), |sum, tap| sum + {term})"
    return kernel(f"for (r, c) in grid((R, C)) {{ y.store((r, c), {total}); }}")


def grids(count: int) -> str:
    step = "for (r, c) in grid((R, C)) {{ {}.store((r, c), {}.load((r, c.index() + 1)) * scale); }}"
    return kernel(f"for _ in (0..{count // 2}i32).rev() {{ {step.format('y', 'x')} {step.format('x', 'y')} }}")


def kernels(count: int) -> str:
    body = "for (r, c) in grid((R, C)) { y.store((r, c), x.load((r, c)) * scale); }"
    return "".join(kernel(body, f"small_{number}") for number in range(count))


# What grows, its source at a count, and the smaller of the two counts.
GROWTHS: dict[str, tuple[Callable[[int], str], int]] = {
    "stores in a grid": (stores, 25),
    "loads in a sum": (taps, 25),
    "grids in a kernel": (grids, 10),
    "kernels in a crate": (kernels, 5),
}


def ratios(scratch: Scratch) -> dict[str, float]:
    """For each growth, what ten times the count adds to a build, over what the count itself adds."""

    def seconds(source: str) -> float:
        (scratch.folder / "src" / "kernels.rs").write_text(scratch.original + source)
        return scratch.build()

    found = {}
    for what, (source, count) in GROWTHS.items():
        # Each is built after the bare crate, so that it never finds the work of another in rustc's cache.
        bare, small, _, large = (seconds(text) for text in ("", source(count), "", source(10 * count)))
        found[f"{count} to {10 * count} {what}, {small:.1f} to {large:.1f} s"] = (large - bare) / max(small - bare, 0.1)
    return found
