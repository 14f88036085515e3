"""The kit's programs, and what they find on this machine."""

import atexit
import ctypes
import functools
import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kit import batch

ROOT = Path(__file__).resolve().parent.parent
RUNGS = ("sm_90a", "sm_80", "sm_75")


@functools.cache
def program(name: str) -> str:
    """Unpack a program into a temporary folder, which goes when this process ends."""
    path = Path(tempfile.mkdtemp(prefix="gpu-kit-")) / name
    atexit.register(shutil.rmtree, path.parent)
    path.write_bytes(gzip.decompress((ROOT / "bin" / f"{name}.gz").read_bytes()))
    path.chmod(0o700)
    return str(path)


def environment() -> dict[str, str]:
    """What the kit's programs need. The kit's Vulkan loader serves only where the machine has none."""
    settings = {"TILEKILN_LANES": "all", "RUST_BACKTRACE": "0"}
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        settings["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(ROOT / "lib")]))
    return settings


def timer(seconds: float = 0, wrapper: Sequence[str] = ()) -> batch.Worker:
    return batch.Worker(lambda items: [*wrapper, program("gpu-timer"), str(seconds), *items], environment())


def peers(device: str, seconds: float, **settings: str) -> batch.Worker:
    command = [sys.executable, "-B", "-m", "kit.peers.worker", device, str(seconds)]
    return batch.Worker(lambda items: [*command, *items], settings)


def open_device(name: str, limits: batch.Limits, wrapper: Sequence[str] = ()) -> batch.Outcome:
    return batch.run(timer(wrapper=wrapper), [f"open/{name}"], limits)[0]


@dataclass(frozen=True)
class Run:
    """What every stage knows."""

    gpu: batch.Outcome
    jobs: int
    matches: Sequence[str]

    @property
    def simulated(self) -> bool:
        return "(Simulated sm_" in self.gpu.result.get("device", "")

    def select(self, items: Sequence[str]) -> list[str]:
        return [item for item in items if not self.matches or any(match in item for match in self.matches)]
