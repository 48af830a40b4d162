"""Solves a linear system whose matrix is positive semi-definite, and may be singular.

On such a matrix, rounding makes conjugate gradients diverge in the end. So unlike
`jax.scipy.sparse.linalg.cg`, these stop then, and return the iterate with the least residual.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Scalar


class _Iterate(NamedTuple):
    step: Scalar | int
    x: Array
    residual: Array
    direction: Array
    error: Scalar  # The residual's squared norm.
    best: Array  # The `x` that had the least error so far.
    least: Scalar


def conjugate_gradients(times: Callable[[Array], Array], target: Array, steps: Scalar) -> Array:
    """Solves `times(x) = target` in at most so many steps. A target with NaN gives NaN."""
    first, eps = (target**2).sum(), jnp.finfo(target.dtype).eps

    def goes_on(now: _Iterate) -> Scalar:
        is_unsolved, is_stable = now.error > eps**1.25 * first, now.error < now.least / eps**0.5
        return (now.step < steps) & is_unsolved & is_stable

    def improve(now: _Iterate) -> _Iterate:
        product = times(now.direction)
        size = now.error / (now.direction * product).sum()
        x, residual = now.x + size * now.direction, now.residual - size * product
        error = (residual**2).sum()
        direction = residual + error / now.error * now.direction
        best, least = jnp.where(error < now.least, x, now.best), jnp.fmin(error, now.least)
        return _Iterate(now.step + 1, x, residual, direction, error, best, least)

    zeros = jnp.zeros_like(target)
    last = lax.while_loop(goes_on, improve, _Iterate(0, zeros, target, target, first, zeros, first))
    return jnp.where(jnp.isfinite(first), last.best, jnp.nan)
