"""What can be said of the PTX without a GPU. tests/ptx-report measures it."""

import subprocess

from harness.peers.tilekiln import ROOT, BenchError


def figures() -> str:
    command = [str(ROOT / "tests" / "run"), "with-gpus", "cargo", "run", "--locked", "--package=tilekiln-ptx-report"]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise BenchError(f"exit {done.returncode}\n{done.stdout}")
    return done.stdout
