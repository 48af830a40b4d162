"""Writes array operations in the way that XLA runs them fast and exactly."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, ArrayLike, DTypeLike

TINY_PRODUCT = 4095  # Up to this many terms, calling a library costs more than the product.
SHORT = 32  # XLA cuts a longer reduction into windows, and does not vectorise those.
_HALVED = range(8, 25)  # At other sizes, `largest` loses time by halving.


def platform() -> str:
    """Returns the kind of device that new work runs on, which `jax.default_device` may have set."""
    device = jax.config.values["jax_default_device"]
    return getattr(device, "platform", device) or jax.default_backend()


def block_size(on_cpu: int) -> int:
    """Returns how many rows to multiply at a time.

    On a CPU a block must stay in the cache. An accelerator needs a larger one to be kept busy.
    """
    return on_cpu if platform() == "cpu" else 8 * on_cpu


def matmul(a: Array | np.ndarray, b: Array | np.ndarray) -> Array:
    """Returns `a @ b` at full precision, which a GPU would otherwise not give float32."""
    if a.size * b.shape[1] <= TINY_PRODUCT:
        return sums(jnp.asarray(a)[:, :, None] * b)
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def sums(terms: Array) -> Array:
    """Returns `terms.sum(axis=1)`, for a result that is broadcast next.

    On a CPU, jaxlib 0.10.2 fuses a large sum with a later broadcast and gets wrong numbers, with
    or without optimisation. A barrier does not keep them apart, but a selection does.
    `tests/core/test_xla.py` has a case, which shows the fault on an AMD EPYC with AVX-512.
    """
    total = terms.sum(axis=1)
    return jnp.where(total == total, total, jnp.nan)


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Returns `jnp.zeros`. In a fused loop, XLA would clear short rows one number at a time."""
    return lax.optimization_barrier(jnp.zeros(math.prod(shape), dtype)).reshape(shape)


def total(array: Array) -> Array:
    """Returns `array.sum()`. XLA adds one number at a time, so this first adds whole vectors."""
    if array.size <= SHORT:
        return array.sum()
    return jnp.sum(sum(jnp.split(array.ravel(), math.gcd(array.size, 16))))


def largest(array: Array, axis: int = 0) -> Array:
    """Returns `array.max(axis)`, but may pass over NaN, which makes a short one twice as quick."""
    if (size := array.shape[axis]) > SHORT:
        return array.max(axis)

    def larger(a: Array, b: Array) -> Array:
        return lax.select(a > b, a, b)

    if size in _HALVED:  # Each comparison waits for the one before, so two halves go side by side.
        halves = (0, -(-size // 2)), (size // 2, size)
        array = larger(*(lax.slice_in_dim(array, *half, axis=axis) for half in halves))
    return lax.reduce(array, np.array(-np.inf, array.dtype), larger, (axis,))


def argmax(vector: Array) -> Array:
    """Returns `vector.argmax()`, for which XLA's own code takes twice as long."""
    return jnp.where(vector == largest(vector), jnp.arange(len(vector)), len(vector) - 1).min()


def take(array: Array, index: ArrayLike, *, axis: int = 0) -> Array:
    """Returns `array[index]` along an axis, with indices out of range clamped."""
    index = jnp.asarray(index)
    if index.size != 1:
        return jnp.take(array, index, axis, mode="clip")
    # XLA spreads a gather from a large array over threads, however little it gathers.
    row = window(array, index.reshape(()), 1, axis=axis)
    return row.reshape(*array.shape[:axis], *index.shape, *array.shape[axis + 1 :])


def window(array: Array, start: ArrayLike, size: int, *, axis: int = 0) -> Array:
    """Returns `array[start : start + size]` along an axis. A late start is moved back to fit."""
    return lax.dynamic_slice_in_dim(array, start, size, axis, allow_negative_indices=False)


def put(array: Array, index: ArrayLike, row: ArrayLike) -> Array:
    """Returns `array` with one row replaced. `index` must be in range."""
    return put_rows(array, index, jnp.asarray(row, array.dtype)[None])


def put_rows(array: Array, start: ArrayLike, rows: Array) -> Array:
    """Returns `array` with the rows from `start` on replaced. They must all be in range."""
    return lax.dynamic_update_slice_in_dim(array, rows, start, 0, allow_negative_indices=False)


def add_at(array: Array, index: ArrayLike, row: ArrayLike) -> Array:
    """Returns `array` with `row` added to one of its rows. An index past the end is clamped."""
    return put(array, index, take(array, index) + row)


def add_at_cell(matrix: Array, row: Array, column: Array, value: Array) -> Array:
    """Returns `matrix` with `value` added to one of its numbers."""
    place = unsigned(row), unsigned(column)
    return lax.dynamic_update_slice(matrix, lax.dynamic_slice(matrix, place, (1, 1)) + value, place)


def unsigned(index: Array) -> Array:
    """Returns an index that is not negative in a type which XLA clamps on one side only."""
    return index.astype(jnp.uint32)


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
