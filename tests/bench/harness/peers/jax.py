"""JAX: the plain formula, compiled by XLA."""

from harness.peers.variants import Variants
from harness.workloads import Array, formula


def jax_peer(op: str, xs: list[Array], _out: Array) -> Variants:
    if op == "q4":
        return
    import jax

    args = [jax.numpy.array(x) for x in xs]
    compiled = jax.jit(formula(jax.numpy, op)).lower(*args).compile()
    yield "", lambda: compiled(*args).block_until_ready()
