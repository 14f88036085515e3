"""The libraries that tilekiln is compared with. Each is imported only by the process that times it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from harness.peers.ggml import ggml_peer, ggml_version
from harness.peers.halide import halide_peer
from harness.peers.jax import jax_peer
from harness.peers.numpy import numpy_peer, numpy_version
from harness.peers.onnxruntime import ort_peer
from harness.peers.torch import torch_compile_peer, torch_compile_version, torch_peer
from harness.peers.variants import Variants
from harness.workloads import Array


@dataclass(frozen=True)
class Library:
    variants: Callable[[str, list[Array], Array], Variants]
    version: Callable[[], str]


LIBRARIES = {
    "numpy": Library(numpy_peer, numpy_version),
    "torch": Library(torch_peer, partial(version, "torch")),
    "torch.compile": Library(torch_compile_peer, torch_compile_version),
    "onnxruntime": Library(ort_peer, partial(version, "onnxruntime")),
    "jax": Library(jax_peer, partial(version, "jax")),
    "halide": Library(halide_peer, partial(version, "halide")),
    "ggml": Library(ggml_peer, ggml_version),
}
