"""Prints the coefficients of exp2, log, sin, cos and erf. Needs NumPy.

Each is a minimax fit by Lawson's reweighted least squares. The coefficients are rounded to f32 one at a time, the
lowest power first, and the others are fitted again to make up for it.
"""

import math

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


def fit(name: str, x: Values, y: Values, scale: Values, above: int, below: int = 0, first: float | None = None) -> None:
    """Fits y by a polynomial in x with `above` terms, over one with a constant 1 and `below` more terms.

    The error is measured in units of `scale`. `first` fixes the constant term.
    """
    powers = np.array([*range(above), *range(1, below + 1)])
    upper = np.arange(above + below) < above
    monomials = x[:, None] ** powers
    columns = monomials * np.where(upper, 1, -y[:, None])
    terms, free, divisor = np.zeros(len(powers)), np.ones(len(powers), bool), np.ones(len(x))
    if first is not None:
        terms[0], free[0] = np.float32(first), False
    while free.any():
        weights = np.ones(len(x))
        for step in range(200):
            rows = np.sqrt(weights) / (scale * divisor)
            matrix = columns[:, free] * rows[:, None]
            norms = np.linalg.norm(matrix, axis=0)
            terms[free] = np.linalg.lstsq(matrix / norms, (y - columns[:, ~free] @ terms[~free]) * rows)[0] / norms
            divisor = 1 + monomials[:, ~upper] @ terms[~upper]
            error = np.abs(monomials[:, upper] @ terms[upper] / divisor - y) / scale
            if step > 10:
                weights = np.maximum(weights * error / (weights @ error), 1e-14)
        lowest = min(np.flatnonzero(free), key=lambda term: powers[term])
        terms[lowest], free[lowest] = np.float32(terms[lowest]), False
    print(f"{name}: within {error.max():.1e}")
    for polynomial in [list(terms[upper]), [1, *terms[~upper]]][: 1 + (below > 0)]:
        print("  [" + ", ".join(str(np.float32(term)) for term in polynomial) + "]")


def points(low: float, high: float) -> Values:
    return (low + high) / 2 + (high - low) / 2 * np.cos((np.arange(1000) + 0.5) * np.pi / 1000)


f = points(0, 1)
# A place is the same size all the way. Rounding errors grow toward 1, so the fit must leave them more room there.
fit("EXP2", f, 2**f, 1.5 - f, 6, first=1)
f = points(0.5**0.5 - 1, 2**0.5 - 1)
ratio = np.log1p(f) / f
fit("LOG", f, ratio, ratio, 9, first=1)
fit("LOG2", f, ratio / math.log(2), ratio / math.log(2), 9)
r = points(0, 1.95)
fit("SIN", r * r, np.sin(r) / r, 1 / r, 5, first=1)
fit("COS", r * r, np.cos(r), np.ones_like(r), 6, first=1)
x = points(0, 3.9)
ratio = np.array([math.erf(value) for value in x]) / x
fit("ERF", x * x, ratio, ratio, 6, below=5)
