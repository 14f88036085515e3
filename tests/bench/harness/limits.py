"""The machine's limit for a workload: the longer of its arithmetic at the peak rate, and of moving its bytes."""

import os
import subprocess
from pathlib import Path

from harness.peers.variants import threads


def limit_ms(folder: Path, flops: float, read: int, written: int) -> float:
    """Builds the program in `folder` if it is not there yet."""
    program = folder / "limits"
    if not program.exists():
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-march=native", "-fopenmp", "-o", program, source], check=True)
    settings = {"OMP_NUM_THREADS": str(threads()), "OMP_PROC_BIND": "true", "OMP_WAIT_POLICY": "active"}
    times = subprocess.check_output([program, str(flops), str(read), str(written)], env=os.environ | settings)
    return 1e3 * max(map(float, times.split()))
