"""Sparse rows of features."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from structjax import xla
from structjax.parts import changed_sites
from structjax.pytrees import pytree, static

_ENTRIES_PER_STEP = 16  # Gathers that one fused loop of `matmul` adds up.
_ROWS_PER_STEP = 128  # Rows that it serves at a time.
_TILE_ENTRIES = 2**17  # `dot_with` takes memory for the entries of a tile times its rows.


@pytree
class SparseRows:
    """Rows that point into one pool of entries, so that selecting rows copies no entry.

    Memory follows the number of entries, however much the rows differ in length. No feature
    occurs twice in a row with a value other than zero.
    """

    features: Int[Array, " entries"]
    values: Float[Array, " entries"]
    starts: Int[Array, " rows"]
    counts: Int[Array, " rows"]
    squared_norms: Float[Array, " rows"]
    num_features: int = static()
    row_size: int = static()  # No count is larger.

    @staticmethod
    def of(matrix: scipy.sparse.csr_array, *, blank: int = 0, row_size: int = 1) -> "SparseRows":
        """Wraps a canonical SciPy matrix, followed by `blank` rows with room to be written."""
        counts = np.diff(matrix.indptr)
        row_size = max(row_size, int(counts.max(initial=0)))
        counts = np.concatenate([counts, np.full(blank, row_size)])
        room = (0, blank * row_size + 1)  # XLA cannot gather from an empty pool.
        squares = scipy.sparse.csr_array(
            (matrix.data**2, matrix.indices, matrix.indptr), matrix.shape
        )
        return SparseRows(
            features=jnp.asarray(np.pad(matrix.indices, room), jnp.int32),
            values=jnp.asarray(np.pad(matrix.data, room), float),
            starts=jnp.asarray(counts.cumsum() - counts, jnp.int32),
            counts=jnp.asarray(counts, jnp.int32),
            squared_norms=jnp.asarray(np.pad(squares.sum(axis=1), (0, blank)), float),
            num_features=matrix.shape[1],
            row_size=row_size,
        )

    @staticmethod
    def of_padded(
        features: Int[Array, "rows size"], values: Float[Array, "rows size"], num_features: int
    ) -> "SparseRows":
        """Wraps rows that are padded to one size with zero values."""
        rows, size = features.shape
        return SparseRows(
            features=jnp.where(values != 0, features, 0).astype(jnp.int32).ravel(),
            values=values.ravel(),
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
        return 2 ** min(8, max(0, (_TILE_ENTRIES // self.row_size).bit_length() - 1))

    def take(self, index: Int[Array, " taken"]) -> "SparseRows":
        """Returns the rows at `index`."""
        return dataclasses.replace(
            self,
            starts=xla.take(self.starts, index),
            counts=xla.take(self.counts, index),
            squared_norms=xla.take(self.squared_norms, index),
        )

    def entries(
        self, first: Array | int = 0, size: int | None = None
    ) -> tuple[Int[Array, "size rows"], Float[Array, "size rows"]]:
        """Returns `size` (all) of each row's features and values, padded with zero values."""
        columns = first + jnp.arange(self.row_size if size is None else size)[:, None]
        index = self.starts + columns
        values = jnp.where(columns < self.counts, xla.take(self.values, index), 0)
        return xla.take(self.features, index), values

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
            # Rows wait for the longest one beside them, so rows of like length go together.
            order = jnp.argsort(self.counts)

            def some(index: Array) -> Array:
                return self.take(xla.take(order, index)).matmul(matrix, place)

            products = xla.map_rows(some, len(self), len(self), chunk=_ROWS_PER_STEP)
            return xla.take(products, jnp.zeros_like(order).at[order].set(jnp.arange(len(self))))
        size = -(-self.row_size // steps)

        def add_entries(step: Array, total: Array) -> Array:
            features, values = self.entries(step * size, size)
            features = features if place is None else xla.take(place, features)
            # Without the barrier XLA looks each entry up again for every column of the matrix.
            features, values = lax.optimization_barrier((features, values))
            # Gathering everything at once and summing it is many times slower than this.
            for feature, value in zip(features, values, strict=True):
                total += value[:, None] * xla.take(matrix, feature)
            return total

        needed = xla.batch_max(-(-self.counts.max() // size))
        return lax.fori_loop(0, needed, add_entries, jnp.zeros((len(self), matrix.shape[1])))

    def dot_with(self) -> Callable[["SparseRows"], Float[Array, "others rows"]]:
        """Returns the function `others -> others @ self.T`. Meant for a `tile` of rows.

        These rows are made dense over their own features only.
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

    def add_outer(
        self, matrix: Float[Array, "features width"], change: Float[Array, "rows width"]
    ) -> Float[Array, "features width"]:
        """Returns `matrix + self.T @ change`. Time follows the rows that `change` touches."""
        sites, count = changed_sites(change)

        def add_site(i: Array, matrix: Array) -> Array:
            site = xla.take(sites, i)
            features, values = self.take(site[None]).entries()
            return matrix.at[features[:, 0]].add(values * xla.take(change, site))

        return lax.fori_loop(0, count, add_site, matrix)

    def gram_times(self, change: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
        """Returns `self @ self.T @ change`, in time and memory that follow the entries."""
        features, values = self.entries()
        _, own = jnp.unique(features, return_inverse=True, size=features.size)
        compact = SparseRows.of_padded(own.reshape(features.shape).T, values.T, features.size)
        return compact.matmul(compact.add_outer(jnp.zeros((own.size, change.shape[1])), change))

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

    def blank(self, size: int) -> "SparseRows":
        """Returns `size` empty rows with room for rows like these."""
        zeros = jnp.zeros((size, self.row_size))
        rows = SparseRows.of_padded(zeros, zeros, self.num_features)
        return dataclasses.replace(rows, counts=jnp.full_like(rows.counts, self.row_size))

    def to_host(self, count: int) -> scipy.sparse.csr_array:
        """Returns the first `count` rows as a SciPy matrix."""
        rows = jax.tree.map(np.asarray, self)
        starts, counts = rows.starts[:count], rows.counts[:count]
        pointers = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
        entry = np.repeat(starts - pointers[:-1], counts) + np.arange(pointers[-1], dtype=np.int32)
        matrix = (rows.values[entry], rows.features[entry], pointers)
        return scipy.sparse.csr_array(matrix, shape=(count, self.num_features))

    def unbatch(self) -> "SparseRows":
        """Joins rows that `vmap` stacked along a first axis into one list of rows."""
        batch, pool = self.values.shape
        moved = dataclasses.replace(self, starts=self.starts + pool * jnp.arange(batch)[:, None])
        return jax.tree.map(jnp.ravel, moved)
