"""The benchmarks behind `tests/run bench`."""
