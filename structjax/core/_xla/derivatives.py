"""Gives a quick computation the derivative of a plain one that equals it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from structjax.core._xla.promotion import lenient


def differentiated_as(plain: Callable[..., Any], quick: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `quick`, which under `jax.grad` or `jax.jvp` is replaced by `plain`."""
    function = jax.custom_jvp(lenient(quick))
    function.defjvp(lambda primals, tangents: jax.jvp(lenient(plain), primals, tangents))
    return function


@jax.custom_jvp
def with_gradient_of(value: Array, surrogate: Array) -> Array:
    """Returns `value` with the derivative of `surrogate`, which is otherwise never computed."""
    return value


@with_gradient_of.defjvp
def _surrogate_tangent(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # `lax.scan` drops this rule after one derivative, so the value must carry the next one itself.
    value, surrogate = lax.stop_gradient(primals)
    zero = jnp.where(jnp.isfinite(surrogate), primals[1] - surrogate, 0)
    return value + zero.astype(value.dtype), jnp.asarray(tangents[1], value.dtype)


def not_negative(value: Array) -> Array:
    """Returns `value`, or zero if rounding has made it negative, with its own derivative."""
    return with_gradient_of(jnp.where(value <= 0, 0, value), value)
