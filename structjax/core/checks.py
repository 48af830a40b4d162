"""Checks users' arguments on the host, since JAX would clamp or spread bad values silently."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from structjax.core.matrices import whole as whole


def is_concrete(value: Any) -> bool:
    """Returns whether the host can see all of `value`, as it cannot under `jit` or `vmap`."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def floats(value: Any) -> Array:
    """Returns `jnp.asarray(value, float)`, without compiling a conversion for a known value."""
    if not is_concrete(value):
        return jnp.asarray(value, float)
    with np.errstate(over="ignore"):
        return jax.device_put(np.asarray(value).astype(jnp.result_type(float), casting="same_kind"))


def positive(name: str, value: Any, *, or_zero: bool = False, max_ndim: int = 0) -> Array:
    """Returns `value` as a float array, or raises unless it is finite and positive."""
    try:
        array = floats(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number, got {value!r}") from None
    if array.ndim > max_ndim:
        expected = "a number or a vector" if max_ndim else "one number"
        raise ValueError(f"{name} must be {expected}, got shape {array.shape}")
    if is_concrete(value):
        known = np.asarray(value, array.dtype)
        if not np.all(np.isfinite(known) & (known >= 0 if or_zero else known > 0)):
            bound = "zero or more" if or_zero else "more than zero"
            raise ValueError(f"{name} must be finite and {bound}, got {value}")
    return array


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    """Returns `value`, or raises unless it is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def within(name: str, value: Any, low: int, high: int) -> Array:
    """Returns `value` as an array, or raises if the host sees a number outside `low` to `high`."""
    if not is_concrete(value):
        return jnp.asarray(value)
    known = np.asarray(value)
    for outside in np.extract((known < low) | (known > high), known)[:1]:
        raise ValueError(f"{name} must be from {low} to {high}, got {outside}")
    # `jnp.asarray` would compile a program for each new shape, and keep it.
    return jax.device_put(value if np.isscalar(value) or isinstance(value, jax.Array) else known)
