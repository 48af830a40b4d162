"""Holds sparse rows of features, with the products that scorers need of them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from structjax.core import shapes
from structjax.core._xla import loops, xla
from structjax.core.parts import changed_sites
from structjax.core.pytrees import pytree, static
from structjax.core.rows import gram
from structjax.core.rows.protocol import Matrices, Rows

_T = TypeVar("_T")

_ENTRIES_PER_STEP = 20  # Gathers that one fused loop of `matmul` adds up.
_UPDATES_PER_STEP = 5  # Entries that one step of `each_entry` visits, so that cache misses overlap.
_ROWS_PER_STEP = 128  # Long rows that `matmul` multiplies at a time.
_SMALL_POOL = 2**18  # Up to this many entries, the pool has room for `row_size` in every row.
_TILE_ENTRIES = 2**17  # `dot_with` takes memory for the entries of a tile times its rows.


@pytree
class SparseRows(Rows):
    """Rows that point into one pool of entries, so that selecting rows copies no entry.

    Memory follows the number of entries, however much the rows differ in length. No feature
    occurs twice in a row with a value other than zero.
    """

    features: Int[Array, " entries"]  # Padded at the end, so that no row's slice overruns it.
    values: Float[Array, " entries"]
    starts: Int[Array, " rows"]
    counts: Int[Array, " rows"]
    squared_norms: Float[Array, " rows"]
    num_features: int = static()
    row_size: int = static()  # No row has more entries.
    first: Array | None = None
    aligned: bool = static(default=False)  # See `gram.is_aligned`.
    uneven: bool = static(default=False)  # See `gram.is_uneven`.

    is_sparse = True

    @staticmethod
    def of(
        matrix: scipy.sparse.csr_array,
        rows: int,
        blank: int = 0,
        row_size: int = 1,
        *,
        full: bool = False,
    ) -> SparseRows:
        """Moves a CSR matrix with sorted, distinct indices to the device.

        After its rows come `blank` ones that `write` can fill with `row_size` entries or more, and
        then empty ones without room, up to `rows` in all. A `full` pool could hold `row_size`
        entries for every row, so that its size does not depend on the matrix.
        """
        lengths = np.diff(matrix.indptr)
        row_size = rounded_row_size(int(lengths.max(initial=row_size)))
        counts = shapes.padded(np.append(lengths, np.full(blank, row_size)).astype(np.int32), rows)
        # Where memory allows, the pool's size follows from the other shapes, so JAX compiles less.
        pool, entries = rows * row_size, int(counts.sum())
        if not full and pool > max(_SMALL_POOL, 1.5 * entries):
            pool = shapes.rounded(entries, _SMALL_POOL // 4)
        pool += row_size + _ENTRIES_PER_STEP
        starts = counts.cumsum(dtype=np.int32) - counts
        features = shapes.padded(matrix.indices.astype(np.int32, copy=False), pool)
        values = shapes.padded(matrix.data.astype(jnp.result_type(float), copy=False), pool)
        norms, filled = np.zeros(rows, values.dtype), np.flatnonzero(lengths)
        with np.errstate(over="ignore"):  # `fit` and `predict` report overflow.
            norms[filled] = np.add.reduceat(values[: matrix.nnz] ** 2, starts[filled])
        arrays = jax.device_put((features, values, starts, counts, norms))
        return SparseRows(*arrays, matrix.shape[1], row_size)  # type: ignore[call-arg]

    @staticmethod
    def of_padded(
        features: Int[Array, "rows size"], values: Float[Array, "rows size"], num_features: int
    ) -> "SparseRows":
        """Wraps rows that are padded to one size with zero values."""
        (rows, size), spare = features.shape, (0, _ENTRIES_PER_STEP)
        return SparseRows(
            features=jnp.pad(jnp.where(values != 0, features, 0).astype(jnp.int32).ravel(), spare),
            values=jnp.pad(values.ravel(), spare),
            starts=size * jnp.arange(rows, dtype=jnp.int32),
            counts=((values != 0) * jnp.arange(1, size + 1, dtype=jnp.int32)).max(axis=1),
            squared_norms=(values * values).sum(axis=1),
            num_features=num_features,
            row_size=size,
        )

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def tile(self) -> int:
        """How many rows to call `dot_with` on at a time: a power of two up to 256."""
        most = 256 if self.row_size <= 128 else 128  # A request of one row clears a whole tile.
        return min(most, 2 ** max(0, (_TILE_ENTRIES // self.row_size).bit_length() - 1))

    @property
    def stored_values(self) -> Array:
        """The values of the pool of entries."""
        return self.values

    def take(self, index: Int[Array, " taken"]) -> "SparseRows":
        """Returns the rows at `index`."""
        return self._select(lambda array: xla.take(array, index), None)

    def window(self, start: Array, size: int) -> "SparseRows":
        """Returns `size` rows from `start` on, which must all exist."""
        return self._select(lambda array: xla.window(array, start, size), start)

    def _select(self, select: Callable[[Array], Array], first: Array | None) -> "SparseRows":
        """Applies `select` to each array that has a number for each row. The pool is shared."""
        starts, counts, norms = map(select, (self.starts, self.counts, self.squared_norms))
        return dataclasses.replace(
            self, starts=starts, counts=counts, squared_norms=norms, first=first
        )

    def entries(
        self, first: Array | int = 0, size: int | None = None
    ) -> tuple[Int[Array, "size rows"], Float[Array, "size rows"]]:
        """Returns `size` entries of each row from its `first` on, by default all of them.

        They come as features and values. Past a row's end, the values are zero.
        """
        size = self.row_size if size is None else size
        columns = first + jnp.arange(size)[:, None]

        def read(pool: Array) -> Array:
            if len(self) == 1:  # As in `xla.take`, a slice avoids the threads that a gather gets.
                return xla.window(pool, self.starts[0] + first, size)[:, None]
            return xla.take(pool, self.starts + columns)

        return read(self.features), jnp.where(columns < self.counts, read(self.values), 0)

    def most_entries(self) -> Array:
        """Returns how many entries the longest row has."""
        return self.counts.max()

    def to_dense(self) -> Float[Array, "rows features"]:
        """Returns the rows as a matrix. Meant for a few rows at a time."""
        features, values = self.entries()
        dense = jnp.zeros((len(self), self.num_features))
        return dense.at[jnp.arange(len(self)), features].add(values)

    def matmul(
        self, matrix: Float[Array, "features width"], place: Int[Array, " features"] | None = None
    ) -> Float[Array, "rows width"]:
        """Returns `self @ matrix`, or `self @ matrix[place]`."""
        steps = -(-self.row_size // _ENTRIES_PER_STEP)
        if steps > 2 and len(self) > _ROWS_PER_STEP:
            # A chunk takes as long as its longest row, so the rows are sorted by length first.
            order = jnp.argsort(self.counts)

            def multiply_chunk(index: Array) -> Array:
                return self.take(xla.take(order, index)).matmul(matrix, place)

            products = loops.map_rows(multiply_chunk, len(self), len(self), chunk=_ROWS_PER_STEP)
            return xla.take(products, jnp.zeros_like(order).at[order].set(jnp.arange(len(self))))
        # A single row has too little work to spread a loop's cost over.
        if steps == 2 and len(self) == 1:
            steps = 1
        size = -(-self.row_size // steps)

        def add_entries(step: Array, total: Array) -> Array:
            features, values = self.entries(step * size, size)
            features = features if place is None else xla.take(place, features)
            # Without the barrier XLA looks each entry up again for every column of the matrix.
            if len(self) > 1:
                features, values = lax.optimization_barrier((features, values))
            # Gathering everything at once and summing it is many times slower than this.
            return _add_rows(total, matrix, features, values)

        zeros = jnp.zeros((len(self), matrix.shape[1]))
        if steps == 1:
            return add_entries(jnp.asarray(0), zeros)
        needed = xla.batch_max(-(-self.counts.max() // size))
        return loops.loop(needed, add_entries, zeros, most=steps)

    def dot_with(self) -> Callable[["SparseRows"], Float[Array, "others rows"]]:
        """Returns the function `others -> others @ self.T`. Meant for a `tile` of rows.

        These rows are made dense, but only over the features that occur in them.
        """
        features, values = self.entries()
        if self.num_features <= features.size:
            dense = self.to_dense().T
            return lambda others: others.matmul(dense)
        # Number the features that occur, from 1 and without gaps. All others get row 0, of zeros.
        entry = jnp.where(values != 0, 1 + jnp.arange(features.size).reshape(features.shape), 0)
        last_entry = jnp.zeros(self.num_features, entry.dtype).at[features].max(entry)
        is_last = (last_entry[features] == entry) & (values != 0)
        numbers = jnp.where(is_last.ravel(), jnp.cumsum(is_last), 0)
        place = jnp.zeros_like(last_entry).at[features.ravel()].max(numbers)
        table = jnp.zeros((1 + features.size, len(self)))
        table = table.at[place[features], jnp.arange(len(self))].add(values)
        return lambda others: others.matmul(table, place)

    def add_outer(self, matrix: Matrices, change: Matrices) -> Matrices:
        """Returns `matrix + self.T @ change`. Time follows the cells of `change` that are not zero.

        Several matrices share one loop, in which their cache misses overlap. The first change must
        touch every cell that the others do.
        """
        sites, num_sites = changed_sites(jax.tree.leaves(change)[0])

        def add_site(i: Array, matrix: Matrices) -> Matrices:
            site = xla.take(sites, i)
            row = jax.tree.map(lambda array: xla.take(array, site), change)
            columns, num_columns = changed_sites(jax.tree.leaves(row)[0][:, None])

            def add_column(k: Array, matrix: Matrices) -> Matrices:
                column = xla.take(columns, k)
                cell = jax.tree.map(lambda array: xla.take(array, column), row)

                def add_entry(feature: Array, value: Array, matrix: Matrices) -> Matrices:
                    add = functools.partial(_add_product, feature, value, column)
                    return jax.tree.map(add, matrix, cell)

                return self.each_entry(site, add_entry, matrix)

            return loops.loop(num_columns, add_column, matrix, most=len(columns))

        return loops.loop(num_sites, add_site, matrix, most=len(self))

    def each_entry(
        self, site: Array, function: Callable[[Array, Array, _T], _T], start: _T, wanted: Any = True
    ) -> _T:
        """Folds `function(feature, value, carry)` over one row's entries, if the row is `wanted`.

        It may also be called with other features, at a value of zero.
        """
        offset, count = xla.take(self.starts, site), xla.take(self.counts, site) * wanted

        def visit_entries(step: Array, carry: _T) -> _T:
            first, size = step * _UPDATES_PER_STEP, _UPDATES_PER_STEP
            features = xla.window(self.features, offset + first, size)
            values = xla.window(self.values, offset + first, size)
            values = jnp.where(first + jnp.arange(size) < count, values, 0)
            for feature, value in zip(jnp.unstack(features), jnp.unstack(values), strict=True):
                carry = function(feature, value, carry)
            return carry

        steps, most = (-(-size // _UPDATES_PER_STEP) for size in (count, self.row_size))
        return loops.loop(xla.batch_max(steps), visit_entries, start, most=most)

    def gram_times(self, change: Array, at: Array) -> Float[Array, "rows width"]:
        """Returns `self @ self.T @ change`, at least in the cells where `at` is not zero."""
        return gram.gram_times(self, change, at)

    def with_alignment(self) -> SparseRows:
        """Returns the same rows, marked as `aligned` or `uneven` if they are. Runs on the host."""
        if gram.is_aligned(self):
            return dataclasses.replace(self, aligned=True)
        return dataclasses.replace(self, uneven=gram.is_uneven(self))

    def has_room(self, index: Int[Array, " new"], new: "SparseRows") -> Bool[Array, " new"]:
        """Returns whether `write` can store each row of `new` at its `index`."""
        return (index < len(self)) & (new.counts <= xla.take(self.counts, index))

    def write(self, index: Int[Array, " new"], new: "SparseRows") -> "SparseRows":
        """Returns these rows with `new` at `index`. An index past the end writes nothing."""
        features, values = new.entries()
        columns = jnp.arange(new.row_size)[:, None]
        wanted = (index < len(self)) & (columns < new.counts)
        entry = jnp.where(wanted, xla.take(self.starts, index) + columns, len(self.values))
        return dataclasses.replace(
            self,
            features=self.features.at[entry].set(features, mode="drop"),
            values=self.values.at[entry].set(values, mode="drop"),
            counts=self.counts.at[index].set(new.counts, mode="drop"),
            squared_norms=self.squared_norms.at[index].set(new.squared_norms, mode="drop"),
        )

    def blank(self, size: int, row_size: int = 1) -> SparseRows:
        """Returns `size` empty rows with room for rows like these, or for `row_size` entries."""
        zeros = jnp.zeros((size, max(row_size, self.row_size)))
        rows = SparseRows.of_padded(zeros, zeros, self.num_features)
        return dataclasses.replace(rows, counts=jnp.full_like(rows.counts, rows.row_size))

    def scaled(self, factors: Float[Array, " features"]) -> SparseRows:
        """Returns the rows with each feature multiplied by its factor."""
        features, values = self.entries()
        return self.of_padded(features.T, (values * factors[features]).T, self.num_features)

    def transposed_times(self, change: Array, start: Any = None) -> Float[Array, "features width"]:
        """Returns `start + self.T @ change`, for a change that touches most cells."""

        def add_entries(number: Array, total: Array) -> Array:
            features, values = self.entries(number, 1)
            return total.at[features[0]].add(values.T * change)

        start = jnp.zeros((self.num_features, change.shape[1])) if start is None else start
        return lax.fori_loop(0, self.counts.max(), add_entries, start)

    def to_host(self, index: int | np.ndarray) -> scipy.sparse.csr_array:
        """Returns the rows at `index`, or that many of the first, as a SciPy matrix."""
        host = jax.tree.map(np.asarray, self)
        index = np.arange(index) if isinstance(index, int | np.integer) else index
        starts, counts = host.starts[index], host.counts[index]
        pointers = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
        entry = shapes.ranges(starts, counts)
        matrix = (host.values[entry], host.features[entry], pointers)
        return scipy.sparse.csr_array(matrix, shape=(len(counts), self.num_features))

    def unbatch(self) -> "SparseRows":
        """Joins rows that `vmap` stacked along a first axis into one list of rows."""
        batch, pool = self.values.shape
        moved = dataclasses.replace(self, starts=self.starts + pool * jnp.arange(batch)[:, None])
        return jax.tree.map(jnp.ravel, moved)


def rounded_row_size(size: int) -> int:
    """Rounds a row's size up to one of a few, so that similar data share a compiled program."""
    if size > gram.PAIRWISE_ENTRIES:
        return shapes.rounded(size)
    return _ENTRIES_PER_STEP if size <= _ENTRIES_PER_STEP else -(-size // 8) * 8


@functools.partial(jax.jit, inline=True)
def _add_product(feature: Array, value: Array, column: Array, matrix: Array, cell: Array) -> Array:
    """Adds `value * cell` to `matrix[feature, column]`. `jit` saves tracing it for each entry."""
    return xla.add_at_cell(matrix, feature, column, value * cell)


@jax.jit
def _add_rows(total: Array, matrix: Array, features: Array, values: Array) -> Array:
    """Adds weighted rows of `matrix`. Under `jit`, all callers share one trace of this."""
    for feature, value in zip(jnp.unstack(features), jnp.unstack(values), strict=True):
        total = _add_row(total, matrix, feature, value)
    return total


@functools.partial(jax.jit, inline=True)
def _add_row(total: Array, matrix: Array, feature: Array, value: Array) -> Array:
    """Returns `total + value * matrix[feature]`. `jit` saves tracing it for each entry."""
    return total + value[:, None] * xla.take(matrix, xla.unsigned(feature))
