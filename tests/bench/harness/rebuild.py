"""The edit loop of a user: the quickstart as a crate of its own, outside the workspace and its profiles."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
import tomllib
from typing import Any

from harness.peers.tilekiln import ROOT, BenchError

QUICKSTART = ROOT / "examples" / "quickstart"

# For each kernel, a piece of its text and that piece with a constant in it, which changes the kernel's code.
EDITS = {
    "softmax": ("(1.0 / e.sum(C))", "({} / e.sum(C))"),
    "matmul": ("acc.cast()", "(acc * {}).cast()"),
    "attention": ("(acc / sum)", "(acc * {} / sum)"),
}


class Scratch:
    """A copy of the quickstart. It stays in target/, so that only the first run compiles the dependencies."""

    def __init__(self, name: str = "bench-rebuild", default_features: bool = True, profiles: str = "") -> None:
        self.folder = ROOT / "target" / name
        shutil.rmtree(self.folder / "src", ignore_errors=True)
        shutil.copytree(QUICKSTART / "src", self.folder / "src", copy_function=shutil.copyfile)
        shutil.copyfile(QUICKSTART / "build.rs", self.folder / "build.rs")
        shutil.copyfile(ROOT / "Cargo.lock", self.folder / "Cargo.lock")
        (self.folder / "Cargo.toml").write_text(manifest(default_features) + profiles)
        self.original = (QUICKSTART / "src" / "kernels.rs").read_text()
        self.constants: dict[str, float] = {}
        print(f"building a copy of the quickstart in {self.folder}", file=sys.stderr)

    def edit_and_build(self, kernel: str) -> float:
        """Change `kernel` alone, and return the seconds that `cargo build` then takes."""
        # Not seeded: the artifact cache outlives the run, and must never have seen this edit.
        self.constants[kernel] = random.uniform(2, 3)
        source = self.original
        for edited, constant in self.constants.items():
            old, new = EDITS[edited]
            if source.count(old) != 1:
                raise BenchError(f"the quickstart's kernels no longer hold `{old}` exactly once")
            source = source.replace(old, new.format(f"{constant:.6f}"))
        (self.folder / "src" / "kernels.rs").write_text(source)
        return self.build()

    def edit_host(self) -> float:
        """Change a constant of the program, and return the seconds that `cargo build` then takes."""
        source, old = (QUICKSTART / "src" / "main.rs").read_text(), "from_millis(200)"
        if old not in source:
            raise BenchError(f"the quickstart's program no longer holds `{old}`")
        (self.folder / "src" / "main.rs").write_text(source.replace(old, f"from_nanos({random.getrandbits(28)})"))
        return self.build()

    def build(self, *options: str) -> float:
        overrides = ("CARGO_PROFILE_", "CARGO_BUILD_", "CARGO_TARGET_DIR", "CARGO_INCREMENTAL", "RUSTFLAGS")
        env = {key: value for key, value in os.environ.items() if not key.startswith(overrides)}
        start = time.perf_counter()
        command = ["cargo", "build", *options]
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchError(f"the copy of the quickstart did not build:\n{done.stderr[-2000:]}")
        return time.perf_counter() - start


def manifest(default_features: bool) -> str:
    """The quickstart's dependencies, with what they inherit from the workspace written out."""
    workspace = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]
    quickstart = tomllib.loads((QUICKSTART / "Cargo.toml").read_text())
    lines = ["[package]", 'name = "quickstart"', f'edition = "{workspace["package"]["edition"]}"', "[workspace]"]
    for table in ("dependencies", "build-dependencies"):
        for name, own in quickstart[table].items():
            keys = as_table(own)
            if keys.pop("workspace", False):
                keys, base = as_table(workspace["dependencies"][name]) | keys, ROOT
            else:
                base = QUICKSTART
            if "path" in keys:
                keys["path"] = str(base / keys["path"])
            keys["default-features"] = default_features
            lines += [f"[{table}.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    return "\n".join(lines) + "\n"


def as_table(dependency: str | dict[str, Any]) -> dict[str, Any]:
    return {"version": dependency} if isinstance(dependency, str) else dict(dependency)
