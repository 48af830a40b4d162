"""Finds the best assignment of rows to columns, by shortest augmenting paths (Crouse 2016).

Unlike `optax.assignment`, it takes sizes that are traced, and pairs that are forbidden.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Scalar

from structjax.core._xla import xla


class _Paths(NamedTuple):
    """Dijkstra's search from a new row, along pairs that are free and matched in turn."""

    distances: Float[Array, " columns"]
    previous: Int[Array, " columns"]  # The row from which each column is reached.
    is_settled: Bool[Array, " columns"]
    column: Scalar  # The last to be settled, and its distance.
    distance: Scalar
    row: Scalar  # The row that has that column, or -1 if it is free.


@functools.partial(jax.jit, static_argnames="shape")
def best_columns(
    scores: Float[Array, " pairs"], sizes: Int[Array, " 2"], shape: tuple[int, int]
) -> Int[Array, " rows"]:
    """Returns each row's column, or -1 for padding and for a row that can have none.

    Args:
        scores: Those of all pairs, row after row. Minus infinity forbids a pair.
        sizes: How many rows and columns there are.
        shape: Sizes that those never exceed.
    """
    (n, m), (rows, columns) = sizes, (jnp.arange(size, dtype=jnp.int32) for size in shape)
    costs = jnp.pad(-lax.stop_gradient(scores), (0, len(columns)))

    def add_row(new: Scalar, carry: Any) -> Any:
        row_prices, column_prices, partners, owners = carry

        def settle(paths: _Paths) -> _Paths:
            reduced = xla.window(costs, paths.row * m, len(columns)) - column_prices
            reached = paths.distance + reduced - xla.take(row_prices, paths.row)
            is_open = (columns < m) & ~paths.is_settled
            is_shorter = is_open & (reached < paths.distances)
            distances = jnp.where(is_shorter, reached, paths.distances)
            distance = jnp.where(is_open, distances, jnp.inf).min()
            # Among ties, a free column ends the search at once.
            column = ((is_open & (distances == distance)) * (1 + (owners < 0))).argmax()
            return _Paths(
                distances,
                jnp.where(is_shorter, paths.row, paths.previous),
                paths.is_settled | (columns == column),
                column.astype(jnp.int32),
                distance,
                xla.take(owners, column),
            )

        def flip(carry: Any) -> Any:
            partners, owners, column = carry
            row = xla.take(paths.previous, column)
            freed = xla.take(partners, row)
            return xla.put(partners, row, column), xla.put(owners, column, row), freed

        far, zero = jnp.full_like(column_prices, jnp.inf), jnp.zeros((), costs.dtype)
        paths = _Paths(far, columns * 0, columns < 0, jnp.int32(0), zero, jnp.int32(new))
        paths = lax.while_loop(lambda p: (p.row >= 0) & (p.distance < jnp.inf), settle, paths)
        is_found = paths.distance < jnp.inf
        gains = jnp.where(is_found & paths.is_settled, paths.distance - paths.distances, 0)
        row_prices += jnp.where(partners >= 0, gains[partners], 0)
        row_prices += jnp.where(is_found & (rows == new), paths.distance, 0)
        start = partners, owners, jnp.where(is_found, paths.column, -1)
        partners, owners, _ = lax.while_loop(lambda carry: carry[2] >= 0, flip, start)
        return row_prices, column_prices - gains, partners, owners

    prices = (jnp.zeros(size, costs.dtype) for size in shape)
    start = *prices, jnp.full_like(rows, -1), jnp.full_like(columns, -1)
    return lax.fori_loop(0, n, add_row, start)[2]
