"""Declares all that scorers, kernels and the host may ask of rows of features."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Scalar

from structjax.core._xla import loops

Matrices = TypeVar("Matrices")  # A matrix, or a pytree of several.
_View = TypeVar("_View")


class Rows:
    """A matrix on the device with a row of features for each site, however it is stored.

    `DenseRows` and `SparseRows` store their numbers, and have every member. `Views` sets several
    matrices side by side. `Pairs` computes a row when it is taken. `OuterRows` holds each row as
    two factors, and serves a linear scorer only. A member that a class lacks raises an error.
    """

    is_sparse: ClassVar[bool] = False
    """Whether the rows point into one pool of entries, as `SparseRows` do."""

    if TYPE_CHECKING:  # At run time, a property would keep a subclass from having such a field.

        @property
        def first(self) -> Array | None:
            """Where the rows start in their data set, if they are a `window` of it."""

        @property
        def num_features(self) -> int:
            """The number of columns."""

        @property
        def row_size(self) -> int:
            """The most numbers that one row holds."""

        @property
        def squared_norms(self) -> Float[Array, " rows"]:
            """The squared length of each row."""

    def __len__(self) -> int:
        raise self._lacks("len")

    @property
    def views(self) -> Mapping[str, "Rows"]:
        """The rows of each view by name. It is empty unless the input was a dict."""
        return {}

    @property
    def prototype(self) -> "Rows":
        """Rows of the class that `take` returns. Only their class and shapes are of use."""
        return self

    @property
    def site_shape(self) -> tuple[int, ...]:
        """The shape of one site's input. A row is that array, flattened."""
        return (self.num_features,)

    @property
    def stored_values(self) -> Array | None:
        """The one array that holds all the rows' numbers, or None if there is no such array."""
        return None

    # Selecting and reading rows.

    def take(self, index: Int[Array, " taken"]) -> "Rows":
        """Returns the rows at `index`."""
        raise self._lacks("take")

    def window(self, start: Array, size: int) -> Self:
        """Returns `size` rows from `start` on, which must all exist."""
        raise self._lacks("window")

    def entries(self) -> tuple[Int[Array, "size rows"], Float[Array, "size rows"]]:
        """Returns each row's features and values, padded to `row_size` with zero values."""
        raise self._lacks("entries")

    def most_entries(self) -> Scalar:
        """Returns how many of the `entries` of the longest row are not padding."""
        return jnp.asarray(self.row_size)

    def to_dense(self) -> Any:
        """Returns the rows as an array, or as a dict with an array for each view."""
        raise self._lacks("to_dense")

    def as_given(self) -> Any:
        """Returns `to_dense`, but with each site's input in its own shape and type."""
        return self.to_dense()

    def to_host(self, index: int | np.ndarray) -> Any:
        """Returns the rows at `index`, or that many of the first, as a `HostMatrix`."""
        raise self._lacks("to_host")

    # Products with explicit weights, for linear scorers.

    def matmul(self, matrix: Float[Array, "features width"]) -> Float[Array, "rows width"]:
        """Returns `self @ matrix`."""
        raise self._lacks("matmul")

    def matmul_at(self, index: Int[Array, " taken"], matrix: Array) -> Float[Array, "taken width"]:
        """Returns `self[index] @ matrix`."""
        return self.take(index).matmul(matrix)

    def transposed_times(self, change: Array, start: Any = None) -> Float[Array, "features width"]:
        """Returns `self.T @ change`, plus any `start`. It suits a change with few zeros."""
        raise self._lacks("transposed_times")

    def add_outer(self, matrix: Matrices, change: Matrices) -> Matrices:
        """Returns `matrix + self.T @ change`. It suits a change that is mostly zero."""
        return jax.tree.map(self.transposed_times, change, matrix)

    def gram_times(self, change: Array, at: Array) -> Float[Array, "rows width"]:
        """Returns `self @ self.T @ change`, at least in the cells where `at` is not zero."""
        raise self._lacks("gram_times")

    def with_alignment(self) -> Self:
        """Returns the same rows, marked if they allow a quicker `gram_times`. Runs on the host."""
        return self

    # Products between rows, for kernels.

    @property
    def tile(self) -> int:
        """How many rows to call `dot_with` on at a time: a power of two."""
        raise self._lacks("tile")

    @property
    def wide_tile(self) -> int:
        """A larger `tile` to use while that many rows are left, or 0 if none is quicker."""
        return 0

    def dot_with(self) -> Callable[[Self], Float[Array, "others rows"]]:
        """Returns the function `others -> others @ self.T`."""
        raise self._lacks("dot_with")

    def scaled(self, factors: Float[Array, " features"]) -> Self:
        """Returns the rows with each feature multiplied by its factor. It needs `stored_values`."""
        raise self._lacks("scaled")

    # Storing rows, for a kernel model's support buffer.

    def blank(self, size: int, row_size: int = 1) -> "Rows":
        """Returns `size` empty rows with room for rows like these, and for `row_size` entries."""
        raise self._lacks("blank")

    def has_room(self, index: Int[Array, " new"], new: Self) -> Bool[Array, " new"]:
        """Returns whether `write` can store each row of `new` at its `index`."""
        raise self._lacks("has_room")

    def write(self, index: Int[Array, " new"], new: Self) -> Self:
        """Returns these rows with `new` at `index`. An index past the end writes nothing."""
        raise self._lacks("write")

    def copied(self) -> "Rows":
        """Returns the rows in new arrays. Sparse rows from `take` still hold their whole pool."""
        return self.blank(len(self)).write(jnp.arange(len(self)), self)

    def _lacks(self, member: str) -> Exception:
        return NotImplementedError(f"{type(self).__name__} has no {member}")


def named_view(views: Mapping[str, _View], name: str) -> _View:
    """Returns one of an input's views, or raises an error that lists those it has."""
    if name not in views:
        raise ValueError(f"x must be a dict with the view {name!r}, and has {[*views]}")
    return views[name]


def dots_between(a: Rows, b: Rows) -> Float[Array, "a b"]:
    """Returns `a @ b.T` for two sets of rows of one kind."""
    return loops.map_rows(lambda at: b.take(at).dot_with()(a).T, len(b), len(b), chunk=b.tile).T


def dots_within(x: Rows) -> Float[Array, "rows rows"]:
    """Returns `x @ x.T`."""
    return dots_between(x, x).T
