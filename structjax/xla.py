"""Array operations written the way that XLA runs them fast and exactly."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, ArrayLike

# On a GPU, float32 products default to fewer bits, and potentials accumulate the error.
matmul = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def take(array: Array, index: ArrayLike) -> Array:
    """Returns `array[index]`, with indices past the end clamped to it."""
    if jnp.ndim(index) == 0:
        return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)  # type: ignore[arg-type]
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def put(array: Array, index: ArrayLike, row: ArrayLike) -> Array:
    """Returns `array` with one row replaced. `index` must be in range."""
    row = jnp.asarray(row, array.dtype)
    return lax.dynamic_update_index_in_dim(array, row, index, 0, allow_negative_indices=False)


@custom_vmap
def batch_max(value: Array) -> Array:
    """Returns `value`, or under `vmap` its maximum over the batch.

    A loop whose trip count differs within a batch copies everything it carries at each
    iteration. Looping to the batch's maximum avoids that, where extra iterations are harmless.
    """
    return value


@batch_max.def_vmap
def _batch_max_rule(size: int, batched: Any, value: Array) -> tuple[Array, bool]:
    return batch_max(value.max(axis=0)), False


def map_rows(
    function: Callable[[Array], Array], size: int, length: ArrayLike, *, chunk: int
) -> Array:
    """Returns `function(arange(size))`, computed `chunk` rows at a time.

    Rows from `length` on are zero, and whole chunks of them cost nothing.
    """
    if size <= chunk:
        result = function(jnp.arange(size))
    else:

        def fill(i: Array, result: Array) -> Array:
            start = jnp.minimum(i * chunk, size - chunk)
            rows = function(start + jnp.arange(chunk))
            return lax.dynamic_update_slice_in_dim(
                result, rows, start, 0, allow_negative_indices=False
            )

        like = jax.eval_shape(function, jnp.arange(chunk))
        chunks = batch_max(-(-jnp.asarray(length) // chunk))
        result = lax.fori_loop(0, chunks, fill, jnp.zeros((size, *like.shape[1:]), like.dtype))
    return jnp.where((jnp.arange(size) < length)[:, None], result, 0)
