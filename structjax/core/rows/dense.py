"""Holds dense rows of features, with the products that scorers need of them."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from structjax.core._xla import xla
from structjax.core.pytrees import pytree
from structjax.core.rows import integers
from structjax.core.rows.protocol import Rows

_WIDE_TILE = 2048  # With tiles of only 256 rows, some processors gain nothing from a second core.


def flattened(x: Any) -> Any:
    """Returns a NumPy or JAX array `[sites, ...]` as a float matrix with a row for each site."""
    x = x.astype(jnp.result_type(float)) if integers.is_integer(x) else x
    return x if x.ndim == 2 else x.reshape(len(x), math.prod(x.shape[1:]))


@pytree
class DenseRows(Rows):
    """An array with an input for each site. Products treat it as `flattened`."""

    values: Shaped[Array, "rows ..."]  # Floats, or integers for a user's kernel.
    squared_norms: Float[Array, " rows"]
    first: Array | None = None

    @staticmethod
    def of(values: Shaped[Array, "rows ..."]) -> "DenseRows":
        """Wraps an array."""
        matrix = flattened(values)
        return DenseRows(values, xla.sums(matrix * matrix))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def num_features(self) -> int:
        """The number of columns."""
        return math.prod(self.site_shape)

    @property
    def site_shape(self) -> tuple[int, ...]:
        """The shape of one site's input."""
        return self.values.shape[1:]

    @property
    def row_size(self) -> int:
        """The most numbers that one row holds."""
        return self.num_features

    @property
    def tile(self) -> int:
        """How many rows to call `dot_with` on at a time: a power of two."""
        return xla.block_size(256)

    @property
    def wide_tile(self) -> int:
        """A larger `tile` to use while that many rows are left."""
        return min(len(self), _WIDE_TILE)

    @property
    def stored_values(self) -> Array:
        """The matrix."""
        return self.to_dense()

    def entries(self) -> tuple[Int[Array, "size rows"], Float[Array, "size rows"]]:
        """Returns all features and values of each row, zeros included."""
        values = self.to_dense().T
        return jnp.indices(values.shape, jnp.int32)[0], values

    def take(self, index: Int[Array, " taken"]) -> "DenseRows":
        """Returns the rows at `index`."""
        return DenseRows(xla.take(self.values, index), xla.take(self.squared_norms, index))

    def window(self, start: Array, size: int) -> "DenseRows":
        """Returns `size` rows from `start` on, which must all exist."""
        values, norms = (xla.window(a, start, size) for a in (self.values, self.squared_norms))
        return DenseRows(values, norms, start)

    def to_dense(self) -> Float[Array, "rows features"]:
        """Returns the rows as a matrix."""
        return flattened(self.values)

    def as_given(self) -> Shaped[Array, "rows ..."]:
        """Returns each site's input in its own shape and type."""
        return self.values

    def matmul(self, matrix: Float[Array, "features width"]) -> Float[Array, "rows width"]:
        """Returns `self @ matrix`."""
        return xla.matmul(self.to_dense(), matrix)

    def dot_with(self) -> Callable[["DenseRows"], Float[Array, "others rows"]]:
        """Returns the function `others -> others @ self.T`."""
        return lambda others: others.matmul(self.to_dense().T)

    def gram_times(self, change: Array, at: Array) -> Float[Array, "rows width"]:
        """Returns `self @ self.T @ change`."""
        return self.matmul(xla.matmul(self.to_dense().T, change))

    def has_room(self, index: Int[Array, " new"], new: "DenseRows") -> Bool[Array, " new"]:
        """Returns whether `write` can store each row of `new` at its `index`."""
        if integers.is_integer(new.values) and not integers.is_integer(self.values):
            return (index < len(self)) & integers.fit_in_floats(new.to_dense()).all(axis=1)
        return index < len(self)

    def write(self, index: Int[Array, " new"], new: "DenseRows") -> "DenseRows":
        """Returns these rows with `new` at `index`. An index past the end writes nothing."""
        held, given = self.values.dtype, new.values.dtype
        if integers.is_integer(self.values) and not np.can_cast(given, held):
            raise TypeError(
                f"x holds {given}, but the model's support rows hold {held}: give init, fit and "
                "update inputs of one type"
            )
        return DenseRows(
            self.values.at[index].set(new.values.astype(held), mode="drop"),
            self.squared_norms.at[index].set(new.squared_norms, mode="drop"),
        )

    def blank(self, size: int, row_size: int = 1) -> "DenseRows":
        """Returns `size` empty rows with room for rows like these."""
        return DenseRows(jnp.zeros((size, *self.site_shape), self.values.dtype), jnp.zeros(size))

    def scaled(self, factors: Float[Array, " features"]) -> "DenseRows":
        """Returns the rows with each feature multiplied by its factor."""
        return DenseRows.of(self.to_dense() * factors)

    def transposed_times(self, change: Array, start: Any = 0) -> Float[Array, "features width"]:
        """Returns `start + self.T @ change`."""
        return start + xla.matmul(self.to_dense().T, change)

    def to_host(self, index: int | np.ndarray) -> np.ndarray:
        """Returns the rows at `index`, or that many of the first, as a NumPy array."""
        return np.asarray(self.values)[index if np.ndim(index) else slice(index)]
